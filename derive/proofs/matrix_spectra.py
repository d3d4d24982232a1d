"""Inequalities between functions of one symmetric matrix, as inequalities in its eigenvalues.

For a semidefinite H, tr(H·f(S)) is tr(H) times a mean of f over the eigenvalues, under weights that do not
depend on f. That covers the trace, with H = I, and a quadratic form, with H = v·vᵀ.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice, pairwise

import sympy as sp

from resolvent.derive.calculus.matrices.chains import chain, flattened, is_symmetric
from resolvent.derive.calculus.matrices.positivity import is_real
from resolvent.derive.calculus.matrices.tensors.contraction import contracted
from resolvent.derive.language import matrices as m
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE, REAL
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.expectation import outermost
from resolvent.derive.language.matrix_operators import Power
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step
from resolvent.derive.proofs.sign_rules import is_broken
from resolvent.derive.proofs.sign_tactics import assuming
from resolvent.derive.proofs.sign_traces import MAX_DEGREE, symmetrised
from resolvent.derive.proofs.squares.premises import Premises, Steps, by_the_sign_prover, has_sign

MAX_BASES = 8


def _bases(gap: sp.Basic) -> list[m.Matrix]:
    """The symmetric matrices that hold every declared matrix under a function, the smallest first."""
    found = [*sp.ordered(gap.atoms(m.Named))]
    found += [a @ b for x in sp.ordered(gap.atoms(m.MatrixProduct)) for a, b in pairwise(x.args)]
    for node in sp.ordered(gap.atoms(m.Inverse, m.SquareRoot, m.Spectral, Power, m.Functional)):
        if terms := [x for x in m.terms(chain([node.matrix])) if x.has(m.Named)]:
            found.append(m.unscaled(chain([m.total(terms)]))[1])
    found = [x for x in dict.fromkeys(map(flattened, found)) if x.shape[0] == x.shape[1] and x.has(m.Named)]
    return [x for x in found if is_symmetric(x) and is_real(x)][:MAX_BASES]


class _Spectrum:
    """Its methods raise BeyondMethod for what is no real function of the base."""

    def __init__(self, base: m.Matrix, premises: Premises, taken: set[str]) -> None:
        self.base, self.premises, self.region = base, premises, premises.region
        kinds = ((POSITIVE, True), (NONNEGATIVE, False))
        domain = next((d for d, strict in kinds if premises.is_semidefinite(base, strict)), REAL)
        names = (name for k in count() if (name := f"x{k or ''}") not in taken)
        self.draws = [sp.Dummy(name, **domain.symbol("x").assumptions0) for name in islice(names, MAX_DEGREE)]
        self.x, self.has_limits = self.draws[0], False
        for x in self.draws:
            self.region = self.region.within(x, domain)
        for order, strict in premises.orders.items():
            with suppress(BeyondMethod):
                # A value that is only a limit would not bound the eigenvalue there.
                fact = self.value(flattened(order)) if not order.has(m.Spectral) else sp.S.Zero
                for x in self.draws if fact.has(self.x) else ():
                    self.region = assuming(premises.prover, self.region, fact.xreplace({self.x: x}), strict)

    def _real(self, value: sp.Expr) -> sp.Expr:
        if value.has(m.Matrix) or is_broken(value) or not self.premises.prover.is_real(value, self.region):
            raise BeyondMethod
        return value

    def _product(self, factors: Sequence[m.Matrix]) -> sp.Expr:
        own = tuple(m.factors(self.base))
        if tuple(factors[: len(own)]) == own:
            return self.x * self._product(factors[len(own) :])
        return self.value(factors[0]) * self._product(factors[1:]) if factors else sp.S.One

    def value(self, node: m.Matrix) -> sp.Expr:
        """The eigenvalue of a flat matrix, where that of the base is x."""
        if node.shape != self.base.shape:
            raise BeyondMethod
        if node == self.base:
            return self.x
        match node:
            case m.Identity() | m.Zero():
                return sp.S(int(isinstance(node, m.Identity)))
            case m.Scaled():
                return self._real(node.scalar) * self.value(node.matrix)
            case m.Transposed():
                return self.value(node.matrix)
            case m.MatrixSum():
                terms, own = list(node.args), m.terms(self.base)
                is_inside = len(own) > 1 and all(terms.count(x) >= own.count(x) for x in own)
                for x in own if is_inside else ():
                    terms.remove(x)
                return sp.Add(self.x * int(is_inside), *map(self.value, terms))
            case m.MatrixProduct():
                return self._product(node.args)
            case m.Inverse() | m.SquareRoot() | Power():
                k = (
                    node.exponent
                    if isinstance(node, Power)
                    else -1
                    if isinstance(node, m.Inverse)
                    else sp.S.Half
                )
                return self._real(self.value(node.matrix) ** k)
            case m.Spectral():
                value = self._real(node.function(self.value(node.matrix)))
                self.has_limits |= not self.premises.prover.is_real(value, self.region, smooth=True)
                return value
        raise BeyondMethod

    def _integrands(self, node: m.Functional) -> Iterator[tuple[m.Matrix | None, sp.Expr]]:
        """H, which is None for I, and f."""
        if isinstance(node, m.LogDeterminant):
            yield None, self._real(sp.log(self.value(flattened(node.matrix))))
        scalar, bare = m.unscaled(flattened(node.matrix))
        word = list(m.factors(bare)) if isinstance(node, m.Trace) else []
        for cut in range(len(word) + 1):
            for turn in (word[k:] + word[:k] for k in range(len(word))):
                with suppress(BeyondMethod):
                    weight, f = m.product(turn[:cut]) if cut else None, self._product(turn[cut:])
                    if not weight or (
                        weight.shape == self.base.shape and self.premises.is_semidefinite(weight)
                    ):
                        yield weight, self._real(scalar) * f

    def pointwise(self, gap: sp.Basic) -> tuple[sp.Expr, str, bool]:
        """What must have the sign, why, and whether a strict sign carries over."""
        told = f"an eigenvalue {self.x.name} of {text(self.base)}"
        if isinstance(gap, m.Matrix):
            return self.value(flattened(gap)), f"The gap is a function of one matrix. At {told}", True
        nodes = list(dict.fromkeys(outermost(gap, lambda node: isinstance(node, m.Functional))))
        found = [next(self._integrands(node), None) for node in nodes]
        if not all(found) or len(weights := {pair[0] for pair in found if pair}) != 1:
            raise BeyondMethod
        weight = weights.pop()
        mass = sp.Dummy("weight", nonnegative=True) if weight else self.base.shape[0]
        if weight and not (total := contracted(m.Trace(weight), thorough=True)).has(m.Matrix):
            mass = total
        means = {sp.Dummy(): pair[1] for pair in found if pair}
        plain = gap.xreplace({node: mass * mean for node, mean in zip(nodes, means, strict=True)})
        if (
            not plain.is_polynomial(*means)
            or (polynomial := sp.Poly(plain, *means)).total_degree() > MAX_DEGREE
        ):
            raise BeyondMethod
        moves = [{self.x: x} for x in self.draws[: max(1, polynomial.total_degree())]]
        self.region = self.region.within(mass, NONNEGATIVE) if mass.is_Dummy else self.region
        if moves[1:]:
            names = ", ".join(x.name for x in self.draws[: len(moves)])
            told = f"eigenvalues {names} of {text(self.base)} that are drawn independently"
        e = symmetrised(polynomial, list(means.values()), moves)
        return (
            e,
            f"The gap is a positive multiple of a mean over the eigenvalues of one matrix. At {told}",
            not weight,
        )


def by_one_spectrum(gap: sp.Basic, strict: bool, premises: Premises) -> Steps | None:
    for base in _bases(gap):
        with suppress(BeyondMethod):
            spectrum = _Spectrum(base, premises, {x.name for x in gap.atoms(sp.Symbol, m.Named)})
            e, reason, keeps_strict = spectrum.pointwise(gap)
            if strict and (spectrum.has_limits or not keeps_strict):
                continue
            steps = by_the_sign_prover(e, spectrum.region, strict)
            return steps and (Step(f"{reason}, it has its sign.", (has_sign(e, strict),)), *steps)
    return None
