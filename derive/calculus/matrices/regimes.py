"""Limits that hold pseudoinverses, by cases. Which rank is the least depends on the proportions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, count, product
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices import thresholds
from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.matrices.pseudoinverses import Cut, Pseudoinverses, random_parts
from resolvent.derive.calculus.matrices.vectors import averaged
from resolvent.derive.calculus.settled import signs as signs_of
from resolvent.derive.kernel.stages import Assignment, Stage, reached_stages
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.forms import factored
from resolvent.derive.language.matrix_kinds import Covariance
from resolvent.derive.language.model import Equation, Parameter
from resolvent.derive.language.operators import Total
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.traces import Applied, MeanTrace, letters
from resolvent.derive.language.validity import Condition

MOST_REGIMES = 144
_ALLOWED = {">": {1}, ">=": {0, 1}, "<": {-1}, "<=": {-1, 0}, "==": {0}, "!=": {-1, 1}}

Choice = Mapping[m.PseudoInverse, Cut]


def _numerator(gap: sp.Expr) -> sp.Expr:
    """The gap without its positive factors."""
    kept = (x for x in sp.Mul.make_args(factored(gap)) if not x.is_positive)
    return sp.expand(sp.Mul(*(-1 if x.is_negative else x for x in kept)))


def _relation(gap: sp.Expr, operator: str) -> sp.Basic:
    below, above = sp.sift(sp.Add.make_args(gap), lambda term: term.could_extract_minus_sign(), binary=True)
    return sp.Rel(sp.Add(*above), -sp.Add(*below), operator).canonical


@dataclass(frozen=True)
class Region:
    """Where these cuts of each pseudoinverse are the least. Two of one make a threshold."""

    least: tuple[tuple[m.PseudoInverse, tuple[Cut, ...]], ...]
    # What is positive there, and what is 0, unless the domains say so already.
    positive: frozenset[sp.Expr]
    zero: frozenset[sp.Expr]
    label: str

    @property
    def choices(self) -> list[Choice]:
        nodes, cuts = zip(*self.least, strict=True)
        return [dict(zip(nodes, chosen, strict=True)) for chosen in product(*cuts)]

    @property
    def condition(self) -> sp.Basic:
        return sp.And(*(_relation(x, ">") for x in self.positive), *(_relation(x, "==") for x in self.zero))

    def fragile(self, choice: Choice, order: Mapping[m.PseudoInverse, list[Cut]]) -> list[m.Matrix]:
        """The inverses of this choice that are unbounded here."""
        found = []
        for node, cuts in self.least:
            own, place = choice[node], order[node].index
            found += [own.left if place(x) < place(own) else own.right for x in cuts if x is not own]
        return [inverse for inverse in found if inverse is not None]


class Regimes:
    """Takes the limits that hold a random pseudoinverse, with a `Limits` for each choice of cuts.

    Their stages join the others. `regions` says where each symbol of those is needed, and has a value.
    """

    def __init__(
        self,
        limits: Limits,
        sizes: Mapping[sp.Symbol, sp.Expr],
        stages: list[Stage],
        steps: list[Step],
        parameters: Sequence[Parameter],
        taken: set[str],
    ) -> None:
        self._limits, self._sizes, self._stages, self._steps = limits, sizes, stages, steps
        self._parameters, self._taken = parameters, taken
        self._domains = {p.symbol: p.domain for p in parameters}
        self.regions: dict[sp.Symbol, sp.Basic] = {}
        self.conditions: list[Condition] = []
        self._inverses = Pseudoinverses(self._order, self._is_whole, self.conditions)
        self._parts: dict[frozenset[tuple[m.PseudoInverse, Cut]], Limits] = {}
        self._shares: dict[m.Trace, sp.Expr] = {}
        self._owners: dict[sp.Symbol, Limits] = {}

    @property
    def shown(self) -> list[Equation]:
        return [equation for part in self._parts.values() for equation in part.shown]

    def slope(self, symbol: sp.Symbol, parameter: sp.Symbol) -> sp.Expr:
        start, part = len(self._stages), self._owners[symbol]
        value = part.slope(symbol, parameter)
        self._own(part, start, self.regions[symbol])
        return value

    def _order(self, matrix: m.Matrix) -> sp.Rational:
        return self._limits.order(matrix)

    def _quietly(self, formula: sp.Expr) -> sp.Expr:
        """A limit in closed form, which adds no step and no stage."""
        stages: list[Stage] = []
        value = Limits(self._sizes, stages, [], domains=self._domains).of(formula)
        for stage in reversed(reached_stages(stages, value.free_symbols)):
            if not isinstance(stage, Assignment):
                return self._limits.of(formula)
            value = value.xreplace({stage.symbol: stage.value})
        return value

    def _is_whole(self, projection: m.Matrix) -> bool:
        return bool(sp.cancel(self._quietly(m.Trace(projection) / projection.shape[0])) == 1)

    def _proportion(self, rank: sp.Expr) -> sp.Expr:
        shares = {node: self._share(node) * node.matrix.shape[0] for node in sp.ordered(rank.atoms(m.Trace))}
        return rank.xreplace(shares).xreplace(self._sizes)

    def _share(self, rank: m.Trace) -> sp.Expr:
        """The rank of a projection over its order. That of a covariance gets a name."""
        if rank not in self._shares:
            share = self._shares[rank] = self._quietly(rank / rank.matrix.shape[0])
            if share.has(MeanTrace):
                taken = {*self._taken, *(x.name for stage in self._stages for x in stage.symbols)}
                self._taken.add(name := next(x for k in count() if (x := f"rho{k or ''}") not in taken))
                symbol = self._shares[rank] = sp.Dummy(name, nonnegative=True)
                self._stages.append(Assignment(symbol, share))
                reason = (
                    f"The rank of a covariance sets a threshold. It is this share of {rank.matrix.shape[0]}."
                )
                self._steps.append(Step(reason, (equal(symbol, share),)))
        return self._shares[rank]

    def _pasted(self, formula: sp.Expr) -> sp.Expr:
        """Without the names of intermediate values, unless it would be long."""
        for stage in reversed(reached_stages(self._stages, formula.free_symbols)):
            if isinstance(stage, Assignment) and sp.count_ops(formula) <= thresholds.MOST_OPERATIONS:
                formula = formula.xreplace({stage.symbol: stage.value})
        return formula

    def _follows(self, condition: Condition, region: Region) -> bool:
        """Whether its margin is a product of what is positive in the region. No rank is 0 there."""
        known = (*region.positive, *self._shares.values())
        positive, sign = {sp.S.One, *(_numerator(self._pasted(x)) for x in known)}, 1
        for factor in sp.Mul.make_args(factored(self._pasted(condition.margin))):
            base, power = factor.as_base_exp()
            own = _numerator(base)
            signs = {1} if own in positive else {-1} if -own in positive else self._signs(own)
            if not power.is_Integer or signs not in ({1}, {-1}):
                return False
            sign *= signs.pop() ** abs(int(power))
        return sign > 0 or condition.relation is sp.Ne

    def _signs(self, gap: sp.Expr) -> set[int]:
        """Those that it can have, by the domains and the conditions on the parameters."""
        if gap.is_number:
            return {int(sp.sign(gap))}
        signs = set(signs_of(gap, self._domains))
        for stated in (stated for p in self._parameters for stated in p.conditions if stated.is_Relational):
            own = _numerator(stated.lhs - stated.rhs)
            if own in (gap, -gap):
                signs &= {sign if own == gap else -sign for sign in _ALLOWED[stated.rel_op]}
        return signs

    def _regions(self, nodes: Sequence[m.PseudoInverse], most: int) -> Iterator[Region]:
        """Those that the domains allow, with at most this many least cuts for each matrix."""
        cuts = list(map(self._inverses.cuts, nodes))
        ranks = {cut: self._proportion(cut.rank) for own in cuts for cut in own}
        options = ([x for k in range(most) for x in combinations(own, k + 1)] for own in cuts)
        for least in product(*options):
            signs: dict[sp.Expr, int] = {}
            labels, is_possible = [], True
            for own, (first, *tied) in zip(cuts, least, strict=True):
                for other in (cut for cut in own if cut is not first):
                    gap, sign = _numerator(ranks[other] - ranks[first]), int(other not in tied)
                    gap, sign = (-gap, -sign) if gap.could_extract_minus_sign() else (gap, sign)
                    is_possible &= signs.setdefault(gap, sign) == sign and sign in self._signs(gap)
                    labels.append(f"{first.label} {'<' if sign else '='} {other.label}")
            if is_possible:
                open_signs = {gap: sign for gap, sign in signs.items() if len(self._signs(gap)) > 1}
                yield Region(
                    tuple(zip(nodes, least, strict=True)),
                    frozenset(sign * gap for gap, sign in open_signs.items() if sign),
                    frozenset(gap for gap, sign in open_signs.items() if not sign),
                    " and ".join(dict.fromkeys(labels)),
                )

    def _own(self, part: Limits, start: int, condition: sp.Basic) -> None:
        shared = self._limits.constants
        for symbol in (x for stage in self._stages[start:] for x in stage.symbols if x not in shared):
            self._owners[symbol], self.regions[symbol] = part, condition

    def _needed(self, value: sp.Expr, region: Region) -> None:
        """The stages behind this value must run in this region too."""
        for stage in reached_stages(self._stages, value.free_symbols):
            for symbol in self.regions.keys() & set(stage.symbols):
                self.regions[symbol] |= region.condition

    def _in(self, formula: sp.Expr, choice: Choice, region: Region) -> sp.Expr:
        """The limit, with these cuts as the least. Its stages and conditions are kept to the region."""
        if (key := frozenset(choice.items())) not in self._parts:
            upper = [p.symbol for p in self._parameters if p.domain.kind == "upper"]
            self._parts[key] = Limits(
                self._sizes, self._stages, self._steps, upper, self._taken, self._domains, self._limits.model
            ).within_regime(self._limits)
        part, start = self._parts[key], len(self._stages)
        counts = len(part.conditions), len(part.jumps)
        try:
            value = part.of(self._inverses.written(formula, choice))
        finally:
            self._own(part, start, region.condition)
        self._needed(value, region)
        for condition in (*part.conditions[counts[0] :], *part.jumps[counts[1] :]):
            if condition.relation is sp.Eq or not self._follows(condition, region):
                elsewhere = int(condition.relation is not sp.Eq)
                margin = sp.Piecewise((condition.margin, region.condition), (elsewhere, True))
                self.conditions.append(condition._replace(margin=margin))
        return value

    def _open(self, formula: sp.Expr, region: Region) -> sp.Expr:
        (choice,) = region.choices
        rules = (equal(node, self._inverses.formula(cut)) for node, cut in choice.items())
        ranks = " and ".join(
            f"the rank of {text(node.matrix)} is {cut.label}" for node, cut in choice.items()
        )
        self._steps.append(Step(f"Where {region.label}: {ranks}.", tuple(rules)))
        start, value = len(self._steps), self._in(formula, choice, region)
        self._steps[start:] = (
            Step(step.reason, tuple(_oriented(x, region) for x in step.formulas))
            for step in self._steps[start:]
        )
        return _oriented(value, region)

    def _threshold(
        self, formula: sp.Expr, region: Region, beside: Mapping[Region, sp.Expr]
    ) -> sp.Expr | None:
        """None if it is not derived. `beside` has the limit in each open region."""
        order = {node: self._inverses.cuts(node) for node, _ in region.least}
        nodes = [node for node in sp.ordered(formula.atoms(m.Functional)) if random_parts(node)]
        if formula.has(Total, m.Slope) or any(node.matrix.has(*nodes) for node in nodes):
            return None
        sides = {other: choice for choice in region.choices for other in beside if other.choices == [choice]}

        def unbounded(choice: Choice) -> list[m.Functional]:
            return [x for x in nodes if self._inverses.holds(x, choice, region.fragile(choice, order))]

        choice = min([*sides.values(), *region.choices], key=lambda choice: len(unbounded(choice)))
        if not (large := unbounded(choice)):
            known = [beside[other] for other, own in sides.items() if own == choice]
            self._needed(value := known[0] if known else self._in(formula, choice, region), region)
            return value

        def residue(node: m.Functional) -> sp.Expr | None:
            size = min(node.atoms(m.Size), key=str)
            if (exposed := thresholds.exposure(node, self._inverses.ranges)) is not None:
                return _with_signs(
                    self._quietly(m.Trace(exposed) / size ** (self._order(exposed) + 1)), region
                )
            for other, own in sorted(sides.items(), key=lambda side: self._has_systems(beside[side[0]])):
                value = self._in(node / size ** power(node), own, other)
                gaps = [self._pasted(gap) for gap in other.positive if {gap, -gap} & region.zero]
                if (found := thresholds.residue(self._pasted(value), gaps)) is not None:
                    self._needed(found, region)
                    return found
            return None

        def power(node: m.Functional) -> sp.Rational:
            return self._inverses.order(node, choice)

        limit = thresholds.Threshold(self._sizes, lambda part: self._in(part, choice, region), power, residue)
        return limit.of(formula, large)

    def _has_systems(self, value: sp.Expr) -> bool:
        return not thresholds.is_explicit(reached_stages(self._stages, value.free_symbols))

    def _exclude(self, region: Region, value: sp.Expr) -> None:
        """Refuse the points of the region at which the value is NaN."""
        if value.has(sp.nan):
            known = [c for x, c in value.args if x is not sp.nan] if value.is_Piecewise else []
            away = [*map(sp.Abs, region.zero), *(sp.Max(-gap, 0) for gap in region.positive)]
            margin = sp.Add(*away)
            if known:
                margin = sp.Piecewise((1, ~region.condition), (1, sp.Or(*known)), (0, True))
            breach = (
                f"{region.label}, and on that threshold of pinv no limit is derived for this formula"
                if len(region.choices) > 1
                else f"{region.label}, and for that rank no formula for pinv is known"
            )
            margin = margin.args[0] if isinstance(margin, sp.Abs) else margin
            self.conditions.append(Condition(margin, sp.Ne, breach, True, True))

    def of(self, expression: sp.Expr) -> sp.Expr:
        formula = self._inverses.reduced(averaged(expression, self._steps))
        if not (nodes := random_parts(formula)):
            return self._limits.of(formula)
        if sp.prod(len(self._inverses.cuts(node)) for node in nodes) > MOST_REGIMES:
            raise InputError("the pseudoinverses have too many regimes together. Split the formula.")
        regions = [r for r in self._regions(nodes, 2) if all(x.formula for _, cuts in r.least for x in cuts)]
        beside = {region: self._open(formula, region) for region in regions if len(region.choices) == 1}
        values = dict(beside)
        for region in (region for region in regions if region not in beside):
            if (value := self._threshold(formula, region, beside)) is not None:
                values[region] = value
                self._steps.append(Step(f"Where {region.label}: {thresholds.reason(value)}"))
        if not values:
            raise InputError(f"{text(expression)} lies on a threshold, where its limit is not derived.")
        everywhere = {region: values.get(region, sp.nan) for region in self._regions(nodes, 4)}
        for region, value in everywhere.items():
            self._exclude(region, value)
        return _by_cases(values, self._signs, not sp.Tuple(*everywhere.values()).has(sp.nan))


def _oriented(formula: sp.Basic, region: Region) -> sp.Basic:
    """With gamma - 1 for -(1 - gamma), if that is positive in the region."""

    def turned(product: sp.Expr) -> sp.Expr:
        powers = [factor.as_base_exp() for factor in sp.Mul.make_args(product)]
        flips = [k for base, k in powers if -base in region.positive and k.is_Integer]
        kept = ((-base if -base in region.positive and k.is_Integer else base) ** k for base, k in powers)
        return sp.Mul(*kept, sp.S.NegativeOne ** sum(flips)) if flips else product

    if isinstance(formula, sp.Eq):
        return equal(formula.lhs, _oriented(formula.rhs, region))
    return formula.replace(lambda node: node.is_Mul and node.is_commutative, turned)


def _with_signs(value: sp.Expr, region: Region) -> sp.Expr:
    """1, if the value is positive since no factor of a matrix whose rank is a size can be 0."""
    nonzero = [
        factor.matrix if isinstance(factor, m.SquareRoot) else factor
        for node, cuts in region.least
        for factor in m.factors(node.matrix)
        if any(cut.projection is None for cut in cuts)
    ]

    def is_positive(trace: MeanTrace) -> bool:
        letter, *others = letters(trace.form)
        is_power = not others and not trace.form.has(sp.Add, Applied)
        return is_power and isinstance(letter.matrix, Covariance) and letter.matrix in nonzero

    known = {trace: sp.Dummy(positive=True) for trace in value.atoms(MeanTrace) if is_positive(trace)}
    return sp.S.One if value.xreplace(known).is_positive else value


class _Case(NamedTuple):
    """A value, where each gap has one of these signs and the proviso holds."""

    value: sp.Expr
    signs: dict[sp.Expr, frozenset[int]]
    proviso: sp.Basic
    # Whether it holds only if an earlier case of its region does not.
    is_late: bool

    @property
    def condition(self) -> sp.Basic:
        operators = {frozenset(signs): operator for operator, signs in _ALLOWED.items()}
        return sp.And(self.proviso, *(_relation(gap, operators[own]) for gap, own in self.signs.items()))


def _cases(region: Region, value: sp.Expr) -> list[_Case]:
    signs = {gap: frozenset({0}) for gap in region.zero}
    for gap in region.positive:
        sign = -1 if gap.could_extract_minus_sign() else 1
        signs[sign * gap] = frozenset({sign})
    pieces = value.args if value.is_Piecewise and len(region.choices) > 1 else [(value, sp.true)]
    return [_Case(x, signs, proviso, k > 0) for k, (x, proviso) in enumerate(pieces) if x is not sp.nan]


def _joined(a: _Case, b: _Case, allowed: Callable[[sp.Expr], set[int]]) -> _Case | None:
    """One case for both, if they differ only in the sign of one gap."""
    gaps = [gap for gap in {*a.signs, *b.signs} if a.signs.get(gap) != b.signs.get(gap)]
    if (a.value, a.proviso) != (b.value, b.proviso) or len(gaps) != 1 or a.signs.keys() != b.signs.keys():
        return None
    signs = {**a.signs, gaps[0]: a.signs[gaps[0]] | b.signs[gaps[0]]}
    return a._replace(signs={gap: own for gap, own in signs.items() if not own >= allowed(gap)})


def _by_cases(
    values: Mapping[Region, sp.Expr], allowed: Callable[[sp.Expr], set[int]], is_whole: bool
) -> sp.Expr:
    """A threshold that has the value of a region beside it closes that region.

    Unless the regions are the whole domain, no case says "otherwise", which would cover the refused points.
    """
    cases = [case for x in sorted(values, key=lambda x: len(x.choices)) for case in _cases(x, values[x])]
    while True:
        pairs = ((a, b) for k, b in reversed([*enumerate(cases)]) for a in cases[:k] if not b.is_late)
        if not (found := next(((a, b, x) for a, b in pairs if (x := _joined(a, b, allowed))), None)):
            break
        cases[cases.index(found[0])] = found[2]
        cases.remove(found[1])
    pieces = [(case.value, case.condition) for case in cases]
    if not is_whole:
        return sp.Piecewise(*pieces, (sp.nan, True), evaluate=False)
    if not any(x is -sp.oo for x, _ in pieces):
        # The regions do not overlap, so one last case serves every threshold that is infinite.
        finite, infinite = sp.sift(pieces, lambda piece: piece[0] is not sp.oo, binary=True)
        pieces = finite + infinite[:1]
    return sp.Piecewise(*pieces[:-1], (pieces[-1][0], True))
