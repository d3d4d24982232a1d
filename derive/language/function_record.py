"""What the engine may ask about a function. functions.py fills in one record for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sympy as sp

from resolvent.derive.language.arithmetic import Operation
from resolvent.derive.language.domains import REAL, Domain

Formula = Callable[..., sp.Expr]
Formulas = Callable[..., Sequence[sp.Expr]]


def _none(*_: sp.Expr) -> Sequence[sp.Expr]:
    return ()


@dataclass(frozen=True)
class Record:
    """A field that is a callable takes the function's arguments, unless its comment says otherwise."""

    # The first is the name under which the checkers know it.
    names: tuple[str, ...]
    # A SymPy class, or else a formula in other functions.
    build: Formula
    arity: tuple[int, int] = (1, 1)
    # How LaTeX writes it, if not by name: a Greek capital, a command with braces, or a postfix "!".
    latex: str = ""
    # SymPy's class for the same function, which is read as this one.
    namesake: type | None = None

    # Its enclosure. A function with none is evaluated through the formula that defines it.
    ball: Operation | None = None
    # Given its arguments' balls on a real interval: a rule for complex boxes that is finite only where it is
    # holomorphic. The default is `ball`, for a holomorphic function with no cut.
    continued: Callable[..., Operation | None] | None = None
    # The NumPy or runtime function that a module calls, or a format string for the arguments.
    code: str = ""
    # Whether that code can lose more digits than its argument's rounding explains. The guard never rests.
    needs_guard: bool = False

    # It has no value where one of these formulas vanishes, nor off the real line if it takes only reals.
    poles: Formulas = _none
    takes_only_reals: bool = False
    # The real values of the first argument at which it is real. The finite ends are branch points.
    real_on: Domain = REAL
    # The part of a complex argument that vanishes on its branch cuts.
    cut: Formula | None = None
    is_holomorphic: bool = True
    # It has a kink where one of these formulas vanishes, or with `jumps` a jump.
    switches: Formulas = _none
    jumps: bool = False
    # If it has several arguments: a formula for each. It is continuous in those whose formulas do not vanish.
    breaks: Formulas = _none
    # The same function through its value where the last argument is larger by 1.
    recurrence: Formula | None = None

    # The rest is about real arguments.
    values: Domain = REAL
    keeps_sign: bool = False
    growth: Literal["bounded", "linear", "exponential", "faster"] | None = None
    is_periodic: bool = False
    # Odd, and for u > 0 increasing and strictly concave.
    saturates: bool = False
    # Its values at -∞ and +∞, where it nears them faster than any power.
    levels: tuple[int | None, int | None] = (None, None)
    # Given only if it increases.
    inverse: Formula | None = None
    # The same function in exp, log, roots and atan, wherever it is real.
    elementary: Formula | None = None
    # Given a, h and b = a + h, at both of which it is real: f(b) - f(a), with no difference of near-equals.
    difference: Formula | None = None
    # Given a sign and the arguments: the same function with its growth in view, as the last tends to sign·∞.
    far_out: Callable[..., sp.Expr | None] = lambda *_: None
    # As the last argument u tends to +∞: its leading terms, and k ↦ the coefficient of u⁻ᵏ in the rest.
    asymptotic: Callable[..., tuple[Any, Callable[[int], sp.Expr]]] | None = None

    @property
    def is_smooth(self) -> bool:
        """Real and analytic on the whole real line."""
        return self.is_holomorphic and self.real_on == REAL and not self.has_poles

    @property
    def is_piecewise(self) -> bool:
        return self.switches is not _none

    @property
    def has_poles(self) -> bool:
        return self.poles is not _none

    @property
    def branch_points(self) -> list[sp.Expr]:
        return [end for end in (self.real_on.low, self.real_on.high) if end.is_finite]
