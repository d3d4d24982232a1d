"""What the values of covariances allow: a module, a check, or more digits than float64 has."""

from dataclasses import replace

import numpy as np

from resolvent.derive.backends.balls.traces import obstacle
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Bindings
from resolvent.derive.runtime.covariances import _covariance
from resolvent.evaluation.sources import Derived, derived

# Dense covariances that meet are checked whole up to the first order, and else in blocks of the second.
JOINT_ORDER, BLOCK_ORDER = 48, 12


def require_digits(bindings: Bindings) -> None:
    for value in (x for x in bindings.values() if isinstance(x, CovarianceValue)):
        if value.is_rounded:
            raise InputError(
                f"--digits cannot take the covariance {value.name}: its entries are read in float64, which "
                "rounds them. Give them as a law, as in discrete([1/3, 2])."
            )
        if cause := obstacle(value):
            raise InputError(
                f"--digits cannot take the covariance {value.name}: {cause}. Leave out --digits, or give its "
                "eigenvalues."
            )


def _sampled(problem: Derived, timeout: float | None) -> Derived:
    samples = {name: value.sampled() for name, value in problem.model.covariances.items()}
    is_own = all(value == samples[value.name] for value in problem.model.needed_covariances)
    return problem if is_own else derived(problem.model, samples, timeout)


def _titled(problem: Derived, words: str) -> Derived:
    return replace(problem, model=replace(problem.model, name=f"{problem.model.name}, with {words}"))


def problems_to_check(problem: Derived, timeout: float | None) -> tuple[Derived, Derived | None]:
    """The one that the module is written and measured for; and another, if covariances were given values.

    Of those values a module takes no law, and only a list of eigenvalues is exact to it. A steep spectrum,
    or covariances that commute, can hide a wrong formula. So the samples are always one of the two.
    """
    if (sampled := _sampled(problem, timeout)) is problem:
        return problem, None
    if all(value.order and not value.is_dense for value in problem.model.needed_covariances):
        return problem, _titled(sampled, "other covariances")
    return sampled, _checkable(problem, timeout)


def _checkable(problem: Derived, timeout: float | None) -> Derived:
    """The problem at a cost that the second route can bear, under a name that says what it was given.

    A large matrix gives way to its eigenvalues, or if it meets others, they all do to a principal block.
    """
    values, words = dict(problem.model.covariances), "the given covariances"
    for value in [*values.values()]:
        others = [x for x in problem.model.needed_covariances if x.size == value.size and x.order > 1]
        if value.data is None or value.order <= JOINT_ORDER or not any(x.is_dense for x in others):
            continue
        if len(others) == 1:
            values[value.name] = value.holding(_covariance(value.name, value.data).eigenvalues)
            continue
        rows = np.linspace(0, value.order - 1, BLOCK_ORDER).round().astype(int)
        values[value.name] = value.holding(_block(value, rows))
        words = f"blocks of order {BLOCK_ORDER} of the given covariances"
    found = problem if values == problem.model.covariances else derived(problem.model, values, timeout)
    return _titled(found, words)


def _block(value: CovarianceValue, rows: np.ndarray) -> np.ndarray:
    assert value.data is not None
    eigenvalues, basis = _covariance(value.name, value.data)
    if basis is None:
        return np.asarray(eigenvalues[rows])
    block = (basis[rows] * eigenvalues) @ basis[rows].T
    return np.asarray((block + block.T) / 2)
