"""The limit that a pencil stands for, at any precision, by another route than that of the generated modules.

Each inverted matrix P is followed as P + it from large t down to 0. The root so found is then tested: it must
continue to a root with Im G > 0 of the Hermitian pencil [[-iε, L], [L*, -iε]], and there is only one such.
Where that fails, as inside the spectrum of a matrix that is not normal, that pencil is followed down in ε.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np
import sympy as sp
from flint import acb, arb, ctx

from resolvent.derive.backends.balls.block_paths import PATH_BITS, Stop, follow
from resolvent.derive.backends.balls.block_system import (
    Array,
    BlockSystem,
    Cell,
    Lift,
    Solution,
    determinant_of,
    log2,
    moduli,
    two_to,
)
from resolvent.derive.backends.balls.branch import Place
from resolvent.derive.backends.balls.regulator_limit import NoLimitError
from resolvent.derive.kernel.pencil import Inversion, Pencil
from resolvent.derive.kernel.stages import BlockEquation
from resolvent.derive.language.arithmetic import disc
from resolvent.derive.language.errors import PrecisionError

# The radius is the estimate of the error, times this power of two.
SAFETY_BITS = 12
# The branch is found with at most this many bits, and only the last Newton steps take more.
BRANCH_BITS = 256
MOST_HERMITIAN_UNKNOWNS = 600
INSIDE, UNRESOLVED = "has 0 inside its spectrum", "is too close to singular to be resolved"
UNSOLVED = "gives a block equation that could not be solved"


class RefusalError(ArithmeticError):
    """`is_final` if there is no limit, as opposed to none found."""

    def __init__(self, reason: str, is_final: bool = True) -> None:
        super().__init__(reason)
        self.is_final = is_final
        self.inversion: Inversion | None = None


def diagonal(blocks: Collection[int], factor: complex | acb, t: arb) -> dict[Cell, acb]:
    return {(block, block): acb(factor) * t for block in blocks}


def _is_physical(system: BlockSystem, root: Solution) -> bool:
    """Whether ε + Im η(G) is positive definite, by its pivots. It has no part between the two copies."""
    for blocks in {tuple(part.blocks) for part in system.parts}:
        for copy in (blocks[: len(blocks) // 2], blocks[len(blocks) // 2 :]):
            rest = np.array([[1j * root.shifts.get((i, j), acb(0)) for j in copy] for i in copy], object)
            while rest.size:
                if not rest[0, 0].real.mid() > 0:
                    return False
                rest = rest[1:, 1:] - np.outer(rest[1:, 0], rest[0, 1:] / rest[0, 0].mid())
    return True


def _is_bounded(system: BlockSystem, root: Solution, lift: Lift) -> bool:
    """Whether the root is the limit of the physical one as ε falls to 0."""
    double, n = system.hermitised(lift), system.count
    known = {(n + i, j): x for (i, j), x in zip(system.cells, root.x, strict=True)}
    known |= {(j, i): x.conjugate() for (i, j), x in known.items()}
    found = double.solve(double.start(known), diagonal(double.sizes, -1j, two_to(-ctx.prec // 3)), 20, 3)
    if found is None or not _is_physical(double, found):
        return False
    moved = double.read(found.inverses, [(n + i, j) for i, j in system.cells])[0] - root.x
    return all(moduli(moved / root.scales) < two_to(-20))


def _trend(system: BlockSystem, blocks: Collection[int], stops: list[Stop], depth: float) -> float:
    """The power of t that Im tr G ends as: 1 if the inverse is bounded, 0 inside the spectrum."""
    if len(stops) < 2 or stops[-1].level > -depth / 2:
        raise RefusalError(UNRESOLVED, False)
    cells = [(block, block) for block in blocks]
    before, last = (system.read(stop.root.inverses, cells)[0].sum().imag for stop in stops[-2:])
    power = log2(before / last) / (stops[-2].level - stops[-1].level)
    if power < -0.01:
        raise RefusalError("is singular" if power < -0.99 else "has an inverse that diverges")
    if not (power < 0.01 or power > 0.99):
        raise RefusalError(UNRESOLVED, False)
    return power


def spread(pencil: Pencil, values: Mapping[sp.Expr, acb]) -> int:
    """About how many binary orders from 1 the coefficients can take an eigenvalue."""
    parts = [part for value in values.values() for part in (value.real, value.imag)]
    parts += [abs(values[entry.coefficient]) for entry in pencil.entries if entry.coefficient != 0]
    return int(sum(abs(log2(part)) for part in parts if not part.contains(0)))


class Limit:
    """A pencil at one point, to `bits` bits. Its methods are called at the precision `working`."""

    def __init__(self, pencil: Pencil, values: Mapping[sp.Expr, acb], bits: int) -> None:
        self.pencil, self.values, self.bits = pencil, values, bits
        # Every feature of the spectrum lies between 2^-depth and 2^top.
        self.top = spread(pencil, values) + len(pencil.entries) + 12
        self.depth = self.top + bits
        self.working = 2 * self.depth + 64
        with ctx.workprec(self.working):
            self.system = BlockSystem.of(pencil, values)
        self.known: dict[Cell, acb] = {}

    def _polished(self, system: BlockSystem, x: Array, lift: Lift) -> Solution | None:
        # Between the inversions the equations are linear in turn, and each step settles a further span.
        return system.solve(x, lift, ctx.prec // 2, 20 + system.count)

    def far(self, inversion: Inversion, direction: complex, level: float) -> Stop | None:
        """The root for P + 2^level·direction, once those of the inverses inside P are known."""
        system = self.system.on(inversion.blocks)
        start = system.start({cell: x for cell, x in self.known.items() if self._is_inner(cell, inversion)})
        lift = diagonal(inversion.diagonal, direction, two_to(level))
        root = system.solve(start, lift, PATH_BITS, 20 + system.count)
        return root and Stop.of(level, root)

    def _descent(self, inversion: Inversion, direction: complex, top: float) -> list[Stop]:
        system, lift = self.system.on(inversion.blocks), partial(diagonal, inversion.diagonal, direction)
        first = self.far(inversion, direction, top)
        return [first, *follow(system, lift, first, -self.depth, lands=True)] if first else []

    def _is_inner(self, cell: Cell, outer: Inversion) -> bool:
        return any(set(cell) <= set(other.blocks) < set(outer.blocks) for other in self.pencil.inversions)

    def _hermitian(self, system: BlockSystem) -> tuple[BlockSystem, list[Stop], bool]:
        """The Hermitian pencil, its path, and whether the inverse is bounded."""
        double = system.hermitised({})
        if len(double.cells) > MOST_HERMITIAN_UNKNOWNS:
            raise RefusalError("needs a block equation that is too large to follow", False)
        lift, stops = partial(diagonal, double.sizes, -1j), []
        if root := double.solve(double.start({}), lift(two_to(self.top)), PATH_BITS, 20):
            stops = [
                *follow(double, lift, Stop.of(self.top, root), -self.depth, partial(_is_physical, double))
            ]
        return double, stops, _trend(double, double.sizes, stops, self.depth) > 0.5

    def _shift(self, inversion: Inversion) -> arb | None:
        return None if inversion.shift is None else self.values.get(inversion.shift, acb(0)).real.mid()

    def _physical(self, inversion: Inversion) -> Solution | None:
        """The root on the blocks of an inversion. None inside the spectrum of a matrix that is not normal."""
        system, shift = self.system.on(inversion.blocks), self._shift(inversion)
        for direction in (1j, -1j) if shift is None else (-1j if shift < 0 else 1j,):
            stops = self._descent(inversion, direction, self.top)
            if not stops or stops[-1].level > -np.inf:
                if shift == 0 and not inversion.nested:
                    _trend(system, inversion.diagonal, stops, self.depth)
                continue
            root = self._polished(system, stops[-1].root.x, {})
            if root and shift == 0 and not inversion.nested:
                trace, scales = system.read(root.inverses, [(b, b) for b in inversion.diagonal])
                if abs(trace.sum().imag) > two_to(-self.depth) * scales.sum():
                    raise RefusalError(INSIDE)
            if root and _is_bounded(system, root, {}):
                return root
        with ctx.workprec(2 * self.working):
            double, stops, is_bounded = self._hermitian(system)
            g = double.read(stops[-1].root.inverses, [(system.count + i, j) for i, j in system.cells])[0]
        if is_bounded and (root := self._polished(system, g, {})):
            return root
        if is_bounded or shift is not None:
            raise RefusalError(UNRESOLVED if is_bounded else INSIDE, not is_bounded)
        return None

    def root(self) -> Solution | None:
        """The root for the whole pencil, or None if an inverse is unbounded."""
        if self.bits > BRANCH_BITS:
            rough = Limit(self.pencil, self.values, BRANCH_BITS)
            with ctx.workprec(rough.working):
                root = rough.root()
            self.known = rough.known
            return root and self._found(self.system.start(self.known), {})
        unbounded: list[set[int]] = []
        for inversion in sorted(self.pencil.inversions, key=lambda inversion: len(inversion.blocks)):
            try:
                root = self._physical(inversion)
            except RefusalError as error:
                # Off the real axis the inverse exists.
                is_off = self._shift(inversion) not in (None, 0)
                refusal = RefusalError(UNRESOLVED, False) if is_off else error
                refusal.inversion = inversion
                raise refusal from None
            if root is None:
                unbounded.append(set(inversion.blocks))
            else:
                unbounded = [blocks for blocks in unbounded if not blocks < set(inversion.blocks)]
                self.known |= zip(self.system.on(inversion.blocks).cells, root.x, strict=True)
        return None if unbounded else self._found(self.system.start(self.known), {})

    def _found(self, x: Array, lift: Lift) -> Solution:
        if (root := self._polished(self.system, x, lift)) is None:
            raise RefusalError(UNSOLVED, False)
        return root

    def trace(self, system: BlockSystem, root: Solution, offset: int = 0) -> tuple[acb, arb]:
        """The value, and the sum of the sizes of its terms."""
        terms = [term for term in self.pencil.trace if term[0] != 0]
        factors = np.array([self.values[c].mid() * system.sizes[i] for c, i, _ in terms], object)
        g, scales = system.read(root.inverses, [(i + offset, j) for _, i, j in terms])
        return acb((factors * g).sum()), arb((moduli(factors) * scales).sum())

    def _nudged(self, known: int) -> BlockSystem:
        """The system with each coefficient off by about as much as it may be."""
        values = self.values.items()
        return BlockSystem.of(
            self.pencil,
            {c: x * (1 + arb(k * k + 1).sin() * two_to(-known)) for k, (c, x) in enumerate(values)},
        )

    def value(self, known: int) -> tuple[acb, arb]:
        """The limit and an estimate of its error, if the coefficients have `known` right bits."""
        root = self.root()
        if root is None and self.pencil.is_logdet:
            raise RefusalError("has 0 inside a spectrum, so the phase of its determinant is unknown")
        if root is None:
            with ctx.workprec(2 * self.working):
                return self._unbounded_trace(known)
        other = self._nudged(known)
        moved = self._polished(other, root.x, {})
        if moved is None:  # An edge lies within the errors of the coefficients.
            return acb(0), arb("inf")
        if self.pencil.is_logdet:
            change = _potential(other, moved) - _potential(self.system, root)
            return self._log_determinant(root), abs(change) + two_to(-known)
        value, scale = self.trace(self.system, root)
        return value, abs(self.trace(other, moved)[0] - value) + scale * two_to(-known)

    def _unbounded_trace(self, known: int) -> tuple[acb, arb]:
        """The trace at the least ε. It must not hang on changes of the pencil that are smaller still."""
        double, stops, _ = self._hermitian(self.system)
        last, n = stops[-1], self.system.count
        value, scale = self.trace(double, last.root, n)
        epsilon, nudge = two_to(last.level), dict[Cell, acb]()
        for k, block in enumerate(self.system.sizes):
            change = acb(0, k * k + 1).exp().mid() * epsilon * two_to(-20)
            nudge |= {(block, block + n): change, (block + n, block): change.conjugate()}
        lift = diagonal(double.sizes, -1j, epsilon) | nudge
        if (moved := double.solve(last.root.x, lift, PATH_BITS - 1.5 * last.level, 20)) is None:
            raise RefusalError(UNSOLVED, False)
        error = abs(self.trace(double, moved, n)[0] - value) * two_to(20)
        if error > two_to(last.level / 4) * (scale + two_to(last.level / 4)):
            raise RefusalError(f"{INSIDE}, where this trace does not settle")
        # The slopes in the pencil also carry the errors of the coefficients.
        return value, (error / epsilon + scale) * (epsilon + two_to(-known))

    def _log_determinant(self, root: Solution) -> acb:
        """The potential, continued from a t so large that P is nothing beside t·direction."""
        own = self.pencil.inversions[0]
        shift = self._shift(own)
        direction = 1 if shift is None else -1j if shift < 0 else 1j
        stops = self._descent(own, direction, self.depth)
        lift = partial(diagonal, own.diagonal, direction)

        def is_bounded(stop: Stop) -> bool:
            there = lift(two_to(stop.level))
            return _is_bounded(self.system, self._found(stop.root.x, there), there)

        arrives = stops and stops[-1].level == -np.inf and stops[-1].distance(Stop.of(0, root).watched) < 1e-3
        below = (stop for stop in stops[:-1] if stop.level < self.top)
        if not arrives or (shift is None and not all(map(is_bounded, below))):
            raise RefusalError("may have eigenvalues on the cut of the logarithm")
        far = self._found(stops[0].root.x, lift(two_to(self.depth)))
        path = [Stop.of(0, far), *stops[1:-1], Stop.of(0, root)]
        determinants = np.array([stop.determinants for stop in path], object)
        turns = [sum(step.arg() for step in row) for row in (determinants[1:] / determinants[:-1]).T]
        turn = sum(p.size * p.weight / p.order * t for p, t in zip(self.system.parts, turns, strict=True))
        t = acb(direction) * two_to(self.depth)
        change = _potential(self.system, root) - _potential(self.system, far)
        return acb(sum(self.system.sizes[block] for block in own.diagonal) * t.log() + change + 1j * turn)


def _potential(system: BlockSystem, root: Solution) -> acb:
    """Σ w·E log|det(constant - η)| + ½ Σ w·tr(G η), which lacks only the phases of the determinants."""
    logs = (
        part.size * part.weight / part.order * abs(determinant_of(matrix)).log()
        for part, matrix in zip(system.parts, root.matrices, strict=True)
    )
    g = system.read(root.inverses, [(j, i) for (i, j), _, _ in system.terms])[0]
    products = (
        system.sizes[i] * f * root.x[k] * y for ((i, _), f, k), y in zip(system.terms, g, strict=True)
    )
    return acb(sum(logs) + sum(products) / 2)


def block_limit(stage: BlockEquation, enclose: Callable[[Sequence[sp.Expr]], list[acb]], place: Place) -> acb:
    """The limit, with an estimated radius. `enclose` gives the balls of formulas at the point."""
    pencil = stage.pencil
    formulas = [*pencil.coefficients, *(i.shift for i in pencil.inversions if i.shift is not None)]
    balls = enclose(formulas)
    known = min([ctx.prec, *(b.rel_accuracy_bits() for b in balls if not b.is_exact())])
    try:
        if not all(b.is_finite() for b in balls):
            raise RefusalError("has a coefficient that is undefined or out of range")
        # A coefficient that cannot be told from zero leaves the value unknown at this precision.
        if known < 24:
            return acb("nan")
        limit = Limit(pencil, dict(zip(formulas, balls, strict=True)), ctx.prec)
        with ctx.workprec(limit.working):
            value, error = limit.value(known)
        ball = value.mid() + disc(error * two_to(SAFETY_BITS))
        if stage.symbol.is_real and not ball.imag.contains(0):
            raise RefusalError("gives a value that is not real")
        return acb(ball.real) if stage.symbol.is_real else ball
    except RefusalError as refusal:
        named = pencil.inversions if refusal.inversion is None else [refusal.inversion]
        subject = " or ".join(dict.fromkeys(inversion.text for inversion in named)) or "the expression"
        message = f"{place.origin}: {subject} {refusal}{place.at}"
        if refusal.is_final:
            advice = "so there is no limit to give. Move the point, or add a regulariser."
            raise NoLimitError(f"{message}, {advice}") from None
        raise PrecisionError(f"{message}. Move the point slightly.") from None
