"""Formulas as routines, with calls for their means and the author's names for their parts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ONE, PI, as_complex
from resolvent.derive.backends.numpy.groups import print_normal_means, suits_a_grid
from resolvent.derive.backends.numpy.integrals import depth_of, print_expectation
from resolvent.derive.backends.numpy.layout import bracketed
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.routines import Dialect, print_routine
from resolvent.derive.backends.numpy.source import Deferred, Source, Uses
from resolvent.derive.backends.numpy.stable import stable_form, with_stable_functions
from resolvent.derive.backends.numpy.sums import print_finite_sums, print_series
from resolvent.derive.backends.passes import live, shared
from resolvent.derive.backends.statements import (
    Call,
    Routine,
    Shape,
    Statement,
    Value,
    leaves,
    mapped,
    means_in,
    operands,
    outer_nodes,
    shape_of,
    with_operands,
)
from resolvent.derive.kernel.stages import Assignment
from resolvent.derive.language import records, work
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import log1p, unfold
from resolvent.derive.language.proximal import Penalty, Proximal
from resolvent.derive.language.shared import Shared, facts_of, held, reached, stand_ins
from resolvent.derive.language.sums import Counting, Onward
from resolvent.derive.language.vectors import Entry, Length

# Among the users of a mean, one that needs only some of its digits.
_JACOBIAN = -1
_DEFERS = ContextVar("defers", default=False)


@contextmanager
def deferring() -> Iterator[None]:
    """A printer that is made here leaves the adaptive quadratures behind its grids as `Deferred`."""
    token = _DEFERS.set(True)
    try:
        yield
    finally:
        _DEFERS.reset(token)


def _on_principal_branch(expression: sp.Basic) -> sp.Basic:
    def crosses_cut(node: sp.Basic) -> bool:
        if node.is_Pow:
            return not node.exp.is_integer and not node.base.is_nonnegative
        if isinstance(node, sp.log | log1p):
            return not node.args[0].is_nonnegative
        return isinstance(node, (*records.PARTLY_REAL, sp.arg))

    return expression.replace(crosses_cut, lambda node: node.func(as_complex(node.args[0]), *node.args[1:]))


def _users_of_means(
    statements: Sequence[Statement], returns: Value, is_selected: bool
) -> dict[Expectation, set[int]]:
    """What needs each mean: a Jacobian; and else entry 0, or the entry's own number if they are selected."""
    results = [(leaf, {k * is_selected}) for k, leaf in enumerate(leaves(returns))]
    if isinstance(returns, tuple) and [*map(shape_of, returns)] == [Shape.VECTOR, Shape.MATRIX]:
        results[len(returns[0]) :] = [(leaf, {_JACOBIAN}) for leaf in leaves(returns[1])]
    users = defaultdict[sp.Basic, set[int]](set)

    def note(formula: sp.Basic, entries: set[int]) -> None:
        for node in (*formula.free_symbols, *means_in(formula)):
            users[node] |= entries

    for leaf, entries in results:
        note(leaf, entries)
    for statement in reversed(statements):
        for leaf in leaves(operands(statement)):
            note(leaf, set[int]().union(*(users[x] for x in statement.symbols)))
    return {node: entries for node, entries in users.items() if isinstance(node, Expectation)}


def _constant_means(mean: Expectation) -> Iterator[Expectation]:
    """The means in its integrand that hold no variable of a mean around them."""
    free, waiting = mean.free_symbols, means_in(mean.integrand)
    for inner in waiting:
        if inner.free_symbols <= free:
            yield inner
        else:
            waiting += means_in(inner.integrand)


@dataclass
class _Scope:
    """The statements of one routine as they are collected, and the value that each mean has there."""

    arguments: frozenset[sp.Symbol]
    sources: dict[sp.Symbol, Statement] = field(default_factory=dict)
    means: dict[Expectation, sp.Expr] = field(default_factory=dict)

    def add(self, statement: Statement) -> None:
        self.sources.update(dict.fromkeys(statement.symbols, statement))


class Printer:
    """Prints the functions of one module.

    `function` returns the source of one `def`. Its expectations become calls of further functions, whose
    sources collect in `integrals`, as those of series do in `series`.
    In a `guarded` module inexact constants are built from the symbols ONE and PI, so `constants` must be
    among the arguments of every function there.
    """

    # For a class of node, what turns one into a formula that calls generated functions. It adds their sources
    # to `integrals`, and is asked once for each node. The formula may hold the node's arguments as they are.
    external: ClassVar[dict[type, Callable[["Printer", Any], sp.Expr]]] = {}

    def __init__(
        self,
        guarded: bool = False,
        complex_valued: bool = False,
        names: Mapping[sp.Expr, str] | None = None,
        single: bool = False,
        spelling: Callable[[str], str] = str,
    ) -> None:
        self.guarded = guarded
        self.complex_valued = complex_valued
        self.single = single
        self.spelling = spelling
        self.constants: tuple[sp.Symbol, ...] = (ONE, PI) if guarded else ()
        self.integrals: list[Source] = []
        self.series: list[Source] = []
        self._names = {value: sp.Dummy(name) for value, name in (names or {}).items() if not value.is_Atom}
        self._takes_grids, self._defers = True, _DEFERS.get()
        self._penalties: dict[Penalty, str] = {}
        self._externals: dict[sp.Basic, sp.Expr] = {}
        self._links: dict[Shared, sp.Symbol] = {}
        self._forms = defaultdict[str, dict[Hashable, str]](dict)

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.guarded, self.complex_valued, self.single, self.spelling)

    def routine(
        self,
        name: str,
        arguments: Sequence[sp.Symbol],
        returns: Value,
        statements: Sequence[Statement] = (),
        *,
        doc: str = "",
    ) -> Routine:
        """The statements that the result needs, in order, with shared subexpressions computed once."""
        return shared(replace(self.unshared(name, arguments, returns, statements), doc=doc))

    def unshared(
        self, name: str, arguments: Sequence[sp.Symbol], returns: Value, statements: Sequence[Statement]
    ) -> Routine:
        scope = _Scope(frozenset(arguments))
        if any(leaf.has(Expectation) for leaf in leaves([returns, *map(operands, statements)])):
            statements = live(Routine(name, arguments, statements, returns)).statements
            self._gather(_users_of_means(statements, returns, name.endswith("outputs")), scope)

        def prepared(expression: sp.Basic) -> sp.Basic:
            return self._prepared(expression, scope)

        for statement in statements:
            scope.add(with_operands(prepared, statement))
        returns = mapped(prepared, returns)
        return Routine(name, arguments, [*scope.sources.values()], returns)

    def function(
        self,
        name: str,
        arguments: Sequence[sp.Symbol],
        returns: Value,
        statements: Sequence[Statement] = (),
        *,
        doc: str = "",
    ) -> Source:
        """`def name(*arguments)`. It returns one value, a list, or for a tuple a tuple of those."""
        return print_routine(self.routine(name, arguments, returns, statements, doc=doc), self.dialect)

    def _prepared(self, expression: sp.Basic, scope: _Scope) -> sp.Basic:
        """The expression with calls for expectations and names for values. The names join the scope."""
        sources = scope.sources
        self._gather({mean: {0} for mean in means_in(expression)}, scope)
        expression = expression.xreplace({mean: scope.means[mean] for mean in means_in(expression)})
        expression = self._with_externals(expression)
        if expression.has(Expectation):
            return self._prepared(expression, scope)
        for link in (x for x in reached(expression) if self._links.get(x) not in sources):
            symbol = self._links.setdefault(link, sp.Dummy(link.name, **facts_of(link)))
            value = stable_form(link.value.xreplace({x: self._links[x] for x in held(link.value)}))
            scope.add(Assignment(symbol, self._prepared(value, scope)))
        expression = expression.xreplace({node: self._links[node] for node in held(expression)})
        if self.complex_valued:
            expression = _on_principal_branch(expression)
        names = {value: name for value, name in self._names.items() if not value.has(Expectation)}

        def named(node: sp.Basic) -> sp.Basic:
            inner = {value: symbol for value, symbol in names.items() if value != node}
            renamed = node.xreplace(inner)
            for value, symbol in inner.items():
                if symbol in renamed.free_symbols and symbol not in sources:
                    sources[symbol] = Assignment(symbol, named(value))
            return renamed

        return named(expression) if names else expression

    def _with_externals(self, expression: sp.Basic) -> sp.Basic:
        """With calls for the `external` nodes outside every mean."""
        found = {}
        for node in outer_nodes(expression, (Expectation, *self.external)):
            if not isinstance(node, Expectation):
                if node not in self._externals:
                    self._externals[node] = self._with_externals(self.external[type(node)](self, node))
                found[node] = self._externals[node]
        return expression.xreplace(found)

    def _gather(self, users: Mapping[Expectation, set[int]], scope: _Scope) -> None:
        """Give the scope a value for each mean. Those that can share their nodes come from one call."""
        users = {mean: entries for mean, entries in users.items() if mean not in scope.means}
        inner = defaultdict[Expectation, set[int]](set)
        for mean, entries in users.items():
            for node in _constant_means(mean):
                inner[node] |= entries | users.get(node, set())
        if inner:
            self._gather(inner, scope)
        groups = defaultdict[Hashable, dict[Expectation, Expectation]](dict)
        for mean in sorted(users.keys() - scope.means.keys(), key=[*users].index):
            plain = mean.xreplace({node: self._named(node, scope) for node in _constant_means(mean)})
            is_sum = isinstance(plain.law, Counting)
            if is_sum or (self._takes_grids and not self.complex_valued and suits_a_grid(plain)):
                # Means that read the same earlier values cannot depend on one another.
                earlier, needs = plain.free_symbols - scope.arguments, users[mean] - {_JACOBIAN} or {0}
                key = plain.law, len(mean.variables), depth_of(plain), frozenset(earlier), frozenset(needs)
                groups[key][mean] = plain
            else:
                scope.means[mean] = self._integral(plain)
                if mean in self._names:
                    self._named(mean, scope)
        for group in groups.values():
            means = sorted(group, key=lambda mean: users[mean] == {_JACOBIAN})
            sharp = sum(users[mean] != {_JACOBIAN} for mean in means)
            name, arguments = self._group([group[mean] for mean in means], sharp)
            for mean in means:
                scope.means[mean] = self._symbol(mean, scope)
            scope.add(Call(tuple(scope.means[mean] for mean in means), name, arguments))

    def _symbol(self, mean: Expectation, scope: _Scope) -> sp.Symbol:
        name = self._names[mean].name if mean in self._names else f"mean{len(scope.means) + 1}"
        return sp.Dummy(name, real=mean.is_real)

    def _named(self, mean: Expectation, scope: _Scope) -> sp.Expr:
        if not (value := scope.means[mean]).is_Symbol:
            scope.means[mean] = self._symbol(mean, scope)
            scope.add(Assignment(scope.means[mean], value))
        return scope.means[mean]

    def _function_for(self, formula: sp.Basic, stem: str) -> tuple[str, list[sp.Symbol], bool]:
        """The name and the arguments of the function that computes it, and whether that is new."""
        free = sorted(formula.free_symbols, key=lambda x: (x.name, getattr(x, "dummy_index", 0)))
        # The levels of a chain differ only in the links that they hold, and call one function.
        names = stand_ins(formula)
        name, is_new = self.name_for((formula.xreplace(names), tuple(names.get(x, x) for x in free)), stem)
        return name, [*self.constants, *free], is_new

    def name_for(self, form: Hashable, stem: str) -> tuple[str, bool]:
        """The name of the function that has this form, and whether it is new."""
        forms = self._forms[stem]
        is_new = form not in forms
        return forms.setdefault(form, f"{stem}_{len(forms) + 1}"), is_new

    def _group(self, means: list[Expectation], sharp: int) -> tuple[str, list[sp.Symbol]]:
        if isinstance(means[0].law, Counting):
            name, arguments, is_new = self._function_for(sp.Tuple(*means), "_sums")
            self.integrals.extend(print_finite_sums(name, means, arguments, self.function) if is_new else [])
            return name, arguments
        name, arguments, is_new = self._function_for(sp.Tuple(*means, sharp), "_means")
        if is_new:
            self._takes_grids, missing = False, sp.Function("_no_mean")(*self.constants[:1] or arguments[:1])
            adaptive = [self._integral(mean) if depth_of(mean) < 3 else missing for mean in means]
            self._takes_grids = True
            self.integrals.extend(print_normal_means(name, means, sharp, arguments, self.function, adaptive))
        return name, arguments

    def _integral(self, mean: Expectation) -> sp.Expr:
        stem, write = (
            ("_infinite_sum", print_series)
            if isinstance(mean.law, Onward)
            else ("_expectation", print_expectation)
        )
        name, arguments, is_new = self._function_for(mean, stem)
        if is_new and self._defers and not self._takes_grids:
            self._defer(name, lambda: write(name, mean, arguments, self.function))
        elif is_new:  # Printing it adds the functions of its inner means first.
            self.integrals.extend(write(name, mean, arguments, self.function))
        return sp.Function(name)(*arguments)

    def _defer(self, name: str, write: Callable[[], Iterable[Source]]) -> None:
        @cache
        def print_once() -> None:
            self._takes_grids, before = False, work.done()
            try:
                self.integrals.extend(write())
            finally:
                self._takes_grids = True
                # The search that happens to call it first is not to pay for that from its budget.
                work.spend(before - work.done())

        def printed() -> list[Source]:
            print_once()
            return [*self.integrals]

        self.integrals.append(Deferred("", name=name, printed=printed))

    def _proximal(self, node: Proximal) -> sp.Expr:
        penalty, t, x = node.penalty, sp.Dummy("t"), sp.Dummy("x")
        if penalty not in self._penalties:
            name = self._penalties[penalty] = f"_prox_{len(self._penalties) + 1}"
            given, names, use = [*self.constants, *penalty.symbols], LocalNames(), Uses()
            slopes = [with_stable_functions(unfold(f)) for f in (penalty.slope, penalty.curvature)]
            slopes = [f.replace(sp.DiracDelta, lambda *_: sp.S.Zero) for f in slopes]
            values, real = [names[symbol] for symbol in given], copy(self)
            # A penalty is real, and its symbols are not those that the author's names stand for.
            real.complex_valued, real._names = False, {}
            call = [f"{name}_slopes", f"{name}_ends({', '.join(values)})", names[t], names[x], values]
            self.integrals += [
                real.function(f"{name}_slopes", [penalty.variable, *given], slopes),
                real.function(f"{name}_ends", given, [unfold(penalty.low), unfold(penalty.high)]),
                use.function(
                    name, [names[t], names[x], *values], bracketed(f"return {use('_proximal')}(", call, ")")
                ),
            ]
        return sp.Function(self._penalties[penalty], real=True)(
            *node.args[1:3], *self.constants, *node.args[3:]
        )

    def _of_vector(self, node: Entry | Length) -> sp.Expr:
        """The name of the function is a format for its call."""
        one, name = ONE if self.guarded else sp.S.One, node.vector.name
        if isinstance(node, Length):
            return sp.Function(f'_length("{name}", {{}})', positive=True, integer=True)(one)
        facts = {"real": True, node.vector.sign: True}
        return sp.Function(f'_entry("{name}", {{}}, {{}})', **facts)(node.index, one)


Printer.external |= {Proximal: Printer._proximal, Entry: Printer._of_vector, Length: Printer._of_vector}
