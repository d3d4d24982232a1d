"""Many draws of finite matrices at once.

A value that differs between the draws has them along a first axis. So a scalar has no axis or one, and a
matrix has two or three. A 1 × 1 matrix that differs between them is held as a scalar.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from resolvent.numerics import ensembles
from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.arrays import Arrays
from resolvent.numerics.statements.matrices import COSTS, NEGLIGIBLE, NODE_WORK, PRODUCT_WORK, Sample
from resolvent.numerics.statements.nodes import Node

# The work of one product of tiny matrices in a stack, and that of one entry in a factorisation.
STACKED_WORK, FACTOR_WORK = 1e-7, 1.2e-8
# The work of a mean over a number, for each draw.
QUADRATURE_WORK = 1.5e-5


def varies(value: Any) -> bool:
    return np.ndim(value) % 2 == 1


def plain(value: Any) -> Any:
    """A 1 × 1 matrix as a scalar."""
    return value[..., 0, 0][()] if np.shape(value)[-2:] == (1, 1) else value


def as_matrix(value: Any) -> Array:
    return np.asarray(value if np.ndim(value) > 1 else np.asarray(value)[..., None, None])


def _is_symmetric(stack: Array) -> bool:
    return bool(np.isrealobj(stack) and np.abs(stack - stack.mT).max() <= 1e-11 * np.abs(stack).max())


class Batch(Sample):
    """An operation that has no rule for a stack is left to `Sample`, one draw after another."""

    # Each entry of each result errs by about this share, as if float64 were a little coarser.
    coarseness = 0.0

    def _rounded(self, value: Array) -> Array:
        error = self.rng.standard_normal(value.shape)
        if value.ndim > 1:
            # A small multiple of I is rounded alike all along the diagonal.
            error += np.eye(*value.shape[-2:]) / 4
        return np.asarray(value * (1 + self.coarseness * error))

    def _shaken(self, value: Any) -> Any:
        return value * (1 + self.jitter * self.rng.standard_normal()) if self.jitter else value

    def _charged(self, operation: str, matrix: Array) -> Array:
        if not varies(matrix):
            return super()._charged(operation, matrix)
        each = FACTOR_WORK + PRODUCT_WORK * min(matrix.shape[1:])
        self.work[3] += each * matrix.size * COSTS[operation] * (1 + np.iscomplexobj(matrix))
        return matrix

    def _regular(self, matrix: Array) -> Array:
        """A stack is singular if all of its draws are."""
        if varies(matrix) and self.refuses_singular:
            super()._regular(matrix[np.linalg.cond(matrix).argmin()])
        return matrix if varies(matrix) else super()._regular(matrix)

    def _times(self, left: Any, right: Any) -> Any:
        if not (varies(left) or varies(right)):
            return super()._times(left, right)
        left, right = plain(left), plain(right)
        if np.ndim(left) < 2 or np.ndim(right) < 2:
            return plain(as_matrix(left) * as_matrix(right))
        result = left @ right
        self.work[3] += STACKED_WORK * len(result) + 3 * PRODUCT_WORK * result.size * left.shape[-1]
        return plain(result)

    def _power(self, base: Array, exponent: float) -> Any:
        if not varies(base):
            return super()._power(base, exponent)
        if exponent % 1:
            spectrum, basis = self._diagonalised(base)
            return (basis * np.emath.power(spectrum, exponent)[:, None]) @ basis.mT
        factor = self._inverse(base) if exponent < 0 else base
        return reduce(self._times, [factor] * round(abs(exponent)) or [np.eye(base.shape[-1])])

    def _diagonalised(self, symmetric: Array) -> tuple[Array, Array]:
        spectrum, basis = np.linalg.eigh(self._charged("spectral", symmetric))
        return spectrum * (np.abs(spectrum) > 1e-13 * np.abs(spectrum).max(axis=1, keepdims=True)), basis

    def _function(self, node: Node) -> Any:
        """An `entrywise` or a `spectral`. The function itself may hold scalars that vary."""
        formula, parts = self.setting.formula(node)
        matrix, constants = as_matrix(self(node.parts[1])), {k: plain(self(x)) for k, x in parts.items()}
        if not any(map(varies, (matrix, *constants.values()))):
            return super()._built(node)
        constants = {name: as_matrix(x) for name, x in constants.items()}
        if node.head == "entrywise":
            return formula({node.data[0][0]: matrix, **constants}) + np.zeros(matrix.shape)
        if not _is_symmetric(matrix):
            raise UnsupportedError("a function of a matrix that is not symmetric is not sampled")
        spectrum, basis = self._diagonalised(matrix.reshape(-1, *matrix.shape[-2:]))
        return (basis * formula({node.data[0][0]: spectrum[:, None], **constants})) @ basis.mT

    def _piecewise(self, node: Node) -> Any:
        if not any(varies(self(test)) for test in node.parts[1::2]):
            return super()._built(node)
        return Arrays().operation(node)(*(plain(self(part)) for part in node.parts))

    def _supplied(self, node: Node, entries: Mapping[str, Array]) -> Any:
        value = super()._supplied(node, entries)
        if "integral" in node.heads:
            self.work[2] += QUADRATURE_WORK * np.size(value)
        return value

    def _built(self, node: Node) -> Any:
        match node.head:
            case "entrywise" | "spectral":
                value = self._function(node)
            case "matrix":
                # It is not shaken, so that a derivative in it is always taken at the same place.
                value = self._named(node)
            case "piecewise":
                value = self._piecewise(node)
            case _:
                value = super()._built(node)
        if self.coarseness and np.ndim(value) and node.head != "matrix" and value.dtype.kind in "fc":
            value = self._rounded(value)
        return plain(value) if varies(value) else value

    def _one_by_one(self, node: Node, parts: Sequence[Any]) -> Array:
        count = max(len(part) for part in parts if varies(part))
        self.work[1] += 3 * NODE_WORK * count
        draws = ([part[k] if varies(part) else part for part in parts] for k in range(count))
        return np.array([Sample._operation(self, node, draw) for draw in draws])

    def _log_determinant(self, stack: Array) -> Any:
        if not _is_symmetric(stack):
            self.work[1] += 3 * NODE_WORK * len(stack)
            return np.array([ensembles.log_determinant(x) for x in self._charged("logdet", stack)])
        return np.emath.log(np.linalg.eigvalsh(self._charged("logdet", stack))).sum(axis=1)

    def _operation(self, node: Node, parts: list[Any]) -> Any:
        if not any(map(varies, parts)):
            return super()._operation(node, parts)
        parts = list(map(plain, parts))
        first, are_scalars = as_matrix(parts[0]), all(np.ndim(part) < 2 for part in parts)
        match node.head:
            case "add" if not are_scalars:
                one = np.eye(max(part.shape[-1] for part in parts if np.ndim(part) > 1))
                terms = (x if np.ndim(x) > 1 else as_matrix(x) * one for x in parts)
                return reduce(np.add, map(self._shaken, terms))
            case "add":
                return reduce(np.add, map(self._shaken, parts))
            case "mul":
                return reduce(self._times, parts)
            case "inverse":
                return self._inverse(parts[0])
            case "power" if not are_scalars and not varies(parts[1]):
                if not parts[1] % 1 or _is_symmetric(first):
                    return self._power(*parts)
            case "transpose":
                return first.mT
            case "tr":
                return np.einsum("kii->k", first)
            case "norm":
                return np.linalg.norm(first, axis=(1, 2))
            case "det":
                return np.linalg.det(self._charged("inverse", first))
            case "logdet":
                return self._log_determinant(self._regular(first))
            case "pinv":
                return np.linalg.pinv(self._charged("pinv", first), NEGLIGIBLE)
            case "hadamard":
                return first * as_matrix(parts[1])
            case "kron":
                product = first[..., :, None, :, None] * as_matrix(parts[1])[..., None, :, None, :]
                return product.reshape(len(product), product.shape[1] * product.shape[2], -1)
            case "vec":
                return first.mT.reshape(len(first), -1, 1)
            case "diag" if 1 in first.shape[1:]:
                return first.reshape(len(first), -1, 1) * np.eye(first[0].size)
            case "diag":
                return np.einsum("kii->ki", first)[..., None]
            case "stack":
                (rows, columns), count = node.data, max(len(part) for part in parts if varies(part))
                blocks = [np.broadcast_to(x, (count, *x.shape[-2:])) for x in map(as_matrix, parts)]
                return np.block([blocks[i * columns : (i + 1) * columns] for i in range(rows)])
            case _ if are_scalars:
                return Arrays().operation(node)(*parts)
        return self._one_by_one(node, parts)
