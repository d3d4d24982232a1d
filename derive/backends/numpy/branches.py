"""Paths to a root that need not be followed, because their end is known."""

from dataclasses import replace

import sympy as sp

from resolvent.derive.kernel.stages import Kernel, Stage, System, rewritten
from resolvent.derive.language.domains import POSITIVE
from resolvent.derive.language.model import Unknown
from resolvent.derive.proofs.equalities import ends_positive
from resolvent.derive.proofs.identities import Facts


def with_positive_roots(kernel: Kernel) -> Kernel:
    """Where the trace of a resolvent is proved to be the positive root of a quadratic, say just that."""
    for index, stage in enumerate(kernel.stages):
        if isinstance(stage, System) and stage.approach and ends_positive(stage, {}, _SIGNS):
            (old,) = stage.symbols
            new = sp.Dummy(old.name, positive=True)
            plain = replace(stage, unknowns=(Unknown(new, POSITIVE),), approach=None)
            stages: tuple[Stage, ...] = (*kernel.stages[:index], plain, *kernel.stages[index + 1 :])
            kernel = rewritten(replace(kernel, stages=stages), lambda f, moved={old: new}: f.xreplace(moved))  # type: ignore[misc]
            return with_positive_roots(kernel)
    return kernel


_SIGNS = Facts((), (), (), lambda x, strict: False)
