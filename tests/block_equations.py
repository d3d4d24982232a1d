"""Limits with every symbolic reduction switched off, as another route to the same numbers."""

import pytest

from resolvent.derive.calculus.derivation import derive
from resolvent.derive.calculus.lowering import lower
from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.matrices.reduction import Reduction


def by_block_equation(model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Limits, "_by_equivalents", lambda self, node, words: None)
        patch.setattr(Reduction, "limit", lambda self, pencil, is_definite=False: None)
        return lower(derive(model))
