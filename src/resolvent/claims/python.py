"""Claims whose hypotheses, sampler and sides are Python functions."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, get_args

from resolvent.claims.effort import Effort
from resolvent.derive.language.claims import Expected
from resolvent.derive.language.errors import InputError
from resolvent.derive.proofs.finding import Finding
from resolvent.reading.names import located

RELATIONS = {"=": operator.eq, "<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
# The chance that a binomial interval misses the true probability.
LEVEL = 1e-6


@dataclass(frozen=True)
class PythonClaim:
    """`sample(rng)` draws a dict, which `sides` (returning a pair) and each hypothesis take by keyword.

    `instances` are tried first. With `probability`, the relation is claimed to hold at least that often.
    Floats are compared to the relative `tolerance` plus `absolute`; integers and Fractions exactly. With
    `mean`, the relation is between expectations. With `sizes`, `sample(rng, size)` draws, and
    E[left - right] -> 0; `extrapolate` adds that its finite-size error is a series in 1/size.
    """

    name: str
    statement: str
    _: KW_ONLY
    sides: Callable[..., tuple[Any, Any]]
    relation: str = "="
    sample: Callable[..., Mapping[str, Any]] | None = None
    instances: Sequence[Mapping[str, Any]] = ()
    hypotheses: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    probability: float | None = None
    mean: bool = False
    sizes: Sequence[int] = ()
    extrapolate: bool = False
    draws: int = 200
    tolerance: float = 1e-9
    absolute: float = 0.0
    latex: str = ""
    expect: Expected = "holds"
    note: str = ""

    def __post_init__(self) -> None:
        if self.relation not in RELATIONS:
            raise InputError(f"The relation must be one of {', '.join(RELATIONS)}, not {self.relation!r}.")
        if self.sample is None and not self.instances:
            raise InputError(f"{self.name} has nothing to try. Give sample or instances.")
        if self.probability is not None and (self.instances or not 0 < self.probability < 1):
            raise InputError("A probability lies strictly between 0 and 1, and takes no listed instances.")
        if (self.mean or self.sizes) and (self.instances or self.probability):
            raise InputError("A mean or a limit takes a sampler, and neither instances nor a probability.")
        if self.expect not in get_args(Expected):
            raise InputError(f"expect must be one of {', '.join(get_args(Expected))}, not {self.expect!r}.")
        if self.draws < 1 or not 0 <= self.tolerance < 1 or not self.absolute >= 0:
            raise InputError("draws must be positive, tolerance in [0, 1), and absolute nonnegative.")
        if self.extrapolate and not self.sizes:
            raise InputError("extrapolate needs sizes.")
        n = list(self.sizes)
        if n and (self.relation != "=" or len(n) < 3 or n != sorted(set(n)) or n[0] < 2):
            raise InputError('A limit takes the relation "=" and three or more increasing sizes from 2 up.')


def _holds(claim: PythonClaim, left: Any, right: Any) -> bool | None:
    """None where a side is not finite, or rounding could account for the answer."""
    import numpy as np

    from resolvent.reading.arrays import array_of, same_indexes

    same_indexes({"the left side": left, "the right side": right}, ("index", "columns"))
    with located("a side"):
        left, right = array_of(left), array_of(right)
    if np.ndim(left) and np.ndim(right) and np.shape(left) != np.shape(right):
        raise ValueError(f"the sides have the shapes {np.shape(left)} and {np.shape(right)}")
    if claim.relation != "=" and (np.iscomplexobj(left) or np.iscomplexobj(right)):
        raise ValueError("an inequality needs real sides")
    a, b = np.broadcast_arrays(left, right)
    if not a.size or not all(np.all(abs(x) < float("inf")) for x in (a, b)):
        return None
    compare = RELATIONS[claim.relation]
    if all(hasattr(x, "denominator") for x in (*a.flat, *b.flat)):
        return bool(np.all(compare(a, b)))
    size = max(np.max(abs(a)), np.max(abs(b)))
    close = np.asarray(abs(a - b) <= claim.tolerance * size + claim.absolute)
    if not np.all(close | compare(a, b)):
        # Against an exact zero there is no scale, and a tiny side may be the rounding of a residual.
        is_residual = not (np.any(a) and np.any(b)) and size <= claim.tolerance and not claim.absolute
        is_single = any(x.dtype in (np.float16, np.float32, np.complex64) for x in (a, b))
        return None if is_residual or (is_single and np.max(abs(a - b)) <= 1e-4 * size) else False
    return None if claim.relation in ("<", ">") and close.any() else True


def _shown(value: Any) -> Any:
    import numpy as np

    array = value if np.ma.isMaskedArray(value) else np.asarray(value)
    if array.size > 36:
        return f"an array of shape {array.shape}"
    return array.astype(str).tolist()


def decide_python(claim: PythonClaim, effort: Effort) -> Finding:
    import numpy as np

    from resolvent.claims.python_means import decide_means

    if claim.mean or claim.sizes:
        return decide_means(claim, effort)
    listed = len(claim.instances)
    # Enough draws to confirm the probability if none fails.
    enough = 2 * math.log(LEVEL / 2) / math.log(claim.probability) if claim.probability else 0
    total = listed + (max(claim.draws, math.ceil(enough)) * effort.scale if claim.sample else 0)
    held = failed = skipped = unclear = 0
    witness = Finding("refuted", "")
    for index in range(total):
        drawn = index - listed
        where = f"the draw from default_rng([{effort.seed}, {drawn}])"
        try:
            if claim.sample and drawn >= 0:
                instance = claim.sample(np.random.default_rng([effort.seed, drawn]))
            else:
                instance, where = claim.instances[index], f"listed instance {index + 1}"
            if not all(np.all(test(**instance)) for test in claim.hypotheses.values()):
                skipped += 1
                continue
            left, right = claim.sides(**instance)
            holds = _holds(claim, left, right)
        except Exception as error:
            return Finding("undecided", f"At {where}, the claim raised {type(error).__name__}: {error}")
        if holds is False and not failed:
            met = f", which meets every hypothesis ({'; '.join(claim.hypotheses)})" * bool(claim.hypotheses)
            witness = Finding(
                "refuted",
                f"It fails at {where}{met}.",
                counterexample={name: _shown(value) for name, value in instance.items()},
                sides=(str(_shown(left)), str(_shown(right))),
            )
            if claim.probability is None:
                return witness
        held, failed, unclear = held + (holds is True), failed + (holds is False), unclear + (holds is None)
    evidence = f"It held at {held} of {held + failed + unclear} instances; floats count as equal within "
    evidence += f"a relative {claim.tolerance:g}" + f" plus {claim.absolute:g}" * bool(claim.absolute) + "."
    evidence += f" {skipped} more failed a hypothesis." * bool(skipped)
    if unclear:
        evidence += f" {unclear} were not finite or too close to call. Against 0, give `absolute`."
    if unclear or held + failed < (20 if claim.sample else listed):
        return Finding("undecided", evidence)
    if claim.probability is None:
        return Finding("confirmed", evidence)
    from scipy.stats import binomtest

    low, high = binomtest(held, held + failed).proportion_ci(1 - LEVEL)
    evidence += f" The probability is in [{low:.4g}, {high:.4g}] at level {LEVEL:g}, "
    evidence += f"and {claim.probability:.4g} is claimed."
    if high < claim.probability:
        return replace(witness, evidence=f"{evidence} {witness.evidence}")
    return Finding("confirmed" if low >= claim.probability else "undecided", evidence)
