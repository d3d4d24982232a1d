"""The roots found at many points, and the rules that keep one of them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from resolvent.derive.runtime.arrays import Value, _at, _point_count

# The point of each root, and the roots as columns.
_Found: TypeAlias = tuple[Value, Value]
# (*unknowns, *parameters) -> whether the conditions hold
_Given: TypeAlias = Callable[..., Value]


def _as_found(root: Value) -> _Found:
    """The roots of the points that have one."""
    owner = np.flatnonzero(~np.isnan(root[0]))
    return owner, np.asarray(root)[:, owner]


def _pooled(parts: list[_Found]) -> _Found:
    return np.concatenate([owner for owner, _ in parts]), np.hstack([roots for _, roots in parts])


def _distinct(found: _Found, first_row: int = 0) -> _Found:
    """The first of each group of roots that are the same but for rounding, from that row on."""
    (owner, roots), parts = found, [(found[0][:0], found[1][:, :0])]
    while owner.size:
        points, first, group = np.unique(owner, return_index=True, return_inverse=True)
        parts.append((points, roots[:, first]))
        keys = roots[first_row:]
        differs = (np.abs(keys[:, first[group]] - keys) > 1e-5 * np.abs(keys) + 1e-100).any(axis=0)
        owner, roots = owner[differs], roots[:, differs]
    return _pooled(parts)


def _meeting(given: _Given, root: Value, p: list[Value]) -> Value:
    """The root, with NaN where it does not meet the conditions."""
    (owner, roots), kept = _as_found(root), np.array(root)
    if owner.size:
        kept[:, owner] = np.where(given(*roots, *_at(p, owner)), roots, np.nan)
    return kept


def _sole(found: _Found, p: list[Value], given: _Given | None = None) -> tuple[Value, Value]:
    """The only root that meets the conditions, or NaN; and the points that have several."""
    owner, roots = found
    if given:
        index, roots = _as_found(_meeting(given, roots, _at(p, owner)))
        owner = owner[index]
    root = np.full((len(roots), _point_count(p)), np.nan, roots.dtype)
    root[:, owner], several = roots, np.bincount(owner, minlength=root.shape[1]) > 1
    return np.where(several, np.nan, root), several


def _sole_if_excluded(
    search: Callable[..., _Found], p: list[Value], root: Value, given: _Given
) -> tuple[Value, Value]:
    """`root` where it meets the conditions, and elsewhere as `_sole` of what `search(p, root)` finds."""
    kept = _meeting(given, root, p)
    several = np.zeros(kept.shape[1], bool)
    if (left := np.isnan(kept[0]) & ~np.isnan(root[0])).any():
        kept[:, left], several[left] = _sole(search(_at(p, left), root[:, left]), _at(p, left), given)
    return kept, several
