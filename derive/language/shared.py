"""A named formula that is referred to, because a chain of them would be too long pasted into one another."""

import hashlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.operators import Total

# How many terms and levels a formula may have once named formulas that cannot be shared are pasted into it.
PASTED_SIZE, PASTED_DEPTH = 600, 100
_FACTS = ("real", "extended_real", "integer", "positive", "negative", "nonnegative", "nonpositive")
_ARGUMENT = sp.Symbol("x#", real=True)
_T = TypeVar("_T", bound=Hashable)


def is_real_valued(node: sp.Basic) -> bool:
    """True if it is real wherever it has a value."""
    if node.is_real or node is sp.nan or isinstance(node, sp.re | sp.im):
        return True
    if isinstance(node, sp.Piecewise):
        return all(is_real_valued(branch.expr) for branch in node.args)
    if isinstance(node, Expectation):
        return is_real_valued(node.integrand)
    if node.is_Pow and node.exp.is_integer:
        return is_real_valued(node.base)
    if not (node.is_Add or node.is_Mul or node.is_Pow or isinstance(node, sp.Function | sp.Max | sp.Min)):
        return False
    if not all(map(is_real_valued, node.args)):
        return False
    return bool(node.func(*(x if x.is_real else sp.Dummy(real=True) for x in node.args)).is_real)


@cache
def _stand_in(position: int, facts: frozenset[tuple[str, bool]]) -> sp.Dummy:
    return sp.Dummy(f"link{position + 1}", **dict(facts))


def stand_ins(formula: sp.Basic) -> dict[sp.Expr, sp.Dummy]:
    """Symbols for the links in a formula. With them the levels of a chain are equal, and so cached."""
    symbols = sorted((x for x in formula.free_symbols if x.is_Dummy), key=lambda x: x.dummy_index)
    facts = {x: x.assumptions0 for x in symbols}
    facts |= {node: node.facts for node in held(formula)}
    return {x: _stand_in(k, frozenset(known.items())) for k, (x, known) in enumerate(facts.items())}


def facts_of(formula: sp.Expr) -> dict[str, bool]:
    """What a symbol that stands for the formula may assume."""
    return _facts(formula.xreplace(stand_ins(formula)))


@lru_cache(maxsize=1024)
def _facts(formula: sp.Expr) -> dict[str, bool]:
    facts = {fact: True for fact in _FACTS if getattr(formula, f"is_{fact}")}
    return facts | {"real": True} if is_real_valued(formula) else facts


def _known(fact: str) -> Callable[["Shared"], bool | None]:
    return lambda node: node.facts.get(fact)


class Shared(sp.Expr):
    """A named formula, as a function of all the symbols and function parameters that it holds.

    So it is never taken for a constant, and substitution reaches it. Each formula has a subclass of its own,
    as each of SymPy's undefined functions has. `derive` makes a stage of each.
    """

    name: str
    _formula: sp.Expr
    # Equal formulas have equal digests, which is told without walking the chain.
    _digest: str
    _symbols: tuple[sp.Symbol, ...]
    _functions: tuple[str, ...]
    _facts: dict[str, bool]

    is_commutative = True
    is_number = False
    _eval_is_real, _eval_is_extended_real, _eval_is_integer = map(_known, _FACTS[:3])
    _eval_is_positive, _eval_is_negative, _eval_is_nonnegative, _eval_is_nonpositive = map(_known, _FACTS[3:])

    @classmethod
    def of(cls, name: str, formula: sp.Expr) -> "Shared":
        digest = hashlib.sha256(f"{cls.__name__} {name} {sp.srepr(formula)}".encode()).hexdigest()
        symbols = tuple(sorted(formula.free_symbols, key=sp.default_sort_key))
        functions = tuple(sorted({call.name for call in formula.atoms(AppliedUndef)}))
        if (kind := _kinds.get(digest)) is None:
            fields = {"name": name, "_formula": formula, "_digest": digest, "_facts": facts_of(formula)}
            kind = _kinds[digest] = type(
                f"Shared {name}", (cls,), fields | {"_symbols": symbols, "_functions": functions}
            )
        node: Shared = kind(*symbols, *(sp.Lambda(_ARGUMENT, sp.Function(f)(_ARGUMENT)) for f in functions))
        return node

    @property
    def moved(self) -> dict[sp.Symbol, sp.Expr]:
        """What has been substituted for its symbols."""
        return {x: y for x, y in zip(self._symbols, self.args, strict=False) if x != y}

    @property
    def facts(self) -> dict[str, bool]:
        return {} if self.moved else self._facts

    @property
    def value(self) -> sp.Expr:
        """Its own formula, in which earlier ones are still shared."""
        return _value(self)

    def _hashable_content(self) -> tuple[Any, ...]:
        return self._digest, *self.args

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return _rebuilt, (type(self).__base__, self.name, self._formula, self.args)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return Total(self, symbol)

    def _sympystr(self, printer: Any) -> str:
        at = ", ".join(f"{printer._print(x)}={printer._print(y)}" for x, y in self.moved.items())
        return f"{self.name}({at})" if at else self.name

    def _sympyrepr(self, printer: Any) -> str:
        return f"{self._digest}({', '.join(map(printer._print, self.args))})"

    def _latex(self, printer: Any) -> str:
        return str(printer._print(sp.Symbol(self._sympystr(printer))))


_kinds: WeakValueDictionary[str, type] = WeakValueDictionary()


def _rebuilt(kind: type[Shared], name: str, formula: sp.Expr, arguments: tuple[sp.Basic, ...]) -> sp.Expr:
    return kind.of(name, formula).func(*arguments)


@lru_cache(maxsize=8192)
def _value(node: Shared) -> sp.Expr:
    value = node._formula.xreplace(node.moved)
    for name, function in zip(node._functions, node.args[len(node._symbols) :], strict=True):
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


def held(formula: sp.Basic) -> list[Shared]:
    """The shared formulas that stand in this one itself."""
    return sorted(formula.atoms(Shared), key=lambda node: node.name)


def reached(formula: sp.Basic, done: Container[Shared] = ()) -> list[Shared]:
    """The shared formulas in this one, and in those, each after the ones that it holds."""
    return list(in_order(held(formula), lambda node: held(node.value), done))


def with_values(formula: sp.Basic) -> sp.Tuple:
    """The formula and every shared one that it reaches, for a search through all their parts."""
    return sp.Tuple(formula, *(node.value for node in reached(formula)))


def pasted(formula: sp.Basic, wanted: Callable[[Shared], bool]) -> sp.Basic | None:
    """With the wanted shared formulas written out, or None if that is past the limits."""
    chain = [node for node in reached(formula) if wanted(node)]
    extents: dict[sp.Basic, tuple[int, int]] = {}

    def extent(node: sp.Basic) -> tuple[int, int]:
        if node in extents or isinstance(node, Shared):
            return extents.get(node, (1, 1))
        parts = [extent(part) for part in node.args]
        return 1 + sum(size for size, _ in parts), 1 + max((depth for _, depth in parts), default=0)

    for node in chain:
        extents[node] = size, depth = extent(node.value)
        if size > PASTED_SIZE or depth > PASTED_DEPTH:
            return None
    values: dict[Shared, sp.Expr] = {}
    for node in chain:
        values[node] = node.value.xreplace({x: values[x] for x in held(node.value) if x in values})
    return formula.xreplace(values) if values else formula
