"""The verdict on a claim with a covariance that has no value: it is about every covariance."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps

import sympy as sp

from resolvent.claims.covariance_trials import Trial, Values, trials, typed_covariances
from resolvent.claims.effort import Effort
from resolvent.derive.language import matrices as m
from resolvent.derive.language import work
from resolvent.derive.language.claims import Link
from resolvent.derive.language.covariances import CovarianceValue
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import Covariance
from resolvent.derive.language.model import Model
from resolvent.derive.language.printing import text
from resolvent.derive.proofs.finding import Finding
from resolvent.derive.proofs.question import needed_part

Decide = Callable[[Model, Link, Sequence[sp.Rel], Effort], Finding]
# The most work for the full search at a generic covariance, and at any other.
GENERIC_WORK, OTHER_WORK = 8, 2.5
# Fewer trials than this confirm nothing, unless no more were to be made.
ENOUGH = 6


def covariances_of(model: Model, formulas: sp.Basic) -> list[CovarianceValue]:
    """Those that the formulas hold, themselves or through the system."""
    if not model.covariances:
        return []
    return model.covariances_in(sp.Tuple(formulas, *needed_part(model, formulas).determining))


def needed_inverses(model: Model, formulas: sp.Basic) -> tuple[str, ...]:
    """What must be invertible for the formulas to have a value, if a singular covariance may not be."""
    whole = sp.Tuple(formulas, *needed_part(model, formulas).determining)
    found: list[m.Matrix] = []
    for matrix in (node.matrix for node in sp.ordered(whole.atoms(m.Inverse, m.LogDeterminant))):
        terms = [m.unscaled(term)[1] for term in m.terms(m.unscaled(matrix)[1])]
        if matrix.has(Covariance) and not any(isinstance(term, m.Identity) for term in terms):
            factors = (m.unscaled(x)[1] for x in m.factors(terms[0]) if len(terms) == 1)
            bare = (x.matrix if isinstance(x, m.SquareRoot | m.Transposed) else x for x in factors)
            found += [x for x in bare if isinstance(x, Covariance) and x.shape == matrix.shape] or [matrix]
    return tuple(dict.fromkeys(f"{text(matrix)} is invertible" for matrix in found))


class Attempts:
    """The trials of one comparison, and what each has shown. A later finding replaces an earlier one."""

    def __init__(self, values: Sequence[CovarianceValue], effort: Effort, more: int = 0) -> None:
        self.free, self.effort = [value for value in values if not value.is_given], effort
        self.trials = list(
            trials(self.free, [value for value in values if value.is_given], effort.seed, more)
        )
        self.found: dict[int, Finding] = {}
        self.begun: set[int] = set()

    @property
    def subject(self) -> str:
        return " and ".join(value.name for value in self.free)

    def run(
        self,
        decide: Callable[[Values, Effort], Finding | None],
        which: Callable[[int, Trial], bool],
        most: float,
        fraction: float,
    ) -> Finding | None:
        """Decide these trials, with `most` work each, and that fraction of what is left in all.

        A refutation ends them. `decide` gives None if the work ran out before it saw a point.
        """
        chosen = [(k, trial) for k, trial in enumerate(self.trials) if which(k, trial)]
        whole = self.effort.share(fraction)
        for place, (k, (values, _)) in enumerate(chosen):
            share = whole.share(min(0.9, 2 / (len(chosen) - place)))
            share = replace(share, deadline=min(share.deadline, work.done() + most * share.scale))
            try:
                found = self.effort.attempt(partial(decide, values, share), 0.8, 3 * most + 1)
            except InputError as error:
                found = Finding("undecided", str(error))
            self.begun.add(k)
            if found is None:
                continue
            points = tuple(replace(c, functions={**c.functions, **values}) for c in found.checkpoints)
            self.found[k] = replace(found, checkpoints=points)
            if found.verdict == "refuted":
                return self.found[k].naming(typed_covariances(values))
        return None

    def held(self) -> list[tuple[Trial, Finding]]:
        """The generic trial comes first, then the dense ones."""
        pairs = [(self.trials[k], found) for k, found in self.found.items() if found.verdict != "undecided"]
        return sorted(pairs, key=lambda p: (not p[0].is_generic, -max(v.order for v in p[0].values.values())))

    def with_checkpoints(self, finding: Finding) -> Finding:
        """The second route goes to a few of the trials, and to the points that any has left open."""
        held = [found for trial, found in self.held()]
        points = [c for found in held[:2] for c in [c for c in found.checkpoints if c.values][:2]]
        points += [c for found in held for c in found.checkpoints if c.is_open][:8]
        where = tuple(c for c in held[0].where if all(c in found.where for found in held))
        return replace(finding, checkpoints=tuple(points), reading=held[0].reading, where=where)

    def summary(self) -> Finding:
        """Without a proof. It takes the generic trial, and that no other leaves a doubt."""
        held = self.held()
        doubts = [k for k, found in self.found.items() if found.verdict == "undecided" and not found.is_void]
        advice = f"To ask about one covariance, pin it, as in {self.free[0].name}=@FILE."
        told = f"It holds for {len(held)} of {len(self.found)} trials of {self.subject}"
        if doubts:
            doubt = self.found[doubts[0]].naming(typed_covariances(self.trials[doubts[0]].values))
            # A tie is where a strict inequality may have become an equality.
            return Finding("undecided", f"{told}. {doubt.evidence} {advice}", checkpoints=doubt.checkpoints)
        is_seen = any(self.trials[k].is_generic for k in self.found)
        if self.begun - set(self.found) and (len(self.found) < min(ENOUGH, len(self.begun)) or not is_seen):
            return Finding("undecided", f"{told}, and the work ran out for the rest. Raise --timeout.")
        if not held or not held[0][0].is_generic:
            fits = any(trial.is_generic for trial in self.trials)
            cause = "It has no value for a generic one" if fits else "No generic one fits the given values"
            return Finding("undecided", f"{told}. {cause}. {advice}", is_void=not held)
        is_turned = any(value.is_dense for value in held[0][0].values.values())
        evidence = told + ", and is undefined for the rest" * (len(held) < len(self.found))
        evidence += f". For a generic {'set that does not commute' if is_turned else 'one'}: "
        ending = " No proof for every covariance was found."
        return self.with_checkpoints(Finding("confirmed", evidence + held[0][1].evidence + ending))


def for_every_covariance(most: int) -> Callable[[Decide], Decide]:
    """Makes a means that needs values try the generic covariance, and others up to `most` in all."""

    def decorated(decide: Decide) -> Decide:
        @wraps(decide)
        def decided(model: Model, link: Link, given: Sequence[sp.Rel], effort: Effort) -> Finding:
            values = covariances_of(model, sp.Tuple(*link.sides, *given))
            if all(value.is_given for value in values):
                return decide(model, link, given, effort)

            def with_values(values: Values, share: Effort) -> Finding:
                return decide(replace(model, covariances={**model.covariances, **values}), link, given, share)

            attempts = Attempts(values, effort)
            places = range(len(attempts.trials))
            singular = [k for k in places if 0 < attempts.trials[k].nullity < 1]
            thinnest = sorted(singular, key=lambda k: attempts.trials[k].nullity)[-1:]
            spread = [*dict.fromkeys([1, *singular[:1], 2, *thinnest, *places[-1:], *places[5::3]])][
                : most - 1
            ]
            found = attempts.run(with_values, lambda k, t: t.is_generic or k in spread, 2 * GENERIC_WORK, 1)
            return found or attempts.summary()

        return decided

    return decorated
