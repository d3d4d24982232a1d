"""Gaussian equivalence: f(Z) becomes mean·11ᵀ + slope·Z + Θ, where Θ is Gaussian and independent of Z."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from resolvent.derive.calculus.expectations.calculus import reduce_expectations
from resolvent.derive.calculus.matrices import words as w
from resolvent.derive.calculus.matrices.deterministic import Layouts
from resolvent.derive.calculus.matrices.intermediates import Constants
from resolvent.derive.calculus.matrices.scaling import Growth
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.expectation import Expectation
from resolvent.derive.language.functions import unfold
from resolvent.derive.language.matrix_kinds import Gaussian
from resolvent.derive.language.naming import Label
from resolvent.derive.language.printing import text
from resolvent.derive.language.steps import Step, equal
from resolvent.derive.language.traces import MeanTrace, mean_trace

_ASSUMED = (
    "Gaussian equivalence. Each entry of the argument tends to a normal variable of one variance. The "
    "function of it is split into its mean, its best linear fit, and a residual, which is replaced by a "
    "Gaussian matrix independent of the argument. The residual's variance is nu. This assumes "
    "that the sizes grow in proportion, and that the function is fixed and grows no faster than a polynomial."
)
_DROPPED = (
    " The mean adds a matrix of rank one. It is dropped, as it changes a bounded inverse by a bounded "
    "matrix of finite rank."
)
_SHARED = " Its residual shares the Gaussian matrices of the functions above, with the further weights shown."


@lru_cache(maxsize=64)
def _label(name: str, *facts: sp.Expr) -> Label:
    """The same for all functions that have these facts."""
    return Label(name)


class _Residual(NamedTuple):
    """A function of standard normal variables, its variance, and the Gaussian matrix that stands for it."""

    function: sp.Expr
    variance: sp.Expr
    matrix: w.Random


def _root(variance: sp.Expr) -> sp.Expr:
    """The square root of a variance, written so that SymPy knows it to be real."""
    return sp.sqrt(variance if variance.is_nonnegative else sp.Abs(variance))


def _restored(formula: sp.Basic, values: dict[sp.Dummy, sp.Expr]) -> sp.Basic:
    is_equation = isinstance(formula, sp.Eq)
    return equal(*(x.xreplace(values) for x in formula.args)) if is_equation else formula.xreplace(values)


class Equivalence:
    """Replaces each entrywise map. Maps of the same matrices get correlated residuals, by Gram-Schmidt."""

    def __init__(
        self,
        layouts: Layouts,
        growth: Callable[[sp.Expr], Growth],
        steps: list[Step],
        constants: Constants | None,
    ) -> None:
        self._layouts, self._growth, self._steps = layouts, growth, steps
        self._named = constants or (lambda stem, value, is_variance=False: value)
        self._residuals: dict[w.Word, list[_Residual]] = {}
        self._known: dict[tuple[sp.Expr, w.Sum], w.Sum] = {}
        # Orthogonal matrices between the two factors, each with the standard variable that it gives an entry.
        self._directions: dict[w.Word, list[tuple[w.Sum, sp.Symbol]]] = {}
        self._variables: list[sp.Symbol] = []

    def of(self, node: m.Entrywise, argument: w.Sum, order: sp.Rational) -> tuple[w.Sum, sp.Rational]:
        """The equivalent matrix and its order in D, given those of the argument."""
        word = argument.terms[0][1] if len(argument.terms) == 1 else ()
        normal = {leaf.name for leaf in node.matrix.atoms(Gaussian)}
        ends = [factor for factor in word if isinstance(factor, w.Random) and factor.name in normal]
        covered = len({factor.name for factor in ends}) == len(ends) == min(len(word), 2) > 0
        covered = covered and (ends[0], ends[-1]) == (word[0], word[-1]) and len(word) <= 3
        if not covered or not all(isinstance(factor, w.Fixed) for factor in word[1:-1]):
            raise InputError(
                f"Gaussian equivalence does not cover {text(node)}. The argument must be a multiple of X, "
                "W @ X or W @ C @ X, where W and X are different gaussian matrices and C is deterministic."
            )
        if order != sp.S.Half:
            raise InputError(
                f"the entries of {text(node.matrix)} have a variance like size^({2 * order - 1}), and "
                "entrywise needs entries of order one. Rescale the argument, as in W @ X/sqrt(d)."
            )
        body, growth = self._growth(node.function.expr)
        if not w.is_real(argument) or body.has(sp.I) or not all(s.is_real for s in body.free_symbols):
            raise InputError(
                f"Gaussian equivalence needs a real function of real entries, unlike {text(node)}."
            )
        flipped = ends[0].name > ends[-1].name or (len(word) == 1 and ends[0].form == "transposed")
        argument = argument.T if flipped else argument
        if (body, argument) not in self._known:
            self._known[body, argument] = self._equivalent(
                node, sp.Lambda(node.function.variables, body), argument
            )
        result = self._known[body, argument]
        return result.T if flipped else result, growth + sp.S.Half

    def _mean(self, integrand: sp.Expr) -> sp.Expr:
        variables = [z for z in self._variables if integrand.has(z)]
        if not variables:
            return integrand
        # A variance that a covariance sets is taken to be positive, so that a kink needs no cases.
        spreads = (x for x in integrand.atoms(sp.Abs) if x.has(MeanTrace) and not x.has(*variables))
        names, start = {x: sp.Dummy(positive=True) for x in sp.ordered(spreads)}, len(self._steps)
        value = unfold(reduce_expectations(Expectation(integrand.xreplace(names), variables), self._steps))
        back = {name: x for x, name in names.items()}
        self._steps[start:] = (
            Step(step.reason, tuple(_restored(x, back) for x in step.formulas)) if back else step
            for step in self._steps[start:]
        )
        value = value.xreplace(back)
        return value if value.has(Expectation) or sp.expand(value) != 0 else sp.S.Zero

    def _entry(self, word: w.Word) -> tuple[sp.Expr, sp.Expr]:
        """√D times an entry of the word, as a standard normal variable and its scale."""
        size = word[0].columns[0]
        weights, order = self._layouts(size).weights, self._layouts(size).order
        terms = self._growth(size).coefficient if len(word) > 1 else sp.S.One

        def covariance(a: w.Sum, b: w.Sum) -> sp.Expr:
            if any(isinstance(x, w.Fixed) and not x.values for x in (*a.letters, *b.letters)):
                return terms * mean_trace(w.form_of(w.multiplied([a, b.T])))
            traces = (
                (w.on_atom(a, k, order) * w.on_atom(b, k, order).T).trace() for k in range(len(weights))
            )
            return sp.factor(terms * sum(x * y for x, y in zip(weights, traces, strict=True)) / order)

        middle = rest = w.multiplied(map(w.lifted, word[1:-1]))
        directions, entry = self._directions.setdefault((word[0], word[-1]), []), sp.S.Zero
        for direction, z in directions:
            shared, own = covariance(middle, direction), covariance(direction, direction)
            entry += shared / _root(own) * z
            rest += direction.scaled(-shared / own)
        if covariance(rest, rest) != 0:
            self._variables.append(sp.Dummy("z", real=True))
            directions.append((rest, self._variables[-1]))
            entry += _root(covariance(rest, rest)) * self._variables[-1]
        scale = _root(covariance(middle, middle))
        return entry / scale, scale

    def _equivalent(self, node: m.Entrywise, function: sp.Lambda, argument: w.Sum) -> w.Sum:
        ((c, word),) = argument.terms
        standard, scale = self._entry(word)
        z = self._variables[0]
        feature = function(c * scale * z)
        mean, slope = self._mean(feature), self._mean(z * feature)
        residual = feature - mean - slope * z
        nu = self._mean(residual**2)
        terms: list[tuple[sp.Expr, w.Word]] = [(c * (fit := self._named("slope", slope / (c * scale))), word)]
        residual = rest = residual.xreplace({z: standard})
        earlier = self._residuals.setdefault((word[0], word[-1]), [])
        more: list[sp.Eq] = []

        def named(stem: str, value: sp.Expr, is_variance: bool = False) -> sp.Expr:
            if (symbol := self._named(stem, value, is_variance)) != value:
                more.append(equal(symbol, value))
            return symbol

        for other in earlier:
            shared = self._mean(residual * other.function)
            terms.append((named("shared", shared / _root(other.variance)), (other.matrix,)))
            rest -= shared / other.variance * other.function
        variance = self._mean(rest**2) if earlier else nu
        own = self._named("nu", nu, True)
        if variance != 0:
            # No declared name holds a bracket.
            name = f"Theta{len(earlier) + 1}({' '.join(dict.fromkeys(f.key for f in (word[0], word[-1])))})"
            earlier.append(
                _Residual(rest, variance, w.Random(name, "plain", argument.rows, argument.columns))
            )
            terms.append(
                (_root(own if variance == nu else named("nu", variance, True)), (earlier[-1].matrix,))
            )
        terms.append((mean, (w.Mean(text(node), argument.rows, argument.columns),)))
        facts = {"variance": (c * scale) ** 2, "mean": mean, "slope": slope / (c * scale), "nu": nu}
        labels = {key: x for key, x in (("slope", fit), ("nu", own)) if x != facts[key]}
        shown = (
            *(equal(labels.get(name, _label(name, *facts.values())), x) for name, x in facts.items()),
            *more,
        )
        reason = _ASSUMED + _DROPPED * (mean != 0) + _SHARED * bool(more)
        if any(step.formulas[1:] == shown and step.formulas[0] != node for step in self._steps):
            self._steps.append(Step(f"The same constants serve {text(node)}."))
        else:
            self._steps.append(Step(reason, (node, *shown)))
        # As one factor, so that scalars stay outside it.
        matrix = w.added(terms)
        return w.single(matrix) if len(matrix.terms) > 1 else matrix


def gram_factor(matrix: w.Sum) -> w.Factor | None:
    """F, if the matrix is c·FᵀF plus terms with no mean. Its inverse R keeps F R Fᵀ and FᵀF R bounded."""
    words = [word for _, word in matrix.terms if w.Sum(((sp.S.One, word),)).holds(w.Mean)]
    found = len(words) == 1 and len(words[0]) == 2 and words[0] == w.transposed(words[0])
    factor = words[0][1] if found else None
    # A product inside F could hold several means, and grow faster than one.
    plain = isinstance(factor, w.Sum) and not any(
        isinstance(f, w.Sum | w.Grid) for _, t in factor.terms for f in t
    )
    return factor if plain else None


def without_bounded_means(matrix: w.Sum) -> w.Sum:
    """Drop the means of up to two factors F beside each inverse of FᵀF + P. Any other mean is refused."""
    terms: list[tuple[sp.Expr, w.Word]] = []
    for c, word in matrix.terms:
        factors = list(map(w.lifted, word))
        for k, inverse in enumerate(word):
            if not isinstance(inverse, w.Inverted) or not isinstance(gram := inverse.gram, w.Sum):
                continue
            left = 2
            for side in ([(k - 1, gram), (k - 2, gram.T)], [(k + 1, gram.T), (k + 2, gram)]):
                for place, wanted in side:
                    if not (left and 0 <= place < len(word) and factors[place] == wanted):
                        break
                    factors[place], left = w.without_means(wanted), left - 1
        terms += w.multiplied(factors).scaled(c).terms
    result = w.added(terms)
    means = sorted(letter.key for letter in result.letters if isinstance(letter, w.Mean))
    if means:
        raise InputError(
            f"{means[0]} has a mean that is not known to be zero. Outside an inverse, that part of rank "
            "one can change the limit. Centre the activation, as in entrywise(f(x) - E(f(z), z), ...) for "
            "entries of variance 1."
        )
    return result
