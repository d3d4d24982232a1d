"""A statement, and the declarations that it is drawn with."""

import random
import re
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

Option = TypeVar("Option")
# Increasing functions that vanish at 0, with their derivatives.
WARPS = (("sinh(U)", "cosh(U)"), ("expm1(U)", "exp(U)"), ("U^3 + U", "3*U^2 + 1"))
DOMAINS = {"real": "real", ">": "({}, inf)", ">=": "[{}, inf)", "<=": "(-inf, {}]"}
NAMED = {"(0, inf)": "positive", "[0, inf)": "nonnegative", "(-inf, 0]": "nonpositive"}


class Statement(NamedTuple):
    left: str
    relation: str  # =, !=, < or <=
    right: str
    true: bool
    alone: bool = (
        False  # No arithmetic applies: a side is infinite, a matrix, an O(...), or about finite sizes.
    )


class Argument(NamedTuple):
    """An increasing function `text` of the parameter `name`, which vanishes at `zero`."""

    name: str
    text: str
    slope: str
    zero: Fraction


def fill(template: str, u: object = "U", **others: object) -> str:
    """The template with `u` in place of U, and likewise for the other capitals."""
    parts = {"U": u, **others}
    return re.sub(r"(?<![\w.])[A-Z]\b", lambda m: f"({parts[m[0]]})" if m[0] in parts else m[0], template)


@dataclass
class Scene:
    """The file around a claim.

    A false statement fails at `point`, and a true one is defined there. The variable of a limit has a value
    so near its goal that the limit shows. `free` lists the parameters that another term may share.
    """

    rng: random.Random
    sections: dict[str, dict[str, Any]] = field(default_factory=dict)
    given: list[str] = field(default_factory=list)
    point: dict[str, str] = field(default_factory=dict)
    free: list[str] = field(default_factory=list)

    def pick(self, *options: Option) -> Option:
        return self.rng.choice(options)

    def chance(self, probability: float = 0.5) -> bool:
        return self.rng.random() < probability

    def number(self) -> Fraction:
        return Fraction(self.pick(1, 2, 2, 3, 4, 6), 2)

    def declare(self, section: str, **entries: object) -> None:
        self.sections.setdefault(section, {}).update(entries)

    def parameter(self, names: str, domain: str, value: object, free: bool = True) -> str:
        """Declares one of the names that is not yet taken."""
        name = self.pick(*names.split())
        while name in self.point:
            name += "1"
        self.declare("parameters", **{name: NAMED.get(domain, domain)})
        self.point[name] = str(value)
        self.free += [name] * free
        return name

    def argument(self, side: str, linear: bool = False, names: str = "x y t a") -> Argument:
        """A new parameter that lies on that `side` of the argument's zero, with its point off the zero."""
        zero = self.pick(0, 0, 0, 1, -1) * self.number()
        name = self.parameter(
            names, DOMAINS[side].format(zero), zero + Fraction(-1 if side == "<=" else 1, 4)
        )
        k = self.pick(1, 1, 1, 2, 3)
        form, slope = (f"{k}*U", str(k)) if linear or self.chance(0.75) else self.pick(*WARPS)
        return Argument(name, fill(form, f"{name} - ({zero})"), fill(slope, f"{name} - ({zero})"), zero)

    def move(self, u: Argument, offset: Fraction | int = 0) -> None:
        """Puts the point at that distance from the argument's zero."""
        self.point[u.name] = str(u.zero + offset)
