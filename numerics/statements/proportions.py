"""Whole dimensions for sizes in given proportions."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from math import floor, gcd, lcm
from typing import Any

from resolvent.numerics.covariances import Given, Joint
from resolvent.numerics.ensembles import kind_named
from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.nodes import Node

# The real value of a formula at the point, with these values for the sizes.
Number = Callable[[Node, Mapping[str, float]], complex]


def weights_of(node: Node) -> Sequence[Node]:
    """The shares into which a declared matrix splits its rows. Most nodes have none."""
    return kind_named(node.data[0]).weights(node.parts[2:]) if node.head == "matrix" else ()


def value_of(node: Node) -> Node | None:
    """The law or the `given` of a covariance that has a value."""
    return node.parts[-1] if node.head == "matrix" and node.parts[-1].head in ("law", "given") else None


class Proportions:
    """The sizes that `subject` uses, at a point. A `scale` is the dimension of the least of them."""

    def __init__(self, subject: Node, sizes: Mapping[str, Node], number: Number) -> None:
        def rational(formula: Node, at: Mapping[str, float] | None = None) -> Fraction:
            value = complex(number(formula, at or {}))
            if value.imag or not 0 <= value.real < float("inf"):
                raise UnsupportedError("a proportion is not a finite nonnegative number here")
            # A float64 such as 0.1 stands for the simple fraction next to it.
            return Fraction(value.real).limit_denominator(10**9)

        given = {size: rational(sizes[size]) for size in sorted(subject.free & sizes.keys())}
        self.least = min(given.values(), default=Fraction(1))
        if not self.least:
            raise UnsupportedError("a size has the proportion 0")
        self.ratios = {size: value / self.least for size, value in given.items()}
        # What each size must be a multiple of, for its fractions and its blocks to be whole.
        self.units = dict.fromkeys(given, 1)
        # Where each value of a diagonal ends, as a share of it; and how many of each size it spans.
        self.ends: dict[str, tuple[list[Fraction], dict[str, Fraction]]] = {}
        # These settle dimensions, so the same random numbers cannot be used at two of their values.
        self.setters = {name for size in given for name in sizes[size].free}
        members: dict[tuple[Any, ...], dict[str, Given]] = {}
        none, self.has_vectors = dict.fromkeys(given, 0.0), False
        for matrix in (node for node in subject.walk() if node.head in ("matrix", "identity")):
            kind, name = matrix.data or (None, "I")
            order = kind_named(kind).blocks(matrix.parts[2:]) if kind else 1
            for side in matrix.parts[:2]:
                if missing := side.free - given.keys():
                    raise UnsupportedError(f"the size {min(missing)} has no proportion")
                fixed = rational(side, none)
                self.has_vectors |= not side.free
                shares = {size: rational(side, {**none, size: 1}) - fixed for size in side.free}
                self.units |= {
                    s: lcm(self.units[s], (share / order).denominator) for s, share in shares.items()
                }
                if fixed % order:
                    raise UnsupportedError(f"the blocks of {name} cannot have equal whole sizes")
            if weights := weights_of(matrix):
                totals = (Node("add", None, tuple(weights[:k])) for k in range(1, len(weights)))
                self.ends[name] = list(map(rational, totals)), shares
                self.setters.update(*(weight.free for weight in weights))
            if (value := value_of(matrix)) and value.head == "given":
                members.setdefault(tuple(sorted(shares.items())), {})[name] = value.data
        # Each covariance with the others of its size, and how many rows that has for each unit of the scale.
        self.joints = {name: joint for joint in map(Joint, members.values()) for name in joint.members}
        self.rows = {
            self.joints[min(group)]: Fraction(sum(share * self.ratios[size] for size, share in shares))
            for shares, group in members.items()
        }

    def fitted(self, step: int | Fraction) -> Fraction:
        """The factor by which every size must grow for dense covariances to fit at multiples of the step."""
        counts = [rows * step / joint.unit for joint, rows in self.rows.items() if joint.unit > 1]
        if not counts:
            return Fraction(1)
        common = Fraction(gcd(*(x.numerator for x in counts)), lcm(*(x.denominator for x in counts)))
        return max(1, round(common)) / common

    @property
    def least_scale(self) -> int:
        """The first at which each dense covariance fits, near enough."""
        return max(1, round(self.fitted(1)))

    def step(self, most: int) -> int:
        """A scale of at most `most`, whose multiples make as many dimensions whole as possible."""
        wishes = [
            self.ratios[size] / self.units[size] for size in sorted(self.ratios, key=self.ratios.__getitem__)
        ]
        for ends, shares in self.ends.values():
            wishes += [end * sum(share * self.ratios[s] for s, share in shares.items()) for end in ends]
        wishes += [rows / joint.order for joint, rows in self.rows.items()]
        step = 1
        for wish in wishes:
            step = lcm(step, wish.denominator) if lcm(step, wish.denominator) <= most else step
        return max(step, self.least_scale)


class Dimensions:
    """The dimensions at multiples of `step`. Those that are not always whole are rounded at random."""

    def __init__(self, proportions: Proportions, step: int | Fraction) -> None:
        self.factor = proportions.fitted(step)
        units, ratios = proportions.units, {size: x * self.factor for size, x in proportions.ratios.items()}
        whole = {size: (ratio * step / units[size]).denominator == 1 for size, ratio in ratios.items()}
        self._sizes = {size: (float(ratios[size] / units[size]), units[size], whole[size]) for size in ratios}
        # Each size is a multiple of this, whatever the rounding.
        grain = {size: ratios[size] * step if whole[size] else units[size] for size in ratios}
        self._ends = {
            name: [
                (float(end), all((end * k * grain[s]).denominator == 1 for s, k in shares.items()))
                for end in ends
            ]
            for name, (ends, shares) in proportions.ends.items()
        }
        self.rounds = not all([*whole.values(), *(w for ends in self._ends.values() for _, w in ends)])

    def sizes(self, scale: int | Fraction, shift: float) -> dict[str, int]:
        return {
            size: unit * max(1, floor(ratio * scale + (0.5 if whole else shift)))
            for size, (ratio, unit, whole) in self._sizes.items()
        }

    def ends(self, name: str, n: int, shift: float) -> list[float]:
        """Where the parts of a size end, before rounding down. One shift keeps equal ends equal."""
        return [end * n + (0.5 if whole else shift) for end, whole in self._ends[name]]
