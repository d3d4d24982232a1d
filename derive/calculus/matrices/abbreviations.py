"""Replaces matrix formulas in a sentence by the names that the model gives them."""

import re
from collections.abc import Mapping

from resolvent.derive.language.matrices import Mapped, Matrix, MatrixProduct
from resolvent.derive.language.printing import text


def abbreviated(prose: str, matrices: Mapping[str, Matrix]) -> str:
    """Only products and functions are named, as they mean the same wherever they stand in a product."""
    written = {text(m): name for name, m in matrices.items() if isinstance(m, Mapped | MatrixProduct)}
    for formula in sorted(written, key=len, reverse=True):
        body = re.escape(formula)
        # A transpose or a power after a bare product acts on its last factor alone.
        ending = "" if isinstance(matrices[written[formula]], Mapped) else r"(?![\w(^]|\.T|\*\*)"
        prose = re.sub(rf"(?<!\w)(?:\({body}\)|{body}{ending})", written[formula], prose)
    return prose
