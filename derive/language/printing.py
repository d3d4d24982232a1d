"""Formulas as text in the file syntax, and as LaTeX."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter, accepted_latex_functions
from sympy.printing.str import StrPrinter

from resolvent.derive.language.matrices import Notation
from resolvent.derive.language.naming import GREEK, among, constant, is_taken, name_of, nodes_of, typeset
from resolvent.derive.language.spellings import Form, SquaredNorm

_MATHEMATICAL = {
    **{"\\": r"\backslash", "^": r"\wedge", "~": r"\sim", "<": "<", ">": ">", "|": "|", "−": "-", "′": "'"},
    **{"·": r"\cdot", "×": r"\times", "∞": r"\infty", "∂": r"\partial", "√": r"\surd", "→": r"\to"},
    **{"≤": r"\le", "≥": r"\ge", "≠": r"\ne", "±": r"\pm", "²": "^2", "³": "^3", "ᵀ": "^T", "″": "''"},
    **{"⁻": "^-", "¹": "^1", "₀": "_0", "₁": "_1", "₂": "_2", "ᵢ": "_i", "ⱼ": "_j", "ⁿ": "^n", "ᵏ": "^k"},
    **{"$": r"\$", "≈": r"\approx", "∈": r"\in", "‖": r"\|", "°": r"^\circ", "…": r"\ldots", "⊤": r"\top"},
}
_TEXTUAL = {
    **{
        "–": "--",
        "—": "---",
        "‘": "{`}",
        "`": "{`}",
        "’": "'",
        "“": "{``}",
        "”": "''",
        '"': "''",
        "[": "{[}",
    },
    **{"ß": r"{\ss}", "æ": r"{\ae}", "Æ": r"{\AE}", "œ": r"{\oe}", "Œ": r"{\OE}", "ø": r"{\o}", "Ø": r"{\O}"},
    **{"ł": r"{\l}", "Ł": r"{\L}", "ı": r"{\i}"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308", "`'^~=u.\"", strict=True))
_ACCENTS |= dict(zip("\u030a\u030b\u030c\u0323\u0327", "rHvdc", strict=True))

# Stands between factors until it is known whether one is a word, which TeX would run into the other.
_BESIDE = "\v"
_BESIDE_A_WORD = re.compile(r"(\\math(?:rm|tt)\{(?:[^{}]|\{[^{}]*\})*\})\v|\v(?=\\math(?:rm|tt))")


class _TextPrinter(StrPrinter):
    def _print_Relational(self, relation: sp.Rel) -> str:
        sign = "=" if relation.rel_op == "==" else relation.rel_op
        return f"{self._print(relation.lhs)} {sign} {self._print(relation.rhs)}"

    def _print_Pow(self, power: sp.Pow, rational: bool = False) -> str:
        if isinstance(power.base, SquaredNorm):
            return power.base.raised(Notation(self, is_latex=False), power.exp)
        return str(super()._print_Pow(power, rational))

    def _print_And(self, node: sp.And | sp.Or) -> str:
        if isinstance(node, sp.And) and node.has(sp.Or):
            # Piecewise multiplies out the conditions of neighbours with one value.
            cases = sp.simplify_logic(node, form="dnf", deep=False)
            if isinstance(cases, sp.Or) and cases.count(sp.Rel) < node.count(sp.Rel):
                node = cases
        parts = (
            f"({self._print(x)})" if isinstance(x, sp.And | sp.Or) else self._print(x)
            for x in sp.ordered(node.args)
        )
        return f" {type(node).__name__.lower()} ".join(parts)

    _print_Or = _print_And

    def _print_Not(self, node: sp.Not) -> str:
        return f"not ({self._print(node.args[0])})"

    def _print_Dummy(self, symbol: sp.Dummy) -> str:
        return name_of(symbol)

    def _print_Pi(self, _: sp.Expr) -> str:
        return constant("pi", latex=False)

    def _print_Exp1(self, number: sp.Expr) -> str:
        return {sp.E: "exp(1)", sp.I: "1j", sp.oo: "inf", -sp.oo: "-inf"}[number]

    _print_ImaginaryUnit = _print_Infinity = _print_NegativeInfinity = _print_Exp1

    def _print_Heaviside(self, step: sp.Heaviside) -> str:
        return f"heaviside({self._print(step.args[0])})"

    def _print_Abs(self, node: sp.Expr) -> str:
        return f"{type(node).__name__.lower()}({self.stringify(node.args, ', ')})"

    _print_Max = _print_Min = _print_Abs

    def _print_Derivative(self, node: sp.Derivative) -> str:
        return f"diff({self.stringify([node.expr, *node.variables], ', ')})"


class _LatexPrinter(LatexPrinter):
    def __init__(self) -> None:
        super().__init__({"diff_operator": r"\partial" if is_taken("d") else "d"})
        self._settings["mul_symbol_latex"] = _BESIDE

    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        return typeset(name_of(symbol))

    _print_Dummy = _print_Symbol

    def _as_ordered_terms(self, total: sp.Add, order: str | None = None) -> list[sp.Expr]:
        """π - 2, where SymPy would print -2 + π."""
        terms: list[sp.Expr] = super()._as_ordered_terms(total, order)
        is_constant = total.is_number and not total.has(sp.I)
        return sorted(terms, key=lambda term: term.could_extract_minus_sign()) if is_constant else terms

    def _print_Pow(self, power: sp.Pow) -> str:
        if isinstance(power.base, SquaredNorm):
            return power.base.raised(Notation(self, is_latex=True), power.exp)
        if isinstance(power.base, Form) and power.exp.is_Integer and power.exp > 0:
            return power.base._latex(self, self._print(power.exp))
        return str(super()._print_Pow(power))

    def _call(self, head: str, arguments: Iterable[sp.Basic], exp: str | None) -> str:
        listed = ",".join(map(self._print, arguments))
        return head + f"^{{{exp}}}" * (exp is not None) + rf"{{\left({listed} \right)}}"

    def _print_AppliedUndef(self, node: sp.Function, exp: str | None = None) -> str:
        if all(hasattr(x, "is_letter") for x in node.args):
            head = typeset(node.name) + f"^{{{exp}}}" * (exp is not None)
            return f"{head}({', '.join(map(self._print, node.args))})"
        return self._call(typeset(node.name), node.args, exp)

    def _hprint_Function(self, func: str) -> str:
        """SymPy would take the 1 of expm1 for a subscript."""
        return rf"\{func}" if func in accepted_latex_functions else operator_name(func)

    def _print_Heaviside(self, step: sp.Heaviside, exp: str | None = None) -> str:
        head = operator_name("heaviside") if is_taken("theta", "θ") else r"\theta"
        return self._call(head, step.args[:1], exp)

    def _print_DiracDelta(self, delta: sp.DiracDelta, exp: str | None = None) -> str:
        text = str(super()._print_DiracDelta(delta, exp))
        return text.replace(r"\delta", operator_name("DiracDelta"), 1) if is_taken("delta", "δ") else text

    def _print(self, expr: object, **options: object) -> str:
        """These two print themselves, so no method of a printer is asked."""
        if expr is sp.E or expr is sp.I:
            return constant("e" if expr is sp.E else "i", latex=True)
        return str(super()._print(expr, **options))

    def _print_ExpBase(self, node: sp.exp, exp: str | None = None) -> str:
        return str(self._do_exponent(f"{constant('e', latex=True)}^{{{self._print(node.args[0])}}}", exp))


def operator_name(name: str) -> str:
    return r"\operatorname{" + name.replace("_", r"\_") + "}"


def with_sums(node: Any) -> Any:
    """With each mean over a lattice as the sum that it stands for, so that its weight cancels."""
    if not isinstance(node, sp.Basic) or not any(hasattr(part, "as_sum") for part in nodes_of(node)):
        return node
    parts = [with_sums(part) for part in node.args]
    if hasattr(getattr(node, "law", None), "as_sum"):
        return parts[2].as_sum(parts[0], parts[1][0])
    return node.func(*parts, evaluate=False) if node.is_Relational else node.func(*parts)


def text(formula: sp.Basic) -> str:
    formula = with_sums(formula)
    with among([formula]):
        return str(_TextPrinter().doprint(formula))


def latex(formula: sp.Basic) -> str:
    formula = with_sums(formula)
    with among([formula]):
        printed = _LatexPrinter().doprint(formula)
    return _BESIDE_A_WORD.sub(r"\1 \\, ", printed).replace(_BESIDE, " ")


def _escaped(character: str) -> str:
    if character in _MATHEMATICAL:
        return f"${_MATHEMATICAL[character]}$"
    if character in _TEXTUAL or character in "&%#_{}":
        return _TEXTUAL.get(character, f"\\{character}")
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character
    if character in GREEK:
        return f"$\\{GREEK[character]}$"
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        dotless = "\\" * (base in "ij" and marks[0] not in "\u0323\u0327")
        return f"\\{_ACCENTS[marks[0]]}{{{dotless}{base}}}"
    if (plain := unicodedata.normalize("NFKC", character)) != character:
        return latex_prose(plain)
    return f"{{[U+{ord(character):04X}]}}"


def latex_prose(sentence: str) -> str:
    """Text that pdfLaTeX sets as it reads. A character that its fonts lack is shown by its code point."""
    # Braces keep two hyphens from becoming a dash.
    pieces = map(_escaped, unicodedata.normalize("NFC", sentence))
    return "".join(x + "{}" * (x == y == "-") for x, y in pairwise([*pieces, ""]))
