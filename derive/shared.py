"""A named formula that is referred to, because a chain of them would be too long pasted into one another."""

import hashlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, TypeVar

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.expectations.expectation import Expectation
from resolvent.derive.operators import Total

# How many terms and levels a formula may have once named formulas that cannot be shared are pasted into it.
PASTED_SIZE, PASTED_DEPTH = 5_000, 100
_FACTS = ("real", "extended_real", "integer", "positive", "negative", "nonnegative", "nonpositive")
_ARGUMENT = sp.Symbol("x#", real=True)
_T = TypeVar("_T", bound=Hashable)


def _is_real(node: sp.Basic) -> bool:
    """True if it is real wherever it has a value."""
    if node.is_real or node is sp.nan:
        return True
    if isinstance(node, sp.Piecewise):
        return all(_is_real(branch.expr) for branch in node.args)
    if isinstance(node, Expectation):
        return _is_real(node.integrand)
    if node.is_Pow and node.exp.is_integer:
        return _is_real(node.base)
    if not (node.is_Add or node.is_Mul or node.is_Pow or isinstance(node, sp.Function | sp.Max | sp.Min)):
        return False
    if not all(map(_is_real, node.args)):
        return False
    return bool(node.func(*(x if x.is_real else sp.Dummy(real=True) for x in node.args)).is_real)


@cache
def _stand_in(position: int, facts: frozenset[tuple[str, bool]]) -> sp.Dummy:
    return sp.Dummy(f"link{position + 1}", **dict(facts))


def stand_ins(formula: sp.Basic) -> dict[sp.Expr, sp.Dummy]:
    """Symbols for the links in a formula. With them the levels of a chain are equal, and so cached."""
    symbols = sorted((x for x in formula.free_symbols if x.is_Dummy), key=lambda x: x.dummy_index)
    facts = {x: x.assumptions0 for x in symbols}
    facts |= {node: {} if node.is_moved else node.args[0].facts for node in _held(formula)}
    return {x: _stand_in(k, frozenset(known.items())) for k, (x, known) in enumerate(facts.items())}


def facts_of(formula: sp.Expr) -> dict[str, bool]:
    """What a symbol that stands for the formula may assume."""
    return _facts(formula.xreplace(stand_ins(formula)))


@lru_cache(maxsize=1024)
def _facts(formula: sp.Expr) -> dict[str, bool]:
    facts = {fact: True for fact in _FACTS if getattr(formula, f"is_{fact}")}
    return facts | {"real": True} if _is_real(formula) else facts


class _Definition(sp.Atom):
    """Equal to another if the names and the formulas are, which is told without walking the chain."""

    name: str
    formula: sp.Expr
    digest: str
    symbols: tuple[sp.Symbol, ...]
    functions: tuple[str, ...]
    facts: dict[str, bool]

    def __new__(cls, name: str, formula: sp.Expr) -> "_Definition":
        made: _Definition = super().__new__(cls)
        made.name, made.formula, made.facts = name, formula, facts_of(formula)
        made.digest = hashlib.sha256(f"{name} {sp.srepr(formula, order='none')}".encode()).hexdigest()
        made.symbols = tuple(sorted(formula.free_symbols, key=sp.default_sort_key))
        made.functions = tuple(sorted({call.name for call in formula.atoms(AppliedUndef)}))
        return made

    def __getnewargs__(self) -> tuple[str, sp.Expr]:
        return self.name, self.formula

    def _hashable_content(self) -> tuple[str, str]:
        return self.name, self.digest

    def _sympystr(self, _: Any) -> str:
        return self.name

    def _sympyrepr(self, _: Any) -> str:
        return self.digest


def _known(fact: str) -> Callable[["Shared"], bool | None]:
    return lambda node: None if node.is_moved else node.args[0].facts.get(fact)


class Shared(sp.Expr):
    """A named formula, as a function of all the symbols and function parameters that it holds.

    So it is never taken for a constant, and substitution reaches it. `derive` makes a stage of each.
    """

    is_commutative = True
    is_number = False
    _eval_is_real, _eval_is_extended_real, _eval_is_integer = map(_known, _FACTS[:3])
    _eval_is_positive, _eval_is_negative, _eval_is_nonnegative, _eval_is_nonpositive = map(_known, _FACTS[3:])

    @classmethod
    def of(cls, name: str, formula: sp.Expr) -> "Shared":
        made = _Definition(name, formula)
        return cls(
            made, *made.symbols, *(sp.Lambda(_ARGUMENT, sp.Function(f)(_ARGUMENT)) for f in made.functions)
        )

    @property
    def name(self) -> str:
        return str(self.args[0].name)

    @property
    def is_moved(self) -> bool:
        """Whether something has been substituted for one of its symbols."""
        return any(x != y for x, y in zip(self.args[0].symbols, self.args[1:], strict=False))

    @property
    def value(self) -> sp.Expr:
        """Its own formula, in which earlier ones are still shared."""
        return _value(self)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return Total(self, symbol)

    def _sympystr(self, printer: Any) -> str:
        moved = zip(self.args[0].symbols, self.args[1:], strict=False)
        at = ", ".join(f"{printer._print(x)}={printer._print(y)}" for x, y in moved if x != y)
        return f"{self.name}({at})" if at else self.name

    def _latex(self, printer: Any) -> str:
        return str(printer._print(sp.Symbol(self._sympystr(printer))))


@lru_cache(maxsize=8192)
def _value(node: Shared) -> sp.Expr:
    made, *arguments = node.args
    value = made.formula.xreplace({x: y for x, y in zip(made.symbols, arguments, strict=False) if x != y})
    for name, function in zip(made.functions, arguments[len(made.symbols) :], strict=True):
        value = value.replace(sp.Function(name), function)
    return value


def in_order(
    last: Iterable[_T], needs: Callable[[_T], Iterable[_T]], done: Container[_T] = ()
) -> Iterator[_T]:
    """These and all that they need, each after its needs. A chain is longer than recursion can go."""
    seen: set[_T] = set()
    pending: list[tuple[_T | None, Iterator[_T]]] = [(None, iter(last))]
    while pending:
        item = next((x for x in pending[-1][1] if x not in seen and x not in done), None)
        if item is not None:
            seen.add(item)
            pending.append((item, iter(needs(item))))
        elif (finished := pending.pop()[0]) is not None:
            yield finished


def _held(formula: sp.Basic) -> list[Shared]:
    return sorted(formula.atoms(Shared), key=lambda node: node.name)


def reached(formula: sp.Basic, done: Container[Shared] = ()) -> list[Shared]:
    """The shared formulas in this one, and in those, each after the ones that it holds."""
    return list(in_order(_held(formula), lambda node: _held(node.value), done))


def with_values(formula: sp.Basic) -> sp.Tuple:
    """The formula and every shared one that it reaches, for a search through all their parts."""
    return sp.Tuple(formula, *(node.value for node in reached(formula)))


def pasted(formula: sp.Basic, wanted: Callable[[Shared], bool] = lambda _: True) -> sp.Basic | None:
    """With the wanted shared formulas written out, or None if that is past the limits."""
    extents: dict[sp.Basic, tuple[int, int]] = {}

    def extent(node: sp.Basic) -> tuple[int, int]:
        if node not in extents:
            parts = [] if isinstance(node, Shared) else list(map(extent, node.args))
            extents[node] = (
                1 + sum(size for size, _ in parts),
                1 + max((depth for _, depth in parts), default=0),
            )
        return extents[node]

    values: dict[Shared, sp.Expr] = {}
    for node in filter(wanted, reached(formula)):
        values[node] = node.value.xreplace({inner: values.get(inner, inner) for inner in _held(node.value)})
        size, depth = extent(values[node])
        if size > PASTED_SIZE or depth > PASTED_DEPTH:
            return None
    return formula.xreplace(values) if values else formula
