"""What a proof of an inequality between matrices may take for granted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from resolvent.derive.calculus.matrices import positivity
from resolvent.derive.language import matrices as m
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE, REAL, Domain
from resolvent.derive.language.steps import Step
from resolvent.derive.proofs.matrix_order import ordered_gap
from resolvent.derive.proofs.sign_prover import Goal, Prover
from resolvent.derive.proofs.sign_rules import Region
from resolvent.derive.proofs.sign_tactics import TACTICS, assuming

Domains = Mapping[sp.Symbol, Domain]
Steps = tuple[Step, ...]
# A longer formula in traces is slow to factor, and seldom has a plain sign.
MAX_OPERATIONS = 24


def has_sign(gap: sp.Basic, strict: bool) -> sp.Rel:
    """For display. Of a matrix, it says that it is definite or semidefinite."""
    return (sp.Gt if strict else sp.Ge)(gap, 0, evaluate=False)


def by_the_sign_prover(e: sp.Expr, region: Region, strict: bool) -> Steps | None:
    prover = Prover(TACTICS, 2)
    depths = range(4) if prover.is_real(e, region) else ()
    steps = next(filter(None, (prover.prove(Goal(e, region, strict), depth) for depth in depths)), None)
    return steps and tuple(dict.fromkeys(steps))


class Premises:
    """The domains of the scalars, and the conditions. A scalar with no fixed ends is known by its sign."""

    def __init__(self, stated: sp.Basic, domains: Domains, given: Sequence[sp.Rel]) -> None:
        self.prover, self.region = Prover(TACTICS, float("inf")), Region()
        # The matrices that are given as semidefinite and the scalars as nonnegative, and whether strictly.
        self.orders: dict[m.Matrix, bool] = {}
        self.margins: dict[sp.Expr, bool] = {}
        for x in sp.ordered(sp.Tuple(stated, *given).free_symbols):
            domain = POSITIVE if x.is_positive else NONNEGATIVE if x.is_nonnegative else REAL
            if isinstance(x, m.Size):
                domain = replace(NONNEGATIVE, low=sp.S.One)
            elif (own := domains.get(x)) and own.kind == "real" and own.low.is_number and own.high.is_number:
                domain = own
                self.margins |= {end: strict for end, strict in Region().within(x, own).ends(x) if end.is_Add}
            self.region = self.region.within(x, domain).knowing(*Region().within(x, domain).ends(x))
        for condition in given:
            for operator in {"==": ("<=", ">="), "!=": ()}.get(condition.rel_op, (condition.rel_op,)):
                self._assume(condition.lhs, operator, condition.rhs)

    def _assume(self, lhs: sp.Basic, operator: str, rhs: sp.Basic) -> None:
        strict = operator in ("<", ">")
        if isinstance(lhs, m.Matrix):
            self.orders[ordered_gap(lhs, operator, rhs)] = strict
            return
        if not positivity.with_signs(lhs - rhs).is_real:
            return
        has_norms = any(root.exp == sp.S.Half for root in (lhs - rhs).atoms(sp.Pow))
        if has_norms and self.is_nonnegative(lhs) and self.is_nonnegative(rhs):
            lhs, rhs = lhs**2, rhs**2
        self.margins[margin := ordered_gap(lhs, operator, rhs)] = strict
        if not margin.has(m.Functional) and self.prover.is_real(margin, self.region):
            self.region = assuming(self.prover, self.region, margin, strict)

    def _signed(self, node: sp.Basic) -> sp.Basic:
        """With a positive or nonnegative symbol for each factor that has that sign."""
        if node.is_Atom or isinstance(node, m.Named | sp.Lambda):
            return node
        if isinstance(node, m.Scaled) and not node.scalar.is_number:
            for strict in (True, False):
                if self.is_nonnegative(node.scalar, strict):
                    return m.Scaled(
                        sp.Dummy(nonnegative=True, positive=strict or None), self._signed(node.matrix)
                    )
        is_plain = isinstance(node, m.MatrixSum | m.Inverse | m.Scaled | m.SquareRoot | m.Functional)
        return node.func(*map(self._signed, node.args)) if is_plain else node

    def stand_ins(self, scalar: sp.Expr) -> dict[sp.Expr, sp.Dummy]:
        """A symbol for each tr, det and logdet, which has its sign where that is known."""
        return {node: self._stand_in(node) for node in sp.ordered(scalar.atoms(m.Functional))}

    def _stand_in(self, node: m.Functional) -> sp.Dummy:
        if node in self.margins:
            return sp.Dummy(nonnegative=True, positive=self.margins[node] or None)
        *left, last = m.factors(node.matrix)
        is_form = isinstance(node, m.Trace) and left[1:] and left[0] == last.T and positivity.is_real(node)
        if (
            is_form
            and self.margins.get(m.Trace(last.T @ last))
            and self.is_semidefinite(m.product(left[1:]), True)
        ):
            return sp.Dummy(positive=True)
        return positivity.with_signs(self._signed(node))

    def is_nonnegative(self, scalar: sp.Expr, strict: bool = False) -> bool:
        names = self.stand_ins(scalar)
        plain, region = scalar.xreplace(names), self.region
        if plain.is_positive or (plain.is_nonnegative and not strict):
            return True
        if scalar in self.margins and self.margins[scalar] >= strict:
            return True
        if names and sp.count_ops(plain) > MAX_OPERATIONS:
            return False
        for x in names.values():
            region = region.within(
                x, POSITIVE if x.is_positive else NONNEGATIVE if x.is_nonnegative else REAL
            )
        return self.prover.is_real(plain, region) and self.prover.plainly(plain, region, strict)

    def is_semidefinite(self, matrix: m.Matrix, strict: bool = False) -> bool:
        """By its form or as given, wherever it has a value."""
        if matrix in self.orders and self.orders[matrix] >= strict:
            return True
        test = positivity.is_positive_definite if strict else positivity.is_semidefinite
        return matrix.shape[0] == matrix.shape[1] and test(self._signed(matrix))
