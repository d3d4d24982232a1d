"""Which columns of a table are features. An index is left out, and what may be no feature is refused."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from statistics import median
from typing import Any, NamedTuple

from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError
from resolvent.reading.names import shown, suggestion

SAMPLED_ROWS = 200
# In fewer rows a feature often looks like an identifier.
TELLING_ROWS = 6
COUNTS_ROWS = "counts the rows, so it may be an index"
# Headers are matched as words, in lower case with one space between them.
_WRITTEN_INDEX = re.compile(r"unnamed 0( \d+| level \d+)*|row ?names?( \d+)?|index level \d|row (id|num\w*)")
_INDEX = re.compile(r"id|index|idx|rowid")
_LEADING_INDEX = re.compile(r"row|no|nr|rn|level \d|unnamed \d+( level \d+)?")
_SAMPLE = re.compile(
    r"((sample|subject|patient|participant|obs|observation|record) ?(id|name|no|nr|number|index)?"
    r"|name|.+ id|id .+)s?"
)
_BESIDE = r"true|train|training|test|val|valid|obs|observed|noisy|pred|class|target|response|outcome|label"
_RESPONSE = re.compile(
    rf"(({_BESIDE}) ?)?(y|(target|label|response|outcome|output)s?|class(es)?|ground ?truth|dependent)"
    rf"( ?({_BESIDE}|\d+|y|values?|var|variable|id|name|code|encoded))?"
)
_DIGITS = r"\d+(?:[.,'’_\s]\d+)*\.?(?:[eEdD][-+]?\d+)?"
# With a currency, a wrapper such as tensor(…), a second part, or a unit. A date with points is not one.
_FORMATTED = re.compile(
    rf"(?!\d\d?\.\d\d?\.\d\d)(?:[\w.]+[('$]|[A-Z]{{3}} )?\W*{_DIGITS}"
    rf"(?:\s?[-+]\s?{_DIGITS}(?:[ij]|im)|\s?(?:[±/(]|\+/-)\s?{_DIGITS})?(?:[\s°]*[^\W\d_]+(?:/\w+)?)?\W*"
)


@dataclass(frozen=True)
class Layout:
    """What the user has said of the table. None leaves it to be found."""

    header: bool | None = None
    index: bool | None = None
    decimal_comma: bool | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    # Whether `keep` lists all that is wanted, even if it names only columns that would be in doubt.
    keeps_only: bool = False
    # What was said of the main table's header, and its names. They settle a first row of numbers here.
    main_header: bool | None = None
    main_names: tuple[str, ...] = ()


class Column(NamedTuple):
    # As a spreadsheet counts them.
    number: int
    # None if the table has no header.
    name: str | None = None
    # The first few.
    cells: Sequence[str] = ()
    is_text: bool = False

    def __str__(self) -> str:
        return f"column {self.number}" + f" ({shown(self.name)})" * bool(self.name)

    @property
    def is_whole(self) -> bool:
        """Whether all the cells that are numbers are whole."""
        found = False
        for cell in self.cells:
            with suppress(ValueError):
                if not (found := float(cell.replace(",", ".")).is_integer()):
                    break
        return found

    @property
    def numbers(self) -> list[float]:
        found = []
        for cell in self.cells:
            with suppress(ValueError):
                found.append(float(cell.replace(",", ".").replace("−", "-")))
        return found

    @property
    def is_formatted(self) -> bool:
        """Whether its text is numbers such as 10% or $1,200, and so no names."""
        cells = [cell[:80] for cell in self.cells if cell]
        return self.is_text and 2 * sum(bool(_FORMATTED.fullmatch(cell)) for cell in cells) > len(cells)


class Choice(NamedTuple):
    features: list[Column]
    # Those that were found to be an index.
    indexes: list[Column]
    notes: tuple[str, ...]


Chooser = Callable[[Sequence[Column]], Choice]


@dataclass(frozen=True)
class Design:
    """Real numbers of any type, perhaps still on disk. `notes` say how they were read."""

    values: NDArray[Any]
    notes: tuple[str, ...] = ()
    # All of the table's, and those in `values`.
    columns: Sequence[Column] = ()
    features: Sequence[Column] = ()
    # Of the rows.
    labels: Sequence[str] = ()
    name: str = ""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.features if column.name]


def counts(cells: Sequence[str], starts: tuple[int, ...] = (0, 1)) -> bool:
    """Whether the cells are consecutive whole numbers from one of the starts."""
    return any([cell.strip() for cell in cells] == [*map(str, range(k, k + len(cells)))] for k in starts)


@lru_cache(maxsize=2**16)
def _words(name: str | None) -> str:
    """The words of a column's name, without a unit in brackets."""
    bare = re.sub(r"(?<=\w)\s*[(\[].*", "", name or "")
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-zD])", " ", bare).lower()))


def is_telling(name: str) -> bool:
    """Whether this header says that its column may be no feature."""
    words = _words(name)
    return any(pattern.fullmatch(words) for pattern in (_WRITTEN_INDEX, _INDEX, _SAMPLE, _RESPONSE))


def _responses(columns: Sequence[Column]) -> set[int]:
    words = [_words(column.name) for column in columns]
    found = {k for k, word in enumerate(words) if _RESPONSE.fullmatch(word)}
    numbered = {word for word in words if word[-1:].isdigit() and not is_index_name(word)}
    # All the features may be numbered under such a name, as the outputs of a layer are.
    stems = {word.rstrip(" 0123456789") for word in words if word in numbered or not is_telling(word)} - {""}
    if len(numbered) > 1 and stems in ({"y"}, {"output"}):
        found = {k for k in found if words[k] not in numbered}
    present = set(words)

    def is_coordinate(k: int) -> bool:
        """Whether column k is a coordinate, as in x, y, z and in x1, y1, x2, y2."""
        if not (match := re.fullmatch(r"y( ?\d*)", words[k])):
            return False
        x, z = f"x{match[1]}", f"z{match[1]}"
        return {x, z} <= present or (bool(match[1]) and len(numbered) > 3 and words[k - 1] == x)

    return {columns[k].number for k in found if not is_coordinate(k)}


def is_index_name(name: str) -> bool:
    patterns = (_WRITTEN_INDEX, _INDEX, _LEADING_INDEX)
    return name == "#" or any(pattern.fullmatch(_words(name)) for pattern in patterns)


def _is_index(column: Column, before: int | None) -> bool:
    """`before` is the number of index columns before it, or None if anything else stands there."""
    name, words, cells = column.name or "", _words(column.name), column.cells
    is_label = column.is_text or column.is_whole
    if (_WRITTEN_INDEX.fullmatch(words) and is_label) or (words.startswith("unnamed") and not any(cells)):
        return True
    if before is None:
        return bool(_INDEX.fullmatch(words)) and counts(cells)
    if column.name == "" or (is_label and (_INDEX.fullmatch(words) or words.startswith("unnamed"))):
        return True
    if is_index_name(name):
        return is_label and len(set(cells)) == len(cells)
    # What readr and read.csv call a column that had no name.
    if re.fullmatch(r"\.\.\.\d+", name) or (before and re.fullmatch(r"X(\.\d+)?", name)):
        return counts(cells) or (name[0] == "." and is_label)
    return not before and column.is_text and 2 * len(set(cells)) > len(cells) and not column.is_formatted


def _is_identifier(column: Column, others: Sequence[Column]) -> bool:
    """Distinct whole numbers that are far larger than the others, or unlike them sorted or without gaps."""

    def is_key(column: Column) -> bool:
        return column.is_whole and len(set(column.numbers)) == len(column.cells) >= TELLING_ROWS

    if not is_key(column) or not (others := [c for c in others[:SAMPLED_ROWS] if c.numbers]):
        return False
    own = column.numbers
    sizes = [median(map(abs, filter(None, c.numbers))) for c in (column, *others) if any(c.numbers)]
    is_serial = sorted(own) in (own, own[::-1]) or max(own) - min(own) < len(own)
    return sizes[0] > 100 * median(sizes[1:] or sizes) or (is_serial and not all(map(is_key, others)))


def _doubt(column: Column, before: int | None) -> str:
    name, words = column.name or "", _words(column.name)
    if column.is_text:
        example = f"such as {next(filter(None, column.cells))[:30]!r}"
        if column.is_formatted:
            return f"holds numbers as text, {example}, which count only if converted to plain numbers"
        return f"holds text, {example}"
    if _WRITTEN_INDEX.fullmatch(words) or (
        is_index_name(name) and (before == 0 or (before and column.is_whole))
    ):
        return f"is headed as an index, but {'repeats itself' if column.is_whole else 'holds fractions'}"
    if column.is_whole and (_SAMPLE.fullmatch(words) or _INDEX.fullmatch(words)):
        return "may number the samples"
    if before == 0 and len(column.cells) >= 3 and counts(column.cells):
        return COUNTS_ROWS
    if before is not None and re.fullmatch(r"X(\.\d+)?", name) and column.is_whole:
        return "may be the row names of R" * (len(set(column.cells)) == len(column.cells) > 3)
    return ""


def _finder(columns: Sequence[Column]) -> Callable[[str], list[int]]:
    """A function from a word to the columns of that name, or else to the one of that number."""
    exact, folded = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for column in columns:
        if column.name:
            exact[column.name].append(column.number)
            folded[column.name.casefold()].append(column.number)
    numbers = {} if any(map(str.isdecimal, exact)) else {str(c.number): [c.number] for c in columns}
    return lambda word: exact.get(word) or folded.get(word.casefold()) or numbers.get(word, [])


def require_known(layout: Layout, *tables: Sequence[Column]) -> None:
    names = [column.name for table in tables for column in table if column.name]
    finders = list(map(_finder, tables))
    for setting, words in (("drop", layout.drop), ("keep", layout.keep)):
        for word in words:
            if not any(find(word) for find in finders):
                usual = f"The columns are {_listed(names)}." if names else "Give its number, from 1."
                raise InputError(
                    f"{setting}: there is no column {shown(word)}. {suggestion(word, names, usual)}"
                )


def _listed(items: Collection[object], most: int = 12) -> str:
    parts = [shown(item) if isinstance(item, str) else str(item) for item in items]
    return ", ".join(parts if len(parts) <= most else [*parts[: most - 2], "…", parts[-1]])


def _setting(key: str, given: Sequence[str], columns: Sequence[Column]) -> str:
    words = [*given, *(shown(column.name or column.number) for column in columns)]
    return f"{key}={shlex.quote(','.join(f'{chr(34)}{w}{chr(34)}' if ',' in w else w for w in words))}"


def _refusal(doubts: Sequence[tuple[Column, str]], layout: Layout, first: Column) -> InputError:
    columns = [column for column, _ in doubts]
    causes = "; ".join(f"{column} {cause}" for column, cause in doubts[:5])
    causes += f"; and {len(doubts) - 5} more" * (len(doubts) > 5)
    keep = "list the features with keep="
    if not any(column.is_text for column in columns):
        keep = f"count {'it as a feature' if len(columns) == 1 else 'them as features'} with "
        keep += _setting("keep", layout.keep, columns)
    advice = (
        f"Leave {'it' if len(columns) == 1 else 'them'} out with {_setting('drop', layout.drop, columns)}"
    )
    may_be_index = doubts[0][1] == COUNTS_ROWS or is_index_name(first.name or "")
    index = " Or say index=yes or index=no." * (columns == [first] and may_be_index)
    return InputError(f"{causes}. {advice}, or {keep}.{index}")


def survey(
    columns: Sequence[Column], layout: Layout, vector: bool = False, is_main: bool = True
) -> tuple[list[Column], list[tuple[Column, str]]]:
    """The indexes, and the columns that may be no features, each with the cause."""
    responses = set() if vector else _responses(columns)
    indexes, doubts, before = [], [], 0 if len(columns) > 1 else None
    for column in columns:
        told = layout.index if column is columns[0] else None
        leading = None if column is columns[-1] and before else before
        if told or (told is None and column.number not in responses and _is_index(column, leading)):
            indexes.append(column)
            before = None if before is None else before + 1
            continue
        if column.number in responses:
            doubts.append((column, "names a response, and only the inputs are analysed"))
        elif told is None and not (vector and len(columns) == 1) and (cause := _doubt(column, leading)):
            doubts.append((column, cause))
        elif (
            told is None
            and is_main
            and leading is not None
            and _is_identifier(column, columns[leading + 1 :])
        ):
            doubts.append((column, "holds distinct whole numbers, which may identify the samples"))
        before = None
    return indexes, doubts


def choose(
    columns: Sequence[Column], layout: Layout, vector: bool = False, main: Design | None = None
) -> Choice:
    """Pick the features. With `vector`, the table is one row or one column of numbers, of any name."""
    find = _finder(columns)
    dropped = {k for word in layout.drop for k in find(word)}
    kept = {k: place for place, k in enumerate(dict.fromkeys(k for w in layout.keep for k in find(w)))}
    if vector and len(columns[-1].cells) > 1:
        dropped -= {columns[-1].number}
    for column in (c for c in columns if c.number in dropped and c.number in kept):
        raise InputError(f"{column} is in both drop and keep. Choose one.")
    indexes, doubts = survey(columns, layout, vector, is_main=main is None)
    # To name a column that would count anyway is to list the features.
    is_list = bool(kept.keys() - {column.number for column in (*indexes, *(c for c, _ in doubts))})
    if main and any(in_main := list(map(_finder(main.columns), layout.keep))):
        is_list &= sum(map(len, in_main)) >= len(main.features)
    if is_list or layout.keeps_only:
        dropped = {column.number for column in columns} - kept.keys()
    if doubts := [(c, cause) for c, cause in doubts if c.number not in dropped and c.number not in kept]:
        raise _refusal(doubts, layout, columns[0])
    indexes = [column for column in indexes if column.number not in kept]
    out = dropped | {column.number for column in indexes}
    if not (features := [column for column in columns if column.number not in out]):
        raise InputError("it has no column of numbers, beside those that are left out.")
    # A bare vector with an entry for each feature is in their order already.
    is_bare = vector and not out and not features[0].name
    if not is_bare and all(column.number in kept for column in features):
        features.sort(key=lambda column: kept[column.number])
    asked = [column for column in columns if column.number in dropped and column not in indexes]
    notes = [f"Left out as an index: {_listed(indexes)}."] * bool(indexes)
    notes += [f"Left out as asked: {_listed(asked)}."] * bool(asked)
    if not vector and all(column.name for column in features):
        notes.append(f"The features are {_listed([column.name for column in features])}.")
    return Choice(features, indexes, tuple(notes))
