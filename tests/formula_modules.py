"""The guarded module of one formula, and its value in the numbers that the guard falls back on."""

import mpmath as mp
import numpy as np
import sympy as sp

from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.module import module_text
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.domains import POSITIVE, REAL
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.model import Parameter


def module_of(formula, **options):
    """Its parameters are in alphabetical order, and its output is `value`."""
    symbols = sorted(formula.free_symbols, key=str)
    parameters = tuple(Parameter(x, POSITIVE if x.is_positive else REAL) for x in symbols)
    kernel = Kernel("formula", "", parameters, (), {"value": unfold(sp.S(formula))})
    return load_module(module_text(kernel, guarded=True, **options), "formula")


def in_wider_numbers(module, *point):
    """The value and its bound, in pairs and then in 32 digits."""
    track = module._Tracked
    with np.errstate(all="ignore"), module._precision(32):
        pairs = [module._pair(1), module._PAIR_PI, *(module._pair(np.array([x])) for x in point)]
        wide = [module._widen(1), module._Wide(module._decimal_pi(32)), *(module._widen([x]) for x in point)]
        [x], [y] = (module._outputs([True], *map(track, given)) for given in (pairs, wide))
    return [
        (mp.mpf(x.value.hi[0]) + mp.mpf(x.value.lo[0]), float(x.error[0])),
        (mp.mpf(str(y.value.re[0])), float(y.error.re[0])),
    ]
