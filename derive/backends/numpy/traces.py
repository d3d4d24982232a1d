"""A ValuedTrace as source: a function of the eigenvalues for each factor, and the product that holds them."""

import sympy as sp

from resolvent.derive.backends.numpy.layout import bracketed, docstring
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.source import Uses
from resolvent.derive.backends.numpy.stable import stable_form, with_stable_functions
from resolvent.derive.language.printing import text
from resolvent.derive.language.traces import Applied, Letter, MeanTrace, Pseudo, letters, on_eigenvalues
from resolvent.derive.language.valued_traces import ValuedLargest, ValuedTrace, Word


def _degree(form: sp.Expr) -> sp.Expr:
    """How many times it can magnify a relative error in its positive inputs; infinite if terms may cancel."""
    if form.is_Atom:
        return sp.S.One if not form.is_number else sp.oo if form.is_negative else sp.S.Zero
    if form.is_Add or form.is_Mul:
        return (sp.Max if form.is_Add else sp.Add)(*map(_degree, form.args))
    if form.is_Pow and form.exp.is_Rational:
        return abs(form.exp) * _degree(form.base)
    return _degree(form.form) if isinstance(form, Pseudo) else sp.oo


class _Trees:
    """The matrices of one word, as runtime/traces.py takes them."""

    def __init__(self, printer: Printer, word: Word, name: str) -> None:
        self.printer, self.name, self.functions = printer, name, dict[sp.Expr, str]()
        facts = {} if printer.complex_valued else {"real": True}
        self.slots = {slot: sp.Dummy(slot.name, **facts) for slot in word.slots}
        self.eigenvalue = sp.Dummy("x", nonnegative=True)
        self.any_value = sp.Dummy("x", **facts)

    def _applied(self, x: sp.Symbol, formula: sp.Expr, tree: str) -> str:
        if formula == x:
            return tree
        if formula not in self.functions:
            name = self.functions[formula] = f"{self.name}_factor_{len(self.functions) + 1}"
            body = with_stable_functions(formula.xreplace(self.slots))
            arguments = [x, *self.printer.constants, *self.slots.values()]
            self.printer.integrals.append(self.printer.function(name, arguments, body))
        return f"({self.functions[formula]}, {tree})"

    def __call__(self, form: sp.Expr, beside: Letter) -> str:
        """A scalar is a constant function of the covariance `beside` it."""
        found, x = letters(form) or [beside], self.any_value
        if len(found) == 1:
            formula = on_eigenvalues(form, {found[0]: self.eigenvalue})
            return self._applied(self.eigenvalue, formula, f'"{found[0].name}"')
        if form.is_Add or form.is_Mul:
            parts = [self(part, found[0]) for part in form.args]
            return f'("{"+" if form.is_Add else "@"}", {", ".join(parts)})'
        inner = self(form.form if isinstance(form, Applied | Pseudo) else form.base, beside)
        if isinstance(form, Pseudo):
            return f'("pinv", {inner})'
        if isinstance(form, Applied) or not form.exp.is_Integer:
            return self._applied(x, form.function(x) if isinstance(form, Applied) else x**form.exp, inner)
        inner = f'("inv", {inner})' if form.exp < 0 else inner
        return inner if abs(form.exp) == 1 else f'("@", {", ".join([inner] * abs(form.exp))})'


def print_trace(printer: Printer, node: ValuedTrace) -> sp.Expr:
    word = node.word
    if word.law is not None:
        return stable_form(node.as_mean())
    name, is_new = printer.name_for((word, printer.complex_valued), "_covariance_trace")
    if is_new:
        tree, use, local = _Trees(printer, word, name), Uses(), LocalNames()
        factors = [tree(factor, letters(factor)[0]) for factor in word.factors]
        given = [local[x] for x in (*printer.constants, *tree.slots.values())]
        options = [f"moving={word.moving}"] * (len(word.values) > 1 and bool(word.moving))
        options += [f"degree={float(degree):g}"] if (degree := _degree(word.form)).is_finite else []
        body = [
            *docstring([text(MeanTrace(word.form))], 4),
            *bracketed("factors = [", factors, "]"),
            *bracketed(f"return {use('_mean_trace')}(", ["factors", given, *options], ")"),
        ]
        printer.integrals.append(use.function(name, given, body))
    return sp.Function(name, real=node.is_real)(*printer.constants, *map(stable_form, node.scalars))


def print_largest(printer: Printer, node: ValuedLargest) -> sp.Expr:
    name, is_new = printer.name_for(node, "_largest")
    if is_new:
        use, given = Uses(), [LocalNames()[x] for x in printer.constants]
        call = f'{use("_largest_eigenvalue")}("{node.args[0].values[0].name}", [{", ".join(given)}])'
        printer.integrals.append(use.function(name, given, [f"    return {call}"]))
    return sp.Function(name, real=True)(*printer.constants)
