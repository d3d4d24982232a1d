r"""Displays that fit the line of an `article`, in amsmath's ordinary environments.

A display is broken where that costs least: at a relation, then at a sign, then between factors, and outside
brackets sooner than inside. What TeX cannot break is first written another way: a fraction or a root as a
power, e^x as exp(x), and a matrix with names for its blocks. So is a tower of fractions. Nothing is shrunk.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, groupby, pairwise, zip_longest
from math import inf

from resolvent.derive.language import boxes
from resolvent.derive.language.boxes import DISPLAY, FULL_SIZE, SIZES, TEXT, Box, Row, read, source, width
from resolvent.derive.language.naming import constant, is_taken

# In ems. The line of an article is about 33 at 11pt and 12pt, and more at 10pt.
LINE, LIST_INDENT, NUMBER, INDENT = 32.8, 2.5, 2.2, 1.0
# A left side up to this wide stands in a column of its own.
NARROW = 6.0
# No column is narrower than this.
LEAST_ROOM = 8.0
# `split` cannot run over the end of a page, so a display with more lines does without.
MAX_SPLIT = 10
# What a break costs: a line, the place, and each bracket that is open there.
NEW_LINE, AT_SIGN, AT_FACTOR, IN_BRACKETS, IN_A_WORD = 10, 2, 10, 10, 1000
# The cost of a line with a relation in its middle, and of a break within one of several conditions.
ASTRAY = 22
_TRACES = (r"\operatorname{tr}", r"\operatorname{logdet}")
_LOGIC = (r"\wedge", r"\vee")
_TIMES, _CONTINUED = r"\times ", r" \backslash"


@dataclass(frozen=True)
class _Piece:
    """What is never broken. `cost` is that of a break before it, which puts `ending` and `lead` around."""

    text: str
    width: float
    cost: float = inf
    lead: str = ""
    ending: str = ""
    # Both pieces of a pair of brackets have the same token, and say how they are set on different lines.
    pair: object = None
    apart: str = ""


def _bracketed(row: Row, power: str = "") -> Box:
    return Box(r"\left", (row,), ("(", ")"), (("^", read(power)),) if power else ())


def _factor(row: Row) -> Row:
    """In brackets, unless it can stand in a product as it is."""
    is_loose = any(box.kind in ("bin", "rel") or box.head in (*boxes.LARGE, r"\lim") for box in row)
    return (_bracketed(row),) if is_loose or row[0].head.isdigit() else row


def _acts(box: Box) -> bool:
    """Whether it is a derivative or a function in brackets, which no × may part from what follows."""
    first = box.parts[0] if box.parts else ()
    if box.head == r"\frac":
        return source(first).startswith((r"\partial", r"\mathrm{{d}}")) or source(first) == "d"
    return box.head == r"\partial" or any(x.head == r"\mapsto" for x in first)


def _cost(before: Box, box: Box, kind: boxes.Kind, last: boxes.Kind) -> tuple[float, str, str]:
    """Of a break between two boxes, with what then ends one line and leads the next."""
    if kind == "rel" or last == "punct" or before.head in (r"\quad", r"\qquad"):
        return AT_SIGN * (last == "punct"), "", ""
    if kind == "bin":
        return (AT_FACTOR if box.head in (r"\cdot", r"\times") else AT_SIGN), "", "{}"
    if before.head.isdigit() and box.head.isdigit() and not before.scripts:
        return IN_A_WORD, _CONTINUED, ""
    if box.head == r"\text" or before.head == r"\text":
        return AT_FACTOR, "", ""
    is_argument = box.head == "{" or kind == "open" or (box.head == r"\left" and before.kind == "ord")
    is_argument = is_argument or _acts(before)
    if last in ("ord", "inner", "close") and kind in ("ord", "inner", "op") and not is_argument:
        is_mark = {box.head, before.head} & {"/", "'", ".", "|", "-", "!"} or before.head == r"\mathbb"
        return (IN_A_WORD, "", "") if is_mark else (AT_FACTOR, "", _TIMES)
    return (inf if kind in ("close", "punct", "space") else IN_A_WORD), "", ""


def _pieces(row: Row, room: float, depth: int = 0) -> Iterator[_Piece]:
    before: Box | None = None
    last: boxes.Kind = "open"
    for box, kind, gap in boxes.spaced(row):
        cost, ending, lead = (inf, "", "") if before is None else _cost(before, box, kind, last)
        if any(other.head in _LOGIC for other in row):
            cost = 1 if box.head in _LOGIC else cost + ASTRAY
        first, *rest = _inside(box, room, depth)
        cost += IN_BRACKETS * depth
        yield replace(first, width=first.width + gap, cost=cost, ending=ending, lead=lead)
        yield from rest
        depth += (kind == "open") - (kind == "close")
        if kind != "space" or box.head in (r"\quad", r"\qquad"):
            before, last = box, kind


def _inside(box: Box, room: float, depth: int) -> Iterator[_Piece]:
    whole = width([box])
    if box.head == r"\left" and (width(box.parts[0]) > room / 3 or whole > room - 2.5):
        size, (left, right), pair = max(1, boxes.height(box.parts[0])), box.marks, object()
        ends = [boxes.delimiter_width(mark, size) for mark in box.marks]
        yield _Piece(rf"\left{left}", ends[0], pair=pair, apart=f"{SIZES[size]}l{left}")
        yield from _pieces(box.parts[0], room, depth + 1)
        closing, room_for_scripts = right + box.attached, boxes.script_width(box)
        yield _Piece(
            rf"\right{closing}", ends[1] + room_for_scripts, pair=pair, apart=f"{SIZES[size]}r{closing}"
        )
    elif box.is_word and whole > room * 0.7:
        letters = boxes.letters(box.marks[0])
        for k, letter in enumerate(letters):
            part = Box(box.head, marks=(letter,), scripts=box.scripts * (k == len(letters) - 1))
            yield _Piece(str(part), width([part]) + 0.17 * (box.kind == "op"), IN_A_WORD, ending=_CONTINUED)
    else:
        yield _Piece(str(box), whole)


def _joined(pieces: Sequence[_Piece]) -> str:
    pairs, text = [piece.pair for piece in pieces], ""
    for piece in pieces:
        word = piece.apart if piece.pair and pairs.count(piece.pair) == 1 else piece.text
        is_joined = not text or word in ",'" or (text[-1] + word[0]).replace(".", "").isdigit()
        text += " " * (not is_joined) + word
    return text


def _lines(row: Row, room: float) -> list[str]:
    """The cheapest lines. All but the first are indented."""
    if width(row) <= room:
        return [source(row)]
    pieces = [*_pieces(row, room), _Piece("", 0, 0)]
    best: dict[int, tuple[float, int]] = {0: (0.0, 0)}
    for start, first in enumerate(pieces[:-1]):
        used = INDENT * bool(start) + (1.3 if first.lead == _TIMES else 0)
        for end in range(start + 1, len(pieces)) if start in best else ():
            used += pieces[end - 1].width
            spare = room - used - 0.7 * bool(pieces[end].ending)
            if pieces[end].cost < inf:
                # Lines of about one length read best. One that is too long is the last resort.
                misfit = 6 * (spare / room) ** 2 if spare >= 0 else IN_A_WORD * (10 - spare)
                # The right side of a broken equation starts a line.
                misfit += ASTRAY * (start > 0 and any(x.cost == 0 for x in pieces[start + 1 : end]))
                option = best[start][0] + NEW_LINE + pieces[end].cost + misfit, start
                best[end] = min(option, best.get(end, option))
                if spare < 0:
                    break
    cuts = [len(pieces) - 1]
    while cuts[-1]:
        cuts.append(best[cuts[-1]][1])
    return [
        r"\quad " * bool(a) + pieces[a].lead + _joined(pieces[a:b]) + pieces[b].ending
        for a, b in pairwise(reversed(cuts))
    ]


def _has_large_script(box: Box, room: float) -> bool:
    """Whether a script needs a name. One that is as short as a name does not."""
    return boxes.script_width(box) > max(room / 2, 2) or r"\begin" in box.attached


def _is_exponential(box: Box) -> bool:
    is_e = source([replace(box, scripts=())]) == constant("e", latex=True)
    return is_e and [sign for sign, _ in box.scripts] == ["^"]


def _storeys(box: Box) -> int:
    """How deeply fractions are nested in it. A matrix in a fraction is as bad as three more."""
    if box.columns:
        return 3
    return (box.head == r"\frac") + max((_storeys(x) for part in box.parts for x in part), default=0)


def _is_cramped(box: Box) -> bool:
    """Whether a part of it would be too small to read."""
    inside = (x for part in box.parts for x in part)
    return _storeys(box) > 3 or r"\begin" in box.attached or any(map(_is_cramped, inside))


def _as_in_print(row: Row) -> Row:
    """With each trace beside its normalising fraction, and cases and long exponents at full size."""
    found: list[Box] = []
    for box in row:
        box = replace(box, parts=tuple(map(_as_in_print, box.parts)))
        above = box.parts[0] if box.head == r"\frac" and not box.scripts else ()
        if source(above[-2:-1]) in _TRACES and above[-1].head == r"\left" and width(box.parts[1]) < NARROW:
            scalars = above[:-3] if above[-3:-2] and above[-3].kind == "space" else above[:-2]
            if width(scalars) < NARROW and all(x.kind not in ("bin", "op", "inner") for x in scalars):
                found += (replace(box, parts=(scalars or read("1"), box.parts[1])), *above[-2:])
                continue
        if _is_exponential(box) and boxes.script_width(box) > NARROW:
            found += (Box(r"\exp"), _bracketed(box.scripts[0][1]))
            continue
        if box.head == r"\begin{cases}" and any(x.head == r"\frac" for value, *_ in box.rows for x in value):
            cells = (cell if k % box.columns else (FULL_SIZE, *cell) for k, cell in enumerate(box.parts))
            box = replace(box, parts=tuple(cells))
        found.append(box)
    return tuple(found)


def _sides(row: Row) -> tuple[Row, Row]:
    """The left side if it is narrow, and the rest."""
    cut = next((k for k, box in enumerate(row) if box.kind == "rel"), 0)
    return (row[:cut], row[cut:]) if width(row[:cut]) <= NARROW else ((), row)


class Displays:
    """The displays of one document. If they are not numbered, each formula stands in `\\[ \\]`."""

    def __init__(self, numbered: bool = False, line: float = LINE - LIST_INDENT) -> None:
        self.numbered, self._room = numbered, line - NUMBER * numbered
        self._labels = (f"B_{{{k}}}" for k in count(1) if not is_taken(f"B{k}", f"B_{k}"))
        self._names: dict[Row, Row] = {}
        # Outside an appendix, a formula that needs no change keeps the text that JSON has too.
        self._printed: dict[Row, str] = {}
        self._owed: list[Row] = []

    def _named(self, part: Row) -> Row:
        if part not in self._names:
            self._names[part] = read(next(self._labels))
            self._owed.append((*self._names[part], Box("="), *part))
        return self._names[part]

    def _matrix(self, box: Box, room: float) -> Row:
        """With names for its widest blocks. If that is not enough, as a list of its rows."""
        wide = sorted(
            dict.fromkeys(c for c in box.parts if width(c, TEXT) > 3), key=lambda c: -width(c, TEXT)
        )
        for k in range(len(wide) + 1):
            trial = replace(box, parts=tuple(read("B_{10}") if c in wide[:k] else c for c in box.parts))
            if width([trial]) <= room:
                return (replace(box, parts=tuple(self._named(c) if c in wide[:k] else c for c in box.parts)),)
        rows = (rf"\left[{', '.join(map(source, row))}\right]" for row in box.rows)
        return self._opened(read(rf"\left[{', '.join(rows)}\right]{box.attached}"), room)

    def _cases(self, box: Box, room: float) -> Box:
        """Values and conditions are each broken in their own column."""
        values, conditions = boxes.column_widths(box)
        room, cells = room - 2.6, list[str]()
        left = min(values + 0.01, max(room - conditions - 0.01, room / 2))
        for value, condition in box.rows:
            size = value[:1] * (value[:1] == (FULL_SIZE,))
            lines = self._broken(value[len(size) :], left, DISPLAY if size else TEXT)
            columns = [f"{source(size)} {x}" for x in lines], self._broken(condition, room - left, TEXT)
            cells += chain(*zip_longest(*columns, fillvalue=""))
        return replace(box, parts=tuple(map(read, cells)))

    def _rewritten(self, box: Box, room: float) -> Row:
        """The box in a form that has places to break."""
        if box.head == r"\left" and not _has_large_script(box, room):
            return (replace(box, parts=(self._opened(box.parts[0], room - 1),)),)
        if box.scripts:
            (sign, script), *_ = sorted(box.scripts, key=lambda pair: -width(pair[1]))
            if _is_exponential(box):
                return self._opened((Box(r"\exp"), _bracketed(script)), room)
            if _has_large_script(box, room):
                scripts = tuple((s, self._named(x) if s == sign else x) for s, x in box.scripts)
                return self._opened((replace(box, scripts=scripts),), room)
        if box.head == "{" and (not box.scripts or len(box.parts[0]) == 1):
            inner = box.parts[0]
            if box.scripts:
                inner = (replace(_bracketed(inner) if inner[0].scripts else inner[0], scripts=box.scripts),)
            return self._opened(inner, room)
        if box.head in (r"\frac", r"\sqrt", "{") and box.scripts:
            return self._opened(
                (replace(_bracketed((replace(box, scripts=()),)), scripts=box.scripts),), room
            )
        if box.head == r"\frac":
            above, below = box.parts
            if width(below) < room / 4 and not _is_cramped(replace(box, parts=(below,))):
                return self._opened((Box(r"\frac", (read("1"), below)), *read(r"\,"), *_factor(above)), room)
            factors = () if source(above) == "1" else _factor(above)
            return self._opened((*factors, _bracketed(below, "-1")), room)
        if box.head == r"\sqrt":
            return self._opened((_bracketed(box.parts[0], f"1/{box.marks[0][1:-1] or 2}"),), room)
        if box.columns:
            is_cases = box.head == r"\begin{cases}" and box.columns == 2
            if is_cases and room < 2 * LEAST_ROOM + 5:
                return self._named((box,))
            return (self._cases(box, room - 2.5),) if is_cases else self._matrix(box, room - 2.5)
        return (replace(box, parts=tuple(self._named(x) if width(x) > 3 else x for x in box.parts)),)

    def _opened(self, row: Row, room: float) -> Row:
        """With no box that would fill a line, after an indent and a sign."""

        room = max(room, LEAST_ROOM)
        is_fit = (width([box]) <= room - 2.5 and not _is_cramped(box) for box in row)
        parts = (
            (box,) if fits else self._rewritten(box, room) for box, fits in zip(row, is_fit, strict=True)
        )
        return tuple(chain(*parts))

    def _broken(self, row: Row, room: float, style: int = DISPLAY) -> list[str]:
        if width(row, style) <= room and not any(map(_is_cramped, row)):
            return [self._printed.get(row) or source(row)]
        return _lines(self._opened(row, room), room)

    def _block(self, rows: Sequence[Row]) -> str:
        """Formulas in one environment, aligned at their relations."""
        sides = [((), rows[0])] if len(rows) == 1 and width(rows[0]) <= self._room else [*map(_sides, rows)]
        room, shown = self._room - max(width(left) for left, _ in sides) - 0.3, []
        for left, right in sides:
            first, *rest = self._broken(right, room)
            shown.append([f"{source(left)} &{first}".lstrip(), *(f"&{line}" for line in rest)])
        if len(shown) == len(shown[0]) == 1:
            body = shown[0][0].replace("&", "", 1) if not sides[0][0] else shown[0][0].replace(" &", " ", 1)
            return f"\\begin{{equation}}\n{body}\n\\end{{equation}}" if self.numbered else rf"\[ {body} \]"
        bodies = [
            "\\begin{split}\n" + " \\\\\n".join(lines) + "\n\\end{split}"
            if 1 < len(lines) <= MAX_SPLIT
            else " \\notag \\\\\n".join(lines)
            for lines in shown
        ]
        name = "equation" if len(shown) == 1 and len(shown[0]) <= MAX_SPLIT else "align"
        name += "*" * (not self.numbered)
        return f"\\begin{{{name}}}\n" + " \\\\\n".join(bodies) + f"\n\\end{{{name}}}"

    def _blocks(self, rows: Sequence[Row]) -> list[str]:
        def is_aligned(row: Row) -> bool:
            return self.numbered and bool(_sides(row)[0])

        runs = ([[*run]] if key else [[row] for row in run] for key, run in groupby(rows, is_aligned))
        blocks = [self._block(group) for run in runs for group in run]
        owed, self._owed = self._owed, []
        return [*blocks, "with", *self._blocks(owed)] if owed else blocks

    def __call__(self, formulas: Sequence[str]) -> list[str]:
        """The environments that show these formulas, which are LaTeX."""
        rows = [_as_in_print(read(formula)) if self.numbered else read(formula) for formula in formulas]
        self._printed |= {
            row: x for row, x in zip(rows, formulas, strict=True) if x.isascii() and not self.numbered
        }
        return self._blocks(rows)

    def inline(self, formula: str) -> str:
        """Within a sentence, unless it holds a matrix or a part that TeX could not fit into a line."""
        row = read(formula)
        if any(width([box], TEXT) > self._room / 2 for box in row) or r"\begin" in formula:
            return "\n" + "\n".join(self._blocks([row])) + "\n"
        return f"${source(row)}$"
