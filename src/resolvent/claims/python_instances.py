"""The verdict on a Python claim, from the instances that it lists or draws."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from resolvent.claims.effort import Effort
from resolvent.claims.python import RELATIONS, PythonClaim
from resolvent.derive.proofs.finding import Finding
from resolvent.reading.arrays import array_of, same_indexes
from resolvent.reading.names import located

# The chance that a binomial interval misses the true probability.
LEVEL = 1e-6


def _holds(claim: PythonClaim, left: Any, right: Any) -> bool | None:
    """None where a side is not finite, or rounding could account for the answer."""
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
    try:
        array = np.asanyarray(value)
    except ValueError:  # Arrays of different shapes, such as the layers of a network.
        return list(map(_shown, value))
    if array.size > 36:
        return f"an array of shape {array.shape}"
    return array.astype(str).tolist()


def decide_python(claim: PythonClaim, effort: Effort) -> Finding:
    if claim.mean or claim.sizes:
        from resolvent.claims.python_means import decide_means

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
