"""How names are printed, so that different ones never look alike.

`x1` and `x_1` are both x₁ in a paper. Where they meet, one is set in typewriter type, as it was typed.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, NamedTuple

import sympy as sp

_SMALL = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon"
_CAPITAL = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
GREEK = dict(
    zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", f"{_SMALL} phi chi psi omega {_CAPITAL}".split(), strict=True)
)
_COMMANDS = {*GREEK.values(), "ell", "varepsilon", "varphi", "vartheta", "varrho", "varsigma", "varkappa"}
_ACCENTS = ("hat", "bar", "tilde")
# \pi alone is the number.
_NAMESAKES = {"pi": r"\mathrm{pi}", "π": r"\boldsymbol{\pi}"}


def _literal(name: str) -> str:
    def spelled(letter: str) -> str:
        if letter in GREEK:
            return rf"{{\{GREEK[letter]}}}"
        return rf"\{letter}" if letter in "_#$%&{}" else letter if letter.isascii() else rf"\text{{{letter}}}"

    return "".join(map(spelled, name))


def _letter(word: str) -> str | None:
    """The word as one symbol, if it is one."""
    word = GREEK.get(word, word)
    return rf"\{word}" if word in _COMMANDS else word if re.fullmatch("[A-Za-z]", word) else None


def _customary(name: str) -> str:
    """The name in LaTeX, as a paper would set it. A word stays whole, except the degrees of freedom."""
    head, *rest = name.split("_")
    stem = head.rstrip("0123456789")
    if re.fullmatch("df[0-9]+", name):
        return rf"\mathrm{{df}}_{{{name[2:]}}}"
    if name in _NAMESAKES or not (base := _letter(stem)) or not all(rest):
        return _NAMESAKES.get(name) or rf"\mathrm{{{_literal(name)}}}"
    for accent in [part for part in rest if part in _ACCENTS][:1]:
        base = rf"\{accent}{{{base}}}"
        rest.remove(accent)
    below = [
        part if re.fullmatch("[0-9]+", part) else _letter(part) or rf"\mathrm{{{_literal(part)}}}"
        for part in filter(None, [head[len(stem) :], *rest])
    ]
    return base + f"_{{{','.join(below)}}}" * bool(below)


class Label(sp.Dummy):
    """A quantity that one step introduces for the reader. It gives way to every other name."""

    def sort_key(self, order: object = None) -> Any:
        """In a sum it stands where a symbol of its name would."""
        return sp.Symbol(self.name).sort_key(order)


class _Spellings(NamedTuple):
    latex: Mapping[str, str]
    # The engine's symbols that would have shared a name with another.
    renamed: Mapping[sp.Symbol, str]


_NONE = _Spellings({}, {})
_current: ContextVar[_Spellings] = ContextVar("spellings", default=_NONE)


def nodes_of(formula: Any) -> set[sp.Basic]:
    seen, pending = set(), [formula]
    while pending:
        if isinstance(node := pending.pop(), list | tuple):
            pending += node
        elif isinstance(node, sp.Basic) and node not in seen:
            seen.add(node)
            pending += node.args
    return seen


def _namesakes(formula: Any, nodes: set[sp.Basic], declared: set[str]) -> Iterator[sp.Symbol]:
    """The dummies that stand within reach of another symbol of their name."""
    free: set[sp.Symbol] = getattr(formula, "free_symbols", set())
    binders = (node for node in nodes if getattr(node, "bound_symbols", None))
    for scope in (free, *({*node.free_symbols, *node.bound_symbols} for node in binders)):
        seen = {symbol.name for symbol in scope if not symbol.is_Dummy}
        for dummy in sorted((symbol for symbol in scope if symbol.is_Dummy), key=lambda d: d.dummy_index):
            if dummy.name in seen or (dummy in free and dummy.name in declared):
                yield dummy
            seen.add(dummy.name)


@contextmanager
def among(formulas: Iterable[Any] = (), names: Iterable[str] = ()) -> Iterator[None]:
    """Within the block these are printed as parts of one document, where each name has one spelling."""
    latex, renamed = map(dict, _current.get())
    parts = [(formula, nodes_of(formula)) for formula in formulas]
    named = {node for _, nodes in parts for node in nodes if isinstance(getattr(node, "name", None), str)}
    wanted = {*names, *(node.name for node in named if not isinstance(node, Label))}

    def rename(dummy: sp.Dummy, first: int) -> None:
        if dummy not in renamed:
            fresh = (f"{dummy.name}_{k}" if k else dummy.name for k in count(first))
            renamed[dummy] = next(name for name in fresh if name not in wanted and name not in latex)
            wanted.add(renamed[dummy])

    for _, nodes in parts:
        for label in sorted((node for node in nodes if isinstance(node, Label)), key=lambda d: d.dummy_index):
            rename(label, 0)
    if any(node.is_Dummy for node in named):
        # A symbol with no assumptions only labels a formula.
        declared = {node.name for node in named if not node.is_Dummy and node != sp.Symbol(node.name)}
        for dummy in (d for part in parts for d in _namesakes(*part, declared)):
            rename(dummy, 1)
    used = set(latex.values())
    # A Greek letter comes first, because it looks the same in any type.
    for name in sorted(wanted - set(latex), key=lambda n: (-sum(not c.isascii() for c in n), -len(n), n)):
        latex[name] = _customary(name)
        if latex[name] in used:
            latex[name] = (
                rf"\mathtt{{{_literal(name)}}}" if len(name) > 1 else rf"\boldsymbol{{{latex[name]}}}"
            )
        used.add(latex[name])
    token = _current.set(_Spellings(latex, renamed))
    try:
        yield
    finally:
        _current.reset(token)


def name_of(symbol: sp.Symbol) -> str:
    return str(_current.get().renamed.get(symbol, symbol.name))


def typeset(name: str) -> str:
    return _current.get().latex.get(name) or _customary(name)


def is_taken(*names: str) -> bool:
    """Whether the document has one of these names, which a constant or a function must then avoid."""
    return any(name in _current.get().latex for name in names)


def derivative(variable: str) -> str:
    """d/dx in LaTeX, for a variable that is typeset already."""
    d = constant("d", latex=True)
    gap = r" \, " if d != "d" or variable.startswith(r"\math") else " "
    return rf"\frac{{{d}}}{{{d}{gap}{variable}}}"


def constant(name: str, latex: bool) -> str:
    """The number pi, the unit i, Euler's e, the identity I or the d of d/dx, told from any namesake."""
    if name == "pi":
        return r"\pi" if latex else next((n for n in ("pi", "π") if not is_taken(n)), "acos(-1)")
    if name == "I":
        return name if not is_taken(name) else r"\mathbb{I}" if latex else "𝟙"
    if latex:
        # Without the inner braces, MathML would get an italic letter.
        return r"\mathrm{{" + name + "}}" if is_taken(name) else name
    return {"i": "1j", "e": "exp(1)"}[name]
