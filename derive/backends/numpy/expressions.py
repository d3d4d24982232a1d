"""One SymPy expression as NumPy text."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partial, reduce
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef

from resolvent.derive.language import records
from resolvent.derive.language.errors import InputError

# In a guarded module, constants that float64 cannot hold are built from these two arguments.
ONE = sp.Dummy("one", positive=True)
PI = sp.Dummy("pi", positive=True)


class as_complex(sp.Function):
    """Its argument as a complex number with no negative zero, so that a branch cut has its principal side."""


class grouped(sp.Function):
    """Its argument, computed as a whole before the sum or product around it."""

    def _eval_is_extended_real(self) -> bool | None:
        return self.args[0].is_extended_real  # type: ignore[no-any-return]

    def _eval_is_finite(self) -> bool | None:
        return self.args[0].is_finite  # type: ignore[no-any-return]

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.S.One


class settled(grouped):
    """A formula whose form was chosen by measurement, which `stable_form` therefore leaves as it is."""


_CODE = {kind: record.code for kind, record in records.BY_CLASS.items() if record.code}
_CODE |= {kind: f"1 / {_CODE[other]}({{}})" for kind, other in records.RECIPROCALS.items()}
_CODE |= {sp.floor: "np.floor", sp.atan2: "np.arctan2", sp.Not: "np.logical_not"}
_CODE |= {sp.DiracDelta: "np.where({} == 0, np.nan, 0.0)"}
# NumPy's log1p loses the real part of a small complex argument, and the other two take none.
_COMPLEX_CODE = {"np.log1p": "_log1p", "_expit": "_sigmoid", "np.logaddexp(0, {})": "_softplus"}
_CONSTANTS = {sp.pi: "np.pi", sp.E: "np.e", sp.I: "1j", sp.oo: "np.inf", sp.nan: "np.nan", sp.zoo: "np.nan"}
_CONSTANTS |= {sp.true: "True", sp.false: "False"}


class Binding(IntEnum):
    COMPARISON = 0
    SUM = 1
    PRODUCT = 2
    POWER = 3
    CALL = 4
    NAME = 5


class Code(NamedTuple):
    text: str
    binding: Binding

    def at(self, binding: Binding) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _call(function: str, *arguments: Code | str) -> Code:
    return Code(
        f"{function}({', '.join(a if isinstance(a, str) else a.text for a in arguments)})", Binding.CALL
    )


def _is_float64(number: sp.Rational) -> bool:
    return bool(abs(number.p) < 2**53 and number.q < 2**53 and number.q & (number.q - 1) == 0)


def _power_of_two(p: int, q: int = 1) -> Code | None:
    """p/q, if it is a power of two whose digits no reader would know."""
    exponent = p.bit_length() - q.bit_length()
    return (
        Code(f"2.0**{exponent}", Binding.POWER)
        if (p * q).bit_count() == 1 and 20 < abs(exponent) < 1000
        else None
    )


@dataclass
class ExpressionPrinter:
    """Prints expressions. Any part longer than `width` is handed to `hoist`, which returns a name for it."""

    name: Callable[[sp.Symbol], str]
    hoist: Callable[[str], str]
    width: int
    guarded: bool
    complex_valued: bool
    single: bool
    # Every function or constant of NumPy or the runtime is written through this.
    spell: Callable[[str], str]
    # Symbols that are written out as these values, in brackets if need be.
    inline: Mapping[sp.Symbol, sp.Basic]

    def __call__(self, expression: sp.Basic) -> str:
        return self._code(expression).text

    def _code(self, node: sp.Basic) -> Code:
        if node.is_Symbol:
            return (
                self._code(self.inline[node]) if node in self.inline else Code(self.name(node), Binding.NAME)
            )
        if node.is_Atom:
            return self._narrowed(self._constant(node))
        if node.is_Add:
            return self._sum(node)
        if node.is_Mul or (node.is_Pow and node.exp.is_Number and node.exp.is_negative):
            return self._product(node)
        if node.is_Pow:
            return self._power(node.base, node.exp)
        if isinstance(node, sp.ITE):
            return self._code(node.to_nnf(simplify=False))
        if isinstance(node, sp.Piecewise):
            return self._cases(list(node.args))
        return self._function(node)

    def _narrowed(self, constant: Code) -> Code:
        """The constant in the working type. In compiled code a plain number would widen float32."""
        return _call(self.spell("_single"), constant) if self.single else constant

    def _spelled(self, entry: str) -> str:
        """An entry of the tables above, with each name in it spelled."""
        return re.sub(r"\b(np\.|_)\w+|1j", lambda name: self.spell(name[0]), entry)

    def _named(self, code: Code) -> Code:
        return code if code.binding == Binding.NAME else Code(self.hoist(code.text), Binding.NAME)

    def _fitted(self, build: Callable[..., Code], *parts: Code) -> Code:
        """`build(*parts)`, with its longest parts named until it fits."""
        pieces = list(parts)
        for i in sorted(range(len(parts)), key=lambda i: -len(parts[i].text)):
            if len(build(*pieces).text) <= self.width:
                break
            pieces[i] = self._named(pieces[i])
        return build(*pieces)

    def _binary(self, left: Code, operator: str, right: Code, binding: Binding) -> Code:
        tighter = Binding(binding + 1)
        return self._fitted(
            lambda a, b: Code(f"{a.at(binding)} {operator} {b.at(tighter)}", binding), left, right
        )

    def _constant(self, node: sp.Basic) -> Code:
        if node.is_Rational:
            if node.is_negative:
                return Code(f"-{self._constant(-node).text}", Binding.PRODUCT)
            if power := _power_of_two(node.p, node.q):
                return power
            if node.is_Integer and _is_float64(node):
                return Code(str(node), Binding.NAME)
            if self.guarded and not _is_float64(node):
                return self._product(node)
            if max(node.p, node.q) < 1000 and sp.Rational(repr(float(node))) != node:
                return Code(f"{node.p} / {node.q}", Binding.PRODUCT)
            if not 0 < float(node) < float("inf"):
                raise InputError(
                    f"The constant {sp.N(node, 3)} is outside the range of float64. Use --digits."
                )
            return Code(repr(float(node)).replace("e+", "e"), Binding.NAME)
        if self.guarded and node in (sp.pi, sp.E):
            return self._code(PI) if node is sp.pi else _call(self.spell("np.exp"), self._code(ONE))
        if node is sp.S.NegativeInfinity:
            return Code(f"-{self.spell('np.inf')}", Binding.PRODUCT)
        return Code(self._spelled(_CONSTANTS.get(node, "")) or repr(float(node)), Binding.NAME)

    def _exact(self, node: sp.Expr) -> Code:
        """A value that a function may be applied to without rounding it to float64."""
        if self.guarded and node.is_Rational:
            return self._code(ONE) if node == 1 else self._product(sp.Mul(node, ONE, evaluate=False))
        return self._code(node)

    def _whole(self, number: int) -> Code:
        """An integer of any size, in pieces that float64 holds."""
        if power := _power_of_two(number):
            return self._narrowed(power)
        pieces = []
        while number >= 2**53:
            number, low = divmod(number, 10**15)
            pieces.append(low)
        code = self._narrowed(Code(str(number), Binding.NAME))
        if pieces:
            code = self._binary(code, "*", self._code(ONE), Binding.PRODUCT)
        for low in reversed(pieces):
            code = self._binary(code, "*", Code("1e15", Binding.NAME), Binding.PRODUCT)
            code = self._binary(code, "+", self._whole(low), Binding.SUM) if low else code
        return code

    def _sum(self, node: sp.Add) -> Code:
        terms = sorted(node.as_ordered_terms(), key=lambda term: term.as_coeff_Mul()[0].is_negative is True)
        total = self._code(terms[0])
        for term in terms[1:]:
            negative = term.as_coeff_Mul()[0].is_negative
            total = self._binary(
                total, "-" if negative else "+", self._code(-term if negative else term), Binding.SUM
            )
        return total

    def _product(self, node: sp.Expr) -> Code:
        coefficient, rest = node.as_coeff_Mul(rational=True)
        above, below = [], []
        for factor in rest.as_ordered_factors() if rest != 1 else ():
            if factor.is_Pow and factor.exp.is_Number and factor.exp.is_negative:
                below.append(self._power(factor.base, -factor.exp))
            else:
                above.append(self._code(factor))
        p, q = abs(coefficient.p), coefficient.q
        if not self.guarded and max(p, q) >= 1000:
            above.insert(0, self._code(abs(coefficient)))
        else:
            if self.guarded and not above and q != 1:
                above.append(self._code(ONE))
            if p != 1 or not above:
                above.insert(0, self._whole(p))
            if q != 1:
                below.insert(0, self._whole(q))
        if coefficient.is_negative:
            above[0] = self._fitted(lambda a: Code(f"-{a.at(Binding.CALL)}", Binding.PRODUCT), above[0])

        def multiplied(factors: list[Code]) -> Code:
            return reduce(lambda a, b: self._binary(a, "*", b, Binding.PRODUCT), factors)

        top = multiplied(above)
        return self._binary(top, "/", multiplied(below), Binding.PRODUCT) if below else top

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Code:
        def raised(a: Code, b: Code) -> Code:
            operator = "**" if a.binding == b.binding == Binding.NAME else " ** "
            return Code(f"{a.at(Binding.CALL)}{operator}{b.at(Binding.CALL)}", Binding.POWER)

        if exponent == 1:
            return self._code(base)
        if exponent.is_Rational and exponent.q == 2:
            root = self._fitted(lambda a: _call(self.spell("np.sqrt"), a), self._exact(base))
            return root if exponent.p == 1 else self._fitted(raised, root, self._code(sp.Integer(exponent.p)))
        return self._fitted(raised, self._exact(base), self._code(exponent))

    def _cases(self, cases: list[tuple[sp.Expr, sp.Basic]]) -> Code:
        if not cases:
            return self._code(sp.nan)
        (value, condition), *others = cases
        if condition is sp.true:
            return self._code(value)
        parts = self._code(condition), self._exact(value), self._cases(others)
        return self._fitted(lambda *a: _call(self.spell("np.where"), *a), *parts)

    def _function(self, node: sp.Basic) -> Code:
        name = type(node).__name__
        if node.is_Relational:
            return self._binary(self._code(node.lhs), node.rel_op, self._code(node.rhs), Binding.COMPARISON)
        parts = [self._exact(argument) for argument in node.args]
        if name in ("And", "Or"):
            operator = "&" if name == "And" else "|"

            def joined(a: Code, b: Code) -> Code:
                return Code(f"{a.at(Binding.CALL)} {operator} {b.at(Binding.CALL)}", Binding.PRODUCT)

            return reduce(lambda a, b: self._fitted(joined, a, b), parts)
        if isinstance(node, settled):
            return parts[0]
        if isinstance(node, grouped):
            return self._fitted(lambda a: Code(a.at(Binding.CALL), max(a.binding, Binding.CALL)), parts[0])
        if isinstance(node, as_complex):
            self.spell("1j")  # which tells that the code has complex values
            return self._fitted(lambda a: Code(f"{a.at(Binding.SUM)} + 0j", Binding.SUM), parts[0])
        code = name if isinstance(node, AppliedUndef) else _CODE.get(type(node), "")
        if not code:
            raise InputError(f"No NumPy code can be generated for the function {name}.")
        code = self._spelled(_COMPLEX_CODE.get(code, code) if self.complex_valued else code)
        if "{" in code:
            binding = Binding.PRODUCT if code.startswith("1 /") else Binding.CALL
            return self._fitted(lambda *p: Code(code.format(*(a.text for a in p)), binding), *parts)
        call = partial(self._fitted, partial(_call, code))
        if isinstance(node, sp.Max | sp.Min):
            return reduce(call, map(self._code, node.args) if node.free_symbols else parts)
        if isinstance(node, sp.Heaviside):
            parts[1] = Code(str(float(node.args[1])), Binding.NAME)
        return call(*parts)
