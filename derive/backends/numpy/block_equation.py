"""The part of a generated module that takes a limit straight from its block equation."""

from pprint import pformat
from textwrap import indent

import sympy as sp

from resolvent.derive.backends.numpy.layout import WIDTH
from resolvent.derive.backends.numpy.root_source import RootSource
from resolvent.derive.backends.numpy.source import Uses
from resolvent.derive.backends.numpy.stable import stable_form
from resolvent.derive.kernel.pencil import Pencil
from resolvent.derive.kernel.stages import BlockEquation

_FORMS = {"plain": 1, "transposed": -1, "symmetric": 0}


def _laid_out(pencil: Pencil) -> tuple[dict[str, object], list[sp.Expr]]:
    """The fields of the solver's `_Layout`, and the distinct coefficients that they refer to."""
    found: dict[sp.Expr, int] = {}
    names = list(dict.fromkeys(entry.matrix for entry in pencil.entries))

    def index(value: sp.Expr) -> int:
        return found.setdefault(sp.S(value), len(found))

    def cells(constant: sp.ImmutableMatrix) -> list[tuple[int, int, int]]:
        return [(int(i), int(j), index(value)) for (i, j), value in sorted(constant.todok().items())]

    layout: dict[str, object] = {
        "spaces": [
            (index(s.size), list(s.blocks), [(index(a.weight), a.order, cells(a.constant)) for a in s.atoms])
            for s in pencil.spaces
            if s.blocks
        ],
        "entries": [
            (e.row, e.column, index(e.coefficient), names.index(e.matrix), _FORMS[e.form])
            for e in pencil.entries
        ],
        "inversions": [
            (list(p.diagonal), list(p.blocks), None if p.shift is None else index(p.shift))
            for p in pencil.inversions
        ],
        "trace": None if pencil.is_logdet else [(index(c), row, column) for c, row, column in pencil.trace],
    }
    return layout, list(found)


def print_block_equation(stage: BlockEquation, source: RootSource) -> None:
    (layout, coefficients), shape = _laid_out(stage.pencil), f"_layout{source.suffix}"
    doc = f"The numbers that the indices in {shape} refer to."
    numbers = source.define("_coefficients", source.given, [*map(stable_form, coefficients)], doc=doc)
    fields = (f"{name}={pformat(value, width=WIDTH - 20, compact=True)}," for name, value in layout.items())
    body = indent("\n".join(fields), " " * 8)
    use = Uses()
    kind = use("_Layout")
    source.functions[shape] = use.source(f'def {shape}() -> "{kind}":', f"    return {kind}(", body, "    )")
    real = f"real={bool(stage.symbol.is_real)}"
    source.call("root failure", "_block_limit", f"{shape}()", numbers, source.values, real)
    source.failure = f"failure{source.suffix}"
