"""One step of a derivation, as it is shown to the reader."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy as sp

from resolvent.derive.language.line_breaking import Displays
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.prose import sentence

# The reason of the step that repeats what the model defines.
DEFINITIONS = "The definitions."


@dataclass(frozen=True)
class Step:
    """A sentence that gives the rule used, and the formulas that result."""

    reason: str
    formulas: tuple[sp.Basic, ...] = ()


def equal(lhs: sp.Basic | str, rhs: sp.Basic) -> sp.Eq:
    """An equation for display, which SymPy will not decide. Its sides may be matrices."""
    return sp.Eq(sp.Symbol(lhs) if isinstance(lhs, str) else lhs, rhs, evaluate=False)


def in_terms_of_earlier(values: Mapping[str, sp.Expr]) -> tuple[sp.Eq, ...]:
    """`name = value` for each, with earlier values written by their names."""
    names: dict[sp.Expr, sp.Symbol] = {}
    formulas = []
    for name, value in values.items():
        formulas.append(equal(name, value.xreplace(names)))
        if not value.is_Atom:
            names.setdefault(value, sp.Symbol(name, real=value.is_real or None))
    return tuple(formulas)


def as_text(steps: Sequence[Step]) -> str:
    blocks = []
    for number, step in enumerate(steps, 1):
        reason = textwrap.fill(f"{number:>2}. {step.reason}", 110, subsequent_indent="    ")
        blocks.append("\n".join([reason, *(f"      {text(formula)}" for formula in step.formulas)]))
    return "\n\n".join(blocks)


def as_latex(steps: Sequence[Step], displays: Displays | None = None) -> str:
    """A list for a document that loads amsmath and amssymb. Long displays are broken."""
    displays, lines = displays or Displays(), [r"\begin{enumerate}"]
    for step in steps:
        lines += [rf"\item {sentence(step.reason, displays)}", *displays([*map(latex, step.formulas)])]
    return "\n".join([*lines, r"\end{enumerate}"])
