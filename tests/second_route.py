"""A model's output `value` by the second route alone."""

import numpy as np
import sympy as sp

from resolvent.checks.statement import Written, exact
from resolvent.numerics.statements.evaluation import Evaluation, Statement
from resolvent.numerics.statements.matrices import Setting
from resolvent.numerics.statements.sampling import estimate


def as_written(model, level, **point):
    written = Written(model)
    evaluation = Evaluation(written.statement, level, 1e8)
    with evaluation.precision():
        return evaluation(written.outputs()["value"], {name: exact(sp.S(x)) for name, x in point.items()})


def sampled(model, rng, **point):
    with np.errstate(all="ignore"):
        return estimate(Written(model).outputs()["value"], Setting(Statement(), point).number, rng)


def simulated(model, point, effort, name="value", root=None):
    written = Written(model)
    return written.simulation([written.outputs()[name]], point, root or {}).limits(0, effort)
