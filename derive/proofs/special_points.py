"""Points that a claim's formulas single out: thresholds, peaks, constants and the edges of conditions."""

import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, pairwise, product

import sympy as sp
from flint import acb, ctx

from resolvent.derive.backends.balls.evaluation import compile_balls
from resolvent.derive.backends.balls.stages import sharp
from resolvent.derive.backends.balls.values import Values, sign_of
from resolvent.derive.kernel.pasting import paste
from resolvent.derive.kernel.stages import Assignment, formulas
from resolvent.derive.language import definedness, records
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Parameter, Point
from resolvent.derive.language.points import admits, meets, sample_points
from resolvent.derive.language.time_limit import work_limit
from resolvent.derive.proofs.question import Question

SMALL_INTEGERS = 200
_COMPLEX = [sp.I, -sp.I, sp.I - 1, -sp.I - 1, sp.I * sp.pi, -sp.I * sp.pi]
_GRID = sorted({0.0, *(s * 10 ** (k / 2) for s in (1, -1) for k in range(-24, 25))})


def decimal(number: float, digits: int = 15) -> sp.Rational:
    return sp.Rational(f"{number:.{digits - 1}e}")


def rounded(value: sp.Expr, digits: int) -> sp.Expr:
    if value.is_infinite or (value.is_Integer and digits > 3):
        return value
    number = complex(value)
    if not abs(number) < 1e300:
        return value
    return decimal(number.real, digits) + sp.I * decimal(number.imag, digits)


def to_12_places(number: sp.Expr) -> sp.Expr:
    real, imag = (sp.Rational(round(part * 10**12), 10**12) for part in number.as_real_imag())
    return real + sp.I * imag


def zeros(expression: sp.Expr, symbol: sp.Symbol) -> list[sp.Expr]:
    """Real zeros of a formula in one symbol: exact ones of low degree, or else those a scan brackets."""
    if expression.free_symbols != {symbol} or expression.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        return []
    powers = [abs(p.exp) for p in expression.atoms(sp.Pow) if p.exp.is_Rational]
    if expression.is_rational_function(symbol) and max(powers, default=1) <= 12:
        polynomial = sp.Poly(expression.as_numer_denom()[0], symbol)
        if polynomial.degree() == 1:
            return [root for root in [-polynomial.nth(0) / polynomial.nth(1)] if root.is_real]
        if (polynomial.domain.is_ZZ or polynomial.domain.is_QQ) and polynomial.degree() <= 12:
            found = []
            for factor, _ in polynomial.factor_list()[1]:
                if factor.degree() <= 2:
                    found += [root for root in sp.roots(factor) if root.is_real]
                else:
                    found += [decimal(float(root)) for root in factor.real_roots()]
            return found
    function = compile_balls([expression], [symbol])

    def sign(x: float) -> int:
        with ctx.workprec(128):
            return sign_of(function([acb(x)])[0])

    found = []
    for (a, left), (b, right) in pairwise((x, s) for x in _GRID if (s := sign(x))):
        if left != right and len(found) < 4:
            for _ in range(56):
                a, b = ((a + b) / 2, b) if sign((a + b) / 2) == left else (a, (a + b) / 2)
            found.append(decimal(a, 14))
    return found


def is_typeable(value: sp.Expr) -> bool:
    """Whether the command line can take this real number exactly."""
    is_plain = all(isinstance(f, sp.exp | sp.log | sp.atan) for f in value.atoms(sp.Function))
    return is_plain and value.is_number and not value.has(sp.I, sp.CRootOf)


class Candidates:
    """The points worth trying. Each lies in the declared domain and keeps the values that `pin` fixes."""

    def __init__(self, question: Question, seed: int) -> None:
        self.parameters, self.rng = question.parameters, random.Random(seed)
        self.symbols = {p.symbol for p in self.parameters}
        inlined: dict[sp.Symbol, sp.Expr] = {}
        for stage in question.kernel.stages:
            if isinstance(stage, Assignment) and stage.is_link:
                paste(stage, inlined, {})
            elif isinstance(stage, Assignment) and sp.count_ops(value := stage.value.xreplace(inlined)) < 80:
                inlined[stage.symbol] = value
        self.given = [r for p in self.parameters for r in p.conditions]
        self.given += [c.formula for c in question.kernel.conditions if not c.is_shortcut]
        self.given = [r for r in self.given if r.is_Relational and self.is_explicit(r)]
        whole = sp.Tuple(*formulas(question.kernel), *self.given).xreplace(inlined)
        # A derivative can lose the kinks of what it acts on.
        nodes = sp.preorder_traversal(sp.Tuple(unfold(question.stated.sides), whole))
        kinks = [part for node in nodes for part in records.switches(node) if self.is_explicit(part)]
        shortcuts = (c.margin for c in question.kernel.conditions if c.is_shortcut)
        kinks += filter(self.is_explicit, shortcuts)
        self.kinks = list(dict.fromkeys(kinks))[:20]
        found = self.kinks + [part for node in sp.preorder_traversal(whole) for part in self._critical(node)]
        self.compared = sp.Tuple(question.lhs, question.rhs).xreplace(inlined)
        self.gap = self.compared[1] - self.compared[0]
        if question.operator != "=":
            smooth = self.is_explicit(self.gap) and not self.gap.has(*records.KINKED, sp.Piecewise)
            real = [p.symbol for p in self.parameters if smooth and not p.domain.is_complex]
            slopes = [self.gap.diff(symbol) for symbol in real]
            found = [self.gap, *found, *(slope for slope in slopes if not slope.has(sp.Derivative))]
        found += [a - b for a, b in combinations((p.symbol for p in self.parameters), 2)]
        self.critical = [part for part in dict.fromkeys(found) if self.is_explicit(part)][:60]
        constants = sorted({abs(n) for n in whole.atoms(sp.Rational)} - {0, 1})
        self.constants = [c for c in constants if 1e-300 < c < 1e300]

    def is_explicit(self, formula: sp.Basic) -> bool:
        is_closed = definedness.is_explicit(formula, self.symbols)
        return bool(formula.free_symbols) and is_closed and sp.count_ops(formula) < 120

    def free(self, pin: Point) -> list[Parameter]:
        return [p for p in self.parameters if p.name not in pin]

    def admits(self, point: Point) -> bool:
        """Whether the point is in the declared domain, with whole values for the integer parameters."""
        integers = (point[p.name] for p in self.parameters if p.domain.kind == "integer")
        return admits(self.parameters, point) and all(x.is_Integer for x in integers)

    def at_end(self, point: Point) -> bool:
        return any(point[p.name] in p.domain.infinite_values for p in self.parameters)

    def _exact(self, point: Point) -> dict[sp.Symbol, sp.Expr]:
        return {p.symbol: point[p.name] for p in self.parameters}

    def sides(self, point: Point) -> list[int]:
        """The sign of each kink's argument and of each parameter, and which parameters are at an end."""
        with ctx.workprec(128):
            exact = self._exact(point)
            balls = sharp(Values.of(exact), [*self.kinks, *exact])
        ends = (point[p.name] in (p.domain.low, p.domain.high) for p in self.parameters)
        return [*map(sign_of, balls), *ends]

    @staticmethod
    def _critical(node: sp.Basic) -> list[sp.Expr]:
        if found := records.switches(node):
            return list(found)
        if isinstance(node, records.PARTLY_REAL):
            return [node.args[0] - end for end in (0, *records.BY_CLASS[type(node)].branch_points)]
        if isinstance(node, sp.exp):
            symbols = sorted(node.exp.free_symbols, key=str) if node.exp.is_polynomial() else []
            return [node.exp, *map(node.exp.diff, symbols)]
        if isinstance(node, records.PERIODIC):
            return [node.args[0] - k * sp.pi / 2 for k in (0, 1, 2, 3, 4, 5, -1, -2)]
        if isinstance(node, sp.Function) and not isinstance(node, sp.Piecewise):
            return [node.args[0]]
        return [node.base] if node.is_Pow else [node] if node.is_Add and len(node.args) == 2 else []

    def _crossings(self, formula: sp.Expr, point: Point, pin: Point) -> tuple[str, list[sp.Expr]]:
        """A free parameter, and the values of it at which the formula vanishes."""
        free = [p for p in self.free(pin) if p.symbol in formula.free_symbols]
        if not free:
            return "", []
        moved = self.rng.choice(free)
        others = {p.symbol: point[p.name] for p in self.parameters if p is not moved}
        if any(v.is_infinite for v in others.values()):
            return "", []
        # Huge exact powers are never formed.
        exponents = set().union(*(p.exp.free_symbols for p in formula.atoms(sp.Pow)))
        if any(abs(others[s]) > 50 or not (100 * others[s]).is_Integer for s in exponents & set(others)):
            return "", []
        try:
            return moved.name, zeros(formula.xreplace(others), moved.symbol)
        except (TypeError, ValueError, ArithmeticError, sp.PolynomialError):  # not real, or not evaluable
            return "", []

    def _beside(self, name: str, root: sp.Expr, places: int) -> list[sp.Expr]:
        if any(p.name == name and p.domain.kind == "integer" for p in self.parameters):
            return [sp.floor(root) - 1, sp.floor(root) + 1]
        centre = root if root.is_Rational else rounded(root, 15)
        step = (abs(rounded(centre, 1)) or 1) * sp.Rational(1, 10**places)
        return [centre + step, centre - step]

    def repaired(self, point: Point, pin: Point) -> Point | None:
        """The point, moved across the edge of each condition that it breaks."""
        for _ in range(2 * len(self.given) + 1):
            if admits(self.parameters, point):
                integers = (point[p.name] for p in self.parameters if p.domain.kind == "integer")
                return point if all(x.is_Integer for x in integers) else None
            broken = [r for r in self.given if not meets(r, self._exact(point))]
            if not broken or any(all(x.name in pin for x in r.free_symbols) for r in broken):
                return None
            relation = self.rng.choice(broken)
            name, roots = self._crossings(relation.lhs - relation.rhs, point, pin)
            if roots and relation.rel_op != "==":
                roots = [v for r in roots for k in (0, 1, 3, 7, 13, 30) for v in self._beside(name, r, k)]
            moves = [{**point, name: value} for value in self.rng.sample(roots, len(roots))]
            moves = [move for move in moves if meets(relation, self._exact(move))]
            point = next((m for m in moves if admits(self.parameters, m)), moves[0] if moves else point)
        return None

    def _moved(self, base: Point, pin: Point, moves: Iterable[Point]) -> Iterator[Point]:
        """The base with each move made in turn, where the other free parameters can then be repaired."""
        return (found for move in moves if (found := self.repaired({**base, **move}, {**pin, **move})))

    def drawn(self, count: int, pin: Point, decades: int, digits: int = 10) -> Iterator[Point]:
        """Random points, those of order one first."""
        loose = [replace(p, given=()) for p in self.parameters]
        for point in sample_points(loose, count, self.rng.getrandbits(32), pin, decades):
            short = {name: v if name in pin else rounded(v, digits) for name, v in point.items()}
            if found := self.repaired(short if admits(loose, short) else point, pin):
                yield found

    def plain(self, base: Point, pin: Point) -> Iterator[Point]:
        """Small numbers, closed ends and the formulas' constants, for all parameters at once and for each."""
        free = self.free(pin)
        small = [*map(sp.S, (1, 0, -1, 2, -2, 3)), sp.S.Half]
        moves = [{p.name: value for p in free} for value in small]
        for p in free:
            values = [end for end in p.domain.closed_ends if end.is_number] + small[:3]
            values += _COMPLEX if p.domain.is_complex else []
            ends = (end for end, *_ in p.domain.ends if end.is_number and end.is_finite)
            values += [v for end in ends for v in self._beside(p.name, end, 30)]
            far = [c for c in self.constants if not 1e-3 < c < 1e3][-6:]
            values += [s * v for c in far for v in (c, 10 * c, 1 / c, 10 / c) for s in (1, -1)]
            values += [sp.pi, sp.pi / 2] if p.domain.kind == "real" else []
            moves += [{p.name: value} for value in values]
        yield from self._moved(base, pin, moves)

    def edges(self, base: Point, pin: Point) -> Iterator[Point]:
        """Where a formula is likeliest to change its form: at 0, at closed ends, on kinks and beside them."""
        moves: list[Point] = []
        for p in self.free(pin):
            values = [end for end in p.domain.closed_ends if end.is_number]
            moves += [{p.name: value} for value in (*values, sp.S.Zero, -base[p.name])]
        for kink in self.kinks:
            name, roots = self._crossings(kink, base, pin)
            moves += [{name: x} for root in roots[:3] for x in (root, *self._beside(name, root, 1))]
            # The domain may end just past the kink.
            near = (end for p in self.parameters if p.name == name for end in (p.domain.low, p.domain.high))
            pairs = product([end for end in near if end.is_Rational], roots[:3])
            moves += [{name: (end + root) / 2} for end, root in pairs if abs(end - root) < abs(root) / 5]
        return self._moved(base, pin, moves)

    def extremes(self, base: Point, pin: Point, decades: int) -> Iterator[Point]:
        """Each parameter in turn, very near each end of its domain."""
        far = sp.Integer(10) ** decades
        for p, side in product(self.free(pin), (1, -1)):
            end = (p.domain.low if side > 0 else p.domain.high).xreplace(self._exact(base))
            value = -side * far if end.is_infinite else end + side / far
            if p.domain.kind == "real" or (p.domain.kind == "integer" and end.is_infinite):
                yield from self._moved(base, pin, [{p.name: value}])

    def integers(self, base: Point, pin: Point) -> Iterator[Point]:
        """Every small value of each integer parameter."""
        whole = [p for p in self.free(pin) if p.domain.kind == "integer"]
        for k, sign, p in product(range(SMALL_INTEGERS), (1, -1), whole):
            start = p.domain.low if sign > 0 else p.domain.high
            start = start if start.is_Integer and sign * start > 0 else sp.S.Zero
            if admits(self.parameters, point := {**base, p.name: start + sign * k}):
                yield point

    def far(self, base: Point, pin: Point) -> Iterator[Point]:
        """Magnitudes at which a logarithm or a small power first passes a constant."""
        if any(power.exp.free_symbols for relation in self.given for power in relation.atoms(sp.Pow)):
            return
        for k, p, sign in product((100, -100, 300, -300, 999, -999), self.free(pin), (1, -1)):
            if self.admits(point := {**base, p.name: sign * sp.Integer(10) ** k}):
                yield point

    def common_zeros(self, base: Point, pin: Point) -> Iterator[Point]:
        """Where all the squares and absolute values in the gap vanish at once."""
        squares = [p.base for p in self.gap.atoms(sp.Pow) if p.exp.is_even and p.exp > 0 and p.base.is_Add]
        parts = {*squares, *(node.args[0] for node in self.gap.atoms(sp.Abs))}
        held = {p.symbol: base[p.name] for p in self.parameters if p.name in pin}
        free = [p.symbol for p in self.free(pin)]
        if not 1 < len(parts) <= len(free) or not all(map(self.is_explicit, parts)):
            return
        roots = []
        with suppress(WorkLimitError, NotImplementedError, TypeError), work_limit(0.5):
            roots = sp.solve([part.xreplace(held) for part in sp.ordered(parts)], free, dict=True)
        for root in roots:
            rest = {x: base[x.name] for x in free if x not in root}
            point = {**base, **{x.name: value.xreplace(rest) for x, value in root.items()}}
            if all(map(is_typeable, point.values())) and self.admits(point):
                yield point

    def on_jumps(self, base: Point, pin: Point) -> Iterator[tuple[Point, complex]]:
        """Points next to a jump that no exact number names, each with the gap on that jump."""
        for step in sp.ordered(self.gap.atoms(*records.STEPS) if self.is_explicit(self.gap) else ()):
            name, roots = self._crossings(switch := step.args[0], base, pin)
            for point in filter(None, (self.repaired({**base, name: x}, base) for x in roots)):
                with ctx.workprec(128):
                    values = Values.of(self._exact(point))
                    beside, on = (values.decide(x) for x in (switch, self.gap.xreplace({switch: sp.S.Zero})))
                if 0 < abs(beside) < 1e-10 and on.is_finite():
                    yield point, complex(on)

    def special(self, base: Point, pin: Point) -> Iterator[Point]:
        """Points on, beside and between the zeros of each critical formula, and then on several at once."""
        seen: dict[str, set[sp.Expr]] = {}
        for formula in self.critical:
            name, roots = self._crossings(formula, base, pin)
            for root in roots:
                if root not in seen.setdefault(name, set()):
                    seen[name].add(root)
                    near = [v for k in (1, 4, 12) for v in self._beside(name, root, k)]
                    yield from self._moved(base, pin, ({name: v} for v in (root, *near)))
        for name, found in seen.items():
            yield from self._moved(base, pin, ({name: (a + b) / 2} for a, b in pairwise(sorted(found))))
        for _ in range(4 * (len(self.parameters) > 1)):
            point = base
            for formula in self.rng.sample(self.critical, min(len(self.critical), 8)):
                name, roots = self._crossings(formula, point, pin)
                if roots := [root for root in roots if root.is_Rational]:
                    root = self.rng.choice(roots)
                    value = self.rng.choice([root, root, *self._beside(name, root, 2)])
                    point = next(self._moved(point, pin, [{name: value}]), point)
                    yield point
