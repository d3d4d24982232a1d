"""Normal means as formulas on the axes of one grid, and what a fixed rule must know about them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product

import sympy as sp

from resolvent.derive.backends.numpy.integrals import branches, through_prox
from resolvent.derive.backends.statements import means_in
from resolvent.derive.language import records
from resolvent.derive.language.calls import COSTLY
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import normal_cdf, sigmoid, softplus
from resolvent.derive.language.proximal import Proximal

AXES = tuple(sp.Dummy(name, real=True) for name in "zwy")
# Functions that grow no faster than a power, and how near their poles are, beside those of tanh.
_RATES = {sp.tanh: 1, sp.sech: 1, sp.atan: 1.625, sp.asinh: 1.625, sp.erf: 0.75, sp.erfc: 0.75}
_RATES |= {sigmoid: 0.5, softplus: 0.5, normal_cdf: 0.5}
# The same for a kink or a pole that sweeps through the density.
_SWEEP = sp.Rational(3, 8)
_MOST_CUTS, _MOST_TERMS, _TAME_POWER = 10, 24, 8
_TRANSPARENT = (sp.Piecewise, sp.Tuple, sp.And, sp.Or, sp.Not)


class NoGridError(Exception):
    """A fixed rule could miss something in the integrand."""


def line_of(u: sp.Expr, variables: Sequence[sp.Symbol]) -> list[sp.Expr] | None:
    """The constant and then the slopes, if the formula is plainly linear in the variables."""
    if not u.has(*variables):
        return [u, *[sp.S.Zero] * len(variables)]
    if u in variables:
        return [sp.S.Zero, *(sp.S(int(u == x)) for x in variables)]
    if u.is_Add:
        lines = [line_of(term, variables) for term in u.args]
        return None if None in lines else [sp.Add(*column) for column in zip(*lines, strict=True)]
    factor, rest = u.as_independent(*variables, as_Add=False) if u.is_Mul else (1, u)
    line = line_of(rest, variables) if u.is_Mul and not rest.is_Mul else None
    return line and [factor * entry for entry in line]


def _is_parallel(a: Sequence[sp.Expr], b: Sequence[sp.Expr]) -> bool:
    return bool(a == b or sp.expand_mul(a[0] * b[1] - a[1] * b[0]) == 0)


def _dearest_direction(formulas: sp.Basic) -> tuple[sp.Expr, ...]:
    """The slopes of the linear form in two variables on which the most work depends alone."""
    pair, known = AXES[:2], [(sp.S.One, sp.S.Zero), (sp.S.Zero, sp.S.One)]
    directions: dict[sp.Basic, frozenset[int]] = {}
    costs = Counter({0: 1})

    def of(node: sp.Basic) -> frozenset[int]:
        if node not in directions:
            if not node.has(*pair):
                directions[node] = frozenset()
            elif isinstance(node, sp.Expr) and (line := line_of(node, pair)):
                k = next((k for k, x in enumerate(known) if _is_parallel(x, line[1:])), len(known))
                known.extend([tuple(line[1:])] * (k == len(known)))
                directions[node] = frozenset({k})
            else:
                directions[node] = found = frozenset().union(*map(of, node.args))
                if len(found) == 1 and not (node.is_Add or node.is_Mul or node.is_Pow):
                    is_dear = isinstance(node, COSTLY) or records.switches(node)
                    costs[min(found)] += 100 if is_dear else 2
        return directions[node]

    of(formulas)
    return known[costs.most_common(1)[0][0]]


def _rotated(formulas: sp.Basic) -> sp.Basic:
    """The same in other standard normals, of which the first carries the most work."""
    (z, w), (a, b) = AXES[:2], _dearest_direction(formulas)
    if a == 0 or b == 0:
        return formulas if b == 0 else formulas.xreplace({z: w, w: z})
    norm = sp.sqrt(a**2 + b**2)

    def turned(node: sp.Basic) -> sp.Basic:
        if not node.has(z, w):
            return node
        if not (isinstance(node, sp.Expr) and (line := line_of(node, (z, w)))):
            return node.func(*map(turned, node.args))
        constant, p, q = line
        if _is_parallel((a, b), (p, q)):
            return constant + sp.cancel(p / a) * norm * z
        return constant + (p * a + q * b) / norm * z + (q * a - p * b) / norm * w

    return turned(formulas)


def _separated(formula: sp.Expr, w: sp.Symbol) -> dict[sp.Expr, sp.Expr]:
    """The formula as a sum of products, each of a key and a value that does not hold w."""
    if not formula.has(w):
        return {sp.S.One: formula}
    terms = defaultdict[sp.Expr, sp.Expr](lambda: sp.S.Zero)
    if formula.is_Add:
        for key, value in (item for term in formula.args for item in _separated(term, w).items()):
            terms[key] += value
    elif formula.is_Mul or (formula.is_Pow and formula.exp == 2 and line_of(formula.base, [w])):
        factors = formula.args if formula.is_Mul else [formula.base] * 2
        choices = list(islice(product(*(_separated(x, w).items() for x in factors)), _MOST_TERMS + 1))
        if len(choices) > _MOST_TERMS:
            outer, inner = formula.as_independent(w, as_Add=False)
            return {inner: outer}
        for choice in choices:
            terms[sp.Mul(*(key for key, _ in choice))] += sp.Mul(*(value for _, value in choice))
    return terms or {formula: sp.S.One}


@dataclass
class Layout:
    """Integrands in the first axis. An inner mean is a call, whose arguments are the axes before its own."""

    integrands: list[sp.Expr] = field(default_factory=list)
    # The call for each inner integrand and its axis. Those that it holds come before it.
    inner: dict[tuple[sp.Expr, int], sp.Expr] = field(default_factory=dict)
    # The fields of `_Means` in runtime/grids.py; the kinks of each axis; and the axes with unknown poles.
    lines: dict[tuple[sp.Expr, ...], sp.Rational] = field(default_factory=dict)
    steep: list[sp.Expr] = field(default_factory=list)
    poles: list[sp.Expr] = field(default_factory=list)
    cuts: defaultdict[sp.Symbol, list[sp.Expr]] = field(default_factory=lambda: defaultdict(list))
    unknown: set[sp.Symbol] = field(default_factory=set)
    _seen: set[sp.Basic] = field(default_factory=set)

    @classmethod
    def of(cls, means: Sequence[Expectation]) -> "Layout":
        """Raises NoGridError. The means must have the same number of variables."""
        layout, count = cls(), len(means[0].variables)
        on_axes = sp.Tuple(*(m.integrand.xreplace(dict(zip(m.variables, AXES, strict=False))) for m in means))
        on_axes = _rotated(on_axes) if count == 2 and not on_axes.has(Expectation) else on_axes
        layout.integrands = [layout._nested(f, 0, count) for f in on_axes]
        for formula in [*layout.integrands, *(f for f, _ in layout.inner)]:
            layout._examine(formula)
        if sum(map(len, layout.cuts.values())) > _MOST_CUTS or (layout.cuts and layout.depth > 2):
            raise NoGridError
        return layout

    @property
    def depth(self) -> int:
        return 1 + max((k for _, k in self.inner), default=0)

    def degree(self, formula: sp.Basic) -> int:
        """The most functions of the variables that one of its terms multiplies together."""
        if inner := [f for (f, _), call in self.inner.items() if call == formula]:
            return self.degree(inner[0])
        if formula.is_Atom or not formula.has(*AXES):
            return 0
        if formula.is_Pow and formula.exp.is_Integer:
            return abs(int(formula.exp)) * self.degree(formula.base)
        if formula.is_Mul or formula.is_Add or isinstance(formula, _TRANSPARENT):
            return (sum if formula.is_Mul else max)(map(self.degree, formula.args))
        return 1

    def _nested(self, integrand: sp.Expr, first: int, count: int) -> sp.Expr:
        """The integrand along the `first` of its axes, once the means over the others have been taken."""
        calls, last = {}, first + count
        for mean in means_in(integrand):
            f = mean.integrand.xreplace(dict(zip(mean.variables, AXES[last:], strict=False)))
            calls[mean] = self._over(self._nested(f, last, len(mean.variables)), last)
        integrand = integrand.xreplace(calls)
        for k in range(last - 1, first, -1):
            integrand = self._over(integrand, k)
        return integrand

    def _over(self, integrand: sp.Expr, k: int) -> sp.Expr:
        def mean(f: sp.Expr) -> sp.Expr:
            if f in (1, AXES[k], AXES[k] ** 2):
                return sp.Integer(f != AXES[k])
            call = sp.Function(f"inner{len(self.inner) + 1}", real=True)(*AXES[:k])
            return self.inner.setdefault((f, k), call)

        return sp.Add(*(outer * mean(f) for f, outer in _separated(integrand, AXES[k]).items()))

    def _linear_branches(self, u: sp.Expr) -> list[list[sp.Expr]] | None:
        """The lines that it is made of, if it is piecewise linear."""
        if line := line_of(u, AXES):
            return [line]
        if not u.has(*records.KINKED, sp.Piecewise):
            return None
        found = [u]
        for x in AXES:
            found = [*islice((branch for part in found for branch in branches(part, x)), 33)]
        lines = [line for branch in found if (line := line_of(branch, AXES))]
        return [line for line in lines if any(line[1:])] if len(lines) == len(found) < 33 else None

    def _note(self, line: Sequence[sp.Expr], rate: float) -> None:
        self.lines[tuple(line)] = max(sp.Rational(rate), self.lines.get(tuple(line), 0))

    def _sweeps(self, line: list[sp.Expr]) -> tuple[sp.Symbol, sp.Expr]:
        """Note a kink or a pole on this line. Returns its last variable, and that one's value there."""
        k = max(k for k, slope in enumerate(line[1:]) if slope != 0)
        scaled = [entry / line[k + 1] for entry in line]
        self._note(scaled, _SWEEP)
        return AXES[k], -scaled[0] - sp.Add(*(a * x for a, x in zip(scaled[1 : k + 1], AXES, strict=False)))

    def _steep(self, u: sp.Expr, rate: float) -> None:
        if (lines := self._linear_branches(u)) is None:
            self.unknown |= u.free_symbols
            self.steep += [u] * (u not in self.steep)
            self._note_product(u, rate)
        for line in lines or ():
            self._note(line, rate)

    def _note_product(self, u: sp.Expr, rate: float) -> None:
        """A first guess at the step, if the argument is a square or a product of two lines."""
        scale, rest = u.as_independent(*AXES, as_Add=False)
        if rest.is_Pow and rest.exp == 2 and (line := line_of(rest.base, AXES)):
            self._note([sp.sqrt(abs(scale)) * entry for entry in line], 0.5)
        elif rest.is_Mul and len(lines := [line_of(x, AXES) for x in rest.args]) == 2 and all(lines):
            for line, other in zip(lines, reversed(lines), strict=True):
                assert line and other
                size = abs(other[0]) + 3 * sp.sqrt(sp.Add(*(slope**2 for slope in other[1:])))
                self._note([scale * size * entry for entry in line], rate)

    def _pole(self, u: sp.Expr) -> None:
        if u.has(*AXES):
            self.unknown |= u.free_symbols
            self.poles += [u] * (u not in self.poles)
            if (line := line_of(u, AXES)) and any(line[1:]):
                self._sweeps(line)

    def _kink(self, switch: sp.Expr) -> None:
        if (lines := self._linear_branches(through_prox(switch, *AXES))) is None:
            raise NoGridError
        for x, cut in (self._sweeps(line) for line in lines if any(line[1:])):
            self.unknown |= {x, *cut.free_symbols}
            self.cuts[x] = [*dict.fromkeys([sp.S.Zero, *self.cuts[x], cut])]

    def _examine(self, formula: sp.Basic) -> None:
        for node in self._new_nodes(formula):
            record = records.BY_CLASS.get(type(node))
            if switches := records.switches(node):
                for switch in switches:
                    self._kink(switch)
            elif isinstance(node, Proximal):
                self._proximal(node)
            elif node.is_Pow:
                self._power(*node.args)
            elif record and record.is_holomorphic and len(node.args) == 1:
                if record.has_poles and not record.branch_points:
                    raise NoGridError
                self._function(node, record.branch_points)
            elif not (node.is_Add or node.is_Mul or node.is_Symbol or isinstance(node, _TRANSPARENT)):
                raise NoGridError

    def _new_nodes(self, formula: sp.Basic) -> Iterator[sp.Basic]:
        for node in (walk := sp.preorder_traversal(formula)):
            if node in self._seen or node in self.inner.values() or not node.has(*AXES):
                walk.skip()
            else:
                self._seen.add(node)
                yield node

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> None:
        if exponent.is_Integer and 0 < exponent < 100:
            self.unknown |= base.free_symbols if exponent > _TAME_POWER else set()
            return
        if not (exponent.is_Rational and abs(exponent) <= _TAME_POWER):
            self.unknown |= exponent.free_symbols
            self._steep(exponent * sp.log(abs(base)) if base.has(*AXES) else exponent * sp.log(base), 0.5)
        self._pole(base)

    def _proximal(self, node: Proximal) -> None:
        """It is singular where its penalty is, and where the slope of its equation vanishes."""
        penalty, t, x, *values = node.args
        self.unknown |= node.free_symbols
        self._steep(x, 0.5)
        self._pole(1 + t * penalty.at(penalty.curvature, node, values))
        self._examine(penalty.at(penalty.slope, node, values))

    def _function(self, node: sp.Basic, branch_points: list[sp.Expr]) -> None:
        [u] = node.args
        if isinstance(node, records.PERIODIC) and not line_of(u, AXES):
            raise NoGridError  # its samples could be those of a slower wave
        self.unknown |= set() if node.func in _RATES else u.free_symbols
        for point in branch_points:
            self._pole(u - point)
        if not branch_points:
            is_gentle = not isinstance(node, (sp.cosh, sp.sinh, *records.PERIODIC))
            self._steep(u, _RATES.get(node.func, 0.625 if is_gentle else 1))
