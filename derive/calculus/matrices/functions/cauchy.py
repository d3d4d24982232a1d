"""Traces of functions of any symmetric random matrices, as integrals of the traces of their resolvents."""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import product

import sympy as sp

from resolvent.derive.calculus.matrices import products, words
from resolvent.derive.calculus.matrices.functions.bounds import Bounds
from resolvent.derive.calculus.matrices.functions.context import Context
from resolvent.derive.calculus.matrices.functions.contours import Path, Spectrum, U
from resolvent.derive.calculus.matrices.functions.gathering import gathered, holds_function, is_function
from resolvent.derive.calculus.matrices.functions.resolvents import Resolvents
from resolvent.derive.calculus.matrices.functions.scalars import at_eigenvalue, unit
from resolvent.derive.calculus.matrices.products import Word, X
from resolvent.derive.calculus.matrices.scaling import Growth
from resolvent.derive.kernel.stages import Assignment
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation, Local
from resolvent.derive.language.forms import may_be_complex
from resolvent.derive.language.laws import Loop
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.sums import Integral


class Cauchy:
    """Equal matrices share their bounds and their equations, and equal traces their integrals."""

    def __init__(self, context: Context) -> None:
        self._context, bounds = context, Bounds(context)
        self._spectrum = cache(lambda base: Spectrum(base, bounds, context))
        self._integral = cache(self._integrated)
        self._trace = cache(lambda matrix: self._resolvents.trace(matrix))

    @cached_property
    def _resolvents(self) -> Resolvents:
        return Resolvents(self._context)

    def growth(self, matrix: m.Matrix) -> Growth:
        """The leading term of the trace of a tidy matrix."""
        size, terms = matrix.shape[0], []
        for scalar, word in gathered(matrix):
            functions = [letter for letter in word if holds_function(letter)]
            if len(functions) > 2 or not all(map(is_function, functions)):
                raise InputError(
                    f"{text(m.Trace(matrix))} is not derived. Unless its matrix has a law in closed form, a "
                    "function may stand in sums and products, at two places at most between other matrices."
                )
            terms += [scalar * x for x in self._terms(word, size)]
        self._require_inverses(matrix)
        return self._context.leading(sp.Add(*terms))

    def _require_inverses(self, matrix: m.Matrix) -> None:
        """A pole at 0 may have cancelled, and the matrix as written still needs the inverse."""
        for base in {products.on_base(x)[1] for x in products.parts(matrix) if is_function(x)}:
            nodes = (x for x in products.parts(matrix) if isinstance(x, m.Inverse | m.Spectral))
            formulas = (f for x in nodes if (f := products.as_function(x, base)) is not None)
            if holds_function(base) or not any(at_eigenvalue(f, sp.S.Zero, True) is sp.nan for f in formulas):
                continue
            trace = self._context.functional(m.Trace(m.Inverse(base))).coefficient
            self._context.require_value(trace, f"{text(base)} has no inverse")

    def _terms(self, word: Word, size: sp.Expr) -> list[sp.Expr]:
        features = any(x.has(m.Entrywise) for x in word if not is_function(x))
        choices = [
            self._spectrum(x.args[1]).terms(x, features) if is_function(x) else [(sp.S.One, (x,))]
            for x in word
        ]
        found = []
        for choice in product(*choices):
            letters = tuple(letter for _, part in choice for letter in part)
            if any(isinstance(letter, Path) for letter in letters):
                trace = self._integral(letters)
            else:
                trace = m.Trace(m.product(letters)) if letters else size  # type: ignore[arg-type]
            found.append(sp.Mul(*(c for c, _ in choice), trace))
        return found

    def _integrated(self, letters: tuple[m.Matrix | Path, ...]) -> sp.Expr:
        context, paths = self._context, [x for x in letters if isinstance(x, Path)]
        plain = m.product([x.matrix if isinstance(x, Path) else x for x in letters])
        is_open = not all(isinstance(path.law, Loop) for path in paths)
        functions = sp.Tuple(*(path.function for path in paths))
        is_real = words.is_real(context.in_words(m.LogDeterminant(plain), set())[0]) and not may_be_complex(
            functions
        )
        subject = m.product(
            [products.applied(x.function, x.matrix) if isinstance(x, Path) else x for x in letters]
        )
        if is_open and (len(paths) > 1 or not is_real):
            raise InputError(
                f"{text(m.Trace(subject))} is not derived. Unless its matrix has a law in closed form, a "
                "function with a kink must be the only one in its trace, and all in that must be real."
            )
        arguments = self._resolvents.arguments[: len(paths)]
        free = iter(arguments)
        factors = [
            m.Inverse(x.matrix - next(free) * m.Identity(x.matrix.shape[0])) if isinstance(x, Path) else x
            for x in letters
        ]
        label, trace, order = self._trace(m.product(factors))
        places = [Local(name, real=True) for name in "uv"[: len(paths)]]
        curves = [
            path.z.xreplace({U: u if is_open else 2 * u}) for path, u in zip(paths, places, strict=True)
        ]
        named = [sp.Function(x.name)(u) for x, u in zip(arguments, places, strict=True)]

        def cauchy(inner: sp.Expr, curves: list[sp.Expr], integral: Callable[..., sp.Expr]) -> sp.Expr:
            for path, x, z, u in reversed([*zip(paths, arguments, curves, places, strict=True)]):
                inner = integral(
                    path.function.xreplace({X: z}) * z.diff(u) * inner.xreplace({x: z}), u, path.law
                )
            if is_open:
                return sp.im(inner, evaluate=False) / sp.pi
            if not is_real:
                return inner / (2 * sp.pi * sp.I) ** len(paths)
            part = sp.im(inner, evaluate=False) if len(paths) == 1 else -sp.re(inner, evaluate=False)
            return part / (2 * sp.pi) ** len(paths)

        symbol, size = (
            sp.Dummy(context.fresh("J"), **{"real" if is_real else "complex": True}),
            plain.shape[0],
        )
        context.stages.append(Assignment(symbol, cauchy(trace, curves, Expectation)))
        shown = cauchy(label, named, lambda f, u, _: Integral(sp.Lambda(u, f), 0, 1))
        reason = f"By Cauchy's formula, {text(m.Trace(subject) / size)} tends to {symbol.name}"
        reason += ", if only the eigenvalues beyond the start of the path count." if is_open else "."
        context.steps.append(Step(reason, (*map(equal, named, curves), equal(symbol, shown))))
        return symbol * size * unit(size, context.leading) ** (order - 1)
