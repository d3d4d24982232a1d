"""Kernels written out directly, for tests of the ball arithmetic that should not rest on the derivation."""

import sympy as sp

from resolvent.derive.kernel.stages import Kernel, System
from resolvent.derive.language.domains import POSITIVE, REAL
from resolvent.derive.language.model import Equation, Parameter, Unknown


def system(equations, domains, starts=None, spectral=None):
    equations = tuple(Equation(sp.S(lhs), sp.S(rhs)) for lhs, rhs in equations)
    unknowns = tuple(Unknown(s, domain, sp.S((starts or {}).get(s))) for s, domain in domains.items())
    jacobian = tuple(tuple(e.residual.diff(s) for s in domains) for e in equations)
    return System(unknowns, equations, jacobian, spectral)


def kernel(parameters, stages=(), **outputs):
    declared = tuple(Parameter(s, POSITIVE if s.is_positive else REAL) for s in parameters)
    outputs = outputs or {s.name: s for stage in stages if isinstance(stage, System) for s in stage.symbols}
    return Kernel("test", "", declared, tuple(stages), outputs, origin="test.toml")


def at(**values):
    return {name: sp.Rational(v) if isinstance(v, str) else sp.S(v) for name, v in values.items()}
