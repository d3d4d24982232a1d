"""The fixed parts of a formula as floats, at one point, for their signs and ranks."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp

from resolvent.derive.language import matrices as m
from resolvent.derive.language import tensors
from resolvent.derive.language.errors import BeyondMethod
from resolvent.derive.language.matrix_kinds import Deterministic
from resolvent.derive.language.matrix_walker import Walker

# An eigenvalue or a singular value below this share of the largest may be the rounding of a zero.
NEGLIGIBLE = 1e-13


def least_eigenvalue(matrix: Any) -> float:
    """Of the Hermitian part, and 0 if it may be rounding."""
    spectrum = np.linalg.eigvalsh(matrix + matrix.conj().T) / 2
    return float(spectrum[0] * (abs(spectrum[0]) > NEGLIGIBLE * np.abs(spectrum).max()))


def rank(matrix: Any) -> int:
    return int(np.linalg.matrix_rank(matrix, rtol=NEGLIGIBLE))


class Valued(Walker[Any]):
    """The sizes and scalars in a node are numbers already. Raises BeyondMethod for what it cannot tell."""

    task = "the test that a mean exists"

    def __init__(self, matrices: Mapping[str, Any]) -> None:
        super().__init__()
        self.matrices = matrices

    def rule(self, node: sp.Basic) -> Any:
        match node:
            case m.Named() if node.name in self.matrices:
                return np.asarray(self.matrices[node.name])
            case Deterministic():
                ends = np.cumsum([self(w).real for w in node.weights]) * int(node.shape[0])
                counts = np.diff(np.round(ends), prepend=0).astype(int)
                blocks = list(enumerate(counts))
                return np.block(
                    [[self(node.block(i, j)) * np.eye(a, b) for j, b in blocks] for i, a in blocks]
                )
            case m.Identity() | m.Zero():
                return np.eye(int(node.shape[0]), int(node.shape[1])) * isinstance(node, m.Identity)
            case m.Scaled():
                return self(node.scalar) * self(node.matrix)
            case m.MatrixSum() | m.MatrixProduct():
                return reduce(np.add if isinstance(node, m.MatrixSum) else np.matmul, map(self, node.args))
            case m.Stack():
                return np.block([[*map(self, row)] for row in node.args])
            case tensors.DiagonalOf():
                return self(node.matrix).diagonal()[:, None]
            case tensors.AsDiagonal():
                return np.diag(self(node.matrix).ravel())
            case m.Transposed():
                return self(node.matrix).T
            case m.Inverse() | m.PseudoInverse():
                return np.linalg.pinv(self(node.matrix), NEGLIGIBLE)
            case m.SquareRoot() if np.allclose(x := self(node.matrix), x.conj().T):
                spectrum, basis = np.linalg.eigh(x)
                roots = np.emath.sqrt(spectrum * (np.abs(spectrum) > NEGLIGIBLE * np.abs(spectrum).max()))
                return (basis * roots) @ basis.conj().T
            case sp.Expr():
                traces = {x: sp.S(np.trace(self(x.matrix)).item()) for x in node.atoms(m.Trace)}
                number = node.xreplace(traces)
                if number.is_number and not number.has(m.Matrix) and np.isfinite(value := complex(number)):
                    return value if value.imag else value.real
        raise BeyondMethod
