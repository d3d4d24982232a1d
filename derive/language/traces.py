"""Normalised traces of deterministic matrices that stay symbols.

Under such a trace a matrix is a *form*: a noncommutative SymPy expression in `Letter`s, `Applied` and
`Pseudo`, with sums, products and whole or half powers. A scalar term stands for that multiple of I. A form
holds no size, so a `MeanTrace` is a scalar like any other.
"""

from functools import reduce
from typing import Any, Self, cast

import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Covariance
from resolvent.derive.language.operators import Operator
from resolvent.derive.language.validity import Condition

LOGARITHM = sp.Lambda(_X := sp.Symbol("x", real=True), sp.log(_X))


class Letter(sp.AtomicExpr):
    """A declared deterministic matrix. No walker looks inside it."""

    is_commutative = is_number = False
    matrix: m.Named

    def __new__(cls, matrix: m.Named) -> Self:
        letter: Self = super().__new__(cls)
        letter.matrix = matrix
        return letter

    @property
    def name(self) -> str:
        return self.matrix.name

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.matrix,)

    def _hashable_content(self) -> tuple[sp.Basic, ...]:
        return (self.matrix,)

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(self.matrix))

    _latex = _sympystr

    def _sympyrepr(self, _: Any) -> str:
        return f"Letter({self.name!r})"


class _OfForm(sp.Expr):
    is_commutative = is_number = False
    form = m.argument(-1)

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(as_matrix(self)))

    _latex = _sympystr


class Applied(_OfForm):
    """(function, form): a Lambda of the eigenvalues of a symmetric form."""

    function = m.argument(0)


class Pseudo(_OfForm):
    """(form): its pseudoinverse."""


def letters(form: sp.Basic) -> list[Letter]:
    return sorted(form.atoms(Letter), key=lambda letter: letter.name)


def as_matrix(form: sp.Expr, order: sp.Expr | None = None) -> m.Matrix:
    """The form in the language of the user. `order` is needed only if it holds no letter."""
    order = letters(form)[0].matrix.shape[0] if order is None else order
    if not form.has(Letter):
        return cast(m.Matrix, form * m.Identity(order))
    if isinstance(form, Letter):
        return form.matrix
    if form.is_Add:
        terms, scalars = sp.sift(form.as_ordered_terms(), lambda term: term.has(Letter), binary=True)
        terms = sorted(
            [*terms, *[sp.Add(*scalars)] * bool(scalars)], key=lambda t: t.could_extract_minus_sign()
        )
        return m.total([as_matrix(term, order) for term in terms])
    if form.is_Mul:
        scalars, factors = form.args_cnc()
        return cast(m.Matrix, sp.Mul(*scalars) * m.product([as_matrix(x, order) for x in factors]))
    if form.is_Pow and (2 * form.exp).is_Integer:
        base = as_matrix(form.base, order)
        whole = [base] * int(abs(form.exp)) + [m.SquareRoot(base)] * (not form.exp.is_Integer)
        return m.product([m.Inverse(factor) if form.exp < 0 else factor for factor in whole])
    if isinstance(form, Applied):
        return m.Spectral(form.function, as_matrix(form.form, order))
    if isinstance(form, Pseudo):
        return m.PseudoInverse(as_matrix(form.form, order))
    raise m.no_rule(form, "a trace of covariances")


def is_symmetric(form: sp.Expr) -> bool:
    return (len(letters(form)) == 1 and bool(letters(form)[0].matrix.is_symmetric)) or transposed(
        form
    ) == form


def transposed(form: sp.Expr) -> sp.Expr | None:
    """None unless every letter is symmetric."""
    if not all(letter.matrix.is_symmetric for letter in letters(form)):
        return None

    def turned(node: sp.Expr) -> sp.Expr:
        if len(letters(node)) < 2:
            return node
        parts = [turned(part) if part.has(Letter) else part for part in node.args]
        return node.func(*(parts[::-1] if node.is_Mul else parts))

    return turned(form)


def on_eigenvalues(form: sp.Expr, values: dict[Letter, sp.Expr]) -> sp.Expr:
    """The eigenvalue of the form where letters that commute have these."""
    if not form.has(Letter):
        return form
    if isinstance(form, Letter):
        return values[form]
    if isinstance(form, _OfForm):
        inner = on_eigenvalues(form.form, values)
        if isinstance(form, Applied):
            return form.function(inner)
        return sp.Piecewise((0, sp.Eq(inner, 0)), (1 / inner, True))
    return form.func(*(on_eigenvalues(part, values) for part in form.args))


def slope(form: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """The derivative of a form in a scalar."""
    if x not in form.free_symbols:
        return sp.S.Zero
    if not form.has(Letter):
        return form.diff(x)
    if form.is_Add:
        return sp.Add(*(slope(term, x) for term in form.args))
    if form.is_Mul:
        parts = form.args
        return sp.Add(*(sp.Mul(*parts[:k], slope(p, x), *parts[k + 1 :]) for k, p in enumerate(parts)))
    if form.is_Pow and form.exp.is_Integer:
        base, change, p = form.base, slope(form.base, x), int(form.exp)
        if len(letters(form)) == 1:
            return p * change * base ** (p - 1)
        places = range(p) if p > 0 else range(p, 0)
        return sp.sign(p) * sp.Add(*(base**k * change * base ** (p - 1 - k) for k in places))
    if isinstance(form, Applied) and x not in form.form.free_symbols:
        return Applied(sp.Lambda(form.function.variables, form.function.expr.diff(x)), form.form)
    if len(found := letters(form)) == 1 and found[0].matrix.is_symmetric and not form.has(Pseudo):
        s = sp.Dummy("x", real=True)
        return Applied(sp.Lambda(s, on_eigenvalues(form, {found[0]: s}).diff(x)), found[0])
    raise InputError(f"{form} is not differentiated in {x.name}, as the matrices in it need not commute.")


class MeanTrace(Operator):
    """`MeanTrace(form)`: the trace of a form in covariances, over its order. See `mean_trace`."""

    is_number = False
    form = m.argument(0)

    @property
    def order(self) -> sp.Expr:
        return letters(self.form)[0].matrix.shape[0]

    def _eval_is_real(self) -> bool | None:
        is_real = not self.has(sp.I) and all(x.is_real for x in self.free_symbols)
        return True if is_real and not self.has(Applied) else None

    def _eval_derivative(self, x: sp.Symbol) -> sp.Expr:
        form = self.form
        if isinstance(form, Applied) and x not in form.function.free_symbols:
            # Under a trace the chain rule holds, whether or not the change commutes.
            (s,), f = form.function.variables, form.function.expr
            outer = form.form**-1 if f == sp.log(s) else Applied(sp.Lambda(s, f.diff(s)), form.form)
            return mean_trace(outer * slope(form.form, x))
        return mean_trace(slope(form, x))

    def _sympystr(self, printer: Any) -> str:
        return f"({printer._print(m.Trace(as_matrix(self.form)) / self.order)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = printer._print(m.Trace(as_matrix(self.form)) / self.order)
        return str(text) if exp is None else rf"\left({text}\right)^{{{exp}}}"


class Largest(Operator):
    """`Largest(letter)`: the largest eigenvalue of a covariance, to the precision that a bound needs."""

    is_number, is_nonnegative = False, True

    def _sympystr(self, printer: Any) -> str:
        return f"largest_eigenvalue({printer._print(self.args[0])})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return rf"\left\|{printer._print(self.args[0])}\right\|_2" + f"^{{{exp}}}" * bool(exp)


def mean_trace(form: sp.Expr) -> sp.Expr:
    """A sum of scalars times the traces of products."""
    if not form.has(Letter):
        return form
    if form.is_Add:
        return sp.Add(*map(mean_trace, form.args))
    scalars, factors = form.args_cnc()
    if len(factors) == 1 and factors[0].is_Add:
        return sp.Mul(*scalars) * mean_trace(factors[0])
    return sp.Mul(*scalars) * MeanTrace(reduce(sp.Mul, factors))


def invertible(form: sp.Expr, breach: str) -> Condition:
    """That no share of the eigenvalues of a symmetric form in covariances is 0."""
    return Condition(MeanTrace(Applied(sp.Lambda(_X, 1 - abs(sp.sign(_X))), form)), sp.Eq, breach)


def covariances(formula: sp.Basic) -> list[Covariance]:
    """Those that a statement or a derived formula holds."""
    found = formula.atoms(Covariance) | {letter.matrix for letter in formula.atoms(Letter)}
    return sorted((x for x in found if isinstance(x, Covariance)), key=lambda x: x.name)
