"""Float64 answers first. Ball arithmetic then repairs or explains its failures, and checks its values."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from flint import acb, arb

from resolvent.derive.backends.balls.branch import UnfoundRootError
from resolvent.derive.backends.balls.digits import PreciseValue
from resolvent.derive.backends.balls.newton import Root
from resolvent.derive.backends.balls.traces import obstacle
from resolvent.derive.backends.systems.searching import is_real
from resolvent.derive.kernel.stages import System
from resolvent.derive.language import work
from resolvent.derive.language.errors import (
    InputError,
    PrecisionError,
    ResolventError,
    TimeLimitError,
    WorkLimitError,
)
from resolvent.derive.language.points import describe
from resolvent.derive.language.time_limit import time_limit, work_limit
from resolvent.evaluation.admissible import checked_outputs
from resolvent.evaluation.failures import Failures
from resolvent.evaluation.floating import DISAGREEMENT, SOLVING, Columns, arguments, rows
from resolvent.evaluation.prepared import Prepared
from resolvent.evaluation.results import CAUSES
from resolvent.evaluation.second_route import DisagreementError, Signer
from resolvent.reading.sweep import Sweep

# The work for comparing a model with balls. Where they cannot pick another root, no point is begun after
# the second figure. A later call on the same model has the third.
CHECK_WORK, SPOT_WORK, AGAIN_WORK = 1.3, 0.1, 0.008
# The part of that after which balls give up their own search for a first root, and refine that of float64.
SEARCH_WORK = 0.6
# The work for the points that must be compared: each one, and all those where a start decides the root.
POINT_WORK, CROWDED_WORK = 10, 10
# The work for explaining the failures of one status, and the least that one is charged.
FAILURE_WORK, LEAST_WORK = 1.5, 0.004
# The second route's work for all the outputs, in its own unit, and the most at which later calls use it.
ROUTE_WORK, ROUTE_AGAIN = 110_000, 500


def _coarse_to_fine(points: Any) -> Iterator[int]:
    """The indices of the true entries, in an order whose every beginning is spread over them all."""
    indices = np.flatnonzero(points)
    yield from dict.fromkeys(indices[:1].tolist() + indices[-1:].tolist())
    stride = 1 << len(indices).bit_length()
    while stride > 1:
        yield from indices[stride // 2 : -1 : stride].tolist()
        stride //= 2


class Floats:
    """The outputs over a sweep. Those that have no value are NaN, and `failures` says why."""

    def __init__(self, model: Prepared, sweep: Sweep, timeout: float | None, failures: Failures) -> None:
        self.model, self.sweep, self.timeout, self.failures = model, sweep, timeout, failures
        self.solver, self.known, self.status = model.solver(timeout), arguments(sweep), failures.status
        self.columns: Columns = {}
        self.is_first = model.point_work is None
        # The points whose values balls gave or confirmed, and those where they took the root from float64.
        self.covered = np.zeros(len(sweep), bool)
        self.refined = np.zeros(len(sweep), bool)
        self.obstacle = "within its budget"
        self.signer: Signer | None = None
        self.has_signed = False

    def _at(self, i: int) -> str:
        point = self.sweep.point(i)
        return f" at {describe(point)}" * bool(point)

    def _settle(self, i: int, signs: bool = False) -> bool:
        """Compare point i with balls, which win. True if they disagreed."""
        signer = self._signer() if signs or self.model.is_doubted else None
        with time_limit(self.timeout, f"Ball arithmetic{self._at(i)}"):
            exact = checked_outputs(self.model.problem, self.sweep.point(i), 17, signer=signer)
        self.status[i], self.covered[i] = "ok", True
        self.has_signed |= signer is not None
        return self._take(i, exact)

    def _take(self, i: int, exact: Mapping[str, PreciseValue]) -> bool:
        disagreed = False
        for name, precise in exact.items():
            value, found = complex(precise.text), self.columns[name][i]
            difference = 0 if found == value else abs(found - value) / (abs(value) or 1e-300)
            if not difference <= 1e-13:
                if value.imag:
                    self.columns[name] = self.columns[name].astype(complex, copy=False)
                self.columns[name][i] = value if value.imag else value.real
            disagreed |= bool(difference > DISAGREEMENT)
        return disagreed

    def _signer(self) -> Signer:
        self.signer = self.signer or Signer(self.model.problem.model, simulated=0, shared=ROUTE_WORK)
        return self.signer

    def _repair(self, points: Any, status: str) -> None:
        """Balls find the value or the reason why there is none. Only the reasons count against the budget."""
        is_alone = self.failures.raises or len(self.sweep) == 1
        left, is_bounded = FAILURE_WORK, not is_alone and status != "inaccurate"
        for i in _coarse_to_fine(points):
            start = work.done()
            try:
                with work_limit(POINT_WORK if is_bounded else math.inf):
                    self._settle(i)
            except WorkLimitError:
                return
            except TimeLimitError as error:
                self.failures.add(i, TimeLimitError(f"In float64{self._at(i)}, {CAUSES[status]}. {error}"))
                self.status[i] = "timed_out" if status == "inaccurate" else status
                return
            except ResolventError as error:
                self.failures.add(i, error)
                if (left := left - max(work.done() - start, LEAST_WORK)) <= 0:
                    return

    def _find_poles(self) -> None:
        """A module gives inf both at a pole and where a value is too large."""
        infinite = np.any([np.isinf(column) for column in self.columns.values()], axis=0)
        infinite &= (self.status == "ok") & ~self.covered
        start, has_pole = work.done(), False
        for count, i in enumerate(_coarse_to_fine(infinite)):
            if work.done() - start + count * LEAST_WORK > (FAILURE_WORK if has_pole else SPOT_WORK):
                break
            with self.failures.at(i), suppress(PrecisionError, TimeLimitError), work_limit(POINT_WORK):
                self._settle(i)
            has_pole |= self.status[i] != "ok"
        if has_pole:
            self.status[infinite & (self.status == "ok") & ~self.covered] = "undefined"

    def solve(self, nudges: bool) -> None:
        run = self.solver.run_and_nudge if nudges else self.solver.run
        self.columns, self.status[:] = run(self.known, len(self.sweep), self.timeout)
        found = self.status.copy()
        for status in dict.fromkeys(found[found != "ok"].tolist()):
            if status != "timed_out":
                self._repair(found == status, status)
                continue
            for i in np.flatnonzero(found == status).tolist():
                self.failures.add(i, TimeLimitError(f"{SOLVING}{self._at(i)} {CAUSES[status]}."))
        if not self.model.is_built_in:
            self._find_poles()

    def _compare_at(self, i: int, allowance: float) -> None:
        """A comparison that cannot be made leaves the value. A disagreement repairs or withholds it."""
        model, start = self.model, work.done()
        signs = not self.has_signed and model.route_work <= ROUTE_AGAIN
        try:
            with work_limit(allowance):
                model.has_disagreed |= self._settle(i, signs)
            model.has_agreed = True
        except WorkLimitError:
            pass
        except TimeLimitError:
            self.obstacle = "within the time limit"
        except (InputError, PrecisionError) as error:
            disagrees = isinstance(error, DisagreementError)
            if isinstance(error, UnfoundRootError | PrecisionError) and not disagrees:
                self.obstacle = "as it did not settle"
            else:
                model.has_disagreed = True
                model.is_doubted |= disagrees
                self.failures.add(i, error)
        model.point_work = work.done() - start
        model.route_work = self.signer.spent if self.signer else model.route_work

    def _compare(self, points: Any, enough: float, most: float) -> None:
        """No point is begun after `enough` work, and none goes on beyond `most`.

        Once the model has shown a disagreement, every point is compared, or else withheld.
        """
        start, left = work.done(), FAILURE_WORK
        for count, i in enumerate(_coarse_to_fine(points & ~self.covered & (self.status == "ok"))):
            spent = work.done() - start
            if not self.model.has_disagreed and count and spent + count * 1e-4 > enough:
                return
            is_trial = most == CHECK_WORK and self._refinable and not count
            allowance = SEARCH_WORK if is_trial else max(most - spent, SPOT_WORK)
            self._compare_at(i, POINT_WORK if self.model.has_disagreed else allowance)
            if is_trial and not (self.model.has_disagreed or self.covered[i]):
                return
            if not self.covered[i]:
                left -= max(work.done() - start - spent, LEAST_WORK)
            if self.model.has_disagreed and left <= 0:
                self.status[~self.covered & (self.status == "ok")] = "inaccurate"
                return

    def with_root(self, points: Any) -> Columns:
        """The outputs at these points, with those that only the solver's last kernel has."""
        names, found = sorted({*self.solver.root.values()} - self.columns.keys()), rows(self.columns, points)
        count = len(self.status[points])
        return found | (
            self.solver.run(rows(self.known, points), count, self.timeout, names)[0] if names else {}
        )

    @cached_property
    def _refinable(self) -> list[System]:
        """The open systems, if balls can start from a float64 root of each."""
        systems, own = self.model.open_systems, self.model.problem.kernels[-1].systems
        return systems if all(s in own and is_real(s) and not s.select for s in systems) else []

    def _confirm(self, i: int, centres: Mapping[str, acb]) -> None:
        """Balls refine the float64 root. That may lead them astray, so they can only agree."""
        roots = {s: [centres[self.solver.root[x]] for x in s.symbols] for s in self._refinable}
        near = {system: Root(root, 64, certified=False) for system, root in roots.items()}
        with suppress(ResolventError), time_limit(self.timeout, ""), work_limit(CHECK_WORK - SEARCH_WORK):
            exact = checked_outputs(self.model.problem, self.sweep.point(i), 17, near=near)
            found = {name: complex(value.text) for name, value in exact.items()}
            if all(np.isclose(self.columns[name][i], x, DISAGREEMENT, 0) for name, x in found.items()):
                self._take(i, exact)
                self.refined[i] = True

    def _check_otherwise(self, i: int) -> None:
        """Where balls could not solve by themselves: they refine the root, and the second route signs."""
        centres = {name: acb(complex(column[0])) for name, column in self.with_root([i]).items()}
        unknowns = (x for system in self.model.problem.kernels[-1].systems for x in system.symbols)
        root = {x.name: centres[self.solver.root[x]] for x in unknowns if x in self.solver.root}
        if not all(ball.is_finite() for ball in root.values()):
            return
        if self._refinable:
            self._confirm(i, centres)
        balls = {name: x * arb(1, DISAGREEMENT) for name, x in centres.items()}
        try:
            with time_limit(self.timeout, "The second route"):
                self._signer().check(self.sweep.point(i), balls, root)
            self.has_signed = True
        except TimeLimitError:
            pass
        except ResolventError as error:
            self.model.has_disagreed = self.model.is_doubted = True
            self._compare(np.True_, 0, 0)
            if not self.covered[i] and i not in self.failures.messages:
                self.failures.add(i, error)

    @cached_property
    def is_sole(self) -> Any:
        """The points at which the domains hold one root, so that no start matters; None if that is dear."""
        model = self.model
        is_quick = sum(len(s.unknowns) for s in model.open_systems) == 1 or (model.point_work or 0) < 0.05
        if model.can_count and (self.is_first or is_quick):
            with suppress(InputError):  # There may be no float64 code for it.
                return model.counter(self.timeout).run(self.known, len(self.sweep), self.timeout)[1] == "ok"
        return None

    def check(self) -> list[str]:
        """Compare with balls and the second route. The notes say what that left out, if it matters."""
        model, answered = self.model, self.status == "ok"
        if model.is_built_in or not answered.any():
            return []
        if self.is_first:
            self._compare(answered, CHECK_WORK if model.open_systems else SPOT_WORK, CHECK_WORK)
            if not self.covered.any() and self.status[first := int(np.argmax(answered))] == "ok":
                self._check_otherwise(first)
        elif model.has_disagreed or (model.point_work or 0) <= AGAIN_WORK:
            self._compare(answered, AGAIN_WORK, CHECK_WORK)
        unsure = (self.status == "ok") & ~self.covered
        if unsure.any() and self.is_sole is not None:
            self._compare(~self.is_sole, CROWDED_WORK, CROWDED_WORK)
            unsure &= (self.status == "ok") & ~self.covered & (~self.is_sole | model.has_disagreed)
        matters = model.open_systems or model.has_disagreed or not (model.has_agreed or self.covered.any())
        if unsure.any() and matters:
            return [self._gap()]
        if self.signer and (names := ", ".join(self.signer.exhausted)):
            return [f"Ball arithmetic confirms {names}, but the second route ran out of its budget."]
        return []

    def _gap(self) -> str:
        done, count = int(self.covered.sum()), int((self.status == "ok").sum())
        what = "the values and the choice of root" if self.model.open_systems else "the values"
        if done:
            note = f"Ball arithmetic checked {what} at {done:,} of the {count:,} points {self.obstacle}."
            note += " The others rest on float64."
        elif self.refined.any():
            note = f"Ball arithmetic confirms the root and the values{' at one point' * (count > 1)}."
            note += f" It could not choose the root by itself {self.obstacle}, so that rests on float64."
        elif self.is_first:
            note = f"Ball arithmetic could not check {what} {self.obstacle}, so they rest on float64."
        else:
            note = f"The budget for checking this model is spent, so {what} rest on float64."
        if not done and not self.refined.any() and self.signer and self.has_signed:
            signed = ", ".join(name for name in self.columns if name not in self.signer.unsigned)
            where = " at one point" * (count > 1)
            note += f" The second route bears out {signed}{where}." if signed else " No second route settles."
        has_digits = not any(map(obstacle, self.model.problem.model.needed_covariances))
        return note + " --digits checks every point." * has_digits

    def _rescue(self, points: Any) -> None:
        """Where some outputs fail, the others by themselves."""
        known, found = rows(self.known, points), dict[str, Any]()
        for name in self.solver.outputs:
            columns, status = self.solver.run_and_nudge(known, len(points), self.timeout, [name])
            found[name] = np.where((status == "ok") & np.isfinite(columns[name]), columns[name], np.nan)
        # If none fails by itself, float64 does not see what is wrong.
        is_seen = np.isnan(list(found.values())).any(axis=0)
        for name, column in found.items():
            self.columns[name][points[is_seen]] = column[is_seen]

    def result(self) -> Columns:
        failed = self.status != "ok"
        if failed.any():
            for column in self.columns.values():
                column[failed] = np.nan
            points = np.flatnonzero((self.status == "undefined") | (self.status == "inaccurate"))
            if len(points) and len(self.solver.outputs) > 1 and not self.model.has_disagreed:
                self._rescue(points)
        if any(p.domain.is_complex for p in self.model.problem.model.parameters):
            return self.columns
        # Complex poles of a real integrand leave no imaginary part.
        return {name: c if np.any(c.imag) else c.real for name, c in self.columns.items()}
