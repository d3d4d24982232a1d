"""One record for each function that expressions may use. Rules ask the records, and keep no lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import sympy as sp

from resolvent.derive.language import functions as fn
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE, REAL, Domain

Formulas = Callable[..., Sequence[sp.Expr]]
Formula = Callable[[sp.Expr], sp.Expr]

MOST_ARGUMENTS = 20
_ZERO, _ONE, _PI = sp.S.Zero, sp.S.One, sp.pi


def _none(*_: sp.Expr) -> Sequence[sp.Expr]:
    return ()


def _itself(u: sp.Expr, *_: sp.Expr) -> Sequence[sp.Expr]:
    return (u,)


def _gaps(*arguments: sp.Expr) -> Sequence[sp.Expr]:
    return [a - b for a, b in combinations(arguments, 2)]


def _open(low: sp.Expr | int, high: sp.Expr | int) -> Domain:
    return Domain("real", sp.S(low), sp.S(high))


def _closed(low: sp.Expr | int, high: sp.Expr | int) -> Domain:
    return Domain("real", sp.S(low), sp.S(high), True, sp.S(high).is_finite)


@dataclass(frozen=True)
class Record:
    """Poles and switches are formulas in the arguments, and mark the points at which they vanish."""

    # The first is the name under which the checkers know it.
    names: tuple[str, ...]
    # A SymPy class, or else a formula in other functions.
    build: Callable[..., sp.Expr]
    arity: tuple[int, int] = (1, 1)

    # It has no value at a pole, nor off the real line if it takes only reals.
    poles: Formulas = _none
    takes_only_reals: bool = False
    # The real arguments at which it is real. The finite ends are branch points.
    real_on: Domain = REAL
    # The part of a complex argument that vanishes on its branch cuts.
    cut: Formula | None = None
    is_holomorphic: bool = True

    # It has a kink at a switch, or with `jumps` a jump.
    switches: Formulas = _none
    jumps: bool = False

    # The rest is about real arguments.
    values: Domain = REAL
    keeps_sign: bool = False
    growth: Literal["bounded", "linear", "exponential"] | None = None
    is_periodic: bool = False
    # Odd, and for u > 0 increasing and strictly concave.
    saturates: bool = False
    # Its values at -∞ and +∞, where it nears them faster than any power.
    levels: tuple[int | None, int | None] = (None, None)
    # Given only if it increases.
    inverse: Formula | None = None
    # The same function in exp, log, roots and atan, wherever it is real.
    elementary: Formula | None = None

    @property
    def is_smooth(self) -> bool:
        """Real and analytic on the whole real line."""
        return self.is_holomorphic and self.real_on == REAL and self.poles is _none

    @property
    def is_piecewise(self) -> bool:
        return self.switches is not _none

    @property
    def has_poles(self) -> bool:
        return self.poles is not _none

    @property
    def branch_points(self) -> list[sp.Expr]:
        return [end for end in (self.real_on.low, self.real_on.high) if end.is_finite]


def _piecewise(names: tuple[str, ...], build: Callable[..., sp.Expr], **facts: object) -> Record:
    usual = {"switches": _itself, "takes_only_reals": True, "is_holomorphic": False, "growth": "linear"}
    return Record(names, build, **(usual | facts))  # type: ignore[arg-type]


_ELEMENTARY = (
    Record(("exp",), sp.exp, values=POSITIVE, growth="exponential", levels=(0, None), inverse=sp.log),
    Record(
        ("expm1",),
        fn.expm1,
        values=_open(-1, sp.oo),
        keeps_sign=True,
        growth="exponential",
        levels=(-1, None),
        inverse=fn.log1p,
    ),
    Record(
        ("log", "ln"),
        sp.log,
        (1, 2),
        poles=lambda u, *base: (u, *base, *(b - 1 for b in base)),
        real_on=POSITIVE,
        cut=sp.im,
    ),
    Record(("log1p",), fn.log1p, poles=lambda u: (1 + u,), real_on=_open(-1, sp.oo), cut=sp.im),
    Record(("sqrt",), sp.sqrt, real_on=NONNEGATIVE, cut=sp.im),
    Record(("sin",), sp.sin, values=_closed(-1, 1), growth="bounded", is_periodic=True),
    Record(("cos",), sp.cos, values=_closed(-1, 1), growth="bounded", is_periodic=True),
    Record(
        ("tan",),
        sp.tan,
        poles=lambda u: (sp.cos(u),),
        is_periodic=True,
        elementary=lambda u: sp.sin(u) / sp.cos(u),
    ),
    Record(
        ("asin", "arcsin"),
        sp.asin,
        real_on=_closed(-1, 1),
        cut=sp.im,
        keeps_sign=True,
        elementary=lambda u: 2 * sp.atan(u / (1 + sp.sqrt(1 - u**2))),
    ),
    Record(
        ("acos", "arccos"),
        sp.acos,
        real_on=_closed(-1, 1),
        cut=sp.im,
        values=NONNEGATIVE,
        elementary=lambda u: _PI / 2 - 2 * sp.atan(u / (1 + sp.sqrt(1 - u**2))),
    ),
    Record(
        ("atan", "arctan"),
        sp.atan,
        cut=sp.re,
        values=_open(-_PI / 2, _PI / 2),
        keeps_sign=True,
        growth="bounded",
        saturates=True,
    ),
    Record(
        ("sinh",),
        sp.sinh,
        keeps_sign=True,
        growth="exponential",
        inverse=sp.asinh,
        elementary=lambda u: (sp.exp(u) - sp.exp(-u)) / 2,
    ),
    Record(
        ("cosh",),
        sp.cosh,
        values=_closed(1, sp.oo),
        growth="exponential",
        elementary=lambda u: (sp.exp(u) + sp.exp(-u)) / 2,
    ),
    Record(
        ("tanh",),
        sp.tanh,
        values=_open(-1, 1),
        keeps_sign=True,
        growth="bounded",
        levels=(-1, 1),
        saturates=True,
        inverse=sp.atanh,
        elementary=lambda u: 1 - 2 / (1 + sp.exp(2 * u)),
    ),
    Record(
        ("sech",),
        sp.sech,
        values=Domain("real", _ZERO, _ONE, high_closed=True),
        growth="bounded",
        levels=(0, 0),
        elementary=lambda u: 2 / (sp.exp(u) + sp.exp(-u)),
    ),
    Record(
        ("asinh", "arcsinh"),
        sp.asinh,
        cut=sp.re,
        keeps_sign=True,
        growth="linear",
        saturates=True,
        elementary=lambda u: sp.log(u + sp.sqrt(1 + u**2)),
    ),
    Record(
        ("acosh", "arccosh"),
        sp.acosh,
        real_on=_closed(1, sp.oo),
        cut=sp.im,
        values=NONNEGATIVE,
        elementary=lambda u: sp.log(u + sp.sqrt(u**2 - 1)),
    ),
    Record(
        ("atanh", "arctanh"),
        sp.atanh,
        poles=lambda u: (1 - u, 1 + u),
        real_on=_open(-1, 1),
        cut=sp.im,
        keeps_sign=True,
        elementary=lambda u: (sp.log(1 + u) - sp.log(1 - u)) / 2,
    ),
)

_GAUSSIAN = (
    Record(
        ("erf",),
        sp.erf,
        values=_open(-1, 1),
        keeps_sign=True,
        growth="bounded",
        levels=(-1, 1),
        saturates=True,
    ),
    Record(("erfc",), sp.erfc, values=_open(0, 2), growth="bounded", levels=(2, 0)),
    Record(("erfcx",), fn.erfcx, values=POSITIVE),
    Record(("normal_cdf",), fn.normal_cdf, values=_open(0, 1), growth="bounded", levels=(0, 1)),
    Record(("normal_pdf",), lambda u: sp.exp(-(u**2) / 2) / sp.sqrt(2 * _PI)),
)

_PIECEWISE = (
    _piecewise(("abs",), sp.Abs, takes_only_reals=False, values=NONNEGATIVE),
    _piecewise(
        ("sign",),
        sp.sign,
        takes_only_reals=False,
        jumps=True,
        values=_closed(-1, 1),
        keeps_sign=True,
        growth="bounded",
    ),
    _piecewise(("heaviside", "step"), sp.Heaviside, jumps=True, values=_closed(0, 1), growth="bounded"),
    _piecewise(("max",), sp.Max, arity=(2, MOST_ARGUMENTS), switches=_gaps),
    _piecewise(("min",), sp.Min, arity=(2, MOST_ARGUMENTS), switches=_gaps),
)

_COMPLEX_PARTS = (
    Record(("re",), sp.re, is_holomorphic=False),
    Record(("im",), sp.im, is_holomorphic=False),
    Record(("conjugate",), sp.conjugate, is_holomorphic=False),
    Record(("arg",), sp.arg, poles=_itself, cut=sp.im, is_holomorphic=False, jumps=True),
)

_ACTIVATIONS = (
    Record(("linear",), lambda u: u),
    _piecewise(("relu",), fn.relu, values=NONNEGATIVE),
    _piecewise(("leaky_relu",), fn.leaky_relu, arity=(1, 2)),
    _piecewise(("hardtanh",), fn.hardtanh, switches=lambda u: (u + 1, u - 1), growth="bounded"),
    _piecewise(("elu",), fn.elu),
    Record(("gelu",), fn.gelu, keeps_sign=True, growth="linear"),
    Record(
        ("sigmoid",),
        fn.sigmoid,
        values=_open(0, 1),
        growth="bounded",
        levels=(0, 1),
        inverse=lambda y: sp.log(y / (1 - y)),
    ),
    Record(("softplus",), fn.softplus, cut=sp.im, values=POSITIVE, growth="linear", levels=(0, None)),
    Record(("silu", "swish"), fn.silu, keeps_sign=True, growth="linear"),
    Record(("mish",), fn.mish, cut=sp.im, keeps_sign=True, growth="linear"),
)

RECORDS = (*_ELEMENTARY, *_GAUSSIAN, *_PIECEWISE, *_COMPLEX_PARTS, *_ACTIVATIONS)
BY_NAME = {name: record for record in RECORDS for name in record.names}
BY_CLASS: dict[type, Record] = {r.build: r for r in RECORDS if isinstance(r.build, type)}
FUNCTIONS = {name: record.build for name, record in BY_NAME.items()}


def having(test: Callable[[Record], object]) -> tuple[type[sp.Function], ...]:
    """The classes whose records pass the test."""
    return tuple(kind for kind, record in BY_CLASS.items() if test(record))


SMOOTH = having(lambda r: r.is_smooth)
# Those that are left once the activations are unfolded.
KINKED = having(lambda r: r.is_piecewise and not issubclass(r.build, fn.Defined))  # type: ignore[arg-type]
STEPS = having(lambda r: r.is_piecewise and r.jumps)
JUMPING = having(lambda r: r.jumps)
PERIODIC = having(lambda r: r.is_periodic)
BOUNDED = having(lambda r: r.growth == "bounded")
EXPONENTIALS = having(lambda r: r.growth == "exponential")
# These are real on part of the line only.
PARTLY_REAL = having(lambda r: r.branch_points)
NOT_HOLOMORPHIC = having(lambda r: not r.is_holomorphic and not r.takes_only_reals)
# SymPy's simplification brings these in.
RECIPROCALS = {sp.cot: sp.tan, sp.sec: sp.cos, sp.csc: sp.sin, sp.coth: sp.tanh, sp.csch: sp.sinh}


def switches(node: sp.Basic) -> Sequence[sp.Expr]:
    """The formulas at whose zeros this node itself changes its form."""
    if node.is_Relational:
        return (node.lhs - node.rhs,)
    return BY_CLASS[type(node)].switches(*node.args) if type(node) in BY_CLASS else ()
