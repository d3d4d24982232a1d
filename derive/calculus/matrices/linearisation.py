"""From the matrix under a trace or a log-determinant to its linear pencil."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.matrices import deterministic
from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.assembly import Assembly
from resolvent.derive.calculus.matrices.equivalence import Equivalence, gram_factor, without_bounded_means
from resolvent.derive.calculus.matrices.functions import fixed
from resolvent.derive.calculus.matrices.intermediates import Constants
from resolvent.derive.calculus.matrices.positivity import has_nonnegative_spectrum
from resolvent.derive.calculus.matrices.products import X
from resolvent.derive.calculus.matrices.scaling import LOG_SCALE, SCALE, Growth, finite
from resolvent.derive.kernel.pencil import Pencil
from resolvent.derive.language import matrices as m
from resolvent.derive.language import traces
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.matrix_kinds import KINDS, Covariance, Deterministic, Independent
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step

Leading = Callable[[sp.Expr], Growth]


class Normalised(NamedTuple):
    """D^order·(matrix + o(1)). Terms that cancel keep their order, and an exact zero has order -∞."""

    matrix: w.Sum
    order: sp.Rational


class Words(NamedTuple):
    """What stands under a trace or a log-determinant: D^order·matrix, with no means left in it."""

    matrix: w.Sum
    order: sp.Rational
    cuts: w.Cuts
    layouts: deterministic.Layouts
    # The matrix under a log-determinant.
    inverted: w.Inverted | None
    # Factors as the user wrote them, times powers of SCALE.
    written: Mapping[w.Factor, m.Matrix]
    # The covariances whose inverses it holds. A form may cancel them.
    inverted_letters: Sequence[traces.Letter]

    @property
    def has_covariance(self) -> bool:
        return any(isinstance(x, w.Fixed) and not x.values for x in w.letters_within(self.matrix))

    def pencil(self, leading: Leading) -> Pencil:
        assembly = Assembly(self.layouts)
        if self.inverted:
            assembly.inversion(self.inverted, keep_determinant=True)
        else:
            assembly.trace(self.matrix, self.cuts)
        return assembly.pencil(lambda size: leading(size).coefficient)


def linearise(
    node: m.Trace | m.LogDeterminant, leading: Leading, steps: list[Step], constants: Constants | None = None
) -> tuple[Pencil, sp.Rational]:
    """The pencil of a matrix of order one, and the power of D by which the node's matrix exceeds that one."""
    words = in_words(node, leading, steps, None, constants)
    return words.pencil(leading), words.order


def in_words(
    node: m.Trace | m.LogDeterminant,
    leading: Leading,
    steps: list[Step],
    dropped: set[sp.Basic] | None = None,
    constants: Constants | None = None,
) -> Words:
    """The matrices from which terms of lower order drop out are added to `dropped`."""
    normaliser = _Normaliser(node.matrix, leading, steps, constants)
    matrix, order = normaliser(node.matrix)
    if dropped is not None:
        dropped |= normaliser.truncated
    cuts = w.agreed([matrix.rows, matrix.columns]) or (node.matrix.shape[0],)
    inverted = None
    if isinstance(node, m.LogDeterminant):
        matrix = w.without_means(matrix)
        if not matrix.holds(w.Random, w.Inverted):
            normaliser.inverse(matrix, node.matrix)  # Refuses a singular matrix.
        inverted = w.Inverted(matrix, cuts, text(node.matrix))
    elif matrix.holds(w.Mean):
        matrix = (
            w.without_means(matrix) if _is_slope_of_logdet(node.matrix) else without_bounded_means(matrix)
        )
    written = normaliser.written() | ({inverted: m.Inverse(node.matrix) * SCALE**order} if inverted else {})
    order = order if order.is_finite else sp.S.Zero
    return Words(matrix, order, cuts, normaliser.layouts, inverted, written, normaliser.inverted_letters)


def _not_rational(name: str) -> InputError:
    return InputError(
        f"{name} is not a rational function of its random matrices. Its traces have limits, but for a "
        "spectrum take the matrix inside it."
    )


def _is_slope_of_logdet(matrix: m.Matrix) -> bool:
    match m.factors(matrix):
        case m.Inverse() as inverse, m.Slope() as change:
            return bool(inverse.matrix == change.matrix)
    return False


def _parts(node: sp.Basic) -> set[m.Matrix]:
    """The matrices in an expression, without those under its scalars' traces."""
    inner = (_parts(argument) for argument in node.args if isinstance(argument, m.Matrix | sp.Tuple))
    return ({node} if isinstance(node, m.Matrix) else set()).union(*inner)


class _Normaliser(Walker[Normalised]):
    """Turns each part of one expression into words of order one, times a power of the common scale D."""

    task = "a limit of large sizes"

    def __init__(
        self, root: m.Matrix, leading: Leading, steps: list[Step], constants: Constants | None = None
    ) -> None:
        super().__init__()
        self._leading, self._steps = leading, steps
        self.truncated: set[m.Matrix] = set()
        self.inverted_letters: list[traces.Letter] = []
        by_size, parts = defaultdict(list), _parts(root)
        for part in sorted((p for p in parts if isinstance(p, m.Named | m.Identity | m.Zero)), key=str):
            if isinstance(part, m.Named) and not part.has_limit:
                *others, last = (label for label, kind in KINDS.items() if kind.has_limit)
                raise InputError(
                    f"{part.name} is an arbitrary matrix, which has no limit. "
                    f"Declare it as {', '.join(others)} or {last}. For an exact value, take its sizes out of "
                    "[sizes]."
                )
            if not all(size.has(m.Size) for size in part.shape):
                raise InputError(
                    f"{m.described(part)} has a fixed size, and a limit needs every size to grow. "
                    "Only a gaussian matrix may have one fixed side, as a vector has."
                )
            if isinstance(part, Deterministic):
                by_size[part.shape[0]].append(part)
        for part in sorted((p for p in parts if isinstance(p, Covariance)), key=str):
            if beside := by_size[part.shape[0]]:
                raise InputError(
                    f"the covariance {part.name} meets {beside[0].name}, and how they lie to each other is "
                    f"not known. Declare {beside[0].name} as a covariance too, and give both values."
                )
        self.layouts = cache(lambda size: deterministic.Layout(by_size[size], self._limit))
        self._equivalence = Equivalence(self.layouts, self._growth, steps, constants)
        # Functions under an inverse come first, so that an inverse is the same in every trace that holds it.
        inside = set().union(*(_parts(part) for part in parts if isinstance(part, m.Inverse)))
        for part in sorted(
            (p for p in parts if isinstance(p, m.Entrywise)), key=lambda p: (p not in inside, str(p))
        ):
            if any(isinstance(inner, m.Entrywise) for inner in _parts(part.matrix)):
                raise InputError(
                    f"Gaussian equivalence does not cover one entrywise inside another, as in {text(part)}."
                )
            self(part)

    def written(self) -> dict[w.Factor, m.Matrix]:
        found: dict[w.Factor, m.Matrix] = {}
        for node, (matrix, order) in self.known.items():
            if isinstance(node, m.Named | m.Entrywise | m.Inverse | m.MatrixSum | m.Stack) and matrix.terms:
                for whole in (matrix, w.without_means(matrix)):
                    c, word = whole.terms[0] if len(whole.terms) == 1 else (sp.S.One, (whole,))
                    if len(word) == 1:
                        found.setdefault(word[0], node * (SCALE**-order / c))
        return found

    def _limit(self, scalar: sp.Expr) -> sp.Expr:
        return finite(scalar, self._leading(scalar))

    def _growth(self, scalar: sp.Expr) -> Growth:
        growth = Growth(scalar, -sp.oo) if scalar == 0 else self._leading(scalar)
        if growth.coefficient.has(LOG_SCALE, sp.zoo, sp.nan):
            raise InputError(f"the factor {text(scalar)} of a matrix does not grow like a power of the size.")
        return growth

    def rule(self, node: m.Matrix) -> Normalised:
        match node:
            case m.Identity():
                return Normalised(w.ONE, sp.S.Zero)
            case m.Zero():
                return Normalised(w.ZERO, -sp.oo)
            case Independent():
                variance = self._growth(node.variance)
                cuts = node.shape[:1], node.shape[1:]
                scale = sp.sqrt(variance.coefficient)
                letter = w.Random(node.name, "symmetric" if node.is_symmetric else "plain", *cuts, scale)
                return Normalised(w.single(letter).scaled(scale), (variance.order + 1) / 2)
            case Deterministic():
                parts = [Normalised(w.ONE.scaled(c), order) for c, order in map(self._growth, node.entries)]
                kept, order = self._largest(node, parts)
                values = [part.terms[0][0] if part.terms else sp.S.Zero for part in kept]
                form = None if node.args[3].has(m.Size, m.Functional) else traces.Letter(node)
                atoms = self.layouts(node.shape[0]).values(node, values)
                return Normalised(w.single(w.Fixed(atoms, node.shape[:1], form)), order)
            case Covariance():
                return Normalised(w.single(w.Fixed((), node.shape[:1], traces.Letter(node))), sp.S.Zero)
            case m.MatrixSum():
                kept, order = self._largest(node, [self(term) for term in node.args])
                return Normalised(w.added(term for part in kept for term in part.terms), order)
            case m.MatrixProduct():
                parts = [self(factor) for factor in node.args]
                return Normalised(
                    w.multiplied(part.matrix for part in parts), sp.Add(*(part.order for part in parts))
                )
            case m.Stack():
                return self._stack(node)
            case m.Entrywise():
                return Normalised(*self._equivalence.of(node, *self(node.matrix)))
            case m.Scaled():
                (matrix, order), growth = self(node.matrix), self._growth(node.scalar)
                return Normalised(matrix.scaled(growth.coefficient), order + growth.order)
            case m.Transposed():
                matrix, order = self(node.matrix)
                return Normalised(matrix.T, order)
            case m.Inverse():
                matrix, order = self(node.matrix)
                return Normalised(self.inverse(matrix, node.matrix), -order)
            case m.SquareRoot():
                matrix, order = self(node.matrix)
                return Normalised(self._root(matrix, node.matrix), order / 2)
            case m.Spectral():
                return self._spectral(node)
            case m.PseudoInverse():
                return self._pseudoinverse(node)
            case m.Slope():
                matrix, order = self(node.matrix)
                self._check_slope(node)
                return Normalised(w.slope(matrix, node.symbol), order)
        return super().rule(node)

    def _largest(self, node: m.Matrix, parts: Sequence[Normalised]) -> tuple[list[w.Sum], sp.Rational]:
        """The parts of the highest order, and that order. Of a lower part only its mean is kept."""
        order = max(part.order for part in parts)
        if any(part.matrix.terms and part.order < order for part in parts):
            self.truncated.add(node)
            self._steps.append(
                Step("Terms of lower order in the size than the rest drop out of this matrix.", (node,))
            )

        def means(matrix: w.Sum) -> w.Sum:
            found = (letter for letter in matrix.letters if isinstance(letter, w.Mean))
            return w.added((sp.S.One, (w.Mean(mean.key, matrix.rows, matrix.columns),)) for mean in found)

        return [part.matrix if part.order == order else means(part.matrix) for part in parts], order

    def _stack(self, node: m.Stack) -> Normalised:
        kept, order = self._largest(node, [self(cell) for row in node.args for cell in row])
        width = len(node.widths)
        cells = tuple(tuple(kept[start : start + width]) for start in range(0, len(kept), width))
        heights = [w.agreed(cell.rows for cell in row) for row in cells]
        widths = [w.agreed(cell.columns for cell in column) for column in zip(*cells, strict=True)]
        # A multiple of I passes the cuts of its row to its column, and back.
        for _ in kept:
            for i, j in (
                divmod(k, width) for k, cell in enumerate(kept) if any(not t[1] for t in cell.terms)
            ):
                heights[i] = widths[j] = w.agreed([heights[i], widths[j]])
        grid = w.Grid(
            cells,
            tuple(cuts or (size,) for cuts, size in zip(heights, node.heights, strict=True)),
            tuple(cuts or (size,) for cuts, size in zip(widths, node.widths, strict=True)),
        )
        return Normalised(w.single(grid), order)

    def inverse(self, matrix: w.Sum, node: m.Matrix) -> w.Sum:
        cuts = w.agreed([matrix.rows, matrix.columns])
        matrix, gram = w.without_means(matrix), gram_factor(matrix)
        if matrix.holds(w.Random, w.Inverted):
            # A refusal must not call a matrix singular whose regulariser is merely too small to count.
            name = text(node) + " without its terms of lower order in the size" * (node in self.truncated)
            return w.single(w.Inverted(matrix, cuts, name, gram))
        if (form := w.form_of(matrix)) is not None and not form.is_Add:
            powers = (factor.as_base_exp()[0] for factor in sp.Mul.make_args(form))
            self.inverted_letters += (
                x for x in powers if isinstance(x, traces.Letter) and traces.covariances(x)
            )
        return self._function(deterministic.inverse, lambda form: 1 / form, matrix, node)

    def _root(self, matrix: w.Sum, node: m.Matrix) -> w.Sum:
        if matrix.holds(w.Random, w.Inverted, w.Mean):
            raise _not_rational(f"sqrt({text(node)})")
        return self._function(deterministic.square_root, sp.sqrt, matrix, node)

    def _spectral(self, node: m.Spectral) -> Normalised:
        """A function of a deterministic matrix. That of a random one has been rewritten (see functions/)."""
        matrix, order = self(node.matrix)
        if matrix.holds(w.Random, w.Inverted, w.Mean):
            raise _not_rational(text(node))
        is_exact = self.truncated.isdisjoint(_parts(node))
        formula, order = fixed.at_scale(node, order, is_exact, self._leading)
        on_atom = partial(fixed.function_of, formula, has_nonnegative_spectrum(node.matrix))
        of_form = partial(traces.Applied, sp.Lambda(X, formula))
        return Normalised(self._function(on_atom, of_form, matrix, node.matrix), order)

    def _pseudoinverse(self, node: m.PseudoInverse) -> Normalised:
        """Of a deterministic matrix. That of a random one has been written in inverses (see regimes.py)."""
        if m.is_random(node):
            raise InputError(f"{text(node)} has a derived limit only inside a scalar that stays bounded.")
        if node.shape[0] != node.shape[1]:
            raise InputError(f"{text(node)} is derived only for a square deterministic matrix. Use inv.")
        (matrix, order), parts = self(node.matrix), _parts(node.matrix)
        scalars = [part.scalar for part in parts if isinstance(part, m.Scaled)]
        scalars += [entry for part in parts if isinstance(part, Deterministic) for entry in part.entries]
        rests = (sp.S(x).as_independent(m.Size, m.Functional, as_Add=False)[1] for x in scalars)
        if parts & self.truncated or any(x.has(sp.Add, sp.Function, m.Functional) for x in rests):
            raise InputError(f"terms of lower order in the size may set the rank in {text(node)}.")
        if not matrix.terms:
            return Normalised(matrix, -sp.oo)
        return Normalised(
            self._function(deterministic.pseudoinverse, traces.Pseudo, matrix, node.matrix), -order
        )

    def _function(
        self,
        function: Callable[[sp.ImmutableMatrix, str], sp.ImmutableMatrix],
        of_form: Callable[[sp.Expr], sp.Expr],
        matrix: w.Sum,
        node: m.Matrix,
    ) -> w.Sum:
        """A function of a deterministic matrix, which acts on each atom of each size apart."""
        cuts, name = w.agreed([matrix.rows, matrix.columns]), text(node)
        if not cuts:
            return w.ONE.scaled(function(sp.ImmutableMatrix([sum(c for c, _ in matrix.terms)]), name)[0, 0])
        cells = w.cells(matrix, cuts, cuts)
        form = w.form_of(cells[0][0]) if len(cuts) == 1 else None
        form = None if form is None else of_form(form)
        if any(isinstance(letter, w.Fixed) and not letter.values for letter in matrix.letters):
            if form is None:
                raise InputError(f"{name} is a stack of covariances. Take its inverse or root by blocks.")
            return w.single(w.Fixed((), cuts, form))
        result = [[w.ZERO for _ in cuts] for _ in cuts]
        for size in set(cuts):
            own = [k for k, each in enumerate(cuts) if each == size]
            count, n = len(self.layouts(size).weights), self.layouts(size).order
            values = []
            for atom in range(count):
                blocks = [[w.on_atom(cells[i][j], atom, n) for j in own] for i in own]
                values.append(function(sp.ImmutableMatrix(sp.BlockMatrix(blocks)), name))
            for a, i in enumerate(own):
                for b, j in enumerate(own):
                    pieces = tuple(value[a * n : (a + 1) * n, b * n : (b + 1) * n] for value in values)
                    result[i][j] = w.single(w.Fixed(pieces, (size,), form))
        sides = tuple((size,) for size in cuts)
        return result[0][0] if len(cuts) == 1 else w.single(w.Grid(tuple(map(tuple, result)), sides, sides))

    def _check_slope(self, node: m.Slope) -> None:
        """Refuse a derivative unless its symbol acts only through the coefficients of the words."""
        parts = _parts(node.matrix)
        obstacles = {
            "the proportion of a size": [
                self._leading(size).coefficient for size in node.matrix.atoms(m.Size)
            ],
            "the weights of a diagonal matrix": [
                weight for part in parts if isinstance(part, Deterministic) for weight in part.weights
            ],
            "entrywise": [part for part in parts if isinstance(part, m.Entrywise)],
            "a trace inside the matrix": list(node.matrix.atoms(m.Functional)),
        }
        for place, found in obstacles.items():
            if any(each.has(node.symbol) for each in found):
                raise InputError(
                    f"{text(node.matrix)} cannot be differentiated in {node.symbol.name}, "
                    f"which acts through {place}."
                )
