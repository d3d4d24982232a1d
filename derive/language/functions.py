"""Every function that formulas may use, with all that the engine knows about it."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import combinations
from typing import Any

import sympy as sp
from flint import acb, acb_poly, arb, ctx, fmpz_poly

from resolvent.derive.language import arithmetic as balls
from resolvent.derive.language import gaussian_balls, work
from resolvent.derive.language.arithmetic import HALF, INF, NAN, ONE, ZERO, Ball, Operation, monotone, rule
from resolvent.derive.language.domains import NONNEGATIVE, POSITIVE, REAL, Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.function_record import Formula, Formulas, Record
from resolvent.derive.language.naming import is_taken

MOST_ARGUMENTS = 20
RECORDS: list[Record] = []


class Named(sp.Function):
    """A function that SymPy lacks. What SymPy asks of it is answered from its record."""

    record: Record
    # Its derivative in each argument, given the call itself and then the arguments.
    slopes: Formulas
    # Its value where that is simpler, and otherwise None.
    exact: Callable[..., sp.Expr | None] = staticmethod(lambda *_: None)
    # Whether the value is known to be positive.
    positive: Callable[..., bool | None] = staticmethod(lambda *_: None)

    @classmethod
    def eval(cls, *arguments: sp.Expr) -> sp.Expr | None:
        return cls.exact(*arguments)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self.slopes(self, *self.args)[argindex - 1]

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        """Balls give the digits of an exact constant, so a Float is made exact."""
        exact = self.xreplace({x: sp.Rational(x) for x in self.atoms(sp.Float)})
        return exact.evalf(prec // 3) if self.is_number and self.has(sp.Float) else None

    def _eval_is_extended_real(self) -> bool | None:
        margins = [(bound, bound.gts - bound.lts) for bound in self.record.real_on.bounds(self.args[0])]
        is_inside = all(x.is_nonnegative if "=" in bound.rel_op else x.is_positive for bound, x in margins)
        is_real = is_inside and all(x.is_extended_real for x in self.args)
        return (is_real and all(x.is_zero is False for x in self.record.poles(*self.args))) or None

    def _eval_is_finite(self) -> bool | None:
        return (all(x.is_real for x in self.args) and self._eval_is_extended_real()) or None

    def _eval_is_extended_positive(self) -> bool | None:
        is_always = self.record.values.low == 0 and not self.record.values.low_closed
        return (self._eval_is_finite() and (is_always or self.positive(*self.args))) or None

    def _eval_is_extended_negative(self) -> bool | None:
        is_always = self.record.values.high == 0 and not self.record.values.high_closed
        return (is_always and self._eval_is_finite()) or None


class Defined(Named):
    """Prints under its name, and is defined by a formula."""

    formula: Formula

    def definition(self) -> sp.Expr:
        return self.formula(*self.args)

    def slopes(self, _: sp.Expr, *arguments: sp.Expr) -> Sequence[sp.Expr]:
        at = {sp.Dummy(real=True): x for x in arguments}
        return [self.formula(*at).diff(x).subs(at) for x in at]

    def _eval_evalf(self, prec: int) -> sp.Expr:
        return self.definition()._eval_evalf(prec)


class Primitive(Defined):
    """Has a stable float64 implementation of its own, so it is kept whole in a Kernel."""


def unfold(expression: sp.Basic, primitives: bool = False) -> sp.Basic:
    """Replace defined functions by their formulas, and with `primitives` those that a Kernel keeps too."""

    def wanted(node: sp.Basic) -> bool:
        return isinstance(node, Defined) and (primitives or not isinstance(node, Primitive))

    return expression.replace(wanted, lambda node: unfold(node.definition(), primitives))


def _add(names: str, build: Formula, ball: Operation | None = None, **facts: Any) -> Record:
    """Record one of SymPy's functions, or a formula that is written out as it is read.

    Unless `code` is given, a module calls the NumPy function of the first name.
    """
    facts.setdefault("code", f"np.{names.split()[0]}" if ball else "")
    RECORDS.append(Record(tuple(names.split()), build, ball=ball, **facts))
    return RECORDS[-1]


def _new(names: str, formula: Formula | None = None, ball: Operation | None = None, **facts: Any) -> Any:
    """Record a function that SymPy lacks, and return its class. `facts` may also set those of Named."""
    own = {key: facts.pop(key, None) for key in ("slopes", "exact", "positive")} | {"formula": formula}
    methods = {key: staticmethod(value) for key, value in own.items() if value}
    body = {**methods, "__module__": __name__, "nargs": facts.get("arity", [1])[0]}
    kind: Any = type(names.split()[0], (Named if formula is None else Primitive if ball else Defined,), body)
    kind.record = _add(names, kind, ball, **facts)
    if kind.record.latex.isalpha():
        kind._latex = _as_letter
    return kind


def _as_letter(node: Named, printer: Any, exp: str | None = None) -> str:
    """The call under its Greek letter, unless a declared name is set as that letter."""
    letter = node.record.latex
    is_declared = is_taken(letter, unicodedata.lookup(f"GREEK CAPITAL LETTER {letter}"))
    head = printer._hprint_Function(node.record.names[0]) if is_declared else rf"\{letter}"
    text = rf"{head}\left({printer._print(node.args[0])}\right)"
    return text if exp is None else f"{text}^{{{exp}}}"


def _open(low: sp.Expr | int, high: sp.Expr | int) -> Domain:
    return Domain("real", sp.S(low), sp.S(high))


def _closed(low: sp.Expr | int, high: sp.Expr | int) -> Domain:
    return Domain("real", sp.S(low), sp.S(high), True, sp.S(high).is_finite)


# Exponentials and logarithms.


def _log1p(x: Ball) -> Ball:
    return acb(x).log1p() if x.real > -1 or x.imag != 0 else NAN


def _continued_log1p(on_line: Ball) -> Operation:
    is_beyond = type(on_line) is arb and on_line < -1
    return (lambda x: balls.continued_log(1 + on_line)(1 + x)) if is_beyond else _log1p


def _exp_difference(a: sp.Expr, h: sp.Expr, _: sp.Expr) -> sp.Expr:
    return sp.exp(a) * expm1(h)


_add(
    "exp",
    sp.exp,
    balls.exp,
    values=POSITIVE,
    growth="exponential",
    levels=(0, None),
    inverse=sp.log,
    difference=_exp_difference,
)
_add(
    "log ln",
    sp.log,
    balls.log,
    arity=(1, 2),
    poles=lambda u, *base: (u, *base, *(b - 1 for b in base)),
    real_on=POSITIVE,
    cut=sp.im,
    continued=balls.continued_log,
    difference=lambda a, h, b: log1p(h / a),
)
log1p: Any = _new(
    "log1p",
    lambda x: sp.log(1 + x),
    rule("log1p", monotone, inside=lambda x: x > -1),
    poles=lambda u: (1 + u,),
    real_on=_open(-1, sp.oo),
    cut=sp.im,
    continued=_continued_log1p,
    difference=lambda a, h, b: log1p(h / (1 + a)),
)
expm1 = _new(
    "expm1",
    lambda x: sp.exp(x) - 1,
    rule("expm1", monotone, limits=(-ONE, INF)),
    values=_open(-1, sp.oo),
    keeps_sign=True,
    growth="exponential",
    levels=(-1, None),
    inverse=log1p,
    difference=_exp_difference,
)
_add(
    "sqrt", sp.sqrt, real_on=NONNEGATIVE, cut=sp.im, difference=lambda a, h, b: h / (sp.sqrt(b) + sp.sqrt(a))
)

# Trigonometric and hyperbolic functions.


def _inverse(
    name: str, real_on: Domain = REAL, limits: tuple[Ball, Ball] | None = None, **facts: Any
) -> None:
    """One that is real on the whole line has its branch points at ±i, and any other at ±1."""
    low, high = float(real_on.low), float(real_on.high)
    inside = None if real_on == REAL else lambda x: low <= x <= high if real_on.low_closed else low < x < high
    ball = rule(name, monotone, limits, inside)

    def on_box(x: Ball) -> Ball:
        """By the mean value theorem: Arb's formulas cancel on wide boxes."""
        u = x if inside else acb(0, 1) * x
        if not (u.imag != 0 or (u.real > 1 if name == "acosh" else abs(u.real) < 1)):
            return NAN
        slope = 1 / ((u - 1).abs_lower() * (u + 1).abs_lower())
        return ball(x.mid()) + balls.disc(x.rad() * (slope if "tan" in name else slope.sqrt()))

    facts |= {"real_on": real_on, "cut": sp.im if inside else sp.re, "continued": lambda _: on_box}
    _add(f"{name} arc{name[1:]}", getattr(sp, name), ball, code=f"np.arc{name[1:]}", **facts)


def _complex_tanh(x: Ball) -> Ball:
    if x.real.rad() > balls.WIDE and not x.real.contains(0):
        side = x.real.sgn()
        return side * (2 / (1 + (-2 * side * x).exp()) - 1)
    return x.tanh()


def _complex_sech(x: Ball) -> Ball:
    small = (-x if x.real.mid() > 0 else x).exp()
    return 2 * small / (1 + small * small)


def _continued_log_of(f: balls.Unary) -> Operation:
    return lambda x: acb(f(x)).log(analytic=True)


def _log_cosh(x: Ball) -> Ball:
    """Continued from the real line, through either half-plane or the strip |Im x| < π/2."""
    is_wide = x.rad() > balls.WIDE
    if x.real != 0 and (is_wide or abs(x.real.mid()) > 1):
        right = x if x.real > 0 else -x
        small = (-2 * right).exp()
        if (value := right + small.log1p() - arb.const_log2()).is_finite() and small.real > -1:
            return value
    if not abs(x.imag) < arb.pi() / 2:
        return NAN
    if is_wide:  # |tanh x| ≤ max(1, tan |Im x|)
        return _log_cosh(x.mid()) + balls.disc(x.rad() * x.imag.abs_upper().tan().max(ONE))
    half = (x / 2).sinh()
    return (2 * half * half).log1p()


def _exact_log_cosh(u: sp.Expr) -> sp.Expr | None:
    return log_cosh(-u) if u.could_extract_minus_sign() else u if u in (sp.S.Zero, sp.oo) else None


def _wave_difference(slope: Formula, half: Formula) -> Formula:
    return lambda a, h, b: 2 * slope((a + b) / 2) * half(h / 2)


def _asin_difference(a: sp.Expr, h: sp.Expr, b: sp.Expr) -> sp.Expr:
    return 2 * sp.atan2(h, sp.sqrt((1 - a) * (1 + a)) + sp.sqrt((1 - b) * (1 + b)))


def _acosh_difference(a: sp.Expr, h: sp.Expr, b: sp.Expr) -> sp.Expr:
    above = (a - 1) * b + (b - 1) + sp.sqrt((a - 1) * (a + 1)) * sp.sqrt((b - 1) * (b + 1))
    return 2 * sp.asinh(h / sp.sqrt(2 * above))


def _sigmoid_difference(a: sp.Expr, h: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Every factor is at most 1, so none cancels the growth of another."""
    low, high = (a, b) if h.is_nonnegative else (b, a) if h.is_nonpositive else (sp.Min(a, b), sp.Max(a, b))
    return -sp.sign(h) * sigmoid(high) * sigmoid(-low) * expm1(-abs(h))


_WAVE: dict[str, Any] = {"values": _closed(-1, 1), "growth": "bounded", "is_periodic": True}
_SATURATING: dict[str, Any] = {"keeps_sign": True, "growth": "bounded", "saturates": True}
_add("sin", sp.sin, rule("sin", limits=(NAN, NAN)), difference=_wave_difference(sp.cos, sp.sin), **_WAVE)
_add(
    "cos",
    sp.cos,
    rule("cos", limits=(NAN, NAN)),
    difference=_wave_difference(lambda u: -sp.sin(u), sp.sin),
    **_WAVE,
)
_add(
    "tan",
    sp.tan,
    rule("tan"),
    poles=lambda u: (sp.cos(u),),
    is_periodic=True,
    elementary=lambda u: sp.sin(u) / sp.cos(u),
    difference=lambda a, h, b: sp.sin(h) / (sp.cos(a) * sp.cos(b)),
)
_inverse(
    "asin",
    real_on=_closed(-1, 1),
    keeps_sign=True,
    elementary=lambda u: 2 * sp.atan(u / (1 + sp.sqrt(1 - u**2))),
    difference=_asin_difference,
)
_inverse(
    "acos",
    real_on=_closed(-1, 1),
    values=NONNEGATIVE,
    elementary=lambda u: sp.pi / 2 - 2 * sp.atan(u / (1 + sp.sqrt(1 - u**2))),
    difference=lambda a, h, b: -_asin_difference(a, h, b),
)
_inverse(
    "atan",
    far_out=lambda side, u: side * sp.pi / 2 - sp.atan(1 / u),
    values=_open(-sp.pi / 2, sp.pi / 2),
    difference=lambda a, h, b: sp.atan2(h, 1 + a * b),
    **_SATURATING,
)
_add(
    "sinh",
    sp.sinh,
    rule("sinh", monotone),
    keeps_sign=True,
    growth="exponential",
    inverse=sp.asinh,
    elementary=lambda u: (sp.exp(u) - sp.exp(-u)) / 2,
    difference=_wave_difference(sp.cosh, sp.sinh),
)
_add(
    "cosh",
    sp.cosh,
    rule("cosh", balls.even),
    values=_closed(1, sp.oo),
    growth="exponential",
    elementary=lambda u: (sp.exp(u) + sp.exp(-u)) / 2,
    difference=_wave_difference(sp.sinh, sp.sinh),
)
log_cosh: Any = _new(
    "log_cosh",
    lambda u: sp.log(sp.cosh(u)),
    rule(_log_cosh, balls.even, limits=(INF, INF), off_line=lambda x: balls.log(x.cosh())),
    code="_log_cosh",
    slopes=lambda f, u: [sp.tanh(u)],
    exact=_exact_log_cosh,
    cut=sp.im,
    continued=lambda x: _log_cosh if type(x) is arb else _continued_log_of(lambda y: y.cosh()),
    positive=lambda u: u.is_nonzero,
    values=NONNEGATIVE,
    growth="linear",
    far_out=lambda side, u: side * u + softplus(-2 * side * u) - sp.log(2),
    difference=lambda a, h, b: log1p(2 * sp.sinh(h / 2) ** 2 + sp.tanh(a) * sp.sinh(h)),
)
_add(
    "tanh",
    sp.tanh,
    rule("tanh", balls.saturating, off_line=_complex_tanh),
    values=_open(-1, 1),
    levels=(-1, 1),
    inverse=sp.atanh,
    elementary=lambda u: 1 - 2 / (1 + sp.exp(2 * u)),
    difference=lambda a, h, b: 2 * _sigmoid_difference(2 * a, 2 * h, 2 * b),
    **_SATURATING,
)
_add(
    "sech",
    sp.sech,
    rule("sech", balls.even, limits=(ZERO, ZERO), off_line=_complex_sech),
    code="1 / np.cosh({})",
    values=Domain("real", sp.S.Zero, sp.S.One, high_closed=True),
    growth="bounded",
    levels=(0, 0),
    elementary=lambda u: 2 / (sp.exp(u) + sp.exp(-u)),
    difference=lambda a, h, b: -_wave_difference(sp.sinh, sp.sinh)(a, h, b) / (sp.cosh(a) * sp.cosh(b)),
)
_inverse(
    "asinh",
    limits=(-INF, INF),
    keeps_sign=True,
    growth="linear",
    saturates=True,
    elementary=lambda u: sp.log(u + sp.sqrt(1 + u**2)),
    difference=lambda a, h, b: (
        2 * sp.asinh(h / sp.sqrt(2 + 2 * a * b + 2 * sp.sqrt((1 + a**2) * (1 + b**2))))
    ),
)
_inverse(
    "acosh",
    real_on=_closed(1, sp.oo),
    values=NONNEGATIVE,
    elementary=lambda u: sp.log(u + sp.sqrt(u**2 - 1)),
    difference=_acosh_difference,
)
_inverse(
    "atanh",
    poles=lambda u: (1 - u, 1 + u),
    real_on=_open(-1, 1),
    keeps_sign=True,
    elementary=lambda u: (sp.log(1 + u) - sp.log(1 - u)) / 2,
    difference=lambda a, h, b: log1p(2 * h / ((1 + a) * (1 - b))) / 2,
)

# Gaussian functions.


def _far_erf(side: int, u: sp.Expr) -> sp.Expr:
    return side - side * sp.exp(-(u**2)) * erfcx(side * u)


def _erfcx_term(k: int) -> sp.Expr:
    return sp.factorial2(k - 2) / (-2) ** (k // 2) / sp.sqrt(sp.pi) if k % 2 else sp.S.Zero


_CDF: dict[str, Any] = {"values": _open(0, 1), "growth": "bounded", "levels": (0, 1)}
_add(
    "erf",
    sp.erf,
    rule("erf", balls.saturating, limits=(-ONE, ONE)),
    code="_erf",
    values=_open(-1, 1),
    levels=(-1, 1),
    far_out=_far_erf,
    **_SATURATING,
)
_add(
    "erfc",
    sp.erfc,
    rule("erfc", monotone, limits=(arb(2), ZERO)),
    code="_erfc",
    values=_open(0, 2),
    growth="bounded",
    levels=(2, 0),
    far_out=lambda side, u: 1 - _far_erf(side, u),
)
erfcx = _new(
    "erfcx",
    lambda x: sp.exp(x**2) * sp.erfc(x),
    rule(gaussian_balls.erfcx, monotone, limits=(INF, ZERO), off_line=gaussian_balls.complex_erfcx),
    code="_erfcx",
    slopes=lambda f, x: [2 * x * f - 2 / sp.sqrt(sp.pi)],
    values=POSITIVE,
    growth="faster",
    asymptotic=lambda u: (0, _erfcx_term),
)
normal_cdf = _new(
    "normal_cdf",
    lambda x: sp.erfc(-x / sp.sqrt(2)) / 2,
    rule(gaussian_balls.cdf, balls.saturating, limits=(ZERO, ONE)),
    code="_ndtr",
    latex="Phi",
    exact={sp.S.Zero: sp.S.Half, sp.oo: sp.S.One, -sp.oo: sp.S.Zero}.get,
    **_CDF,
)
_add("normal_pdf", lambda u: sp.exp(-(u**2) / 2) / sp.sqrt(2 * sp.pi))
log_normal_cdf: Any = _new(
    "log_normal_cdf",
    lambda x: sp.log(normal_cdf(x)),
    rule(gaussian_balls.log_cdf, monotone, (-INF, ZERO), off_line=lambda x: balls.log(gaussian_balls.cdf(x))),
    code="_log_ndtr",
    slopes=lambda f, x: [inverse_mills(x)],
    exact={sp.S.Zero: -sp.log(2), sp.oo: sp.S.Zero, -sp.oo: -sp.oo}.get,
    cut=sp.im,
    continued=lambda x: gaussian_balls.log_cdf if type(x) is arb else _continued_log_of(gaussian_balls.cdf),
    values=_open(-sp.oo, 0),
    levels=(None, 0),
)
inverse_mills: Any = _new(
    "inverse_mills",
    lambda x: sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi) / normal_cdf(x),
    rule(gaussian_balls.ratio, monotone, limits=(INF, ZERO)),
    code="_inverse_mills",
    slopes=lambda f, x: [-f * mills_gap(x)],
    exact={sp.S.Zero: sp.sqrt(2 / sp.pi), sp.oo: sp.S.Zero, -sp.oo: sp.oo}.get,
    values=POSITIVE,
    growth="linear",
    levels=(None, 0),
)
mills_gap: Any = _new(
    "mills_gap",
    lambda x: x + inverse_mills(x),
    rule(gaussian_balls.gap, monotone, limits=(ZERO, INF)),
    code="_mills_gap",
    slopes=lambda f, x: [1 - f * inverse_mills(x)],
    exact={sp.S.Zero: sp.sqrt(2 / sp.pi), sp.oo: sp.oo, -sp.oo: sp.S.Zero}.get,
    values=POSITIVE,
    growth="linear",
)

# Piecewise functions, and the parts of a complex number.


def _absolute(x: Ball) -> Ball:
    return balls.union(x.abs_lower(), x.abs_upper()) if x.contains(0) else abs(x)


def _sign(x: Ball) -> Ball:
    return ONE if x > 0 else -ONE if x < 0 else x.sgn()


def _heaviside(x: Ball, at_zero: Ball = HALF) -> Ball:
    x = balls.real(x)
    if balls.is_undefined(x):
        return NAN
    if x.is_zero():
        return at_zero
    return ONE if x > 0 else ZERO if x < 0 else balls.union(balls.UNIT, at_zero)


_KINK: dict[str, Any] = {"switches": lambda u, *_: (u,), "is_holomorphic": False, "growth": "linear"}
_REAL_KINK: dict[str, Any] = _KINK | {"takes_only_reals": True}
_STEP = _KINK | {"jumps": True, "growth": "bounded"}
_EXTREME = _REAL_KINK | {"switches": lambda *u: [a - b for a, b in combinations(u, 2)]}
_add("abs", sp.Abs, rule(_absolute, off_line=abs), values=NONNEGATIVE, **_KINK)
_add("sign", sp.sign, rule(_sign, off_line=acb.sgn), values=_closed(-1, 1), keeps_sign=True, **_STEP)
_add("heaviside step", sp.Heaviside, _heaviside, values=_closed(0, 1), **_REAL_KINK | _STEP)
_add("max", sp.Max, balls.maximum, code="np.maximum", arity=(2, MOST_ARGUMENTS), **_EXTREME)
_add("min", sp.Min, balls.minimum, code="np.minimum", arity=(2, MOST_ARGUMENTS), **_EXTREME)
_add("re", sp.re, rule(lambda x: x.real), code="np.real", is_holomorphic=False)
_add("im", sp.im, rule(lambda x: x.imag), code="np.imag", is_holomorphic=False)
_add(
    "conjugate", sp.conjugate, rule(lambda x: x, off_line=acb.conjugate), code="np.conj", is_holomorphic=False
)
_add(
    "arg",
    sp.arg,
    lambda x: balls.angle(x.imag, x.real),
    code="np.angle",
    poles=lambda u: (u,),
    cut=sp.im,
    is_holomorphic=False,
    jumps=True,
)

# Activations.


def _sigmoid(x: Ball) -> Ball:
    if x.real.mid() >= 0:
        return 1 / (1 + (-x).exp())
    small = x.exp()
    return small / (1 + small)


def _softplus(x: Ball) -> Ball:
    # log(1 + e^x) = x + log(1 + e^-x) holds on the principal branch for |Im x| < π.
    if x.real.mid() > 0 and abs(x.imag) < 3:
        return x + (-x).exp().log1p()
    return x.exp().log1p()


def _continued_softplus(on_line: Ball) -> Operation:
    return lambda x: x + _log1p((-x).exp()) if type(on_line) is arb and x.real.mid() > 0 else _log1p(x.exp())


def leaky_relu(x: sp.Expr, slope: sp.Expr = sp.S.One / 100) -> sp.Expr:
    return relu(x) - slope * relu(-x)


sigmoid: Any = _new(
    "sigmoid",
    lambda x: 1 / (1 + sp.exp(-x)),
    rule(_sigmoid, balls.saturating, limits=(ZERO, ONE)),
    code="_expit",
    slopes=lambda f, x: [f * sigmoid(-x)],
    inverse=lambda y: sp.log(y / (1 - y)),
    difference=_sigmoid_difference,
    **_CDF,
)
softplus: Any = _new(
    "softplus",
    lambda x: sp.log(1 + sp.exp(x)),
    rule(_softplus, monotone, limits=(ZERO, INF)),
    code="np.logaddexp(0, {})",
    slopes=lambda f, x: [sigmoid(x)],
    cut=sp.im,
    continued=_continued_softplus,
    values=POSITIVE,
    growth="linear",
    levels=(0, None),
    far_out=lambda side, u: u + softplus(-u) if side > 0 else None,
    difference=lambda a, h, b: log1p(sigmoid(a) * expm1(h)),
)
relu = _new("relu", lambda x: sp.Max(x, 0), values=NONNEGATIVE, **_REAL_KINK)
elu = _new("elu", lambda x: sp.Max(x, 0) + expm1(sp.Min(x, 0)), **_REAL_KINK)
_CLIPPED: dict[str, Any] = _REAL_KINK | {"switches": lambda u: (u + 1, u - 1), "growth": "bounded"}
hardtanh = _new("hardtanh", lambda x: sp.Max(-1, sp.Min(1, x)), **_CLIPPED)
gelu = _new("gelu", lambda x: x * normal_cdf(x), keeps_sign=True, growth="linear")
silu = _new("silu swish", lambda x: x * sigmoid(x), keeps_sign=True, growth="linear")
mish = _new("mish", lambda x: x * sp.tanh(softplus(x)), cut=sp.im, keeps_sign=True, growth="linear")
_add("leaky_relu", leaky_relu, arity=(1, 2), **_REAL_KINK)
_add("linear", lambda u: u)

# The gamma function and its relatives. SymPy's own would write out Γ(10⁹) as an integer.

_MOST_FACTORS, _HIGHEST_ORDER = 1000, 60


def _gamma_poles(u: sp.Expr) -> Sequence[sp.Expr]:
    """A formula that vanishes at 0, -1, -2, ... and nowhere else."""
    if u.is_positive:
        return ()
    if u.is_extended_real:
        return (sp.sin(sp.pi * sp.Min(u, sp.S.Half)),)
    return (abs(sp.sin(sp.pi * sp.Min(sp.re(u), sp.S.Half))) + abs(sp.im(u)),)


def _exact_gamma(u: sp.Expr) -> sp.Expr | None:
    if u.is_Integer and u <= 0:
        return sp.zoo
    if u.is_Rational and u.q <= 2 and abs(u) <= _MOST_FACTORS:
        return sp.gamma(u)
    return {sp.oo: sp.oo, -sp.oo: sp.nan}.get(u)


def _exact_loggamma(u: sp.Expr) -> sp.Expr | None:
    value = _exact_gamma(u) if u.is_Integer or u in (sp.S.Half, sp.oo) else None
    return sp.log(value) if value is not None and (u < 20 or u is sp.oo) else None


def _exact_polygamma(n: sp.Expr, u: sp.Expr) -> sp.Expr | None:
    if not (n.is_Integer and 0 <= n <= _HIGHEST_ORDER):
        raise InputError(f"an order of polygamma that is not a whole number from 0 to {_HIGHEST_ORDER}")
    return sp.zoo if u.is_Integer and u <= 0 else {sp.oo: sp.S.Zero if n else sp.oo, -sp.oo: sp.nan}.get(u)


def _dipping(least: float) -> Callable[[balls.Unary], balls.Unary]:
    """The shape of Γ and log Γ right of 0: they fall until 1.4616, but not to `least`, and then rise."""

    def enclosed(f: balls.Unary, x: Ball) -> Ball:
        value = monotone(f)(x) if x > 0 else f(x)
        return (
            balls.union(value, arb(least)) if x.rad() > balls.WIDE and x.overlaps(arb(1.46, 0.01)) else value
        )

    return lambda f: partial(enclosed, f)


def _polygamma(n: Ball, x: Ball) -> Ball:
    def value(z: Ball) -> Ball:
        work.spend(3e-5 * (1 + ctx.prec / 500) ** 2)
        if not z.real < 0:
            return acb(z).polygamma(n)
        order = int(n.unique_fmpz())
        # Arb would take a step for each unit that z lies left of 0, so reflect. cot′ = -(1 + cot²).
        slope = fmpz_poly([0, 1])
        for _ in range(order):
            slope = slope.derivative() * fmpz_poly([-1, 0, -1])
        reflection = arb.pi() ** (order + 1) * acb_poly(slope)(acb(z).cot_pi())
        return (-1) ** order * acb(1 - z).polygamma(n) - reflection

    def on_line(t: Ball) -> Ball:
        return value(t).real

    return rule(monotone(on_line) if type(x) is arb and x > 0 else on_line, off_line=value)(x)


def _stirling(n: int, u: sp.Expr) -> tuple[sp.Expr, Callable[[int], sp.Expr]]:
    """Stirling's series for the n-th derivative of log Γ."""
    y = sp.Dummy(positive=True)
    leading = sp.diff((y - sp.S.Half) * sp.log(y) - y + sp.log(2 * sp.pi) / 2, y, n).xreplace({y: u})

    def coefficient(k: int) -> sp.Expr:
        j = k - n
        return sp.bernoulli(j + 1) / (j * (j + 1)) * sp.ff(-j, n) if j > 0 else sp.S.Zero

    return leading, coefficient


_GAMMA: dict[str, Any] = {"poles": _gamma_poles, "needs_guard": True}
Gamma: Any = _new(
    "Gamma",
    ball=rule("gamma", _dipping(0.8856), limits=(NAN, INF)),
    code="_gamma",
    latex="Gamma",
    namesake=sp.gamma,
    slopes=lambda f, u: [f * polygamma(0, u)],
    exact=_exact_gamma,
    positive=lambda u: u.is_positive,
    recurrence=lambda u: Gamma(u + 1) / u,
    growth="faster",
    far_out=lambda side, u: sp.exp(loggamma(u)) if side > 0 else None,
    **_GAMMA,
)
loggamma: Any = _new(
    "loggamma",
    ball=rule("lgamma", _dipping(-0.1215), limits=(NAN, INF), inside=lambda x: x > 0),
    code="_loggamma",
    namesake=sp.loggamma,
    slopes=lambda f, u: [polygamma(0, u)],
    exact=_exact_loggamma,
    real_on=POSITIVE,
    cut=sp.im,
    continued=lambda _: lambda x: acb(x).lgamma() if x.real > 0 or x.imag != 0 else NAN,
    recurrence=lambda u: loggamma(u + 1) - sp.log(u),
    asymptotic=lambda u: _stirling(0, u),
    **_GAMMA,
)
polygamma: Any = _new(
    "polygamma",
    ball=_polygamma,
    code="_polygamma({1}, {0})",
    arity=(2, 2),
    namesake=sp.polygamma,
    slopes=lambda f, n, u: [sp.S.Zero, polygamma(n + 1, u)],
    exact=_exact_polygamma,
    positive=lambda n, u: n.is_odd,
    recurrence=lambda n, u: polygamma(n, u + 1) + sp.factorial(n) / (-u) ** (n + 1),
    asymptotic=lambda n, u: _stirling(int(n) + 1, u),
    **_GAMMA | {"poles": lambda n, u: _gamma_poles(u)},
)
factorial = _new(
    "factorial",
    lambda u: Gamma(u + 1),
    latex="!",
    namesake=sp.factorial,
    exact=lambda u: _exact_gamma(u + 1),
    positive=lambda u: (u + 1).is_positive,
    poles=lambda u: _gamma_poles(u + 1),
    growth="faster",
)


def require_reals(name: str, *arguments: sp.Expr) -> None:
    for u in (u for u in arguments if not u.is_extended_real):
        rest = u.xreplace({part: sp.Dummy() for part in u.atoms(sp.re, sp.im, sp.Abs, sp.arg)})
        is_complex = rest.has(sp.I) or any(x.is_complex and not x.is_real for x in rest.free_symbols)
        if is_complex and sp.conjugate(u) != u:
            raise InputError(f"a complex argument of {name}, which takes only reals,")


def _exact_binomial(n: sp.Expr, k: sp.Expr) -> sp.Expr | None:
    require_reals("binomial", n, k)
    if k.is_Integer and k <= (_MOST_FACTORS if n.is_Rational and max(abs(n.p), n.q) < 10**9 else 4):
        return sp.Mul(*((n - j) / (j + 1) for j in range(k))) if k >= 0 else sp.S.Zero
    return sp.zoo if n.is_Integer and n < 0 and k.is_Rational and not k.is_Integer else None


def _binomial_poles(n: sp.Expr, k: sp.Expr) -> Sequence[sp.Expr]:
    """They lie where n is a negative integer and k is not whole."""
    return [abs(g) + 1 - abs(sp.sign(sp.sin(sp.pi * k))) for g in _gamma_poles(n + 1) if not k.is_integer]


def _binomial(n: Ball, k: Ball) -> Ball:
    if not (n.is_finite() and k.is_finite()):
        return NAN
    if not (type(k) is arb and k.is_integer()):
        return (n + 1).gamma() * (k + 1).rgamma() * (n - k + 1).rgamma()
    if k < 0:
        return ZERO
    return ((-n).rising(k) * k.cos_pi() if n.real < 0 else (n - k + 1).rising(k)) * (k + 1).rgamma()


binomial = _new(
    "binomial",
    ball=lambda n, k: _binomial(balls.real(n), balls.real(k)),
    code="_binomial",
    arity=(2, 2),
    latex=r"\binom",
    namesake=sp.binomial,
    slopes=lambda f, n, k: [
        f * (polygamma(0, n + 1) - polygamma(0, n - k + 1)),
        f * (polygamma(0, n - k + 1) - polygamma(0, k + 1)),
    ],
    exact=_exact_binomial,
    continued=lambda n, k: _binomial if type(n) is type(k) is arb else None,
    needs_guard=True,
    poles=_binomial_poles,
    breaks=lambda n, k: (sp.Mul(*_binomial_poles(n, k)), sp.Mul(*_gamma_poles(n + 1))),
    takes_only_reals=True,
    is_holomorphic=False,
    growth="faster",
    elementary=lambda n, k: Gamma(n + 1) / (Gamma(k + 1) * Gamma(n - k + 1)),
)

# Other special functions.


def _quadrants(y: sp.Expr, x: sp.Expr) -> sp.Expr:
    """It is π on the cut, where y = 0 and x < 0."""
    near = [(sp.atan(y / x), x > 0), (sp.pi + sp.atan(y / x), (x < 0) & (y >= 0))] if x != 0 else []
    return sp.Piecewise(*near, (sp.sign(y) * sp.pi / 2 - sp.atan(x / y) if y != 0 else sp.nan, True))


def _continued_atan2(y: Ball, x: Ball) -> Operation | None:
    """An arctangent of whichever quotient is defined on the interval."""

    def atan(ratio: Ball) -> Ball:
        return ratio.atan() if ratio.real != 0 or abs(ratio.imag) < 1 else NAN

    if not type(x) is type(y) is arb:
        return None
    if x > 0:
        return lambda v, u: atan(v / u)
    if y != 0:
        return lambda v, u: y.sgn() * arb.pi() / 2 - atan(u / v)
    return (lambda v, u: arb.pi() + atan(v / u)) if x < 0 and y >= 0 else None


def _exact_atan2(y: sp.Expr, x: sp.Expr) -> sp.Expr | None:
    require_reals("atan2", y, x)
    return _quadrants(y, x) if x.is_positive or (y.is_Rational and x.is_Rational) else None


atan2 = _new(
    "atan2 arctan2",
    ball=balls.angle,
    code="_atan2",
    arity=(2, 2),
    slopes=lambda f, y, x: [x / (x**2 + y**2), -y / (x**2 + y**2)],
    continued=_continued_atan2,
    elementary=_quadrants,
    namesake=sp.atan2,
    exact=_exact_atan2,
    poles=lambda y, x: (y**2 + x**2,),
    breaks=lambda y, x: (abs(y) + sp.Max(x, 0), y**2 + x**2),
    takes_only_reals=True,
    is_holomorphic=False,
    jumps=True,
    values=_closed(-sp.pi, sp.pi),
    growth="bounded",
)
lambertw = _new(
    "lambertw",
    ball=rule("lambertw", monotone, limits=(NAN, INF), inside=lambda x: x * arb.const_e() > -1),
    code="_lambertw",
    namesake=sp.LambertW,
    slopes=lambda f, u: [sp.exp(-f) / (1 + f)],
    exact={sp.S.Zero: sp.S.Zero, sp.E: sp.S.One, -1 / sp.E: sp.S.NegativeOne, sp.oo: sp.oo}.get,
    positive=lambda u: u.is_positive,
    continued=lambda _: lambda x: acb(x).lambertw() if x.real * arb.const_e() > -1 or x.imag != 0 else NAN,
    needs_guard=True,
    real_on=_closed(-1 / sp.E, sp.oo),
    cut=sp.im,
    values=_closed(-1, sp.oo),
    keeps_sign=True,
)


def _exact_owens_t(h: sp.Expr, a: sp.Expr) -> sp.Expr | None:
    require_reals("owens_t", h, a)
    if h == 0 or a == 0 or h in (sp.oo, -sp.oo):
        return sp.atan(a) / (2 * sp.pi) if h == 0 else sp.S.Zero
    if a.could_extract_minus_sign() or h.could_extract_minus_sign():
        return -owens_t(h, -a) if a.could_extract_minus_sign() else owens_t(-h, a)
    return normal_cdf(h) * normal_cdf(-h) / 2 if a == 1 else normal_cdf(-abs(h)) / 2 if a is sp.oo else None


def _owens_integral(h: arb, a: arb) -> Ball:
    """(1/2π)·∫ exp(-h²(1 + x²)/2)/(1 + x²) dx from 0 to a, for narrow balls with h ≥ 0."""
    if a < 0:
        return -_owens_integral(h, a.neg(exact=True))
    if a > 1:
        p, q = gaussian_balls.cdf(-h), gaussian_balls.cdf(-a * h)
        return (p + q) / 2 - p * q - _owens_integral(a * h, 1 / a)
    if (a * h) ** 2 > 2 * ctx.prec:  # The integral beyond a is at most this share of the whole.
        return gaussian_balls.cdf(-h) / 2 * (1 - balls.UNIT * (-((a * h) ** 2) / 2).exp())
    # Σ (2k)!!/(2k + 1)!!·yᵏ·Σᵢ qⁱ/i! over i ≤ k. A term is at most y·(1 + q/k) times the one before.
    y, q = a * a / (1 + a * a), h * h * (1 + a * a) / 2
    total, term, newest, small = ZERO, ONE, ONE, arb(2) ** -ctx.prec
    for k in range(1, 9 * ctx.prec):
        total, ratio = total + term, y * (2 * k) / (2 * k + 1)
        newest = newest * ratio * q / k
        term = term * ratio + newest
        if term < small * total and y * (1 + q / k) < 0.9:
            work.spend(4e-6 * k * (1 + ctx.prec / 500) ** 1.5)
            return (total + 10 * term * balls.UNIT) * a / (1 + a * a) * (-q).exp() / (2 * arb.pi())
    return NAN


def _owens_box(h: Ball, a: Ball) -> Ball:
    """By the mean value theorem, from the real point at the centre of the boxes."""
    x, y = h.real.mid(), a.real.mid()
    u, v = balls.union(h, x), balls.union(a, y)
    if not (u.is_finite() and v.is_finite() and (v.real != 0 or abs(v.imag) < 1)):
        return NAN
    in_h = (-u * u / 2).exp() * (u * v / arb(2).sqrt()).erf() / 4
    in_a = (-u * u * (1 + v * v) / 2).exp() / (6 * (1 + v * v))
    spread = balls.disc(abs(in_h) * abs(h - x) + abs(in_a) * abs(a - y))
    return _owens_integral(x.neg(exact=True) if x < 0 else x, y) + spread if spread.is_finite() else NAN


def _owens_t(h: Ball, a: Ball) -> Ball:
    h, a = balls.real(h), balls.real(a)
    if not (h.is_finite() and a.is_finite()):
        return NAN
    if h.rad() < balls.WIDE and a.rad() < balls.WIDE:
        return _owens_box(h, a).real
    corners = [_owens_integral(x, y) for x in (h.abs_lower(), h.abs_upper()) for y in (a.lower(), a.upper())]
    return reduce(balls.union, corners)


owens_t: Any = _new(
    "owens_t",
    ball=_owens_t,
    code="_owens_t",
    arity=(2, 2),
    slopes=lambda f, h, a: [
        -sp.exp(-(h**2) / 2) * sp.erf(a * h / sp.sqrt(2)) / sp.sqrt(8 * sp.pi),
        sp.exp(-(h**2) * (1 + a**2) / 2) / (2 * sp.pi * (1 + a**2)),
    ],
    exact=_exact_owens_t,
    positive=lambda h, a: a.is_positive,
    continued=lambda h, a: _owens_box if type(h) is type(a) is arb else None,
    needs_guard=True,
    takes_only_reals=True,
    values=_closed(-sp.S.One / 4, sp.S.One / 4),
    growth="bounded",
)
