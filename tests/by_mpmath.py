"""A formula's text evaluated by mpmath alone, and a module judged against that by the accuracy rule."""

import re
import sys

import numpy as np
from mpmath import mp


class NoValue(Exception):
    """A pole."""


def exact(source, point):
    """Its value, and whether every step was real."""
    steps = []

    def noted(function):
        def call(*arguments):
            if abs(arguments[0]) > 1e15 and function in (mp.exp, mp.sinh, mp.cosh, mp.erfc):
                raise OverflowError
            if abs(arguments[0]) > mp.mpf("1e2000") and function in (mp.sin, mp.cos, mp.tan):
                raise OverflowError
            steps.extend([*arguments, function(*arguments)])
            if not mp.isfinite(steps[-1]):
                raise NoValue
            return steps[-1]

        return call

    names = {name: noted(getattr(mp, name)) for name in {"exp", *re.findall(r"(\w+)\(", source)} & {*dir(mp)}}
    names |= {"abs": noted(abs), "N": mp.mpf, "sigmoid": lambda u: 1 / (1 + names["exp"](-u))}
    code = re.sub(r"\b\d+(\.\d+)?", r"N('\g<0>')", source).replace("^", "**")
    try:
        value = eval(code, names, dict(point))
    except ZeroDivisionError:
        raise NoValue from None
    return value, not any(isinstance(step, mp.mpc) for step in (*steps, value))


def faults(source, evaluate, columns):
    """The points at which the module breaks the rule, answers without a value, or refuses a real one."""
    result, found, compared = evaluate(**columns, on_error="nan"), [], 0
    for k, (got, status) in enumerate(zip(result.value, result.status, strict=True)):
        at = {name: float(column[k]) for name, column in columns.items()}
        decades = sum(abs(np.log10(abs(x))) for x in at.values() if x)
        with mp.workdps(int(80 + 5 * decades)):
            point = {name: mp.mpf(x) for name, x in at.items()}
            try:
                value, is_real = exact(source, point)
                with mp.workdps(2 * mp.dps + 700 * (value == 0)):
                    if abs(exact(source, point)[0] - value) > abs(value) * 1e-30:
                        continue
                step, changes = mp.mpf(10) ** -25, 0
                for name in point:
                    changes += abs(exact(source, point | {name: point[name] * (1 + step)})[0] - value) / step
            except NoValue:
                found += [(at, got, "no value")] * (status == "ok")
                continue
            except OverflowError:
                continue
            compared += 1
            if status != "ok":
                found += [(at, status, float(value))] if is_real else []
            elif abs(value.imag) > abs(value) * 1e-40:
                found.append((at, got, "not real"))
            elif got != float(value.real):
                allowed = max(1e-13 * max(abs(value), changes), sys.float_info.min)
                found += [(at, got, float(value.real))] * (not abs(got - value.real) <= allowed)
    assert compared > len(result.value) // 4
    return found


def hard_points(names, count, seed, signed=True):
    """Ordinary sizes, sizes up to the ends of float64, small whole numbers, and their close neighbours."""
    rng, columns, column = np.random.default_rng(seed), {}, None
    for name in names:
        size = 10 ** (rng.choice([1, 1, 3, 12, 12, 30, 307], count) * rng.uniform(-1, 1, count))
        anchor = rng.choice([1.0, 2.0, 0.5, 3.0], count) if not columns or rng.random() < 0.5 else abs(column)
        near = anchor * (1 + rng.choice([-1, 0, 1], count) * 10 ** rng.uniform(-16, -1, count))
        column = np.choose(rng.choice(3, count, p=[0.7, 0.27, 0.03]), [size, near, 5e-324 * (not signed)])
        columns[name] = column * (rng.choice([-1, 1, 1], count) if signed else 1)
    return columns
