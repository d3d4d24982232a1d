"""The part of a generated module that takes a limit straight from its block equation."""

from typing import TYPE_CHECKING

import sympy as sp

from resolvent.derive.backends.numpy.layout import Item, bracketed
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.kernel.pencil import Pencil
from resolvent.derive.kernel.stages import BlockEquation

if TYPE_CHECKING:
    from resolvent.derive.runtime.dyson import _Layout

_FORMS = {"plain": 1, "transposed": -1, "symmetric": 0}


def laid_out(pencil: Pencil) -> tuple["_Layout", list[sp.Expr]]:
    """The pencil as the solver takes it, and the distinct coefficients that it refers to."""
    from resolvent.derive.runtime.dyson import _Layout

    found: dict[sp.Expr, int] = {}
    names = list(dict.fromkeys(entry.matrix for entry in pencil.entries))

    def index(value: sp.Expr) -> int:
        return found.setdefault(sp.S(value), len(found))

    def cells(constant: sp.ImmutableMatrix) -> list[tuple[int, int, int]]:
        return [(int(i), int(j), index(value)) for (i, j), value in sorted(constant.todok().items())]

    layout = _Layout(
        [
            (index(s.size), list(s.blocks), [(index(a.weight), a.order, cells(a.constant)) for a in s.atoms])
            for s in pencil.spaces
            if s.blocks
        ],
        [
            (e.row, e.column, index(e.coefficient), names.index(e.matrix), _FORMS[e.form])
            for e in pencil.entries
        ],
        [
            (list(p.diagonal), list(p.blocks), None if p.shift is None else index(p.shift))
            for p in pencil.inversions
        ],
        None if pencil.is_logdet else [(index(c), row, column) for c, row, column in pencil.trace],
    )
    return layout, list(found)


def _literal(value: object, indent: int, name: str = "") -> list[str]:
    """Nested lists and tuples of integers, as lines that end in a comma."""
    flat: list[Item] = [repr(value)]
    line = bracketed(name, flat, ",", indent)
    if len(line) == 1 or not isinstance(value, list | tuple):
        return line
    opening, closing = "[]" if isinstance(value, list) else "()"
    inner = [text for item in value for text in _literal(item, indent + 4)]
    return [" " * indent + name + opening, *inner, " " * indent + closing + ","]


def print_block_equation(stage: BlockEquation, source: RootSource) -> None:
    (layout, coefficients), shape = laid_out(stage.pencil), f"_layout{source.suffix}"
    doc = f"The numbers that the indices in {shape} refer to."
    numbers = source.define("_coefficients", source.given, [*map(stable_form, coefficients)], doc=doc)
    fields = [line for name, value in layout._asdict().items() for line in _literal(value, 8, f"{name}=")]
    source.functions.append(
        "\n".join([f'def {shape}() -> "_Layout":', "    return _Layout(", *fields, "    )"])
    )
    real = f"real={bool(stage.symbol.is_real)}"
    source.call("root failure", "_block_limit", f"{shape}()", numbers, source.values, real)
    source.failure = f"failure{source.suffix}"
