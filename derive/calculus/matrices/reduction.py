"""From a pencil to the equations that a paper would print, and its limit as a formula in their root."""

from collections.abc import Iterable, Sequence

import sympy as sp

from resolvent.derive.calculus.matrices.intermediates import Intermediates
from resolvent.derive.calculus.matrices.potential import potential
from resolvent.derive.calculus.matrices.propagation import Propagation
from resolvent.derive.calculus.matrices.roots import Root, system, without_offset
from resolvent.derive.calculus.matrices.self_consistency import SelfConsistency, restricted
from resolvent.derive.calculus.matrices.sums import IrreducibleError, Sums, is_real
from resolvent.derive.kernel.pencil import Inversion, Pencil
from resolvent.derive.kernel.stages import Assignment, Stage, System
from resolvent.derive.language.model import Equation
from resolvent.derive.language.steps import Step, equal

# Products of terms allowed for one limit, and for equations that are only shown.
BUDGET = 60_000
SHOWN_BUDGET = 2_000
# Symbols allowed in the equations of one inversion that are only shown.
SHOWN_SYMBOLS = 120

BLOCK_EQUATION = "the block equation G = E[(L₀ - η(G))⁻¹] of the pencil"


class Reduction:
    """Appends to `stages` what computes each limit. Equal equations share their unknowns."""

    def __init__(
        self, stages: list[Stage], steps: list[Step], upper: Iterable[sp.Symbol], names: Intermediates
    ) -> None:
        self._stages, self._steps = stages, steps
        self._heights = {sp.im(z): sp.Dummy(positive=True) for z in upper}
        self._names = names
        # The formula of each potential, and the unknowns in which it is stationary.
        self.potentials: dict[sp.Symbol, tuple[sp.Expr, set[sp.Symbol]]] = {}
        self._systems: dict[tuple[sp.Expr | None, ...], System] = {}
        self._described: dict[tuple[sp.Expr, ...], tuple[Equation, ...]] = {}

    @property
    def shown(self) -> list[Equation]:
        """Equations that describe a limit whose numbers come from the block equation instead."""
        unused = [found for found in self._systems.values() if found not in self._stages]
        return [
            e for equations in (*self._described.values(), *(s.equations for s in unused)) for e in equations
        ]

    def limit(self, pencil: Pencil, is_definite: bool = False) -> sp.Expr | None:
        """A formula for lim tr/D or lim logdet/D, or None if only the block equation can give it.

        `is_definite` says that the matrix under a logdet is known to have no negative eigenvalue.
        """
        if any(inversion.nested or inversion.shift is None for inversion in pencil.inversions):
            self._describe(pencil)
            return None
        sums = Sums(BUDGET)
        try:
            roots, systems = self._roots(pencil, sums)
            if pencil.is_logdet:
                value = self._potential(roots[0], pencil.inversions[0], is_definite, sums)
            else:
                value = Propagation(pencil, roots, sums, self._names).total(pencil.trace)
        except IrreducibleError as reason:
            self._steps.append(Step(f"The numbers come from {BLOCK_EQUATION}, since {reason}."))
            return None
        self._stages.extend(s for s in dict.fromkeys(systems) if s.unknowns and s not in self._stages)
        if not pencil.is_logdet:
            return self._names.append_stages(value, self._stages, self._steps)
        if value in self.potentials:
            self._stages.append(Assignment(value, self.potentials[value][0]))
        return value

    def _potential(self, root: Root, inversion: Inversion, is_definite: bool, sums: Sums) -> sp.Expr:
        assert inversion.shift is not None
        side = sp.sign(inversion.shift.xreplace(self._heights))
        shift = side if side.is_number else inversion.shift
        value = potential(root.reduced, root.unknowns, shift, is_definite, sums)
        names = ", ".join(unknown.name for unknown in root.unknowns.values())
        if not names:
            return value
        symbol = self._names.fresh("potential", "real" if is_definite else "complex", numbered=False)
        self.potentials[symbol] = value, set(root.unknowns.values())
        reason = (
            f"The log-determinant of {inversion.text} sums the principal logarithms of its eigenvalues. "
            "Per unit of size it tends to the value of this potential, which is stationary in "
            f"{names} where the equations hold. Its constant and its branch are fixed at i∞."
        )
        self._steps.append(Step(reason, (equal(symbol, value),)))
        return symbol

    def _roots(self, pencil: Pencil, sums: Sums) -> tuple[list[Root], list[System]]:
        known: dict[tuple[Pencil, tuple[int, ...]], tuple[SelfConsistency, tuple[sp.Symbol, ...]]] = {}
        roots, systems = [], []
        for inversion in pencil.inversions:
            blocks = sorted(inversion.blocks)
            key = restricted(pencil, blocks), tuple(map(blocks.index, inversion.diagonal))
            if key not in known:
                reduced = SelfConsistency(*key, sums, from_infinity=True)
                systems.append(self._system(reduced, inversion))
                known[key] = reduced, systems[-1].symbols
            reduced, unknowns = known[key]
            roots.append(Root(reduced, blocks, unknowns, sums, self._names))
        return roots, systems

    def _system(self, reduced: SelfConsistency, inversion: Inversion) -> System:
        if not reduced.pencil.entries:
            return System((), (), ())
        if not reduced.kept:
            raise IrreducibleError("no equation is left to tell whether the inverse exists")
        sides = _sides(reduced)
        key = inversion.shift, *sides
        if key not in self._systems:
            unknowns = self._unknowns(reduced, inversion.shift == 0)
            regulator = sp.Dummy("regulator" + "_" * ("regulator" in self._names.taken), nonnegative=True)
            found = system(reduced, unknowns, inversion, regulator)
            reason = (
                f"For the inverse of {inversion.text}, drop the zeros of the block equation, merge equal "
                "entries and substitute those that do not depend on themselves. "
                f"{_meaning(reduced, unknowns, inversion)} "
                "The root is the one continued from far off the real axis."
            )
            self._steps.append(Step(reason, tuple(equal(*equation) for equation in found.equations)))
            self._systems[key] = found
        return self._systems[key]

    def _unknowns(self, reduced: SelfConsistency, is_symmetric: bool) -> dict[sp.Symbol, sp.Symbol]:
        sides = sp.Tuple(*(reduced.closed(reduced.formulas[x]) for x in reduced.kept))
        real = is_symmetric and is_real(without_offset(sides).xreplace(dict.fromkeys(reduced.kept, _REAL)))
        numbered = len(reduced.kept) > 1 or "m1" in self._names.taken
        return {x: self._names.fresh("m", "real" if real else "complex", numbered) for x in reduced.kept}

    def _describe(self, pencil: Pencil) -> None:
        """Show the equations of the outermost inversions, if they are short."""
        nested = any(inversion.nested for inversion in pencil.inversions)
        cause = (
            "one inverse lies inside another" if nested else "an inverted matrix is not known to be symmetric"
        )
        self._steps.append(Step(f"The numbers come from {BLOCK_EQUATION}, since {cause}."))
        sums = Sums(SHOWN_BUDGET)
        for inversion in pencil.inversions:
            if any(set(inversion.blocks) < set(other.blocks) for other in pencil.inversions):
                continue
            blocks = sorted(inversion.blocks)
            diagonal = tuple(map(blocks.index, inversion.diagonal))
            try:
                reduced = SelfConsistency(restricted(pencil, blocks), diagonal, sums, from_infinity=False)
                sides = tuple(map(without_offset, _sides(reduced)))
            except IrreducibleError:
                continue
            size = sum(node.is_Symbol for node in sp.preorder_traversal(sp.Tuple(*sides)))
            if sides and size <= SHOWN_SYMBOLS and sides not in self._described:
                unknowns = self._unknowns(reduced, is_symmetric=False)
                renamed = dict(zip(_slots(len(sides)), unknowns.values(), strict=True))
                equations = tuple(
                    map(Equation, unknowns.values(), (side.xreplace(renamed) for side in sides))
                )
                self._described[sides] = equations
                reason = (
                    f"Where the inverse of {inversion.text} is bounded, with any inside it, its block "
                    f"equation reduces as follows. {_meaning(reduced, unknowns, inversion)}"
                )
                self._steps.append(Step(reason, tuple(equal(*equation) for equation in equations)))


_REAL = sp.Dummy("x", real=True)
_SLOT = sp.Dummy("slot").dummy_index


def _slots(number: int) -> Sequence[sp.Symbol]:
    return [sp.Dummy(f"slot{k:02}", dummy_index=_SLOT) for k in range(number)]


def _sides(reduced: SelfConsistency) -> tuple[sp.Expr, ...]:
    """The right sides, in symbols that are the same for every inversion."""
    slots = dict(zip(reduced.kept, _slots(len(reduced.kept)), strict=True))
    return tuple(reduced.closed(reduced.formulas[x]).xreplace(slots) for x in reduced.kept)


def _meaning(reduced: SelfConsistency, unknowns: dict[sp.Symbol, sp.Symbol], inversion: Inversion) -> str:
    """A sentence that says which trace each unknown is."""
    blocks, diagonal = sorted(inversion.blocks), list(reduced.diagonal)
    clauses = []
    for x, unknown in unknowns.items():
        row, column = reduced.places[x]
        own = [block for block in diagonal if reduced.trace(block, block) == reduced.signs[x] * x]
        if own:
            part = f"diagonal block {diagonal.index(own[0]) + 1} of " * (len(diagonal) > 1) + "the inverse"
        else:
            part = f"block ({blocks[row] + 1}, {blocks[column] + 1}) of the pencil's inverse"
        size = reduced.pencil.space_of(own[0] if own else row).name
        clauses.append(
            f"{unknown.name} is {'minus ' * (reduced.signs[x] < 0)}the trace of {part}, over {size}"
        )
    return "Here " + "; ".join(clauses) + "."
