"""The functions that expressions may use, beyond SymPy's own."""

from typing import Any

import sympy as sp

from resolvent.derive.language.naming import is_taken


class Defined(sp.Function):
    """A function of one argument that prints under its name and is defined by a formula."""

    nargs = 1

    @staticmethod
    def formula(x: sp.Expr) -> sp.Expr:
        raise NotImplementedError

    def definition(self) -> sp.Expr:
        return self.formula(self.args[0])

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        x = sp.Dummy(real=True)
        return self.formula(x).diff(x).subs(x, self.args[0])

    def _eval_evalf(self, prec: int) -> sp.Expr:
        return self.definition()._eval_evalf(prec)

    def _eval_is_extended_real(self) -> bool | None:
        return True if self.args[0].is_extended_real else None

    def _eval_is_finite(self) -> bool | None:
        return True if self.args[0].is_real else None


class Primitive(Defined):
    """Has a stable float64 implementation of its own, so it is kept whole in a Kernel."""


class PositivePrimitive(Primitive):
    def _eval_is_extended_positive(self) -> bool | None:
        return True if self.args[0].is_real else None


class sigmoid(PositivePrimitive):
    formula = staticmethod(lambda x: 1 / (1 + sp.exp(-x)))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * sigmoid(-self.args[0])


class softplus(PositivePrimitive):
    formula = staticmethod(lambda x: sp.log(1 + sp.exp(x)))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sigmoid(self.args[0])


class normal_cdf(PositivePrimitive):
    formula = staticmethod(lambda x: sp.erfc(-x / sp.sqrt(2)) / 2)

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        return {sp.S.Zero: sp.S.Half, sp.oo: sp.S.One, -sp.oo: sp.S.Zero}.get(x)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        head = r"\operatorname{normal\_cdf}" if is_taken("Phi", "Φ") else r"\Phi"
        text = rf"{head}\left({printer._print(self.args[0])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


class erfcx(PositivePrimitive):
    formula = staticmethod(lambda x: sp.exp(x**2) * sp.erfc(x))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 2 * self.args[0] * self - 2 / sp.sqrt(sp.pi)


class expm1(Primitive):
    formula = staticmethod(lambda x: sp.exp(x) - 1)


class log1p(Primitive):
    formula = staticmethod(lambda x: sp.log(1 + x))

    def _eval_is_extended_real(self) -> bool | None:
        return True if (1 + self.args[0]).is_positive else None

    def _eval_is_finite(self) -> bool | None:
        return True if (1 + self.args[0]).is_positive else None


class relu(Defined):
    formula = staticmethod(lambda x: sp.Max(x, 0))


class hardtanh(Defined):
    formula = staticmethod(lambda x: sp.Max(-1, sp.Min(1, x)))


class elu(Defined):
    formula = staticmethod(lambda x: sp.Max(x, 0) + expm1(sp.Min(x, 0)))


class gelu(Defined):
    formula = staticmethod(lambda x: x * normal_cdf(x))


class silu(Defined):
    formula = staticmethod(lambda x: x * sigmoid(x))


class mish(Defined):
    formula = staticmethod(lambda x: x * sp.tanh(softplus(x)))


def leaky_relu(x: sp.Expr, slope: sp.Expr = sp.S.One / 100) -> sp.Expr:
    return relu(x) - slope * relu(-x)


def unfold(expression: sp.Basic, primitives: bool = False) -> sp.Basic:
    """Replace activations by their formulas. With `primitives`, only SymPy's own functions remain."""

    def wanted(node: sp.Basic) -> bool:
        return isinstance(node, Defined) and (primitives or not isinstance(node, Primitive))

    return expression.replace(wanted, lambda node: unfold(node.definition(), primitives))
