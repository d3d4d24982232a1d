r"""The printers' LaTeX as TeX's boxes, with the width that each takes in Computer Modern.

Widths are in ems and err on the wide side: a command that is not listed here counts as a broad letter.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from resolvent.derive.language.printing import latex_prose

Kind = Literal["ord", "op", "bin", "rel", "open", "close", "punct", "inner", "space"]
DISPLAY, TEXT, SCRIPT, TINY = range(4)
_SCALES = (1.0, 1.0, 0.82, 0.72)

_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\}|\\[A-Za-z]+|\\.|\S", re.DOTALL)
_WORDS = ("mathrm", "mathtt", "operatorname", "text")
_DECORATIONS = ("mathbb", "mathcal", "mathbf", "mathfrak", "boldsymbol", "hat", "bar", "tilde", "overline")
_ARGUMENTS = {rf"\{name}": 1 for name in (*_WORDS, *_DECORATIONS, "sqrt")} | {r"\frac": 2, r"\binom": 2}
_SPACES = {r"\,": 0.17, r"\:": 0.23, r"\;": 0.28, "\\ ": 0.34, r"\quad": 1.0, r"\qquad": 2.0, r"\!": 0.0}
_SPACES |= dict.fromkeys((r"\limits", r"\displaystyle"), 0.0)
# These widen the bracket that follows.
SIZES = ("", r"\big", r"\Big", r"\bigg", r"\Bigg")
_SPACES |= {size + side: 0.1 + 0.1 * k for k, size in enumerate(SIZES) for side in "lr" if size}
LARGE = (r"\sum", r"\prod", r"\int")


def _commands(names: str) -> list[str]:
    return [rf"\{name}" for name in names.split()]


_FUNCTIONS = _commands("log ln exp sin cos tan cot sec csc sinh cosh tanh coth arcsin arccos arctan arg det")
_FUNCTIONS += _commands("max min lim")
_CLASSES: dict[Kind, list[str]] = {
    "bin": ["+", "-", *_commands("cdot times pm wedge vee circ otimes odot")],
    "rel": [*"=<>:", *_commands("leq geq le ge neq ne sim in to mapsto approx succeq")],
    "open": ["(", "[", r"\{"],
    "close": [")", "]", r"\}"],
    "punct": [",", ";", r"\colon"],
    "op": [*_FUNCTIONS, *LARGE, r"\operatorname"],
    "inner": [r"\frac", r"\binom"],
    "space": list(_SPACES),
}
_KINDS = {token: kind for kind, tokens in _CLASSES.items() for token in tokens}


def _table(widths: dict[float, Sequence[str]]) -> dict[str, float]:
    return {token: width for width, tokens in widths.items() for token in tokens}


_ROMAN = _table({0.28: "il.,:;'![]", 0.34: "fj -", 0.4: "rst()I", 0.45: "cez", 0.5: "ago0123456789/"})
_ROMAN |= _table({0.56: "bdhknpquvxy", 0.78: "wABCDEFGHJKLNOPQRSTUVXYZ", 0.84: "m"})
_ITALIC = _table(
    {
        0.3: [*".,;:|[]!'", r"\cdot"],
        0.39: "()ilt",
        0.5: [*"0123456789/*bcejoqrs", *_commands("{ } epsilon xi iota theta delta ell")],
        0.6: [*"adfghknpuvxyzI", *_commands("gamma eta kappa lambda mu nu rho tau phi zeta partial")],
        0.69: [*"SLJT", *_commands("alpha beta pi sigma chi psi omega varphi in wedge vee")],
        0.79: [*"+-=<>wABCDEFGOPQRUYZ", *_commands("times pm leq geq neq sim top Sigma Phi Gamma")],
        0.92: [*"mHKNVX", r"\Delta"],
        1.45: LARGE,
    }
)


@dataclass(frozen=True)
class Box:
    r"""`head` is a character, a command, `{` for a group, `\left` for brackets, or `\begin{...}`.

    `parts` are a command's arguments, what a group or brackets hold, or an environment's cells row by row.
    """

    head: str
    parts: tuple["Row", ...] = ()
    # The two delimiters of brackets, or the text of a word or the index of a root.
    marks: tuple[str, ...] = ()
    scripts: tuple[tuple[str, "Row"], ...] = ()
    columns: int = 0

    @property
    def kind(self) -> Kind:
        return "inner" if self.head == r"\left" or self.columns else _KINDS.get(self.head, "ord")

    @property
    def is_word(self) -> bool:
        return self.head[1:] in _WORDS

    @property
    def rows(self) -> list[tuple["Row", ...]]:
        return [self.parts[k : k + self.columns] for k in range(0, len(self.parts), self.columns)]

    @property
    def attached(self) -> str:
        return "".join(f"{sign}{{{source(script)}}}" for sign, script in self.scripts)

    def __str__(self) -> str:
        if self.head == r"\left":
            body = rf"\left{self.marks[0]} {source(self.parts[0])} \right{self.marks[1]}"
        elif self.columns:
            gap = "[2ex]" * any(cell[:1] == (FULL_SIZE,) for cell in self.parts)
            rows = rf" \\{gap} ".join(" & ".join(map(source, row)) for row in self.rows)
            body = f"{self.head}{''.join(self.marks)} {rows} {self.head.replace('begin', 'end', 1)}"
        elif self.is_word:
            body = f"{self.head}{{{self.marks[0]}}}"
        else:
            arguments = "".join(f"{{{source(part)}}}" for part in self.parts)
            body = self.head * (self.head != "{") + "".join(self.marks) + arguments
        return body + self.attached


Row = tuple[Box, ...]
FULL_SIZE = Box(r"\displaystyle", marks=("",))


def source(row: Sequence[Box]) -> str:
    text, is_signed = "", False
    for box, kind, _ in spaced(row):
        is_joined = is_signed or text[-1:] in "(/" or box.head in ",)'/"
        is_joined = is_joined or (text[-1] + box.head).replace(".", "").isdigit()
        text += " " * (not is_joined) + str(box)
        is_signed = box.head in "+-" and kind == "ord"
    return text


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.at = text, 0

    def peek(self) -> str:
        return found[0] if (found := _TOKEN.search(self.text, self.at)) else ""

    def take(self) -> str:
        token = self.peek()
        self.at = self.text.index(token, self.at) + len(token)
        return token

    def row(self) -> Iterator[Box]:
        while (token := self.peek()) not in ("", "}", r"\right", "&", "\\\\") and token[:5] != r"\end{":
            box, scripts = Box("{", ((),)) if token in "^_" else self.box(), []
            while self.peek() in ("^", "_"):
                scripts.append((self.take(), self.argument()))
            inner = box.parts[0] if box.head == "{" else ()
            if len(inner) == 1 and [sign for sign, _ in (*inner[0].scripts, *scripts)] == ["_", "^"]:
                box, scripts = inner[0], [*inner[0].scripts, *scripts]  # One stands over the other.
            yield Box(box.head, box.parts, box.marks, tuple(scripts), box.columns)

    def argument(self) -> Row:
        box = self.box()
        return box.parts[0] if box.head == "{" else (box,)

    def word(self) -> str:
        """What stands between the next braces, with the letters that pdfLaTeX lacks spelled out."""
        depth, start = len(self.take()), self.at
        while depth and self.peek():
            depth += {"{": 1, "}": -1}.get(self.take(), 0)
        return "".join(c if c.isascii() else latex_prose(c) for c in self.text[start : self.at - 1])

    def box(self) -> Box:
        head = self.take()
        if head == "{":
            inside, _ = tuple(self.row()), self.take()
            return Box(head, (inside,))
        if head == r"\left":
            left, inside, _, right = self.take(), tuple(self.row()), self.take(), self.take()
            return Box(head, (inside,), (left, right))
        if head.startswith(r"\begin"):
            return self.environment(head)
        if head[1:] in _WORDS:
            return Box(head, marks=(self.word(),))
        index = ""
        if head == r"\sqrt" and self.peek() == "[":
            index = self.text[self.at : self.text.index("]", self.at) + 1]
            self.at += len(index)
        return Box(head, tuple(self.argument() for _ in range(_ARGUMENTS.get(head, 0))), (index,))

    def environment(self, head: str) -> Box:
        layout = f"{{{self.word()}}}" if head == r"\begin{array}" else ""
        rows = [[tuple(self.row())]]
        while (separator := self.take()) in ("&", "\\\\"):
            self.at += len("[2ex]") * self.text.startswith("[2ex]", self.at)
            rows += [[]] * (separator != "&")
            rows[-1].append(tuple(self.row()))
        columns = max(map(len, rows))
        cells = (cell for row in rows for cell in (*row, *[()] * (columns - len(row))))
        return Box(head, tuple(cells), (layout,), columns=columns)


def read(latex: str) -> Row:
    return tuple(_Reader(latex).row())


def letters(word: str) -> list[str]:
    """The pieces of a word, between which it can be cut."""
    return re.findall(r"\\text\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}|\{[^{}]*\}|\\[A-Za-z]+|\\.|.", word)


def _word_width(box: Box) -> float:
    def of(letter: str) -> float:
        if len(letter) > 2:
            return 5.4 * letter.count("U+") or 1.04
        return 0.53 if box.head == r"\mathtt" else 0.4 if letter == r"\_" else _ROMAN.get(letter, 1.04)

    return sum(map(of, letters(box.marks[0])))


def height(row: Sequence[Box], style: int = DISPLAY) -> int:
    r"""The size of the brackets that fit: 0 for plain ones, and 1 to 4 for \big to \Bigg."""

    def of(box: Box) -> int:
        if box.columns:
            return 4
        if box.head in (r"\frac", r"\binom", *LARGE):
            inner = max((height(part, style + 1) for part in box.parts), default=0)
            return min(4, 3 + inner // 2) if style == DISPLAY else 1 + (inner > 0)
        inner = max((height(part, style) for part in box.parts), default=0)
        is_raised = box.head == r"\sqrt" or any(sign == "^" for sign, _ in box.scripts)
        return max(inner, min(inner + 1, 2)) if is_raised else inner

    return max(map(of, row), default=0)


def delimiter_width(mark: str, size: int) -> float:
    if mark in (".", "|", r"\|"):
        return {".": 0.12, "|": 0.34}.get(mark, 0.56)
    return (0.28, 0.42, 0.48, 0.53, 0.59)[size] if mark in "[]" else (0.5, 0.59, 0.67, 0.75, 0.88)[size]


def column_widths(box: Box) -> list[float]:
    return [max(width(cell, TEXT) for cell in column) for column in zip(*box.rows, strict=True)]


def _bare_width(box: Box, style: int) -> float:
    scale = _SCALES[style]
    if box.columns:
        return sum(column_widths(box)) + box.columns + 0.6
    if box.is_word:
        return scale * _word_width(box)
    if box.head in (r"\frac", r"\binom"):
        inner = max(width(part, min(style + 1, TINY)) for part in box.parts)
        return inner + (0.24 if box.head == r"\frac" else 1.5)
    inner = sum(width(part, style) for part in box.parts)
    if box.head == r"\left":
        size = height(box.parts[0], style)
        return inner + scale * sum(delimiter_width(mark, size) - 0.1 * (not size) for mark in box.marks)
    if box.head == r"\sqrt":
        return inner + scale * (1 + 0.4 * len(box.marks[0][1:-1]))
    if box.parts:
        return inner * (1.2 if box.head in (r"\boldsymbol", r"\mathbf", r"\mathbb", r"\mathcal") else 1)
    if box.head in _FUNCTIONS:
        return scale * sum(_ROMAN[letter] for letter in box.head[1:])
    return scale * _SPACES.get(box.head, _ITALIC.get(box.head, 1.1))


def script_width(box: Box, style: int = DISPLAY) -> float:
    inner = SCRIPT if style < SCRIPT else TINY
    return max((width(script, inner) + 0.05 for _, script in box.scripts), default=0)


def spaced(row: Sequence[Box]) -> Iterator[tuple[Box, Kind, float]]:
    """Each box, its kind where it stands, and the space that TeX puts before it. A sign is no operator."""
    last: Kind | None = None
    for box in row:
        kind = "ord" if box.kind == "bin" and last in (None, "bin", "rel", "open", "punct") else box.kind
        if last is None or kind == "space":
            gap = 0.0
        elif "rel" in (last, kind) or "bin" in (last, kind):
            gap = 0.28 if "rel" in (last, kind) else 0.23
        else:
            gap = 0.17 * (not {last, kind}.isdisjoint(("op", "inner")) or last == "punct")
        last = last if kind == "space" else kind
        yield box, kind, gap


def width(row: Sequence[Box], style: int = DISPLAY) -> float:
    style = DISPLAY if row and row[0] == FULL_SIZE else style
    return sum(
        _bare_width(box, style) + script_width(box, style) + gap * (style < SCRIPT or gap < 0.2)
        for box, _, gap in spaced(row)
    )
