"""Replaces matrix formulas in a sentence by the names that the model gives them."""

import re
from collections.abc import Mapping, Sequence

from resolvent.derive.language import matrices as m
from resolvent.derive.language.printing import text


def abbreviated(sentences: Sequence[str], matrices: Mapping[str, m.Matrix]) -> list[str]:
    """Sums are not named, as they do not mean the same wherever they stand in a product."""
    kinds = m.Mapped | m.Inverse | m.MatrixProduct | m.Stack
    named = {name: matrix for name, matrix in matrices.items() if isinstance(matrix, kinds)}
    written = {text(matrix): (name, matrix) for name, matrix in named.items()}
    for name, matrix in named.items():
        if isinstance(matrix, m.MatrixProduct):
            turned = m.MatrixProduct(*map(_turned, matrix.args[::-1]))
            written.setdefault(text(turned), (f"{name}.T", turned))
    for formula in sorted(written, key=len, reverse=True):
        body, (name, matrix) = re.escape(formula), written[formula]
        # A transpose or a power after a bare product acts on its last factor alone.
        ending = r"(?![\w(^]|\.T|\*\*)" if isinstance(matrix, m.MatrixProduct) else ""
        pattern = re.compile(rf"(?<!\w)(?:\({body}\)|{body}{ending})")
        sentences = [pattern.sub(name, prose) if formula in prose else prose for prose in sentences]
    return list(sentences)


def _turned(factor: m.Matrix) -> m.Matrix:
    inner = factor.matrix if isinstance(factor, m.SquareRoot | m.Transposed) else factor
    if isinstance(inner, m.Named) and inner.is_symmetric:
        return factor
    return inner if isinstance(factor, m.Transposed) else factor.T
