"""Checking values by the second route, which evaluates the outputs as they were written."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from flint import acb

from resolvent.checks.simulation import SECOND_LOOK, moderately
from resolvent.checks.statement import Written, exact_values, holds_matrices
from resolvent.derive.backends.balls.digits import exact_middle
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.model import Model, Point
from resolvent.derive.language.points import describe
from resolvent.derive.proofs.readings import shown
from resolvent.numerics.errors import ConvergenceError, NoValueError, UnsupportedError
from resolvent.numerics.statements.functions import inexact
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.opinions import Opinion, opinion
from resolvent.numerics.statements.simulation import LIGHT, VISIBLE

# The second route's work for one output at one point, and how many points of a sweep are simulated.
WORK, SIMULATED = 110_000, 2


class DisagreementError(PrecisionError):
    """The two routes give different values."""


class Signer:
    """Checks a model's values by the second route. `unsigned` says why an output could not be checked.

    If the outputs have `shared` work at each point, `exhausted` lists those for which too little was left.
    """

    def __init__(self, model: Model, simulated: int = SIMULATED, shared: float = math.inf) -> None:
        self.unsigned: dict[str, str] = {}
        self.shared, self.spent, self.exhausted = shared, 0.0, dict[str, None]()
        self.parts: list[tuple[Written, dict[str, Node]]] = []
        self.simulations = simulated
        for part in model.parts:
            try:
                written = Written(part)
                self.parts.append((written, written.outputs()))
            except UnsupportedError as error:
                self.unsigned |= dict.fromkeys(part.outputs, str(error))

    def _simulated(
        self,
        written: Written,
        nodes: Mapping[str, Node],
        point: Point,
        root: Mapping[str, acb],
        claimed: Mapping[str, acb],
    ) -> dict[str, Opinion]:
        if not self.simulations:
            return dict.fromkeys(nodes, Opinion("unsettled", cause=f"only {SIMULATED} points were simulated"))
        derived = np.array([complex(claimed[name]) for name in nodes])
        try:
            simulation = moderately(written, list(nodes.values()), point, root)
            self.simulations -= 1
            limit, is_far = simulation.against(derived, 0, LIGHT, SECOND_LOOK)
        except (UnsupportedError, NoValueError, ConvergenceError) as error:
            return dict.fromkeys(nodes, Opinion("unsettled", cause=str(error)))
        is_sharp = limit.admits(derived) & (limit.margin <= VISIBLE * np.maximum(np.abs(derived), 0.2))
        return {
            name: Opinion(
                "disagrees" if is_far[i] else "agrees" if is_sharp[i] else "unsettled",
                (acb(complex(limit.value[i])),),
                "the simulation is too coarse to tell",
            )
            for i, name in enumerate(nodes)
        }

    def check(self, point: Point, balls: Mapping[str, acb], root: Mapping[str, acb]) -> None:
        """Raises if the routes disagree."""
        self.spent = 0.0
        at = f" at {describe(point)}" * bool(point)
        for written, nodes in self.parts:
            outputs = {name: node for name, node in nodes.items() if name in balls}
            model, names = written.model, {p.name for p in written.model.parameters}
            supplied = {name: exact_middle(balls[name]) for name in names - set(point) if name in balls}
            own = {name: x for name, x in {**point, **supplied}.items() if name in names}
            finite = {name: node for name, node in outputs.items() if balls[name].is_finite()}
            random = {name: node for name, node in finite.items() if holds_matrices(node, model)}
            found = self._simulated(written, random, own, root, balls) if random else {}
            for name in (name for name in finite if name not in random):
                route = written.route(
                    budget := min(WORK, self.shared - self.spent), own, [model.output_trees()[name]]
                )
                looks = route.looks([finite[name]], partial(exact_values, own), root)
                found[name] = opinion(looks, [balls[name]])
                self.spent += budget - route.budget
                if route.budget <= 0 and found[name].status == "unsettled":
                    self.exhausted[name] = None
            for name in outputs:
                verdict = found.get(name, Opinion("unsettled", cause="it is infinite"))
                self._note(model, name, verdict, balls[name], at)

    def _note(self, model: Model, name: str, found: Opinion, ball: acb, at: str) -> None:
        subject = f"{model.origin or model.name}, [outputs] {name}"
        if found.status == "undefined":
            raise UndefinedError(f"{subject}: as it is written it has no value{at}, since {found.cause}.")
        if found.status == "disagrees":
            stated = shown(acb(inexact(found.values[0])), 10)
            raise DisagreementError(
                f"{subject}: two routes disagree{at}, so the value is withheld. The derivation gives "
                f"{shown(ball, 10)}, and the statement as written gives {stated}."
            )
        if found.status != "agrees":
            self.unsigned.setdefault(name, found.cause)
