"""Straight-line functions of a generated module."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from resolvent.derive.backends.numpy.expressions import ONE, PI, ExpressionPrinter, as_complex
from resolvent.derive.backends.numpy.integrals import print_expectation
from resolvent.derive.backends.numpy.layout import WIDTH, bracketed, docstring, function_source
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.kernel.stages import Assignment
from resolvent.derive.language import records
from resolvent.derive.language.expectation import Expectation, outer_means
from resolvent.derive.language.functions import log1p
from resolvent.derive.language.shared import Shared, facts_of, held, reached, stand_ins

# An expression, literal Python text, or a list of these to any depth.
Nested = Any
# More statements than this may form a chain.
CHAIN = 40


@dataclass(frozen=True)
class Unpacking:
    """`symbols = function(*arguments)`."""

    symbols: tuple[sp.Symbol, ...]
    function: str
    arguments: Sequence[Nested]


Statement = Assignment | Unpacking


def _leaves(nested: Nested) -> list[sp.Basic]:
    return [sp.S(item) for item in sp.flatten([nested]) if not isinstance(item, str)]


def _mapped(function: Callable[[sp.Basic], Any], nested: Nested) -> Nested:
    if isinstance(nested, list | tuple):
        return [_mapped(function, item) for item in nested]
    return nested if isinstance(nested, str) else function(sp.S(nested))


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
    sources collect in `integrals`. In a `guarded` module inexact constants are built from the symbols
    ONE and PI, so `constants` must lead the arguments of every function there.
    """

    def __init__(
        self,
        guarded: bool = False,
        complex_valued: bool = False,
        names: Mapping[sp.Expr, str] | None = None,
        single: bool = False,
    ) -> None:
        self.guarded = guarded
        self.complex_valued = complex_valued
        self.single = single
        self.constants: tuple[sp.Symbol, ...] = (ONE, PI) if guarded else ()
        self.integrals: list[str] = []
        self._names = {value: sp.Dummy(name) for value, name in (names or {}).items() if not value.is_Atom}
        self._calls: dict[Expectation, sp.Expr] = {}
        self._links: dict[Shared, sp.Symbol] = {}
        self._forms: dict[tuple[sp.Expr, tuple[sp.Symbol, ...]], str] = {}

    def function(
        self,
        name: str,
        arguments: Sequence[sp.Symbol],
        returns: Nested,
        statements: Sequence[Statement] = (),
        *,
        doc: str = "",
    ) -> str:
        """`def name(*arguments)`. It returns one value, a list, or for a tuple a tuple of those."""
        sources: dict[sp.Symbol, Statement] = {}

        def prepared(expression: sp.Basic) -> sp.Basic:
            return self._prepared(expression, sources)

        for statement in statements:
            if isinstance(statement, Assignment):
                sources[statement.symbol] = Assignment(statement.symbol, prepared(statement.value))
            else:
                call = replace(statement, arguments=_mapped(prepared, statement.arguments))
                sources.update(dict.fromkeys(statement.symbols, call))
        body = _Body(arguments, sources, self)
        lines = body.lines(_mapped(prepared, returns), isinstance(returns, tuple))
        lines = docstring([doc], 4) + lines if doc else lines
        return function_source(name, [body.names[x] for x in arguments], lines, _annotation(returns))

    def _prepared(self, expression: sp.Basic, sources: dict[sp.Symbol, Statement]) -> sp.Basic:
        """The expression with calls for expectations and names for values. The names join `sources`."""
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
                self.integrals.append(
                    print_expectation(name, plain, [*self.constants, *free, *inner.values()], self.function)
                )
        return self._calls[expectation]


def _annotation(returns: Nested) -> str:
    if isinstance(returns, tuple):
        parts = [*map(_annotation, returns)]
        return "tuple[Array, ...]" if set(parts) == {"Array"} else f"tuple[{', '.join(parts)}]"
    if isinstance(returns, list):
        return f"list[{_annotation(returns[0]) if returns else 'Array'}]"
    return "Array"


class _Body:
    """The lines of one function: shared subexpressions once, each value just before its first use."""

    def __init__(
        self, arguments: Sequence[sp.Symbol], sources: dict[sp.Symbol, Statement], printer: Printer
    ) -> None:
        self.names = LocalNames()
        for symbol in (*arguments, *sources):
            self.names[symbol]
        self._sources = sources
        self._reduced: dict[sp.Basic, sp.Basic] = {}
        self._shared: dict[sp.Symbol, sp.Basic] = {}
        self._written: dict[sp.Symbol, str] = {}
        self._used: set[sp.Symbol] = set()
        self._lines: list[str] = []
        margin = max((len(self.names[symbol]) for symbol in sources), default=0)
        self._print = ExpressionPrinter(
            self._name,
            self._hoist,
            WIDTH - max(margin + 11, 22),
            printer.guarded,
            printer.complex_valued,
            printer.single,
        )

    def lines(self, returns: Nested, as_tuple: bool) -> list[str]:
        self._share(_leaves(returns))
        if len(self._used) > CHAIN:
            # Each link before the next, since asking for the last would recurse through them all.
            for symbol in filter(self._used.__contains__, self._sources):
                self._name(symbol)
        items = _mapped(self._text, returns)
        if isinstance(items, str):
            return [*self._lines, f"    return {items}"]
        if not as_tuple:
            return [*self._lines, *bracketed("return [", items, "]")]
        single = bracketed("return ", items, "")
        return [*self._lines, *(single if len(single) == 1 else bracketed("return (", items, ")"))]

    def _share(self, wanted: list[sp.Basic]) -> None:
        for expression in wanted:
            for symbol in sorted(
                expression.free_symbols & self._sources.keys() - self._used, key=self.names.__getitem__
            ):
                self._used.add(symbol)
                source = self._sources[symbol]
                wanted += _leaves(source.value if isinstance(source, Assignment) else source.arguments)
        wanted = list(dict.fromkeys(wanted))
        shared, reduced = sp.cse(wanted, symbols=sp.numbered_symbols("shared", cls=sp.Dummy))
        self._shared, self._reduced = dict(shared), dict(zip(wanted, reduced, strict=True))
        # A sign or a constant is not worth a line.
        cheap: dict[sp.Symbol, sp.Basic] = {}
        for symbol, value in shared:
            value = self._shared[symbol] = value.xreplace(cheap)
            if value.is_Mul and (-value).is_Symbol:
                cheap[symbol] = value
        self._reduced = {key: value.xreplace(cheap) for key, value in self._reduced.items()}

    def _text(self, expression: sp.Basic) -> str:
        return self._print(self._reduced[expression])

    def _hoist(self, text: str) -> str:
        name = self.names.temporary()
        self._lines.append(f"    {name} = {text}")
        return name

    def _name(self, symbol: sp.Symbol) -> str:
        if symbol in self._written:
            return self._written[symbol]
        if symbol in self._shared:
            self._written[symbol] = self._hoist(self._print(self._shared[symbol]))
            return self._written[symbol]
        source = self._sources.get(symbol)
        self._written[symbol] = self.names[symbol]
        if isinstance(source, Assignment):
            value = self._reduced[source.value]
            if value in self._shared and value not in self._written:
                self._written[value] = self.names[symbol]
                value = self._shared[value]
            text = self._print(value)
            self._lines.append(f"    {self.names[symbol]} = {text}")
        elif isinstance(source, Unpacking):
            self._written.update({other: self.names[other] for other in source.symbols})
            targets = [self.names[other] if other in self._used else "_" for other in source.symbols]
            arguments = _mapped(self._text, source.arguments)
            left = ", ".join(targets) if len(targets) > 1 else f"[{targets[0]}]"
            if len(left) > WIDTH // 2:
                *opening, left = bracketed("[", targets, "]" + " " * WIDTH)
                self._lines += opening
            self._lines += bracketed(f"{left.strip()} = {source.function}(", arguments, ")")
        return self._written[symbol]
