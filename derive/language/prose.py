"""A sentence of Resolvent's in LaTeX, with the formulas that stand in it set as mathematics.

They are in the file syntax, or in Unicode as in `uᵀ·Sigma·u`. What does not read as a formula stays text.
"""

import re
import unicodedata
from typing import NamedTuple

from resolvent.derive.language.line_breaking import Displays
from resolvent.derive.language.naming import GREEK, constant, is_taken, typeset
from resolvent.derive.language.printing import latex_prose, operator_name

_RAISED, _LOWERED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿᵏᵀ", "₀₁₂₃₄₅₆₇₈₉ᵢⱼ"
_NAME = re.compile(rf"(?![\d_])[^\W{_RAISED}{_LOWERED}]+")
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)(?:e([-+]?\d+))?(j\b)?", re.ASCII)
_SIGNS = {"<=": r"\leq", ">=": r"\geq", "!=": r"\neq", "==": "=", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq"}
_SIGNS |= {"→": r"\to", "×": r"\times", "±": r"\pm", "≈": r"\approx", "−": "-", "@": "", "*": "", "·": ""}
_OPERATOR = re.compile(r" (<=|>=|!=|==|[-−+=<>≤≥≠→×±≈@*/]) |([=+@·/]|\*(?!\*))|(-)")
_PREFIXES = {"-": "-", "−": "-", "±": r"\pm ", "∂": r"\partial "}
_POWERS = {"inv": "-1", "pinv": "+"}
# A longer run of text gets places to break.
LONGEST_WORD, DEEPEST = 24, 40


class _Found(NamedTuple):
    latex: str
    end: int
    # Whether it holds what English would not: a letter, a call, or a number beside an operator.
    is_formula: bool
    # Whether it can take a power with no brackets.
    is_atom: bool = False
    entries: tuple["_Found", ...] = ()

    def raised(self, power: str) -> str:
        return f"{self.latex}^{{{power}}}" if self.is_atom else f"({self.latex})^{{{power}}}"


class _Formulas:
    """Each method reads from a place in the text, and gives None if there is no such thing there."""

    def __init__(self, text: str) -> None:
        self.text, self.depth = text, 0

    def listed(self, at: int) -> _Found | None:
        """Formulas between brackets, with commas."""
        closing = {"(": ")", "[": "]"}.get(self.text[at : at + 1])
        if not closing or self.depth > DEEPEST:
            return None
        self.depth += 1
        entries, end = [], at + 1
        while entry := self.formula(end):
            entries.append(entry)
            end = entry.end + 2 * self.text.startswith(", ", entry.end)
            if end == entry.end:
                break
        self.depth -= 1
        if not entries or not self.text.startswith(closing, end):
            return None
        latex = self.text[at] + ", ".join(entry.latex for entry in entries) + closing
        return _Found(latex, end + 1, any(entry.is_formula for entry in entries), True, tuple(entries))

    def call(self, name: str, found: _Found) -> _Found:
        first, *others = found.entries
        is_atom, head = (
            False,
            typeset(name)
            if is_taken(name) or len(name) == 1
            else operator_name("exp" if name == "expm" else name),
        )
        if name in _POWERS and not others:
            latex = first.raised(_POWERS[name])
        elif name == "sqrt" and not others:
            latex = rf"\sqrt{{{first.latex}}}"
        elif name == "stack" and first.entries and all(row.entries for row in first.entries):
            rows = r" \\ ".join(" & ".join(x.latex for x in row.entries) for row in first.entries)
            latex, is_atom = rf"\begin{{bmatrix}} {rows} \end{{bmatrix}}", True
        elif name in ("entrywise", "spectral") and len(others) == 1:
            function = (
                first.latex
                if first.is_atom and "(" not in first.latex
                else rf"[{typeset('x')} \mapsto {first.latex}]"
            )
            latex, is_atom = f"{function}({others[0].latex})", True
        elif name == "norm" and not others:
            latex, is_atom = rf"\|{first.latex}\|", True
        elif name == "E" and len(others) == 1:
            latex, is_atom = rf"\mathbb{{E}}_{{{others[0].latex}}}[{first.latex}]", True
        else:
            latex, is_atom = (head if name.isascii() else typeset(name)) + found.latex, True
        return _Found(latex, found.end, True, is_atom)

    def name(self, name: str, at: int, end: int) -> _Found:
        if self.text.startswith("(", end) and (arguments := self.listed(end)):
            return self.call(name, arguments)
        if name == "inf":
            return _Found(r"\infty", end, False, True)
        if name in ("pi", "I", "E") and not is_taken(name):
            return _Found(r"\mathbb{E}" if name == "E" else constant(name, True), end, True, True)
        latex = typeset(name)
        is_article = name in "aA" and bool(re.match(r" \w", self.text[end:]))
        is_article &= name == "a" or self.text[:at].rstrip()[-1:] in ".:"
        is_letter = not latex.startswith(r"\mathrm") and (is_taken(name) or name not in GREEK.values())
        return _Found(latex, end, is_letter and not is_article, True)

    def atom(self, at: int) -> _Found | None:
        if number := _NUMBER.match(self.text, at):
            digits, exponent, unit = number.groups()
            power = rf" \cdot 10^{{{int(exponent)}}}" if exponent else ""
            latex = (digits + power).removeprefix(r"1 \cdot ") + f" {constant('i', True)}" * bool(unit)
            return _Found(latex, number.end(), bool(exponent or unit), not exponent)
        if word := _NAME.match(self.text, at):
            return self.name(word[0], at, word.end())
        if self.text.startswith("∞", at):
            return _Found(r"\infty", at + 1, True, True)
        if self.text.startswith("√", at) and (inner := self.atom(at + 1)):
            return _Found(rf"\sqrt{{{(inner.entries or [inner])[0].latex}}}", inner.end, True)
        return self.listed(at)

    def suffixed(self, found: _Found) -> _Found | None:
        rest = self.text[found.end :]
        if mark := re.match(r"\.T\b|\*(?=[ ),.]|$)", rest):
            return _Found(found.raised("*" if mark[0] == "*" else r"\top"), found.end + mark.end(), True)
        if (mark := re.match(r"\*\*|\^", rest)) and (power := self.term(found.end + mark.end())):
            return _Found(
                found.raised(
                    power.latex.removeprefix("(").removesuffix(")") if power.entries else power.latex
                ),
                power.end,
                True,
            )
        if mark := re.match(f"[{_RAISED}]+|[{_LOWERED}]+", rest):
            script = unicodedata.normalize("NFKC", mark[0].replace("ᵀ", r"\top ")).replace("−", "-")
            latex = found.raised(script) if rest[0] in _RAISED else f"{{{found.latex}}}_{{{script}}}"
            return _Found(latex, found.end + mark.end(), True)
        if rest[:1] in ("′", "″"):
            return _Found(found.raised(r"\prime" * (1 + (rest[0] == "″"))), found.end + 1, True)
        return None

    def term(self, at: int) -> _Found | None:
        if prefix := _PREFIXES.get(self.text[at : at + 1]):
            below = re.match(f"[{_LOWERED}]*", self.text[at + 1 :])
            index = unicodedata.normalize("NFKC", below[0] if below else "")
            inner = self.atom(at + 1 + len(index))
            while inner and (longer := self.suffixed(inner)):
                inner = longer
            latex = prefix + f"_{{{index}}} " * bool(index)
            return inner and _Found(
                latex + inner.latex, inner.end, inner.is_formula or inner.latex[0].isdigit()
            )
        found = self.atom(at)
        while found and (longer := self.suffixed(found)):
            found = longer
        return found

    def formula(self, at: int) -> _Found | None:
        found = self.term(at)
        while found:
            operator = _OPERATOR.match(self.text, found.end)
            # Outside brackets a bare hyphen joins words.
            if operator and operator[3] and not (self.depth or _NUMBER.match(self.text, operator.end())):
                break
            sign = operator[0].strip() if operator else ""
            if not (operator or found.is_formula) or not (
                right := self.term(operator.end() if operator else found.end)
            ):
                break
            is_number = right.latex[0].isdigit()
            is_word = r"\mathrm" in (right.latex[:7], found.latex.rpartition(" ")[2][:7])
            between = _SIGNS.get(sign, sign) or (r"\cdot" if is_number else r"\," * is_word)
            is_formula = found.is_formula or right.is_formula or sign not in ("/", "-")
            found = _Found(f"{found.latex} {between} {right.latex}", right.end, is_formula)
        return found


def words(text: str) -> str:
    """Anybody's text, which stays text and can be broken however long its words are."""

    def breakable(word: str) -> str:
        if len(word) <= LONGEST_WORD and "U+" not in latex_prose(word):
            return latex_prose(word)
        return r"\allowbreak{}".join(map(latex_prose, unicodedata.normalize("NFC", word)))

    return "".join(" " if part.isspace() else breakable(part) for part in re.split(r"(\s+)", text))


def closed(latex: str) -> str:
    """Without the stop or comma that would be left alone after a display."""
    return re.sub(r"(\\\]|\\end\{(?:equation|align)\*?\})\n[,.;:]? ?\n?", r"\1\n", latex)


def sentence(text: str, displays: Displays) -> str:
    formulas, parts, done, at = _Formulas(text), [], 0, 0
    while at < len(text):
        is_start = not re.match(r"[\w'’.]", text[at - 1 : at]) and not re.match(
            r"\w-", text[max(at - 2, 0) : at + 1][-2:]
        )
        if is_start and (found := formulas.formula(at)) and found.is_formula:
            parts += [words(text[done:at]), displays.inline(found.latex)]
            done = at = found.end
        else:
            at += 1
    return closed("".join([*parts, words(text[done:])])).strip()
