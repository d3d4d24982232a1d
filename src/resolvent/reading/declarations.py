"""The layout of a derivation file: its sections, keys and types, with each expression parsed but not read."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from resolvent.derive.language.claims import Expected
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Select
from resolvent.derive.language.vectors import Sign, Vector
from resolvent.reading import binders, limits, syntax
from resolvent.reading.domains import WrittenDomain, parse_domain
from resolvent.reading.latex import declaring
from resolvent.reading.macros import Macro, Paster, signature
from resolvent.reading.names import checked_name, located, refuse_unknown, shown, suggestion
from resolvent.reading.objects import kind_of, tree_of

# The sections whose keys are names.
_DECLARING = ("parameters", "unknowns", "recursion", "sizes", "matrices", "definitions", "outputs")
SECTIONS = (*_DECLARING[:2], "functions", "laws", "system", *_DECLARING[2:], "claims")
_VECTORS: dict[str, Sign] = {
    "vector": "real",
    "positive vector": "positive",
    "nonnegative vector": "nonnegative",
}
_GOALS: dict[str, Select] = {f"{stem}i{s}es": f"{stem}um" for stem in ("minim", "maxim") for s in "sz"}  # type: ignore[misc]
_PASTER: ContextVar[Paster] = ContextVar("paster")
_EXPECTED: dict[str, Expected] = {**{word: word for word in get_args(Expected)}, "confirmed": "holds"}


@dataclass(frozen=True)
class Variable:
    """A parameter with its default, or an unknown with its start."""

    place: str
    domain: WrittenDomain
    value: syntax.Node | None = None
    given: tuple[syntax.Node, ...] = ()


@dataclass(frozen=True)
class Function:
    place: str
    default: object


@dataclass(frozen=True)
class Formula:
    place: str
    tree: syntax.Node


@dataclass(frozen=True)
class WrittenClaim(Formula):
    given: tuple[syntax.Node, ...]
    expect: Expected
    note: str
    typed: str


@dataclass
class Declarations:
    """Keyed by canonical name, in the order of the file."""

    title: str = ""
    parameters: dict[str, Variable] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    vectors: dict[str, Vector] = field(default_factory=dict)
    # For some parameters: the optimum that they seek, and of what.
    goals: dict[str, tuple[Select, Formula]] = field(default_factory=dict)
    # A call of each of [functions] at its own arguments, and each of [laws].
    macros: dict[str, Formula] = field(default_factory=dict)
    laws: dict[str, Formula] = field(default_factory=dict)
    unknowns: dict[str, Variable] = field(default_factory=dict)
    states: dict[str, Variable] = field(default_factory=dict)
    # The first value of each state, and its next.
    moves: dict[str, tuple[Formula, Formula]] = field(default_factory=dict)
    steps: Formula | None = None
    sizes: dict[str, Formula] = field(default_factory=dict)
    # Those of [matrices] too.
    definitions: dict[str, Formula] = field(default_factory=dict)
    outputs: dict[str, Formula] = field(default_factory=dict)
    potential: Formula | None = None
    equations: list[Formula] = field(default_factory=list)
    given: list[Formula] = field(default_factory=list)
    select: Select = ""
    # A claim's name is a label, so it stays as written.
    claims: dict[str, WrittenClaim] = field(default_factory=dict)

    @property
    def formulas(self) -> list[Formula]:
        named = (*self.definitions.values(), *self.outputs.values(), *self.claims.values())
        moves = (formula for pair in self.moves.values() for formula in pair)
        goals = (formula for _, formula in self.goals.values())
        return [
            *named,
            *moves,
            *goals,
            *self.equations,
            *self.given,
            *filter(None, [self.potential, self.steps]),
        ]


def _check_keys(table: Mapping[str, Any], allowed: Sequence[str]) -> None:
    refuse_unknown(table, allowed, "unknown key", "keys here")


def _listed(value: object) -> Sequence[object]:
    return value if type(value) in (list, tuple) and isinstance(value, Sequence) else [value]


def _words(entry: object) -> str:
    domain = entry.get("domain") if isinstance(entry, Mapping) else entry
    return " ".join(domain.lower().replace("non-", "non").split()) if isinstance(domain, str) else ""


def _is_function(entry: object) -> bool:
    return _words(entry) == "function"


def _tree(source: object) -> syntax.Node:
    """Its tree, with the file's functions and laws pasted in."""
    return _PASTER.get()(tree_of(source))


def _domain(source: object) -> WrittenDomain:
    domain = parse_domain(source)
    return replace(domain, ends=tuple(map(_PASTER.get(), domain.ends)))


def _variable(place: str, entry: object, keys: Sequence[str]) -> Variable:
    """`keys` are those of the long form; the second holds the default or the start."""
    if _is_function(entry) or _words(entry) in _VECTORS:
        raise InputError(f"only a parameter can be a {_words(entry)}.")
    if not isinstance(entry, Mapping):
        if kind_of(entry) == "a number":
            raise InputError(
                f'expected a domain, not a number. Write {{ domain = "real", {keys[1]} = {entry} }}.'
            )
        return Variable(place, _domain(entry))
    _check_keys(entry, keys)
    with located(keys[1]):
        value = _tree(entry[keys[1]]) if keys[1] in entry else None
    with located("given"):
        given = tuple(map(_tree, _listed(entry.get("given", []))))
    return Variable(place, _domain(entry.get("domain", "real")), value, given)


def _formula(place: str, source: object) -> Formula:
    with located(place):
        return Formula(place, _tree(source))


def _claim(place: str, entry: object) -> WrittenClaim:
    table = entry if isinstance(entry, Mapping) else {"claim": entry}
    if table and "claim" not in table and all(str(key)[:1].isdigit() for key in table):
        raise InputError('a name with a dot needs quotes, as in "lemma-5.3" = "a = b".')
    _check_keys(table, ("claim", "given", "expect", "note"))
    if "claim" not in table:
        raise InputError('the claim itself is missing. Add claim = "a = b".')
    expect, note = table.get("expect", "holds"), table.get("note", "")
    if not isinstance(expect, str) or expect not in _EXPECTED:
        raise InputError(f"expect: write holds, proved or refuted, not {shown(expect)}.")
    if not isinstance(note, str):
        raise InputError(f"note: expected text in quotes, not {kind_of(note)}.")
    with located("given"):
        given = tuple(map(_tree, _listed(table.get("given", []))))
    source = table["claim"]
    typed = source.strip() if isinstance(source, str) else ""
    return WrittenClaim(place, _tree(source), given, _EXPECTED[expect], note, typed)


def _selection(word: object, found: Declarations) -> Select:
    rules: dict[str, Select] = {rule: rule for rule in get_args(Select) if rule}
    if not isinstance(word, str) or word not in rules:
        raise InputError(f"write minimum, maximum or iteration, not {shown(word)}.")
    if word != "iteration" and not found.potential:
        raise InputError(f"the {word} is that of a potential, and there is none. Give one, or use iteration.")
    missing = [name for name, unknown in found.unknowns.items() if unknown.value is None]
    if word == "iteration" and missing:
        raise InputError(f"the iteration needs a start for {missing[0]}. Add start = ... in [unknowns].")
    return rules[word]


def _check_sections(document: Mapping[str, Any]) -> None:
    for section, table in document.items():
        if section == "title":
            if not isinstance(table, str):
                raise InputError(f"title: expected text in quotes, not {kind_of(table)}.")
        elif section not in SECTIONS:
            otherwise = f"A file has a title and the sections {', '.join(SECTIONS)}."
            if section in ("potential", "equations", "select"):
                raise InputError(f"{section}: this key belongs under [system].")
            advice = suggestion(str(section), ["title", *SECTIONS], otherwise)
            if isinstance(table, Mapping):
                raise InputError(f"[{shown(section)}]: unknown section. {advice}")
            raise InputError(f"{shown(section)}: unknown key outside any section. {advice}")
        elif not isinstance(table, Mapping):
            raise InputError(f'[{section}]: expected a section of name = "..." lines, not {kind_of(table)}.')
        elif len(table) > limits.NAMES:
            raise InputError(f"[{section}]: more than {limits.NAMES:,} names.")


def declarations(document: Mapping[str, Any], is_file: bool = True) -> Declarations:
    _check_sections(document)
    names = [str(key) for section in _DECLARING for key in document.get(section, {})]
    functions = [str(key) for key, entry in document.get("parameters", {}).items() if _is_function(entry)]
    heads = {}
    for key in document.get("functions", {}):
        with located(f"[functions] {shown(key)}"):
            heads[key] = signature(key)
    functions += [name for name, _ in heads.values()]
    places: dict[str, str] = {}
    paster = Paster({}, {})
    for section in ("functions", "laws"):
        for key, source in document.get(section, {}).items():
            with located(place := f"[{section}] {shown(key)}"):
                name, arguments = heads[key] if section == "functions" else (checked_name(key), ())
                if name in places or name in (*binders.USAGES, "E", "diff", "limit"):
                    taken = f"already declared as {places[name]}" if name in places else "an operation"
                    raise InputError(f"{name} is {taken}. Rename it.")
                with declaring([*names, *arguments], functions):
                    getattr(paster, section)[name] = Macro(place, arguments, tree_of(source))
                places[name] = place
    token = _PASTER.set(paster)
    try:
        with declaring(names, functions):
            return _declarations(document, is_file, places)
    finally:
        _PASTER.reset(token)


def _own(found: Declarations) -> None:
    """Add the file's functions and laws."""
    paster = _PASTER.get()
    for name, macro in paster.functions.items():
        with located(macro.place):
            arguments = tuple(syntax.Name(macro.body.place, x) for x in macro.arguments)
            found.macros[name] = Formula(macro.place, paster.function(name, macro.body, arguments))
    for name, macro in paster.laws.items():
        with located(macro.place):
            found.laws[name] = Formula(macro.place, paster.law(name))


def _parameter(found: Declarations, name: str, place: str, entry: object) -> None:
    table = entry if isinstance(entry, Mapping) else {}
    if _is_function(entry):
        _check_keys(table, ("domain", "default"))
        found.functions[name] = Function(place, table.get("default"))
    elif _words(entry) in _VECTORS:
        _check_keys(table, ("domain",))
        found.vectors[name] = Vector(name, _VECTORS[_words(entry)])
    else:
        keys = [key for key in table if key in _GOALS]
        found.parameters[name] = _variable(
            place, entry, ("domain", "default", "given", *keys, "minimises", "maximises")
        )
        if len(keys) + ("default" in table) > 1:
            raise InputError("keep one of minimises, maximises and default.")
        for key in keys:
            with located(key):
                found.goals[name] = _GOALS[key], Formula(f"{place}: {key}", _tree(table[key]))


def _state(found: Declarations, name: str, place: str, entry: object) -> None:
    if not isinstance(entry, Mapping) or not {"initial", "next"} <= set(entry):
        _check_keys(entry if isinstance(entry, Mapping) else {}, ("initial", "next", "domain"))
        raise InputError('a state needs both keys of { initial = "...", next = "..." }.')
    _check_keys(entry, ("initial", "next", "domain"))
    found.states[name] = Variable(place, _domain(entry.get("domain", "real")))
    trees = []
    for key in ("initial", "next"):
        with located(key):
            trees.append(Formula(f"{place}: {key}", _tree(entry[key])))
    found.moves[name] = trees[0], trees[1]


def _declarations(document: Mapping[str, Any], is_file: bool, places: dict[str, str]) -> Declarations:
    def place_of(section: str, key: object) -> str:
        """One expression has no sections, so its messages name only a parameter."""
        return f"[{section}] {shown(key)}" if is_file else shown(key) * (section == "parameters")

    found = Declarations(title=document.get("title", ""))
    formulas = {"outputs": found.outputs, "sizes": found.sizes}
    _own(found)
    for section in _DECLARING:
        for key, entry in document.get(section, {}).items():
            place = place_of(section, key)
            if (section, key) == ("recursion", "steps"):
                found.steps = _formula(place, entry)
                continue
            with located(place):
                name = checked_name(key)
                # An output may repeat the very name of what it reports.
                repeats = section == "outputs" and places.get(name, "").endswith(f"] {key}")
                if name in places and not repeats:
                    same = "" if places[name].endswith(f"] {key}") else ", which is the same name in Python"
                    raise InputError(f"already declared as {places[name]}{same}. Rename one of them.")
                places[name] = place
                if section in ("parameters", "recursion"):
                    (_parameter if section == "parameters" else _state)(found, name, place, entry)
                elif section == "unknowns":
                    found.unknowns[name] = _variable(place, entry, ("domain", "start"))
                else:
                    formulas.get(section, found.definitions)[name] = Formula(place, _tree(entry))
    if "recursion" in document and not (found.steps and found.states):
        raise InputError(
            '[recursion]: it needs steps = "..." and a state, as x = { initial = "...", next = "..." }.'
        )

    system = document.get("system", {})
    with located("[system]"):
        _check_keys(system, ("potential", "equations", "given", "select"))
        if "potential" in system and "equations" in system:
            raise InputError("has both a potential and equations. Keep one of them.")
    if "potential" in system:
        found.potential = _formula("[system] potential", system["potential"])
    for number, source in enumerate(_listed(system.get("equations", [])), start=1):
        found.equations.append(_formula(f"[system] equations, number {number}", source))
    for source in _listed(system.get("given", [])):
        found.given.append(_formula("[system] given", source))
    if "select" in system:
        with located("[system] select"):
            found.select = _selection(system["select"], found)
    for key, entry in document.get("claims", {}).items():
        with located(place := place_of("claims", key)):
            found.claims[str(key)] = _claim(place, entry)
    return found
