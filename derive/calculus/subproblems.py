"""The Kernel that computes a Solved node."""

from dataclasses import replace
from functools import lru_cache

from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.kernel.stages import Kernel
from resolvent.derive.language.calls import Subproblem


@lru_cache(maxsize=64)
def kernel_of(problem: Subproblem) -> Kernel:
    """Its one output is `value`, and its parameters are the node's arguments, in order."""
    return lower(derive(replace(problem.model, outputs={"value": problem.formula}, written={})))
