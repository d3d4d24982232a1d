"""The checkers' table of functions: each in balls, in float64, and with its slope."""

from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from flint import acb, arb, ctx, fmpq

from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.nodes import PI, Node, as_node, call, sqrt, where

# An exact fmpq, an arb if it is known to be real, or else an acb.
Ball = Any


class Entry(NamedTuple):
    ball: Callable[..., Ball]
    array: Callable[..., Any]
    # The derivative, or a list with one for each argument. A function that jumps has none.
    slope: Callable[..., Node | list[Node]] | None = None
    # Whether it has a kink or a jump where its argument, or the gap between its two, vanishes.
    switches: bool = False


def inexact(x: Ball) -> Ball:
    return arb(x) if type(x) is fmpq else x


def real(x: Ball) -> Ball:
    """An argument that must be real."""
    if type(x) is not acb:
        return x
    if not x.imag.contains(0):
        raise NoValueError("an argument that must be real is not")
    if x.imag.rad() > 1e-9 * x.real.abs_upper():
        raise ConvergenceError("an argument cannot be told to be real")
    return x.real


def _analytic(name: str, *poles: int) -> Callable[[Ball], Ball]:
    def value(x: Ball) -> Ball:
        if any(x == pole for pole in poles):
            raise NoValueError(f"{name} meets a pole")
        x = inexact(x)
        found = getattr(x, name)()
        return getattr(acb(x), name)() if type(x) is arb and x.is_finite() and found.is_nan() else found

    return value


def _special(name: str) -> Callable[..., Any]:
    def value(*x: Any) -> Any:
        from scipy import special  # Slow to import, and most statements need none.

        return getattr(special, name)(*x)

    return value


def _on_reals(on_line: Callable[[Any], Any], otherwise: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: otherwise(x) if np.iscomplexobj(x) else on_line(x)


def _sign(x: Ball) -> Ball:
    if type(x) is acb:
        return x / abs(x)
    return fmpq(int(x > 0) - int(x < 0)) if x > 0 or x < 0 or x == 0 else arb(0, 1)


def _maximum(x: Ball, y: Ball) -> Ball:
    x, y = real(x), real(y)
    if type(x) is not type(y):
        return (
            x if inexact(x) >= inexact(y) else y if inexact(y) >= inexact(x) else inexact(x).max(inexact(y))
        )
    return x if x >= y else y if y >= x else x.max(y)


def _argument(x: Ball) -> Ball:
    if x == 0:
        raise NoValueError("0 has no argument")
    return acb(inexact(x)).arg()


def _softplus(x: Ball) -> Ball:
    x = inexact(x)
    return x + (-x).exp().log1p() if type(x) is arb and x > 0 else x.exp().log1p()


def _log_normal_cdf(x: Ball) -> Ball:
    x = inexact(x) / arb(2).sqrt()
    return (-x.erfc() / 2).log1p() if type(x) is arb and x > 0 else ((-x).erfc() / 2).log()


def _inverse_mills(u: Node) -> Node:
    return sqrt(2 / PI) / call("erfcx", -u / sqrt(2))


def _delta(x: Ball) -> Ball:
    return fmpq(0) if x != 0 else arb("nan")


def _no_values(_: Any) -> Any:
    raise UnsupportedError("the derivative of a jump is a delta, which has no values")


def _off_poles(x: Ball) -> Ball:
    """The argument of Γ or of one of its relatives."""
    x = inexact(x)
    if x.imag.is_zero() and x.real.is_integer() and x.real <= 0:
        raise NoValueError("the gamma function meets a pole")
    return x


def _polygamma(n: Ball, x: Ball) -> Ball:
    x = _off_poles(x)
    if n > 0 and x.real < -10_000:
        raise ConvergenceError("polygamma is too costly so far left of 0")
    value = acb(x).polygamma(acb(inexact(n)))
    return value.real if type(x) is arb else value


def _polygamma_array(n: Any, x: Any) -> Any:
    if n and np.iscomplexobj(x):
        raise UnsupportedError("SciPy's polygamma takes no complex argument")
    return _special("polygamma")(n, x) if n else _special("psi")(x)


def _binomial(n: Ball, k: Ball) -> Ball:
    n, k = real(n), real(k)
    if inexact(k).is_integer():
        if k < 2000:
            factors = ((n - j) / (j + 1) for j in range(int(inexact(k).unique_fmpz()) if k > 0 else 0))
            return prod(factors, start=fmpq(int(k >= 0)))
        if n < 0:
            return inexact(k).cos_pi() * _binomial(k - n - 1, k)
    return _off_poles(n + 1).gamma() * inexact(k + 1).rgamma() * inexact(n - k + 1).rgamma()


def _binomial_array(n: Any, k: Any) -> Any:
    binom = _special("binom")
    by_product = np.where(k < 0, 0, np.where(n < 0, np.cos(np.pi * k) * binom(k - n - 1, k), binom(n, k)))
    return np.where(k == np.round(k), by_product, binom(n, k))


def _binomial_slopes(n: Node, k: Node) -> list[Node]:
    top, left, right = (call("polygamma", 0, u + 1) for u in (n, k, n - k))
    return [call("binomial", n, k) * (top - right), call("binomial", n, k) * (right - left)]


def _lambertw_array(x: Any) -> Any:
    value = _special("lambertw")(x)
    return value if np.any(value.imag) else value.real


def _owens_t(h: Ball, a: Ball) -> Ball:
    """Its defining integral, with x = sinh u."""
    h, end = inexact(real(h)), inexact(real(a)).asinh()

    def integrand(t: acb, _: bool) -> acb:
        return (-((h * (end * t).sinh()) ** 2) / 2).exp() / (end * t).cosh()

    # A check needs no more digits than these, and Arb's rules for more are slow to build.
    with ctx.workprec(min(ctx.prec, 400)):
        mean = acb.integral(integrand, 0, 1, eval_limit=5000).real
    return mean * end * (-h * h / 2).exp() / (2 * arb.pi())


def _owens_t_slopes(h: Node, a: Node) -> list[Node]:
    bell = call("exp", -h * h / 2) / (2 * PI)
    return [
        -bell * sqrt(PI / 2) * call("erf", a * h / sqrt(2)),
        bell * call("exp", -((a * h) ** 2) / 2) / (1 + a * a),
    ]


PRIMITIVES = {
    "exp": Entry(_analytic("exp"), np.exp, lambda u: call("exp", u)),
    "expm1": Entry(_analytic("expm1"), np.expm1, lambda u: call("exp", u)),
    "log": Entry(_analytic("log", 0), np.emath.log, lambda u: 1 / u),
    "log1p": Entry(_analytic("log1p", -1), np.log1p, lambda u: 1 / (1 + u)),
    "sin": Entry(_analytic("sin"), np.sin, lambda u: call("cos", u)),
    "cos": Entry(_analytic("cos"), np.cos, lambda u: -call("sin", u)),
    "tan": Entry(_analytic("tan"), np.tan, lambda u: call("cos", u) ** -2),
    "asin": Entry(_analytic("asin"), np.arcsin, lambda u: 1 / sqrt(1 - u * u)),
    "acos": Entry(_analytic("acos"), np.arccos, lambda u: -1 / sqrt(1 - u * u)),
    "atan": Entry(_analytic("atan"), np.arctan, lambda u: 1 / (1 + u * u)),
    "sinh": Entry(_analytic("sinh"), np.sinh, lambda u: call("cosh", u)),
    "cosh": Entry(_analytic("cosh"), np.cosh, lambda u: call("sinh", u)),
    "tanh": Entry(_analytic("tanh"), np.tanh, lambda u: call("sech", u) ** 2),
    "sech": Entry(_analytic("sech"), lambda x: 1 / np.cosh(x), lambda u: -call("sech", u) * call("tanh", u)),
    "asinh": Entry(_analytic("asinh"), np.arcsinh, lambda u: 1 / sqrt(u * u + 1)),
    "acosh": Entry(_analytic("acosh"), np.arccosh, lambda u: 1 / (sqrt(u - 1) * sqrt(u + 1))),
    "atanh": Entry(_analytic("atanh", 1, -1), np.arctanh, lambda u: 1 / (1 - u * u)),
    "erf": Entry(_analytic("erf"), _special("erf"), lambda u: 2 * call("exp", -u * u) / sqrt(PI)),
    "erfc": Entry(_analytic("erfc"), _special("erfc"), lambda u: -2 * call("exp", -u * u) / sqrt(PI)),
    "erfcx": Entry(
        lambda x: inexact(x * x).exp() * inexact(x).erfc(),
        _special("erfcx"),
        lambda u: 2 * (u * call("erfcx", u) - 1 / sqrt(PI)),
    ),
    "sigmoid": Entry(
        lambda x: 1 / (1 + inexact(-x).exp()),
        lambda x: 1 / (1 + np.exp(-x)),
        lambda u: call("sech", u / 2) ** 2 / 4,
    ),
    "softplus": Entry(
        _softplus,
        _on_reals(lambda x: np.logaddexp(0, x), lambda x: np.log1p(np.exp(x))),
        lambda u: call("sigmoid", u),
    ),
    "log_normal_cdf": Entry(
        _log_normal_cdf,
        _on_reals(_special("log_ndtr"), lambda x: np.log(_special("ndtr")(x))),
        _inverse_mills,
    ),
    "log_cosh": Entry(
        lambda x: _analytic("log", 0)(inexact(x).cosh()),
        _on_reals(lambda x: np.logaddexp(x, -x) - np.log(2), lambda x: np.log(np.cosh(x))),
        lambda u: call("tanh", u),
    ),
    "Gamma": Entry(
        lambda x: _off_poles(x).gamma(),
        _special("gamma"),
        lambda u: call("Gamma", u) * call("polygamma", 0, u),
    ),
    "loggamma": Entry(
        lambda x: _analytic("lgamma")(_off_poles(x)),
        lambda x: _special("loggamma")(x + 0j if np.any(np.real(x) < 0) else x),
        lambda u: call("polygamma", 0, u),
    ),
    "polygamma": Entry(_polygamma, _polygamma_array, lambda n, u: [as_node(0), call("polygamma", n + 1, u)]),
    "binomial": Entry(_binomial, _binomial_array, _binomial_slopes),
    "lambertw": Entry(
        _analytic("lambertw"), _lambertw_array, lambda u: 1 / (u + call("exp", call("lambertw", u)))
    ),
    "owens_t": Entry(_owens_t, _special("owens_t"), _owens_t_slopes),
    "abs": Entry(abs, np.abs, lambda u: call("sign", u), switches=True),
    "sign": Entry(_sign, np.sign, switches=True),
    "heaviside": Entry(lambda x: (_sign(real(x)) + 1) / 2, lambda x: np.heaviside(x, 0.5), switches=True),
    "max": Entry(_maximum, np.maximum, switches=True),
    "re": Entry(lambda x: x.real if type(x) is acb else x, np.real),
    "im": Entry(lambda x: x.imag if type(x) is acb else fmpq(0), np.imag),
    "conjugate": Entry(lambda x: x.conjugate() if type(x) is acb else x, np.conjugate),
    "arg": Entry(_argument, np.angle, switches=True),
    # What SymPy leaves of the derivative of a jump, in a function given from Python.
    "delta": Entry(_delta, _no_values, switches=True),
}


def _largest(*arguments: Node) -> Node:
    return reduce(lambda a, b: call("max", a, b), arguments)


def _least(*arguments: Node) -> Node:
    return -_largest(*(-a for a in arguments))


def _normal_cdf(u: Node) -> Node:
    return call("erfc", -u / sqrt(2)) / 2


def _atan2(y: Node, x: Node) -> Node:
    """From the tangent of half the angle to the nearer half of the real axis."""
    radius = sqrt(x * x + y * y)
    turned = where(y, ">=", 0, PI, -PI) - 2 * call("atan", y / (radius - x))
    return where(x, ">", 0, 2 * call("atan", y / (radius + x)), turned)


# The other functions, in terms of those.
FORMULAS: dict[str, Callable[..., Node]] = {
    "log": lambda u, *base: call("log", u) / call("log", *base) if base else call("log", u),
    "sqrt": sqrt,
    "max": _largest,
    "min": _least,
    "normal_cdf": _normal_cdf,
    "normal_pdf": lambda u: call("exp", -u * u / 2) / sqrt(2 * PI),
    "inverse_mills": _inverse_mills,
    "mills_gap": lambda u: u + _inverse_mills(u),
    "factorial": lambda u: call("Gamma", u + 1),
    "atan2": _atan2,
    "linear": lambda u: u,
    "relu": lambda u: call("max", u, 0),
    "leaky_relu": lambda u, slope=Fraction(1, 100): call("max", u, 0) + slope * _least(u, as_node(0)),
    "hardtanh": lambda u: _least(call("max", u, -1), as_node(1)),
    "elu": lambda u: call("max", u, 0) + call("expm1", _least(u, as_node(0))),
    "gelu": lambda u: u * _normal_cdf(u),
    "silu": lambda u: u * call("sigmoid", u),
    "mish": lambda u: u * call("tanh", call("softplus", u)),
}


def applied(name: str, *arguments: Node) -> Node:
    if name in FORMULAS:
        return FORMULAS[name](*arguments)
    if name not in PRIMITIVES:
        raise UnsupportedError(f"the checkers know no function {name}")
    return call(name, *arguments)
