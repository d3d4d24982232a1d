"""The means of a plain module: a function for each, which hands its integrand to the quadrature."""

from dataclasses import dataclass, field

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ExpressionPrinter
from resolvent.derive.backends.numpy.integrals import find_breakpoints
from resolvent.derive.backends.numpy.layout import WIDTH, function_source, packed
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.nesting import iterated
from resolvent.derive.backends.numpy.stable import with_stable_functions
from resolvent.derive.backends.numpy.sums import term_of
from resolvent.derive.backends.plain.draft import Draft, NotPlainError
from resolvent.derive.calculus.expectations.calculus import integrand_at
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation, outer_means
from resolvent.derive.language.functions import log1p, unfold
from resolvent.derive.language.jumps import divisors
from resolvent.derive.language.printing import text
from resolvent.derive.language.proximal import Penalty, Proximal
from resolvent.derive.language.shared import reached
from resolvent.derive.language.sums import Counting


def depth(mean: Expectation) -> int:
    """How many levels of integration it takes."""
    moving = (m for m in outer_means(mean.integrand) if not m.free_symbols.isdisjoint(mean.variables))
    return len(mean.variables) * (not isinstance(mean.law, Counting)) + max(map(depth, moving), default=0)


def _zeros(level: sp.Expr, x: sp.Symbol) -> list[sp.Expr] | None:
    """Every x at which the level can vanish, or None if they have no simple form."""
    if not level.has(x) or level.is_nonzero or (level.is_Pow and level.exp.is_negative):
        return []
    if not (slope := level.diff(x)).has(x) and level.is_polynomial(x):
        return [-level.subs(x, 0) / slope]
    record = records.BY_CLASS.get(level.func)
    if level.is_Pow or isinstance(level, sp.log | log1p | sp.Abs) or (record and record.keeps_sign):
        return _zeros(level.args[0] - int(isinstance(level, sp.log)), x)
    if not level.is_Mul or None in (parts := [_zeros(factor, x) for factor in level.args]):
        return None
    return [zero for part in parts for zero in part or ()]


def _cuts(mean: Expectation, integrand: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """The kinks and steep places, other than the centre of the law."""
    breakpoints, levels = find_breakpoints(integrand, x)
    switches = {s for node in sp.preorder_traversal(integrand) for s in records.switches(node)}
    places = [place for place, _ in breakpoints]
    poles = {power.base for power in integrand.atoms(sp.Pow) if power.exp.is_negative}
    for level in levels:
        # A kink, or a peak that a parameter can make narrow, could hide between the nodes. A pole cannot.
        is_peak = integrand.has(level) and level.free_symbols != {x} and level not in poles
        if (zeros := _zeros(level, x)) is None and (is_peak or level in switches):
            raise NotPlainError(f"the kinks or peaks of {text(mean)} have to be searched for at each point")
        places += zeros or []
    return [place for place in dict.fromkeys(places) if place != mean.law.centre or place != 0]


def _short_lambda(arguments: list[sp.Symbol], formula: sp.Expr, names: LocalNames, draft: Draft) -> str:
    """The integrand as a lambda, or nothing if it is too long for a line."""
    parts: list[str] = []

    def hoist(part: str) -> str:
        parts.append(part)
        return "part"

    body = ExpressionPrinter(names.__getitem__, hoist, WIDTH, False, False, False, draft.use, {})(formula)
    whole = f"lambda {', '.join(names[x] for x in arguments)}: {body}"
    return "" if parts or len(whole) > WIDTH - 9 else whole


@dataclass
class Means:
    """Turns expectations into calls of functions, which it adds to the draft."""

    draft: Draft
    # The symbols that can be NaN because a quadrature failed.
    doubtful: set[sp.Symbol] = field(default_factory=set)
    _calls: dict[Expectation, sp.Expr] = field(default_factory=dict)
    _penalties: dict[Penalty, str] = field(default_factory=dict)
    count: int = 0

    def __call__(self, formula: sp.Expr) -> sp.Expr:
        if any(node.value.has(Expectation, Proximal) for node in reached(formula)):
            raise NotPlainError("a long chain of definitions takes means inside the equations")
        formula = formula.replace(lambda node: isinstance(node, sp.Piecewise), self._passing_on_failure)
        formula = formula.xreplace({mean: self._call(mean) for mean in outer_means(formula)})
        return formula.replace(lambda node: isinstance(node, Proximal), self._proximal)

    def _proximal(self, node: Proximal) -> sp.Expr:
        penalty, draft, (t, x) = node.penalty, self.draft, sp.symbols("t x", cls=sp.Dummy, real=True)
        if penalty not in self._penalties:
            name = self._penalties[penalty] = f"_prox_{len(self._penalties) + 1}"
            p, given, names = penalty.variable, [t, x, *penalty.symbols], LocalNames()
            gap, values = p - x + t * with_stable_functions(unfold(penalty.slope)), [names[y] for y in given]
            ends = [f"*{name}_ends({', '.join(values[2:])})"]
            draft.uses.add("_proximal_point")
            draft.functions += [
                draft.printer.function(f"{name}_gap", [p, *given], gap).text,
                draft.printer.function(f"{name}_ends", penalty.symbols, (penalty.low, penalty.high)).text,
                function_source(
                    name, values, packed("return _proximal_point(", [f"{name}_gap", *ends, *values], ")")
                ),
            ]
        return sp.Function(self._penalties[penalty], real=True)(*node.args[1:])

    def is_doubtful(self, formula: sp.Basic) -> bool:
        return bool(formula.has(Expectation) or formula.free_symbols & self.doubtful)

    def _passing_on_failure(self, cases: sp.Piecewise) -> sp.Expr:
        """A comparison with NaN is false, which would hide a failed quadrature."""
        tests = sp.Tuple(*(test for _, test in cases.args)).atoms(sp.Rel)
        sides = [side for test in sp.ordered(tests) for side in test.args if self.is_doubtful(side)]
        if not sides:
            return cases
        return cases * sp.Function("np.where")(sp.Function("np.isnan")(sp.Add(*sides)), sp.zoo, 1)

    def _call(self, mean: Expectation) -> sp.Expr:
        if mean not in self._calls:
            # An inner mean that does not move with the variable is computed once, and passed in.
            fixed = [m for m in outer_means(mean.integrand) if m.free_symbols.isdisjoint(mean.variables)]
            inner = {m: sp.Dummy("mean", real=m.is_real) for m in fixed}
            rest = mean.xreplace(inner)
            arguments = sorted(rest.free_symbols, key=lambda symbol: symbol.name)
            values = {symbol: self._call(m) for m, symbol in inner.items()}
            self._calls[mean] = self._defined(rest, arguments).xreplace(values)
        return self._calls[mean]

    def _defined(self, mean: Expectation, arguments: list[sp.Symbol]) -> sp.Expr:
        law, (x, *others) = mean.law, mean.variables
        is_sum = isinstance(law, Counting)
        has_rule = is_sum or (law.quadrature is not None and law.standard[2] == law)
        if not has_rule or depth(mean) > 2 or mean.has(sp.DiracDelta):
            raise NotPlainError(f"it has no quadrature for {text(mean)}")
        if depth(mean) == 2 and mean.has(Proximal):
            raise NotPlainError("a prox under a mean in two variables would take it seconds at each point")
        integrand = term_of(mean, x := sp.Dummy("k", real=True)) if is_sum else unfold(mean.integrand)
        if others:
            integrand, x = iterated(unfold(mean), lambda *_: False)
        cuts = [*map(self, law.support if is_sum else _cuts(mean, integrand, x))]
        formula = self(with_stable_functions(integrand))

        self.count += 1
        draft, names, name = self.draft, LocalNames(), f"_mean_{self.count}"
        values = [names[symbol] for symbol in arguments]

        def function(suffix: str, own: list[sp.Symbol], returns: sp.Expr | list[sp.Expr]) -> str:
            draft.functions.append(
                draft.printer.function(f"{name}_{suffix}", [*own, *arguments], returns).text
            )
            return f"{name}_{suffix}"

        def value(suffix: str, returns: sp.Expr | list[sp.Expr]) -> str:
            return f"{function(suffix, [], returns)}({', '.join(values)})"

        is_simple = not draft.is_complex and not reached(formula)
        short = _short_lambda([x, *arguments], formula, names, draft) if is_simple else ""
        call = [
            short or function("integrand", [x], formula),
            value("ends" if is_sum else "cuts", cuts) if cuts else "[]",
        ]
        call += [
            names[v] if v.is_Symbol else value(key, self(v)) for key, v in law.shape.items() if not is_sum
        ]
        kind = law.quadrature.strip("_").removesuffix("_mean") if law.quadrature else "whole_numbers"
        draft.uses.add(rule := f"_over_{kind}")
        body = packed(f"return {rule}(", [*call, *values], ")")
        draft.functions.append(function_source(name, values, body))
        total = sp.Function(name, real=mean.is_real)(*arguments)
        for place, mass in law.point_masses:
            height = integrand_at(integrand, x, place) if divisors(integrand, x) else integrand.subs(x, place)
            total += self(sp.Piecewise((mass * height, mass > 0), (0, True)))
        return total
