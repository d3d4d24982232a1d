"""The keywords of E(...): law=, cov= and mean=."""

from collections.abc import Callable
from itertools import combinations

import sympy as sp

from resolvent.derive.language.errors import InputError
from resolvent.derive.language.forms import factored
from resolvent.derive.language.laws import LAWS, Discrete, Law, Normal, StandardNormal, as_normal
from resolvent.derive.language.mixtures import Empirical, Mixture
from resolvent.derive.language.printing import text
from resolvent.derive.language.validity import open_conditions
from resolvent.derive.language.vectors import Length, Vector
from resolvent.reading import syntax
from resolvent.reading.names import suggestion

Reader = Callable[[syntax.Node], sp.Basic]

# Every principal minor of a covariance is examined, and there are 2ⁿ of them.
MAX_CORRELATED = 8
_KINDS: dict[str, type[Law]] = {**LAWS, "mixture": Mixture, "empirical": Empirical}
_ALIASES = {"gaussian": "normal", "wigner": "semicircle", "mp": "marchenko_pastur"}


def read_law(keywords: tuple[tuple[str, syntax.Node], ...], count: int, read: Reader) -> Law | None:
    """The law of `count` variables, or None for independent standard normals."""
    if not keywords:
        return None
    given = _by_name("E", keywords, ("law", "cov", "mean"))
    place = keywords[0][1].place
    if "law" not in given:
        law: Law = _vector_normal(given, count, _numbers(read))
    elif len(given) > 1:
        raise place.error("E is given law= as well as cov= or mean=", "Give one or the other.")
    else:
        return named_law(given["law"], count, read)
    place.run(open_conditions, law)
    return law


def named_law(tree: syntax.Node, count: int, read: Reader) -> Law:
    law = _named(tree, count, read)
    tree.place.run(open_conditions, law)
    return law


def dimension_of(tree: syntax.Node) -> int:
    """How many variables a law is written for."""
    lists = [part for part in tree.children if isinstance(part, syntax.List) and part.operands]
    if not isinstance(tree, syntax.Call) or not lists or tree.name not in ("normal", "mixture"):
        return 1
    return len(lists[0].operands) if tree.name == "normal" else max(map(dimension_of, lists[0].operands))


def _numbers(read: Reader) -> Reader:
    def number(tree: syntax.Node) -> sp.Basic:
        if isinstance(value := read(tree), Vector):
            raise tree.place.error(f"{value.name} is a vector", f"Its law is empirical({value.name}).")
        return value

    return number


def _by_name(
    owner: str, pairs: tuple[tuple[str, syntax.Node], ...], known: tuple[str, ...]
) -> dict[str, syntax.Node]:
    given: dict[str, syntax.Node] = {}
    for name, value in pairs:
        if name not in known:
            takes = ", ".join(f"{keyword}=" for keyword in known)
            raise value.place.error(f"{owner} takes {takes}, but is given {name}=", suggestion(name, known))
        if name in given:
            raise value.place.error(f"{owner} is given {name} twice")
        given[name] = value
    return given


def _entries(tree: syntax.Node, count: int, what: str, usage: str) -> tuple[syntax.Node, ...]:
    """The entries of a list. A list of one may be written without brackets."""
    entries = tree.operands if isinstance(tree, syntax.List) else (tree,)
    if len(entries) != count:
        raise tree.place.error(f"{what}: expected {count}, but found {len(entries)}", usage)
    return entries


def _vector_normal(given: dict[str, syntax.Node], count: int, read: Reader) -> Normal:
    mean, rows = [sp.S.Zero] * count, sp.eye(count).tolist()
    if count > MAX_CORRELATED:
        raise next(iter(given.values())).place.error(f"more than {MAX_CORRELATED} correlated variables")
    if "mean" in given:
        usage = "Write mean=[a, b] for two variables."
        mean = [*map(read, _entries(given["mean"], count, "mean needs one entry for each variable", usage))]
    if "cov" in given:
        usage = "Write cov=[[a, c], [c, b]] for two variables."
        rows = [
            [*map(read, _entries(row, count, "a row of cov needs one entry for each variable", usage))]
            for row in _entries(given["cov"], count, "cov needs one row for each variable", usage)
        ]
        for j, i in combinations(range(count), 2):
            if factored(rows[i][j] - rows[j][i]) != 0:
                raise given["cov"].place.error(
                    f"the covariance is not symmetric: {text(rows[j][i])} faces {text(rows[i][j])}", usage
                )
            rows[i][j] = rows[j][i]
    return Normal(mean, rows)


def _named(tree: syntax.Node, count: int, read: Reader) -> Law:
    laws = ", ".join(f"{name}({', '.join(kind.parameters)})" for name, kind in _KINDS.items())
    if not isinstance(tree, syntax.Call | syntax.Name):
        raise tree.place.error("unknown law", f"The laws are {laws}.")
    name = tree.name
    if name not in _KINDS:
        advice = suggestion(_ALIASES.get(name.lower(), name), _KINDS)
        raise tree.place.error(f"unknown law {name!r}", f"{advice} The laws are {laws}.".strip())
    kind, order = _KINDS[name], _KINDS[name].parameters
    usage = f"Write {name}({', '.join(order)})."
    if not isinstance(tree, syntax.Call):
        raise tree.place.error(f"the law {name} has no brackets", usage)
    if len(tree.operands) > len(order):
        raise tree.place.error(
            f"{name} takes {'one argument' if len(order) == 1 else 'two arguments'}", usage
        )
    pairs = (*zip(order, tree.operands, strict=False), *tree.keywords)
    given = _by_name(name, pairs, (*order, *kind.alternatives))
    if kind is Mixture:
        return _mixture(tree, given, count, read)
    vector, read = (
        read(given["vector"]) if isinstance(given.get("vector"), syntax.Name) else None,
        _numbers(read),
    )
    if kind is Normal:
        keywords = {"mean" if key == "mean" else "cov": value for key, value in given.items()}
        return _vector_normal(keywords, count, read) if given else as_normal(StandardNormal(), count)
    if count > 1:
        raise tree.place.error("this law takes one variable", "Nest one E inside another.")
    if kind is Discrete:
        return _discrete(tree, given, read)
    if kind is Empirical:
        if isinstance(given.get("vector"), syntax.List):
            return _discrete(tree, {"values": given["vector"]}, read)
        if not isinstance(vector, Vector):
            raise tree.place.error("empirical needs a vector", 'Declare one as v = "vector".')
        return Empirical(Length(vector))
    values = {key: read(value) for key, value in given.items()}
    try:
        return kind.stated(values)
    except InputError as error:
        raise tree.place.error(str(error), usage) from None


def _mixture(tree: syntax.Node, given: dict[str, syntax.Node], count: int, read: Reader) -> Mixture:
    usage = "Write mixture([normal(0, 1), discrete([0])], [p, 1 - p])."
    listed = given.get("laws")
    if not isinstance(listed, syntax.List) or not listed.operands:
        raise tree.place.error("mixture needs a list of laws", usage)
    laws = [named_law(part, count, read) for part in listed.operands]
    if "weights" not in given:
        return Mixture(laws, [sp.Rational(1, len(laws))] * len(laws))
    weights = _entries(given["weights"], len(laws), "mixture needs one weight for each law", usage)
    return Mixture(laws, [*map(_numbers(read), weights)])


def _discrete(tree: syntax.Node, given: dict[str, syntax.Node], read: Reader) -> Discrete:
    usage = "Write discrete([-1, 1]) for equal weights, or discrete([0, 1], [1 - p, p])."
    listed = given.get("values")
    if not isinstance(listed, syntax.List) or not listed.operands:
        raise tree.place.error("discrete needs a list of values", usage)
    values = [*map(read, listed.operands)]
    if "weights" not in given:
        return Discrete(values, [sp.Rational(1, len(values))] * len(values))
    weights = _entries(given["weights"], len(values), "discrete needs one weight for each value", usage)
    return Discrete(values, [*map(read, weights)])
