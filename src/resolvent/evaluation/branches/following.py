"""Pseudo-arclength continuation of one branch, with the places where something happens to it.

A node's `event` is fold, corner (a fold on a kink), apex (the tip of a pitchfork), branching, flip or spiral
(stability changes through -1 or a complex pair), cone (it changes on an end), pole (of the slopes) or edge
(of what is given). A branch ends with sweep or domain if it leaves those, or with infinity, loop or lost.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from resolvent.evaluation.branches.curve import Curve, Node, between
from resolvent.reading.axes import Array

LONGEST, ACROSS, CAUTIOUS, SHORTEST = 0.4, 0.125, 1e-3, 1e-7
# The least cosine between one tangent and the next.
STRAIGHT = 0.96
# An event is interpolated between two roots this close. Closer ones would be spoilt where branches meet.
BRACKET, CLEAR = 1e-6, 3e-4
# A branch along which the parameter moves less than this is upright, and rounding decides its turns.
UPRIGHT = 1e-9
MOST_STEPS = 2000

Test = Callable[[Node], float]
_SMOOTH_TESTS: list[Test] = [lambda x: x.tangent[-1], lambda x: x.determinant, lambda x: x.margin]


def _changes(test: Test, a: Node, b: Node) -> bool:
    return bool((test(a) > 0) != (test(b) > 0))


def _tests(a: Node, b: Node) -> Iterator[Test]:
    if max(abs(a.tangent[-1]), abs(b.tangent[-1])) > UPRIGHT:
        yield from _SMOOTH_TESTS
        # Symmetry can take two eigenvalues through 0 at once, which the determinant does not show.
        k = min(int((x.eigenvalues.real <= 0).sum()) for x in (a, b))
        if k < len(a.eigenvalues):
            yield lambda x: x.eigenvalues[k].real
    yield lambda x: x.slack


def _bracket(curve: Curve, a: Node, b: Node, test: Test) -> tuple[Node, Node] | None:
    """Two close roots between which the test changes sign, by false position. None if there is a gap."""
    for count in range(60):
        length = float(np.linalg.norm(b.y - a.y))
        if length < BRACKET:
            return a, b
        share = test(a) / (test(a) - test(b)) if count % 4 < 3 else 0.5
        # Overshooting the zero moves the far end too, and keeps clear of a point where branches meet.
        nearest = min(share, 1 - share)
        share += np.sign(0.5 - share + 1e-9) * max(0.4 * BRACKET / length, nearest * min(length, 0.1))
        node = curve.corrected(between(a, b, share), (b.y - a.y) / length, 1e-6 * length)
        if node is None or max(np.linalg.norm(node.y - x.y) for x in (a, b)) > length:
            return None
        a, b = (a, node) if _changes(test, a, node) else (node, b)
    return None


def _kind(a: Node, b: Node) -> str:
    turns, is_singular, changes_stability = (_changes(test, a, b) for test in _SMOOTH_TESTS)
    if turns:
        return "fold" if is_singular else "apex"
    crossing = a.eigenvalues[(a.eigenvalues.real > 0) != (b.eigenvalues.real > 0)]
    if is_singular or (np.abs(crossing) < 1e-4).any():
        return "branching"
    if changes_stability:
        multiplier = 1 - a.eigenvalues[np.argmax(np.abs(1 - a.eigenvalues))]
        is_multiplier = abs(1 - abs(multiplier) - a.margin) < 1e-12
        return "cone" if not is_multiplier else "spiral" if abs(multiplier.imag) > 1e-6 else "flip"
    return "edge" if (a.slack > 0) != (b.slack > 0) else ""


def _from_afar(curve: Curve, y: Array, normal: Array, count: int) -> Array:
    """Where this many eigenvalues vanish at once, from roots that are clear of y, where branches blur."""
    offsets = CLEAR * np.array([-2, -1, 1, 2])
    nodes = [*filter(None, (curve.corrected(y + offset * normal, normal, 1e-10) for offset in offsets))]
    if len(nodes) < 4:
        return y
    tests = np.array([sum(sorted(node.eigenvalues, key=abs)[:count]).real for node in nodes])
    weights = np.array([np.prod([t / (t - own) for t in np.delete(tests, k)]) for k, own in enumerate(tests)])
    found: Array = weights @ [node.y for node in nodes]
    return found if np.linalg.norm(found - y) < BRACKET else y


def _events(curve: Curve, a: Node, b: Node, depth: int = 0) -> list[Node] | None:
    """The events between two nodes, in order. None if the nodes lie on different branches."""
    test = next((test for test in _tests(a, b) if _changes(test, a, b)), None)
    if test is None or depth > 4:
        return []
    if (pair := _bracket(curve, a, b, test)) is None:
        return None
    left, right = pair
    before, after = _events(curve, a, left, depth + 1), _events(curve, right, b, depth + 1)
    if before is None or after is None:
        return None
    # A test can change sign through infinity too, where the equations have a pole.
    is_pole = min(abs(test(left)), abs(test(right))) > 100 * min(abs(test(a)), abs(test(b))) + 1e3
    first, second = (1 / test(x) if is_pole else test(x) for x in (left, right))
    y = left.y + (right.y - left.y) * first / (first - second)
    kind = "pole" if is_pole and np.abs(left.eigenvalues).min() > 1e-4 else _kind(left, right)
    if kind == "fold" and left.tangent @ right.tangent < STRAIGHT:
        along = np.linalg.lstsq(np.column_stack([left.tangent, right.tangent]), right.y - left.y)[0][0]
        y, kind = left.y + along * left.tangent, "corner"
    elif kind == "fold":
        y = between(left, right, first / (first - second))
    if kind == "branching" and (count := int((np.abs(left.eigenvalues) < 1e-3).sum())) > 1:
        y = _from_afar(curve, y, (b.y - a.y) / np.linalg.norm(b.y - a.y), count)
    return [*before, replace(left, y=y, event=kind), *after]


def _foresight(before: Node, here: Node) -> float:
    """A step that ends just past where a test is heading for 0, so that it skips no pair of zeros."""
    step, length = np.inf, float(np.linalg.norm(here.y - before.y))
    for test in _SMOOTH_TESTS if abs(here.tangent[-1]) > UPRIGHT else ():
        if test(before) * test(here) > 0 and abs(test(here)) < abs(test(before)):
            step = min(step, 1.3 * length * test(here) / (test(before) - test(here)))
    return max(step, CAUTIOUS)


def _exit(curve: Curve, node: Node, slack: float) -> tuple[float, int]:
    """How far the tangent runs before it leaves the domains or the sweep, and by which coordinate."""
    room = (np.where(node.tangent > 0, curve.high - node.y, node.y - curve.low) + slack) / np.abs(
        node.tangent
    )
    return float(np.nanmin(room)), int(np.nanargmin(room))


def lies_on(curve: Curve, y: Array, nodes: Sequence[Node]) -> bool:
    """Whether a root belongs to the branch through these nodes."""
    places = np.array([node.y for node in nodes])
    distances, lengths = np.linalg.norm(places - y, axis=1), np.linalg.norm(np.diff(places, axis=0), axis=1)
    if distances.min() < 1e-6:
        return True
    for k in np.flatnonzero(distances[:-1] + distances[1:] < 1.05 * lengths).tolist():
        normal = (places[k + 1] - places[k]) / lengths[k]
        guess = between(nodes[k], nodes[k + 1], normal @ (y - places[k]) / lengths[k])
        guess += normal * (normal @ (y - guess))
        if np.linalg.norm(guess - y) < 1e-5:
            return True
        if (found := curve.corrected(guess, normal)) and np.linalg.norm(found.y - y) < 1e-5:
            return True
    return False


def _way_out(nodes: Sequence[Node], reach: float) -> str:
    """A branch that reaches an end smoothly, as its determinant vanishes, meets one that lies on that end."""
    is_smooth = len(nodes) > 2 and abs(nodes[-1].tangent[-1] - nodes[-2].tangent[-1]) * reach < 1e-9
    is_singular = abs(nodes[-1].determinant) < 30 * max(reach, BRACKET) * max(
        abs(x.determinant) for x in nodes[-6:]
    )
    return "apex" if is_smooth and is_singular else "domain"


def _is_smooth(a: Node, b: Node) -> bool:
    """Along one branch the chord lies midway between the tangents, as it does not after a hop to another."""
    chord, middle = (v / np.linalg.norm(v) for v in (b.y - a.y, a.tangent + b.tangent))
    return bool(a.tangent @ b.tangent > STRAIGHT and np.linalg.norm(chord - middle) < 0.05)


def _onward(curve: Curve, first: Node) -> list[Node]:
    """The nodes from this one to an end of its branch."""
    nodes, before, step = [first], first, LONGEST / 4
    for _ in range(MOST_STEPS):
        here = nodes[-1]
        reach, side = _exit(curve, here, 1e-9)
        is_sweep, size = side == len(here.y) - 1, np.abs(here.y[:-1]).max()
        # Next to an end, means cancel and grow dear.
        is_close = curve.family.compiled.is_costly and not is_sweep and reach * abs(here.tangent[side]) < 2e-5
        if reach < BRACKET or (reach < 1e-2 and (is_close or step < SHORTEST / 100)):
            y = np.clip(here.y + here.tangent * reach, curve.low, curve.high)
            return [*nodes, replace(here, y=y, event="sweep" if is_sweep else _way_out(nodes, reach))]
        if size > 200 or (size > 8 and abs(here.tangent[-1]) < 1e-7):
            return [*nodes[:-1], replace(here, event="infinity")]
        if step < SHORTEST / 100:
            break
        across = ACROSS * (1 + curve.family.compiled.is_nested) / np.abs(here.tangent[-1])
        step = min(
            step,
            reach - max(reach / 50, 0.9 * BRACKET),
            across,
            _foresight(before, here),
            LONGEST * max(1, size / 4),
        )
        guess = here.y + step * here.tangent
        # The last step's cubic predicts better than the tangent, unless that step passed a corner.
        last = np.linalg.norm(here.y - before.y)
        is_bent = last > step / 3 and before.tangent @ here.tangent > STRAIGHT
        node = curve.corrected(between(before, here, 1 + step / last) if is_bent else guess, here.tangent)
        is_smooth = node and _is_smooth(here, node) and np.linalg.norm(node.y - guess) < step / 5
        # A turn that no short step resolves is a corner.
        is_corner = node and step < SHORTEST and np.linalg.norm(node.y - guess) < BRACKET / 2
        events = _events(curve, here, node) if node and (is_smooth or is_corner) else None
        if node is None or events is None:
            step /= 3
            continue
        if len(nodes) > 8 and node.tangent @ first.tangent > 0.5 and lies_on(curve, first.y, [here, node]):
            return [*nodes, *(_events(curve, here, first) or ()), replace(first, event="loop")]
        nodes += [*events, node]
        before, step = here, step * (2 if node.tangent @ here.tangent > 0.99 else 1)
    return [*nodes[:-1], replace(nodes[-1], event="lost")]


def follow(curve: Curve, seed: Node) -> list[Node]:
    """The whole branch through a root. Its first and last nodes have an event."""
    ahead = _onward(curve, seed)
    if ahead[-1].event == "loop":
        return [ahead[-1], *ahead[1:]]
    behind = [node.turned() for node in reversed(_onward(curve, seed.turned()))]
    return [*behind, *ahead[1:]] if len(behind) > 1 and len(ahead) > 1 else max(behind, ahead, key=len)


def offshoots(curve: Curve, branch: Sequence[Node]) -> Iterator[Node]:
    """Roots on the other branches that pass through its bifurcations."""
    for node in branch:
        if node.event in ("branching", "apex"):
            plane = np.linalg.svd(node.matrix)[2][-2:]
            first, second = plane @ node.tangent
            normal = np.array([-second, first]) @ plane / np.hypot(first, second)
            for way in (normal, -normal):
                tries = (curve.corrected(node.y + distance * way, way) for distance in (3e-2, 1e-3))
                if found := next(filter(None, tries), None):
                    yield found
