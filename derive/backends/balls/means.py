"""What every mean does as an operation on balls: it keeps its values, and says which are proved."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import cached_property
from typing import Self

import sympy as sp
from flint import ctx

from resolvent.derive.backends.balls.program import Averaging
from resolvent.derive.language.arithmetic import NAN, Ball, is_undefined
from resolvent.derive.language.errors import PrecisionError, UndefinedError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.rigour import approximation, rigour
from resolvent.derive.language.sums import Lattice

_CACHE_SIZE = 512
SAMPLED_GUARD_BITS = 40
_steering = ContextVar("steering", default=False)


def fingerprint(ball: Ball) -> Hashable:
    if not ball.is_finite():
        return bool(ball > 0)
    return tuple((part.mid().man_exp(), part.rad().man_exp()) for part in (ball.real, ball.imag))


@contextmanager
def steering() -> Iterator[None]:
    """Within it, means only steer a search, so none is proved, and none counts against a proof."""
    token = _steering.set(True)
    try:
        yield
    finally:
        _steering.reset(token)


def is_steering() -> bool:
    return _steering.get()


class Mean:
    """An expectation as a function of the balls of `symbols`."""

    # What takes several of one kind together.
    method: Callable[[Sequence[Expectation], Sequence[sp.Symbol], Averaging], Callable[..., list[Ball]]]
    # Whether that comes first even where a proof is wanted.
    is_sampled = True
    # Whether nothing could prove it, so that a value which only steers is as good as any.
    is_estimate = False

    def __init__(self, node: Expectation, average: Averaging) -> None:
        self.node, self.average, self.raises = node, average, True
        self.symbols = sorted(node.free_symbols, key=sp.default_sort_key)
        self.cache: dict[Hashable, tuple[Ball, bool]] = {}
        for mean in unfold(node).atoms(Expectation):
            if len(mean.variables) > 2:
                raise PrecisionError(
                    f"{mean} is over more than two variables, which high precision cannot take."
                )
            deltas = () if isinstance(mean.law, Lattice) else mean.integrand.atoms(sp.DiracDelta)
            if any(delta.free_symbols.intersection(mean.variables) for delta in deltas):
                raise PrecisionError(f"{mean} holds a Dirac delta, which quadrature cannot integrate.")

    def __str__(self) -> str:
        return str(self.node)

    @cached_property
    def alone(self) -> Callable[..., list[Ball]]:
        return self.method([self.node], self.symbols, self.average)

    def tolerant(self) -> Self:
        """The same, but not finite where this one raises for a divergence."""
        twin = copy(self)
        twin.raises = False
        return twin

    def __call__(self, *parameters: Ball, shared: Callable[[int], Ball | None] = lambda _: None) -> Ball:
        """Given the bits, `shared` is what `method` makes of it together with others, if that succeeds."""
        if any(map(is_undefined, parameters)):
            return NAN

        def sampled(bits: int) -> Ball:
            with ctx.workprec(bits + SAMPLED_GUARD_BITS):
                return self.alone(parameters, bits)[0] if (value := shared(bits)) is None else value

        key = (ctx.prec, is_steering() and not self.is_estimate, *map(fingerprint, parameters))
        if key not in self.cache:
            try:
                with rigour() as record, approximation() as step:
                    value, is_proved = self._value(parameters, sampled)
                    step.is_proved = is_proved or is_steering()
            except UndefinedError as error:
                if not self.raises:
                    return NAN
                raise UndefinedError(f"{self} does not exist: {error}.") from None
            except PrecisionError as error:
                raise PrecisionError(f"{self} could not be computed: {error}.") from None
            if len(self.cache) >= _CACHE_SIZE:
                del self.cache[next(iter(self.cache))]
            self.cache[key] = (value, record.certified and is_proved)
        with approximation() as step:
            value, is_proved = self.cache[key]
            step.is_proved = is_proved or is_steering()
        return value

    def _value(self, parameters: Sequence[Ball], sampled: Callable[[int], Ball]) -> tuple[Ball, bool]:
        """A ball, and whether its radius is proved."""
        raise NotImplementedError


def are_sharp(parameters: Sequence[Ball]) -> bool:
    return all(p.is_exact() or p.rel_accuracy_bits() > max(32, 3 * ctx.prec // 4) for p in parameters)
