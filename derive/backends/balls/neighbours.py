"""Along a path off the real axis, the root for an inverse is continued from that at a node nearby."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from flint import ctx

from resolvent.derive.backends.balls.loops import ON_PATH
from resolvent.derive.backends.balls.newton import Root
from resolvent.derive.backends.balls.problem import Problem

# The longest step, as a share of the distance from the axis, within which the root is analytic.
LONGEST_STEP = 1 / 3
REMEMBERED = 8


class _Node(NamedTuple):
    inputs: np.ndarray
    root: Root
    # The determinant of the Jacobian, which tells apart two roots that are about to meet.
    turn: complex


def continued(problem: Problem, afresh: Callable[[Problem], Root]) -> Root:
    """The root of a regulated system, by Newton's method from a neighbour's if that step is plainly short."""
    if (known := ON_PATH.get()) is None or (path := problem.system.regulated) is None:
        return afresh(problem)
    given, nodes = problem.values_at(ctx.prec), known.setdefault(problem.system, [])
    inputs = np.array([complex(ball) for ball in given.balls.values()])
    reach = LONGEST_STEP * abs(complex(given.enclose([path.shift])[0]))

    def node_at(root: Root) -> _Node:
        return _Node(inputs, root, complex(problem.residual().jacobian(root.balls).mid().det()))

    def stepped(start: _Node) -> _Node | None:
        # Only what lies off the axis may have moved.
        if np.any(np.abs(inputs - start.inputs) > np.where(inputs.imag, reach, 1e-9 * np.abs(inputs))):
            return None
        root = problem.root_near([x.mid() for x in start.root.balls], ctx.prec)
        if root is None or not all(
            abs(x - y) < abs(y) / 2 for x, y in zip(root.balls, start.root.balls, strict=True)
        ):
            return None
        node = node_at(root)
        return node if abs(node.turn - start.turn) < abs(start.turn) / 3 else None

    node = next(filter(None, map(stepped, nodes[::-1])), None) or node_at(afresh(problem))
    nodes[:] = [*nodes[1 - REMEMBERED :], node]
    return node.root
