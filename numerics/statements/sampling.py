"""Plain Monte Carlo of the integrands as written, with the jackknife's standard error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.monte_carlo import BATCHES, jackknife_error, jackknife_means
from resolvent.numerics.statements.arrays import Arrays, hoisted
from resolvent.numerics.statements.integrands import carried_out, depth, slope
from resolvent.numerics.statements.laws import RARE, Source, law_of
from resolvent.numerics.statements.nodes import Node, fresh

# The value of a formula at the point.
Number = Callable[[Node], Any]

DRAWS = 2**17
# When each draw needs a quadrature of its own, and when it needs a sum.
NESTED_DRAWS, SUMMED_DRAWS = 2**12, 2**15


def _is_random(node: Node) -> bool:
    return node.head == "mean" and law_of(node).draw is not None


def random_means(quantity: Node) -> list[Node]:
    """The means that are sampled. Quadrature takes those in a sum, an integral, a subs or a recursion."""
    return list(filter(_is_random, quantity.outermost("mean", "subs", "recursion")))


def _draws(mean: Node, number: Number, rng: np.random.Generator) -> Any:
    """Independent values of the integrand. Means directly inside one another are drawn together."""
    layers, bound = [mean], set(mean.data[0])
    while _is_random(inner := layers[-1].parts[0]) and inner.parts[1].free.isdisjoint(bound):
        layers.append(inner)
        bound.update(inner.data[0])
    body, constants = hoisted(carried_out(inner, bound), bound)
    count = NESTED_DRAWS if depth(body) else SUMMED_DRAWS if "series" in body.heads else DRAWS
    values = {name: np.asarray(number(part)) for name, part in constants.items()}
    rare = []
    for layer in layers:
        (variables,), source = layer.data, Source(layer.parts[1], number)
        values |= zip(variables, source.draw(rng, (len(variables), count)), strict=True)
        if source.far:
            rare += [{variables[0]: np.asarray(side * source.far)} for side in (1, -1)]
    formula = Arrays().formula(body)
    sample = np.broadcast_to(formula(values) + 0.0, count)
    # An infinite variance can lie in a tail that no sample reaches, and then the sample mean is biased.
    if not all(np.mean(np.abs(formula(values | draw)) ** 2) * RARE <= sample.var() / 100 for draw in rare):
        raise UnsupportedError("an integrand's variance is infinite, or lies too far in the tails")
    return sample


def _under_the_means(node: Node) -> Node | None:
    """A derivative of means, as means of derivatives."""
    if node.head != "diff" or "mean" not in node.heads:
        return None
    if not node.heads.isdisjoint(("subs", "recursion")):
        raise UnsupportedError("the derivative goes through a subs or a recursion")
    body, x = node.parts[0].rewritten(_under_the_means), node.data
    names = {mean: fresh("mean") for mean in body.outermost("mean")}
    plain = body.rewritten(names.get)
    total = slope(plain, x, plain.free | {x})
    for mean, name in names.items():
        if x in mean.parts[1].free:
            raise UnsupportedError("the derivative moves a law")
        change = slope(carried_out(mean.parts[0], {*mean.data[0], x}), x, mean.parts[0].free | {x})
        total += slope(plain, name.data, plain.free) * Node("mean", mean.data, (change, mean.parts[1]))
    return total.substituted({name.data: mean for mean, name in names.items()})


def estimate(quantity: Node, number: Number, rng: np.random.Generator) -> tuple[Any, float]:
    """The value of `quantity` from samples, and its standard error. Its derivatives are partial ones."""
    quantity = quantity.rewritten(_under_the_means)
    names = {mean: fresh("mean") for mean in random_means(quantity)}
    means = {name.data: jackknife_means(_draws(mean, number, rng)) for mean, name in names.items()}
    if any(mean is None for mean in means.values()):
        raise UnsupportedError("an integrand's variance is zero, infinite or due to a few rare draws")
    # A mean inside another node may be the same formula at other values.
    sampled = quantity.rewritten(
        lambda n: names.get(n, n) if n.head in ("mean", "subs", "recursion") else None
    )
    outer, constants = hoisted(sampled, set(means))
    estimates = np.atleast_1d(
        Arrays().formula(outer)(means | {n: number(part) for n, part in constants.items()})
    )
    if not np.isfinite(estimates).all() or len(np.unique(estimates)) < BATCHES / 4:
        raise UnsupportedError("float64 cannot resolve the sampling error")
    return estimates[0], jackknife_error(estimates)
