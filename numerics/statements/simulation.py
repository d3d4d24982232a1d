"""The limits of formulas in random matrices, extrapolated from finite ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial

import numpy as np
from threadpoolctl import threadpool_limits

from resolvent.numerics import ensembles
from resolvent.numerics.ensembles import Array
from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.monte_carlo import Limit, draw_all, extrapolate_warily
from resolvent.numerics.statements.copies import with_copies
from resolvent.numerics.statements.evaluation import Statement
from resolvent.numerics.statements.matrices import ENTRY_WORK, Sample, Setting
from resolvent.numerics.statements.nodes import Node
from resolvent.numerics.statements.proportions import Dimensions, Proportions

# In the units of work of a Sample.
BUDGET = 1.6
# The least size at the first of the three scales, and the repeats at the last.
LEAST_SCALE, AMPLE_SCALE = 8, 48
# Dense covariances may force a larger one, up to this.
MOST_SCALE = 128
LEAST_REPEATS, AMPLE_REPEATS = 32, 250
MAX_RATIO = 200
# The largest dimension of the draw that measures the work for a plot, if the proportions allow.
MAX_PILOT = 200
# The effort that signs an answer, and the share of a value that it must be able to see.
LIGHT, VISIBLE = 0.08, 0.15
# A disagreement lies this many margins away, in two independent runs.
FAR = 2.0


@dataclass(frozen=True)
class Simulated(Limit):
    """One component for each expression. An infinite margin means that the sizes were too small to tell."""

    # The least size, and its dimension in each run with the number of samples.
    size: str
    repeats: Mapping[int, int]
    # Whether some dimension was not whole, and was rounded at random.
    rounded: bool
    # The mean and its standard error, with a row for each run.
    means: Array
    errors: Array

    @property
    def sizes(self) -> str:
        text = f"{self.size} = {', '.join(map(str, self.repeats))}"
        return text + " with unbiased rounding" * self.rounded


class Simulation:
    """A simulation of some formulas at a point. `sizes` gives each size's proportion.

    It raises UnsupportedError for what cannot be simulated, and NoValueError for a scalar without a value.
    """

    def __init__(
        self,
        statement: Statement,
        formulas: Sequence[Node],
        point: Mapping[str, complex],
        sizes: Mapping[str, Node],
    ) -> None:
        formulas = list(map(with_copies, formulas))
        subject = Node("add", None, tuple(formulas))
        self.formulas, self.setting = formulas, Setting(statement, point, sizes, subject)
        self.proportions = Proportions(subject, sizes, self.setting.number)
        self.setting.setters = self.proportions.setters

    def _sample(self, dimensions: Dimensions, scale: int | Fraction, rng: np.random.Generator) -> Sample:
        shift = ensembles.dither(rng)
        sample = Sample(self.setting, dimensions.sizes(scale, ensembles.dither(rng)), rng)
        sample.ends = partial(dimensions.ends, shift=shift)
        if self.proportions.joints:
            sample.joints, sample.shift = self.proportions.joints, rng.random()
        return sample

    def _unseen(self, dimensions: Dimensions, scale: int, repeats: int) -> Array | float:
        """What the ends of a thinned spectrum may add to a mean, though few samples or none have held them.

        An event that no repeat has shown can have a chance of 3/repeats, and extrapolation magnifies that.
        """
        if all(
            joint.order <= rows * scale * dimensions.factor for joint, rows in self.proportions.rows.items()
        ):
            return 0.0
        samples = [self._sample(dimensions, scale, np.random.default_rng(0)) for _ in range(3)]
        for sample, shift in zip(samples, (0.5, 0.0, 1 - 1e-12), strict=True):
            sample.shift = shift
        usual, *ends = map(self._outputs, samples)
        return np.asarray(np.nan_to_num(np.abs(ends - usual).sum(axis=0), nan=np.inf) * 6 / repeats)

    def _outputs(self, sample: Sample) -> Array:
        try:
            return np.array([sample(formula) for formula in self.formulas])
        except np.linalg.LinAlgError:
            return np.full(len(self.formulas), np.nan)

    def draw(self, scale: int, rng: np.random.Generator) -> list[Array]:
        """Each formula at one draw, in which the least size has a dimension near `scale`."""
        step = self.proportions.step(max(1, scale // 8))
        with np.errstate(all="ignore"):
            sample = self._sample(Dimensions(self.proportions, step), step * max(1, round(scale / step)), rng)
            return [sample(formula) for formula in self.formulas]

    @cached_property
    def _pilot(self) -> tuple[float, Array]:
        """A small scale, and the work of one draw at it."""
        scale = Fraction(max(LEAST_SCALE, self.proportions.least_scale))
        if scale * max(self.proportions.ratios.values()) > max(MAX_PILOT, 4 * self.proportions.least_scale):
            scale = max(Fraction(1), MAX_PILOT / max(self.proportions.ratios.values()))
        if scale * max(self.proportions.ratios.values()) > 10 * MAX_PILOT:
            raise UnsupportedError(f"one size is more than {10 * MAX_PILOT:,} times another")
        dimensions = Dimensions(self.proportions, scale)
        sample = self._sample(dimensions, scale, np.random.default_rng(0))
        with np.errstate(all="ignore"):
            self._outputs(sample)
        return float(scale * dimensions.factor), sample.work

    def work(self, scale: Fraction) -> float:
        """Of one draw in which the least size has this dimension."""
        small, work = self._pilot
        return float((float(scale) / small) ** np.arange(4) @ work)

    def memory(self, scale: Fraction) -> float:
        """At most so many bytes hold such a draw."""
        small, work = self._pilot
        return float(16 * work[2] / ENTRY_WORK * (float(scale) / small) ** 2)

    def sampler(self, scale: Fraction) -> Callable[[np.random.Generator], Array]:
        """What draws the scalars at this scale. They are NaN if a matrix is singular."""
        dimensions = Dimensions(self.proportions, scale)
        return lambda rng: self._outputs(self._sample(dimensions, scale, rng))

    def _plan(self, effort: float) -> tuple[int, dict[int, int]]:
        """The step of the scales, and the repeats at each: matrices as large as the budget allows."""
        proportions = self.proportions
        if max(proportions.ratios.values(), default=1) > MAX_RATIO:
            raise UnsupportedError(f"one size is more than {MAX_RATIO} times another")
        least = max(LEAST_SCALE, proportions.least_scale)
        if least > MOST_SCALE:
            raise UnsupportedError("its dense covariances are too large to simulate together")
        pilot = self._sample(Dimensions(proportions, least), least, np.random.default_rng(0))
        self._outputs(pilot)

        def affordable(scale: int) -> float:
            """Repeats at four times this scale, with twice as many at the two scales below."""
            growth = [(k * scale / least) ** np.arange(4) for k in (1, 2, 4)]
            return float(BUDGET * effort / (np.array([2, 2, 1]) @ growth @ pilot.work))

        if affordable(least) < LEAST_REPEATS / 3:
            raise UnsupportedError("matrices in these proportions are too costly to simulate")
        scales = range(least, round(AMPLE_SCALE * effort ** (1 / 3)) + 1)
        wanted = min(2 * LEAST_REPEATS, affordable(least) / 2)
        most = max((scale for scale in scales if affordable(scale) >= wanted), default=least)
        step = proportions.step(most)
        scale = step * max(most // step, -(-LEAST_SCALE // step))
        count = int(np.clip(affordable(scale), LEAST_REPEATS, max(AMPLE_REPEATS * effort, LEAST_REPEATS)))
        return step, {scale: 2 * count, 2 * scale: 2 * count, 4 * scale: count}

    def limits(self, seed: int, effort: float = 1.0) -> Simulated:
        """The limits of scalars, from three sizes. `effort` multiplies the work, about two seconds."""
        with threadpool_limits(1), np.errstate(all="ignore"):
            step, repeats = self._plan(effort)
            dimensions = Dimensions(self.proportions, step)
            draws = draw_all(
                lambda scale, rng: self._outputs(self._sample(dimensions, scale, rng)), repeats, seed
            )
            unseen = self._unseen(dimensions, *max(repeats.items()))
            limit = extrapolate_warily(draws, self.proportions.has_vectors)
            means = np.array([rows.mean(axis=0) for rows in draws.values()])
            errors = np.array([rows.std(axis=0, ddof=1) / np.sqrt(len(rows)) for rows in draws.values()])
        # The truncation of a difference is the same in every sample, so no spread reveals it.
        margin = limit.margin + unseen + 100 * self.setting.step**2 * np.abs(limit.value)
        least = min(self.proportions.ratios, key=self.proportions.ratios.__getitem__, default="n")
        fit = limit.value, limit.standard_error, limit.bias, margin
        repeats = {round(scale * dimensions.factor): count for scale, count in repeats.items()}
        return Simulated(*fit, least, repeats, dimensions.rounds, means, errors)

    def against(self, claimed: Array, seed: int, effort: float, more: float) -> tuple[Simulated, Array]:
        """The limits, and which are far from those claimed even with `more` times the effort."""
        limit = self.limits(seed, effort)
        is_off = np.abs(claimed - limit.value) > limit.margin + 1e-9
        if is_off.any():
            limit = self.limits(seed + 1, more * effort)
        return limit, is_off & (np.abs(claimed - limit.value) > FAR * limit.margin + 1e-9)
