"""The expectation as a SymPy object."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import count, islice
from typing import Any

import sympy as sp

from resolvent.derive.language import records
from resolvent.derive.language.cholesky import cholesky, standardised, substituted
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.jumps import divisors, hidden_jumps, with_steps
from resolvent.derive.language.laws import Discrete, Integrand, Law, Normal, StandardNormal
from resolvent.derive.language.linear import linear_forms, moments


class Bound(sp.Symbol):
    """The variable of an expectation. It never equals a parameter, even one of the same name."""

    @classmethod
    def class_key(cls) -> tuple[int, int, str]:
        # Printed in alphabetical order among the parameters.
        key: tuple[int, int, str] = sp.Symbol.class_key()
        return key


class Local(Bound, sp.Dummy):
    """The variable of a sum, an integral or a function. It equals no other symbol, so nothing captures it."""

    @classmethod
    def class_key(cls) -> tuple[int, int, str]:
        key: tuple[int, int, str] = sp.Dummy.class_key()
        return key


def _as_integrand(fact: str) -> Callable[["Expectation"], bool | None]:
    """A mean has this property if its integrand has it. Otherwise nothing is known."""
    return lambda mean: getattr(mean.integrand, f"is_{fact}") or None


class Expectation(sp.Expr):
    """The mean of `integrand` over `variables`, which are real symbols bound by it, drawn from `law`.

    The variables are renamed on construction, so that equal expectations compare equal.
    """

    is_commutative = True
    _eval_is_real = _as_integrand("real")
    _eval_is_extended_real = _as_integrand("extended_real")
    _eval_is_extended_positive = _as_integrand("extended_positive")
    _eval_is_extended_nonnegative = _as_integrand("extended_nonnegative")
    _eval_is_extended_nonpositive = _as_integrand("extended_nonpositive")

    def __new__(
        cls, integrand: sp.Expr, variables: sp.Symbol | Sequence[sp.Symbol], law: Law | None = None
    ) -> "Expectation":
        given = (variables,) if isinstance(variables, sp.Symbol) else tuple(variables)
        law = StandardNormal() if law is None else law
        integrand = sp.S(integrand)
        inner = integrand.atoms(Expectation)
        if any(node.free_symbols & set(given) for node in inner):
            # The inner names must not depend on what the outer variables were called.
            integrand, given = _anonymous(integrand, given, law)
            inner = integrand.atoms(Expectation)
        others = (integrand.free_symbols - set(given)) | law.free_symbols
        taken = {symbol.name for symbol in others.union(*(node.variables for node in inner))}
        names = (name for name in _names(law.letters) if name not in taken)
        bound = tuple(Bound(next(names), **law.facts) for _ in given)
        if bound != given:
            integrand = integrand.xreplace(dict(zip(given, bound, strict=True)))
        node: Expectation = super().__new__(cls, integrand, sp.Tuple(*bound), law)
        return node

    @property
    def integrand(self) -> sp.Expr:
        return self.args[0]

    @property
    def variables(self) -> tuple[sp.Symbol, ...]:
        return tuple(self.args[1])

    @property
    def bound_symbols(self) -> list[sp.Symbol]:
        return list(self.variables)

    @property
    def law(self) -> Law:
        law: Law = self.args[2]
        return law

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(self._free)

    @cached_property
    def _free(self) -> frozenset[sp.Symbol]:
        return frozenset((self.integrand.free_symbols - set(self.variables)) | self.law.free_symbols)

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Expr:
        if old.free_symbols & set(self.variables):
            return self
        integrand, variables = self.integrand, self.variables
        if new.free_symbols & set(variables):
            integrand, variables = _anonymous(
                integrand, variables, self.law, old.free_symbols | new.free_symbols
            )
        return Expectation(integrand._subs(old, new), variables, self.law._subs(old, new))

    def _xreplace(self, rule: Mapping[Any, Any]) -> tuple[sp.Expr, bool]:
        if self in rule:
            return rule[self], True
        integrand, variables = self.integrand, self.variables
        if isinstance(rule, dict) and all(isinstance(old, sp.Symbol) for old in rule):
            rule = {old: new for old, new in rule.items() if old in self._free}
            if not rule:
                return self, False
        pairs = rule.items() if isinstance(rule, Mapping) else ()  # SymPy also passes its own Transform.
        involved = {
            x for pair in pairs for side in pair if isinstance(side, sp.Basic) for x in side.free_symbols
        }
        if involved & set(variables):
            integrand, variables = _anonymous(integrand, variables, self.law, involved)
        (integrand, changed), (law, moved) = integrand._xreplace(rule), self.law._xreplace(rule)
        return (Expectation(integrand, variables, law), True) if changed or moved else (self, False)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return _slope(self, symbol) if symbol in self._free else sp.S.Zero

    def _differentiated(self, symbol: sp.Symbol) -> sp.Expr:
        f, variables, law = with_steps(self.integrand), self.variables, self.law
        if not (isinstance(law, Discrete) or "integer" in law.facts):
            for node in sp.preorder_traversal(f):
                if (
                    getattr(node, "may_jump", False)
                    and node.has(*variables)
                    and (node.has(symbol) or law.has(symbol))
                ):
                    raise InputError(
                        f"{node} may jump, as a selected root or the slope at a kink does, so its mean is "
                        "not differentiated. Take a difference of two means, with subs."
                    )
        jumps = hidden_jumps(f, variables)
        if isinstance(law, Normal):
            if not jumps and (slope := _price(f, variables, law, symbol)) is not None:
                return Expectation(slope, variables, law)
            return Expectation(*standardised(f, variables, law.mean, cholesky(law.covariance))).diff(symbol)
        if moving := [g for g in jumps if g.has(symbol) or law.has(symbol)]:
            return self._across_jumps(f, symbol, jumps, moving)
        if isinstance(law, StandardNormal) and _has_radical(f, symbol) and not jumps:
            # A scale √q has no derivative at 0, but the variance q has.
            g, forms = linear_forms(f, variables)
            size = len(variables)
            mean, covariance = moments(list(forms.values()), variables, [sp.S.Zero] * size, sp.eye(size))
            helps = _has_radical(sp.Tuple(*forms.values()), symbol) and not _has_radical(covariance, symbol)
            slope = _price(g, list(forms), Normal(mean, covariance.tolist()), symbol) if helps else None
            if slope is not None:
                return Expectation(substituted(slope, forms), variables)
        return self._under_the_mean(f, symbol)

    def _under_the_mean(self, f: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
        x, slope = self.variables[0], _derivative(f, symbol, self.variables)

        def at(g: sp.Expr, place: sp.Expr) -> sp.Expr:
            # What may need a limit stays a mean, since a formula in cases cannot be differentiated again.
            is_plain = g.has(sp.DiracDelta) or all(d.subs(x, place).is_nonzero for d in divisors(g, x))
            return g.subs(x, place) if is_plain else Expectation(g, x, Discrete([place], [1]))

        if "integer" in self.law.facts:
            slope = _between_kinks(slope, symbol)
        if self.law.has(symbol):
            slope += self.law.sensitivity(Integrand(f, x, lambda: _derivative(f, x, [x]), at), symbol)
        return Expectation(slope, self.variables, self.law)

    def _across_jumps(
        self, f: sp.Expr, symbol: sp.Symbol, jumps: list[sp.Expr], moving: list[sp.Expr]
    ) -> sp.Expr:
        """The derivative where the integrand may jump at the zeros of the `moving` formulas."""
        z, rate = self.variables[0], jumps[0].diff(self.variables[0])
        if (
            isinstance(self.law, StandardNormal)
            and len(jumps) == 1
            and rate.is_nonzero
            and not rate.has(*self.variables)
        ):
            # Measured from the jump, z has a density that moves and an integrand whose jump stays put.
            speed = -jumps[0].diff(symbol) / rate
            if not speed.has(*self.variables[1:]):
                carried = speed * (_derivative(f, z, self.variables) - z * f) + speed.diff(z) * f
                return Expectation(
                    sp.factor_terms(_derivative(f, symbol, self.variables) + carried), self.variables
                )
        shares = (
            sp.Mul(*(Expectation(sp.Heaviside(s * g), self.variables, self.law) for s in (1, -1)))
            for g in moving
        )
        return sp.Piecewise(
            (self._under_the_mean(f, symbol), sp.Eq(sp.Add(*shares), 0, evaluate=False)), (sp.nan, True)
        )

    def _eval_is_extended_negative(self) -> bool | None:
        if self.integrand.is_extended_nonnegative:
            return False
        return self.integrand.is_extended_negative or None

    def _sympystr(self, printer: Any) -> str:
        if hasattr(self.law, "as_sum"):
            total = self.law.as_sum(self.integrand, *self.variables)
            return str(printer.parenthesize(total, sp.printing.precedence.PRECEDENCE["Pow"]))
        names = ", ".join(map(printer._print, self.variables))
        over = names if len(self.variables) == 1 else f"[{names}]"
        law = "" if isinstance(self.law, StandardNormal) else f", law={printer._print(self.law)}"
        return f"E({printer._print(self.integrand)}, {over}{law})"

    def _latex(self, printer: Any) -> str:
        over = ", ".join(map(printer._print, self.variables))
        if not isinstance(self.law, StandardNormal):
            over += rf" \sim {printer._print(self.law)}"
        return rf"\mathbb{{E}}_{{{over}}}\left[{printer._print(self.integrand)}\right]"


_slope = lru_cache(maxsize=1024)(Expectation._differentiated)


def outermost(
    formula: sp.Basic, is_wanted: Callable[[sp.Basic], bool], keys: bool = False
) -> Iterator[sp.Basic]:
    """The wanted nodes that are inside no other. With `keys`, arguments are visited in sorted order."""
    for node in (walk := sp.preorder_traversal(formula, keys=keys)):
        if is_wanted(node):
            walk.skip()
            yield node


def outer_means(formula: sp.Basic) -> Iterator[Expectation]:
    """The expectations in a formula that are inside no other, in a fixed order."""
    return outermost(formula, lambda node: isinstance(node, Expectation), keys=True)


def _between_kinks(slope: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """The derivative of a term of a sum. It has no value on a kink, unless the kink's sides agree."""

    def outer(formula: sp.Expr, *kinds: type) -> list[sp.Expr]:
        nodes = outermost(formula, lambda x: isinstance(x, (Expectation, *kinds)), keys=True)
        return [x for x in dict.fromkeys(nodes) if x.has(symbol) and isinstance(x, kinds)]

    slope = unfold(slope)
    for delta in outer(slope, sp.DiracDelta):
        if any(isinstance(x, Bound) and not x.is_integer for x in delta.free_symbols):
            raise InputError(
                "the derivative of a jump inside a sum, which a mean around the sum smooths, is not derived. "
                "Write the sum outside that mean."
            )
    kinks = [
        sp.Eq(delta.args[0], 0) & sp.Ne(slope.xreplace({delta: 1}) - slope.xreplace({delta: 0}), 0)
        for delta in outer(slope, sp.DiracDelta)
    ]
    slope = slope.xreplace(dict.fromkeys(outer(slope, sp.DiracDelta), sp.S.Zero))
    for step in outer(slope, *records.STEPS):
        above, below = (slope.xreplace({step: step.func(side)}) for side in (1, -1))
        kinks.append(sp.Eq(step.args[0], 0) & sp.Ne(above - below, 0))
    return sp.Piecewise((sp.nan, sp.Or(*kinks)), (slope, True))


def _has_radical(expression: sp.Basic, symbol: sp.Symbol) -> bool:
    return any(x.base.has(symbol) and not x.exp.is_integer for x in expression.atoms(sp.Pow))


def _price(f: sp.Expr, variables: Sequence[sp.Symbol], law: Normal, symbol: sp.Symbol) -> sp.Expr | None:
    """Price's theorem: d E f = E (df + Σ dmeanᵢ·∂ᵢf + ½ Σ dcovarianceᵢⱼ·∂ᵢ∂ⱼf). None if f is too rough."""
    slope, rates = _derivative(f, symbol, variables), law.covariance.diff(symbol)
    for i, x in enumerate(variables):
        first = _derivative(f, x, variables)
        slope += law.mean[i].diff(symbol) * first
        for j, y in enumerate(variables[: i + 1]):
            if rates[i, j] != 0:
                if _is_rough(f, x, twice=i == j):
                    return None
                slope += rates[i, j] * _derivative(first, y, variables) / (2 if i == j else 1)
    return slope


def _is_rough(f: sp.Expr, x: sp.Symbol, twice: bool) -> bool:
    """True if derivatives in x may leave a pole, or a product of distributions, that has no mean."""
    f = unfold(f)
    for node in f.atoms(sp.Pow, sp.log):
        smooth = node.is_Pow and (
            (node.exp.is_integer and node.exp.is_positive) or (node.exp - 2).is_nonnegative
        )
        base = node.args[0]
        if base.has(x) and not (smooth or base.is_positive or isinstance(base, Expectation | sp.cosh)):
            return True
    jumps = (*records.STEPS, sp.DiracDelta, sp.Piecewise)
    kinks = [node for node in f.atoms(*jumps, *records.KINKED) if node.has(x)]
    if not twice or not any(isinstance(node, jumps) for node in kinks):
        return False
    kink = sp.Dummy()
    return len(kinks) > 1 or bool(f.xreplace({kinks[0]: kink}).diff(kink, 2) != 0)


def _derivative(f: sp.Expr, symbol: sp.Symbol, variables: Sequence[sp.Symbol]) -> sp.Expr:
    """∂f/∂symbol, with the deltas at the moving boundaries of a Piecewise, which SymPy leaves out."""
    frozen = sp.Dummy(**symbol.assumptions0)

    def indicator(condition: sp.Basic) -> sp.Expr:
        if not condition.has(*variables) or isinstance(condition, sp.Eq | sp.Ne):
            return sp.Piecewise((1, condition), (0, True))
        if isinstance(condition, sp.Rel):
            return sp.Heaviside(condition.gts - condition.lts)
        if isinstance(condition, sp.And):
            return sp.Mul(*map(indicator, condition.args))
        if isinstance(condition, sp.Or):
            return 1 - sp.Mul(*(1 - indicator(part) for part in condition.args))
        return indicator(condition.to_nnf())

    def moves(node: sp.Basic) -> bool:
        branches = node.args if isinstance(node, sp.Piecewise) else ()
        return any(condition.has(symbol) and condition.has(*variables) for _, condition in branches)

    def with_jumps(node: sp.Piecewise) -> sp.Expr:
        # Each added term is zero, but its derivative is a jump.
        total, remaining = node, sp.S.One
        for value, condition in node.args:
            region = remaining * indicator(condition)
            total += value * (region - region.xreplace({symbol: frozen}))
            remaining *= 1 - indicator(condition)
        return total

    return f.replace(moves, with_jumps).diff(symbol).xreplace({frozen: symbol})


def _names(letters: str) -> Iterator[str]:
    yield from letters
    yield from (f"{letters[0]}{index}" for index in count(1))


@cache
def _nameless(number: int, **facts: bool) -> sp.Dummy:
    """The same symbol each time, so that SymPy remembers what it has found out about formulas in it."""
    return sp.Dummy("_", **facts)


def _anonymous(
    integrand: sp.Expr, variables: Sequence[sp.Symbol], law: Law, avoided: Iterable[sp.Basic] = ()
) -> tuple[sp.Expr, tuple[sp.Symbol, ...]]:
    taken = {*integrand.free_symbols, *law.free_symbols, *variables, *avoided}
    unused = (x for number in count() if (x := _nameless(number, **law.facts)) not in taken)
    fresh = tuple(islice(unused, len(variables)))
    return integrand.xreplace(dict(zip(variables, fresh, strict=True))), fresh
