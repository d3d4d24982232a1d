"""Names: which are allowed, which are the same, and which one a user may have meant."""

import difflib
import graphlib
import keyword
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from resolvent.derive.language.errors import InputError, TimeLimitError
from resolvent.reading import limits


def canonical(name: str) -> str:
    """One spelling for all that Python would take for the same name: µ and μ, lambda_ and lambda."""
    name = unicodedata.normalize("NFKC", name)
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def checked_name(name: object) -> str:
    """The canonical form of a name that is being declared."""
    if not isinstance(name, str):
        raise InputError(f"a name must be text, not {type(name).__name__}.")
    if len(name) > limits.NAME_LENGTH:
        raise InputError(f"a name may have at most {limits.NAME_LENGTH} characters.")
    raised = any(letter in "⁰¹²³⁴⁵⁶⁷⁸⁹·" for letter in name)
    if raised or not canonical(name).isidentifier() or canonical(name).startswith("_"):
        raise InputError(
            f"{quoted(name)} cannot be a name. Start with a letter, and go on with letters, digits or _."
        )
    return canonical(name)


def fresh_name(stem: str, taken: Collection[str]) -> str:
    name, count = stem, 0
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    return name


def _spelled(name: str) -> str:
    """Lower case, with Greek letters written out, so that λ is close to lambda."""
    return "".join(
        unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA") if "α" <= letter <= "ω" else letter
        for letter in name.lower()
    ).lower()


def suggestion(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the closest known name, or else `otherwise`."""
    spellings = {_spelled(candidate): candidate for candidate in known}
    written = _spelled(name[: limits.NAME_LENGTH])
    # Swapped letters first: difflib takes tahn for tan.
    close = [spelling for spelling in spellings if sorted(spelling) == sorted(written)]
    close = difflib.get_close_matches(written, close, n=1) or difflib.get_close_matches(
        written, spellings, n=1
    )
    return f"Did you mean {spellings[close[0]]!r}?" if close else otherwise


def refuse_unknown(names: Iterable[str], known: Collection[str], complaint: str, plural: str) -> None:
    """Refuse the first name that is not known, and offer the closest or else list them all."""
    for name in names:
        if name not in known:
            advice = suggestion(str(name), known, f"The {plural} are {', '.join(known)}.")
            raise InputError(f"{complaint} {shown(name)}. {advice}")


def quoted(text: str, around: int = 0) -> str:
    """A short excerpt of a user's text, with control characters escaped."""
    width = 60
    start = max(0, min(around - width // 2, len(text) - width))
    return repr("…" * (start > 0) + text[start : start + width] + "…" * (start + width < len(text)))


def shown(name: object) -> str:
    """A key as it appears in a message: bare when that is safe."""
    text = str(name)
    return text if text.isprintable() and 0 < len(text) <= limits.NAME_LENGTH else quoted(text)


@contextmanager
def located(place: str, separator: str = ": ") -> Iterator[None]:
    """Put `place` in front of the message of any InputError."""
    try:
        yield
    except InputError as error:
        if not place or isinstance(error, TimeLimitError):
            raise
        raise type(error)(f"{place}{separator}{error}") from None


def in_dependency_order(
    needs: Mapping[str, Iterable[str]], places: Mapping[str, str], what: str
) -> list[str]:
    """The keys of `needs`, each after those that it needs."""
    graph = {name: [other for other in others if other in needs] for name, others in needs.items()}
    try:
        return list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise InputError(
            f"{places[cycle[0]]}: circular {what}: {' -> '.join(cycle)}. "
            "A quantity that depends on itself belongs in [unknowns], with its equation in [system]."
        ) from None
