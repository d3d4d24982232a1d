"""The branches along one parameter, cut into arcs of one stability, and the transitions between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
import sympy as sp
from flint import acb, ctx

from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.evaluation.branches.curve import LENGTH, Curve, Node, Span, between
from resolvent.evaluation.branches.family import SPACING, Family
from resolvent.evaluation.branches.following import BRACKET, follow, lies_on, offshoots
from resolvent.evaluation.branches.seeds import seeds
from resolvent.reading.axes import Array

# At how many values the roots are searched for: without means, and with them.
SEARCHES = (33, 9)
MOST_BRANCHES = 100
# Two events are at one value of the parameter, or at one root, if their coordinates are this close.
SAME_VALUE, SAME_ROOT = 1e-8, 1e-3
TRANSITIONS = ("fold", "corner", "branching", "apex", "flip", "spiral", "cone")
_NOT_SIMPLE = "Some roots are multiple or not isolated all along, and were not followed."


@dataclass(frozen=True, eq=False)
class Arc:
    """Admissible roots of one stability, along which the parameter increases."""

    curve: Curve
    nodes: Sequence[Node]
    stable: bool | None

    @property
    def ends(self) -> tuple[Node, Node]:
        return self.nodes[0], self.nodes[-1]

    @cached_property
    def path(self) -> Array:
        """Coordinates close to the arc, and close together."""
        shares = (1 - np.cos(np.linspace(0, np.pi, 24, endpoint=False))) / 2
        return np.vstack([*(between(a, b, shares) for a, b in pairwise(self.nodes)), self.nodes[-1].y])

    def covers(self, s: Array) -> Array:
        return np.array((self.nodes[0].y[-1] - 1e-12 <= s) & (s <= self.nodes[-1].y[-1] + 1e-12))

    def near(self, s: Array) -> Array:
        """Rough coordinates at these places of the sweep."""
        return np.column_stack([*(np.interp(s, self.path[:, -1], u) for u in self.path.T[:-1]), s])

    def unknowns(self, s: Array) -> Array:
        y = self.near(s)
        x, is_inner = self.curve.unknowns(y), (self.nodes[0].y[-1] < s) & (s < self.nodes[-1].y[-1])
        x[is_inner] = self.curve.polished(y[is_inner])
        return x


@dataclass(frozen=True, eq=False)
class Event:
    """`cause` is a node's event, or contact or crossing. A crossing has two roots, by rising parameter."""

    cause: str
    place: float
    roots: tuple[Array, ...]
    # How far rounding may have moved the place.
    blur: float = 0

    @property
    def kind(self) -> str:
        return {"fold": "fold", "corner": "fold", "crossing": "crossing"}.get(self.cause, "bifurcation")


@dataclass(frozen=True)
class Diagram:
    family: Family
    span: Span
    arcs: Sequence[Arc]
    events: Sequence[Event]
    # Where branches stop with no transition.
    loose_ends: Sequence[Event]
    # Why branches may be missing, beyond the limits of any search.
    doubts: Sequence[str]

    @property
    def is_followed(self) -> bool:
        """Whether every branch that was met could be followed to its ends."""
        return not self.doubts and all(end.cause != "lost" for end in self.loose_ends)

    def value(self, event: Event) -> float:
        return float(self.span.value(np.array(event.place)))


def _is_on_open_end(arc: Arc) -> bool:
    """Whether the arc lies on an end that the domain leaves out, and is not just within rounding of it."""
    family, middle = arc.curve.family, arc.nodes[len(arc.nodes) // 2].y
    x = arc.curve.unknowns(np.array([node.y for node in arc.nodes]))
    walls = {wall[:2] for wall in family.compiled.walls}
    ends = [(side, end) for side, end in family.compiled.ends.items() if side not in walls]
    if not any(np.abs(x[:, i] - end).max() < 1e-12 for (i, _), (end, is_closed) in ends if not is_closed):
        return False
    problem = family.compiled.subject.at(family.point(sp.Rational(float(arc.curve.parameter(middle)))))
    try:
        with ctx.workprec(64):
            root = problem.root_near([acb(v) for v in arc.curve.unknowns(middle).tolist()], ctx.prec)
            return root is None or problem.admit(root) is None
    except (UndefinedError, PrecisionError):
        return True


def _arcs(curve: Curve, branch: list[Node]) -> Iterator[Arc]:
    cuts = sorted({0, len(branch) - 1, *(k for k, node in enumerate(branch) if node.event)})
    for first, last in pairwise(cuts):
        nodes = branch[first : last + 1]
        # The node of an event carries the values from before it.
        inner = nodes[1:-1] or [
            curve.corrected(between(nodes[0], nodes[1], 0.5), nodes[0].tangent) or nodes[-1]
        ]
        margin, slack = np.median([[node.margin, node.slack] for node in inner], axis=0)
        width = nodes[-1].y[-1] - nodes[0].y[-1]
        if slack > 0 and abs(width) > 1e-11 and np.linalg.norm(nodes[-1].y - nodes[0].y) > 1e-5:
            nodes = nodes if width > 0 else [node.turned() for node in reversed(nodes)]
            arc = Arc(curve, nodes, bool(margin > 0) if abs(margin) > 1e-13 else None)
            if not _is_on_open_end(arc):
                yield arc


def _branches(curve: Curve, starts: Array, doubts: set[str]) -> list[list[Node]]:
    branches: list[list[Node]] = []
    blurred: list[list[Node]] = []
    pending: list[Node | Array] = [*starts[np.argsort(-np.abs(starts[:, -1] - LENGTH / 2))]]
    along = np.eye(starts.shape[1])[-1]
    while pending:
        seed = pending.pop()
        y = seed.y if isinstance(seed, Node) else seed
        if any(lies_on(curve, y, branch) for branch in branches):
            continue
        if len(branches) == MOST_BRANCHES:
            doubts.add(f"Only {MOST_BRANCHES} branches were followed. Narrow the unknowns' domains.")
            break
        if (node := seed if isinstance(seed, Node) else curve.corrected(y, along, 1e-9)) is None:
            continue
        if _is_degenerate(curve, node):
            # At one value of the parameter it is a bifurcation, which other seeds lead to.
            beside = curve.corrected(y + along * np.copysign(1e-2, LENGTH / 2 - y[-1]), along)
            if beside and _is_degenerate(curve, beside):
                doubts.add(_NOT_SIMPLE)
            continue
        branches.append(branch := follow(curve, node))
        if sum(x.event in TRANSITIONS for x in branch) > 3:
            # Along roots that are not simple, rounding makes events.
            plain = [x for x in branch if not x.event]
            if np.mean([_is_degenerate(curve, x) for x in plain[:: len(plain) // 7 + 1]]) > 0.5:
                doubts.add(_NOT_SIMPLE)
                blurred.append(branch)
                continue
        pending[:0] = offshoots(curve, branch)
    return [branch for branch in branches if branch not in blurred]


def _is_degenerate(curve: Curve, node: Node) -> bool:
    """Whether the Jacobian is singular, or so much nearer to it than close by that the root is a blur."""
    rows = node.matrix / (np.abs(node.matrix).max(axis=1, keepdims=True) + 1e-300)
    columns = rows[:, :-1] / (np.abs(rows[:, :-1]).max(axis=0) + 1e-300)
    offset = np.append(1e-5 * np.cos(np.arange(len(rows))), 0)
    around = node.y + np.outer([1, -1], offset)
    around = np.where((around < curve.low) | (around > curve.high), around[::-1], around)
    nearby = np.linalg.det(curve.family.sample(curve.unknowns(around), curve.parameter(around)).slopes)
    is_blur = (np.abs(nearby) > 3 * abs(node.determinant)).all()
    return bool(is_blur or np.linalg.svd(columns, compute_uv=False)[-1] < 1e-11)


def _meets(a: Node, b: Node, tolerance: float = 1e-5) -> bool:
    """The roots may be further apart than the parameters, as an upright branch stops short of an end."""
    return bool(abs(a.y[-1] - b.y[-1]) < tolerance and np.linalg.norm(a.y - b.y) < 20 * SAME_ROOT)


def _is_in_rounding(arc: Arc, end: Node) -> bool:
    """Whether the arc creeps up to a singular edge, so that it may only seem to pass it."""
    least = min(np.abs(node.eigenvalues).max() for node in arc.nodes)
    return end.event in ("domain", "edge") and np.abs(end.eigenvalues).max() > 1e8 * min(least, 1)


def _events(arcs: Sequence[Arc], marked: Sequence[tuple[Curve, Node]]) -> tuple[list[Event], list[Event]]:
    """The transitions that touch an arc, and the arcs' other ends."""
    ends = [(arc, side, node) for arc in arcs for side, node in enumerate(arc.ends)]
    found: list[tuple[Curve, Node]] = []
    # Each branch through a bifurcation shows it. The one that is least upright shows it best.
    for curve, node in sorted(marked, key=lambda x: (x[1].event != "branching", -abs(x[1].tangent[-1]))):
        nearness = 1e-7 if node.event == "fold" else 1e-5
        is_known = any(x.event in ("branching", "apex") and _meets(node, x, nearness) for _, x in found)
        if not is_known and any(_meets(node, end) for *_, end in ends):
            found.append((curve, node))
    loose = [
        (arc, side, node)
        for arc, side, node in ends
        if node.event not in ("sweep", "loop") and not any(_meets(node, other) for _, other in found)
    ]
    joined = set()
    for (arc, side, node), (other, other_side, end) in combinations(loose, 2):
        if arc is not other and _meets(node, end):
            joined |= {node, end}
            if side == other_side or arc.curve.family.held != other.curve.family.held:
                exact = end if end.event == "edge" else node
                found.append((arc.curve, replace(exact, event="corner" if side == other_side else "contact")))

    def event(curve: Curve, node: Node) -> Event:
        # Where branches meet, an unknown is known only to the width of the bracket.
        y = np.where(np.abs(node.y) < BRACKET, 0, node.y)
        x = curve.unknowns(y)
        # A limit on an end that needed close points is less sharp.
        is_rough = curve.family.compiled.equations.spacing < SPACING and curve.family.inward(x).any()
        return Event(node.event, float(node.y[-1]), (x,), 1e-9 * is_rough)

    stops = [
        event(arc.curve, replace(node, event="lost") if _is_in_rounding(arc, node) else node)
        for arc, _, node in loose
        if node not in joined
        and not (node.event == "domain" and abs(node.y[-1] - LENGTH / 2) > LENGTH / 2 - 1e-6)
    ]
    return [event(*pair) for pair in found], stops


def distinct(events: Sequence[Event]) -> list[Event]:
    """In order, and each once. Of symmetric twins, the one with the largest unknowns stays."""
    kept: list[Event] = []
    for event in sorted(events, key=lambda event: (event.cause == "apex", *-event.roots[0].round(6))):
        if not any(x.kind == event.kind and abs(x.place - event.place) < SAME_VALUE for x in kept):
            kept.append(event)
    return sorted(kept, key=lambda event: event.place)


def searched_at(family: Family, span: Span) -> Array:
    """Uneven values, since transitions favour round ones. From 0, a branch may live only at tiny ones."""
    count = SEARCHES[family.compiled.is_costly]
    shares = np.clip((np.arange(count) - 0.0732 * np.sin(np.arange(count))) / (count - 1), 2e-4, 1 - 2e-4)
    tiny = [3e-8, 3e-6] if span.low == 0 and not family.compiled.is_costly else []
    return span.value(LENGTH * np.append(tiny, shares))


@np.errstate(all="ignore")
def diagram_of(family: Family, span: Span) -> Diagram:
    """Every branch through a root that is found, and every branch that meets one of those."""
    found = []
    for face in family.faces():
        x, p = seeds(face, searched_at(family, span))
        kept = face.sample(x, p).pressure > 1e-10 if face.held and len(x) else slice(None)
        found.append((face, x[kept], p[kept]))
    typical, values = np.vstack([x for _, x, _ in found]), np.concatenate([p for *_, p in found])
    arcs: list[Arc] = []
    marked: list[tuple[Curve, Node]] = []
    doubts: set[str] = set()
    for face, x, p in found:
        curve = Curve(face, span, typical, values)
        for branch in _branches(curve, curve.coordinates(x, p), doubts):
            arcs += _arcs(curve, branch)
            marked += [(curve, node) for node in branch if node.event in TRANSITIONS]
    arcs.sort(key=lambda arc: tuple(-arc.path[len(arc.path) // 2]))
    events, loose_ends = _events(arcs, marked)
    return Diagram(family, span, arcs, distinct(events), loose_ends, sorted(doubts))
