"""Formulas as routines, with calls for their means and the author's names for their parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ONE, PI, as_complex
from resolvent.derive.backends.numpy.integrals import print_expectation
from resolvent.derive.backends.numpy.routines import Dialect, print_routine
from resolvent.derive.backends.numpy.source import Source
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.backends.passes import shared
from resolvent.derive.backends.statements import Routine, Statement, Value, mapped, with_operands
from resolvent.derive.kernel.stages import Assignment
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation, outer_means, outermost
from resolvent.derive.language.functions import log1p
from resolvent.derive.language.shared import Shared, facts_of, held, reached, stand_ins


def _on_principal_branch(expression: sp.Basic) -> sp.Basic:
    def crosses_cut(node: sp.Basic) -> bool:
        if node.is_Pow:
            return not node.exp.is_integer and not node.base.is_nonnegative
        if isinstance(node, sp.log | log1p):
            return not node.args[0].is_nonnegative
        return isinstance(node, (*records.PARTLY_REAL, sp.arg))

    return expression.replace(crosses_cut, lambda node: node.func(as_complex(node.args[0]), *node.args[1:]))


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
        self._calls: dict[Expectation, sp.Expr] = {}
        self._externals: dict[sp.Basic, sp.Expr] = {}
        self._links: dict[Shared, sp.Symbol] = {}
        self._forms: dict[tuple[sp.Expr, tuple[sp.Symbol, ...]], str] = {}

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
        sources: dict[sp.Symbol, Statement] = {}

        def prepared(expression: sp.Basic) -> sp.Basic:
            return self._prepared(expression, sources)

        for statement in statements:
            sources.update(dict.fromkeys(statement.symbols, with_operands(prepared, statement)))
        returns = mapped(prepared, returns)
        return Routine(name, arguments, [*sources.values()], returns)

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

    def _prepared(self, expression: sp.Basic, sources: dict[sp.Symbol, Statement]) -> sp.Basic:
        """The expression with calls for expectations and names for values. The names join `sources`."""
        expression = self._with_externals(expression)
        for link in (x for x in reached(expression) if self._links.get(x) not in sources):
            symbol = self._links.setdefault(link, sp.Dummy(link.name, **facts_of(link)))
            value = stable_form(link.value.xreplace({x: self._links[x] for x in held(link.value)}))
            sources[symbol] = Assignment(symbol, self._prepared(value, sources))
        found: dict[sp.Basic, sp.Basic] = {node: self._links[node] for node in held(expression)}
        expression = expression.xreplace(found | {x: self._integral(x) for x in outer_means(expression)})
        if self.complex_valued:
            expression = _on_principal_branch(expression)
        calls = {call: self._names[node] for node, call in self._calls.items() if node in self._names}
        names = {value: name for value, name in self._names.items() if not value.has(Expectation)} | calls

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
        if expression.has(*self.external):
            for node in outermost(expression, lambda x: isinstance(x, (Expectation, *self.external)), True):
                if not isinstance(node, Expectation):
                    if node not in self._externals:
                        self._externals[node] = self._with_externals(self.external[type(node)](self, node))
                    found[node] = self._externals[node]
        return expression.xreplace(found)

    def _integral(self, expectation: Expectation) -> sp.Expr:
        if expectation not in self._calls:
            inner: dict[Expectation, sp.Symbol] = {}
            walk = sp.preorder_traversal(expectation.integrand, keys=True)
            for node in walk:
                if isinstance(node, Expectation) and not node.free_symbols & set(expectation.variables):
                    walk.skip()
                    inner.setdefault(node, sp.Dummy(f"mean{len(inner) + 1}", real=node.is_real))
            values = [self._integral(node) for node in inner]
            plain = expectation.xreplace(inner)
            free = sorted(plain.free_symbols - set(inner.values()), key=lambda symbol: symbol.name)
            # The levels of a chain differ only in the links that they hold, and call one function.
            names = stand_ins(expectation)
            form = plain.xreplace(names), tuple(names.get(symbol, symbol) for symbol in free)
            is_new = form not in self._forms
            name = self._forms.setdefault(form, f"_expectation_{len(self._forms) + 1}")
            self._calls[expectation] = sp.Function(name)(*self.constants, *free, *values)
            if is_new:
                arguments = [*self.constants, *free, *inner.values()]
                # Printing it adds the functions of its inner means first.
                self.integrals.extend(print_expectation(name, plain, arguments, self.function))
        return self._calls[expectation]
