"""Every walker has a rule for every kind and operation, or is known to refuse it by name."""

import importlib
import math
import pkgutil
from contextlib import suppress

import numpy as np
import pytest
import sympy as sp
from flint import acb

import resolvent.derive
from resolvent.derive.backends.matrices.expressions import Code
from resolvent.derive.backends.numpy.names import LocalNames
from resolvent.derive.backends.numpy.source import Uses
from resolvent.derive.calculus.matrices import (
    determinants,
    linearisation,
    one_spectrum,
    positivity,
    products,
    ranks,
    two_scales,
    vectors,
)
from resolvent.derive.calculus.matrices.functions.invariant import MixedError, Singular
from resolvent.derive.calculus.matrices.letters import Algebra
from resolvent.derive.calculus.matrices.limits import Limits
from resolvent.derive.calculus.matrices.means.closing import averaged
from resolvent.derive.calculus.matrices.means.existence import _Bounds
from resolvent.derive.calculus.matrices.means.expansion import Expansion
from resolvent.derive.calculus.matrices.means.integrability import Degree
from resolvent.derive.calculus.matrices.means.tensor_pairings import _Opened
from resolvent.derive.calculus.matrices.means.valued import Valued
from resolvent.derive.calculus.matrices.tensors.algebra import TensorAlgebra
from resolvent.derive.calculus.matrices.tensors.contraction import Contraction
from resolvent.derive.calculus.matrices.variation import Variation
from resolvent.derive.language import matrices as m
from resolvent.derive.language.claims import Link
from resolvent.derive.language.errors import BeyondMethod, InputError, NoRuleError
from resolvent.derive.language.matrix_kinds import KINDS, Gaussian, Independent
from resolvent.derive.language.matrix_operators import Mean, mean
from resolvent.derive.language.matrix_walker import Walker
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.written import tree_of_formula
from resolvent.derive.proofs import trace_algebra
from resolvent.derive.proofs.matrix_identities import deduce
from resolvent.derive.proofs.matrix_slopes import Differences
from resolvent.derive.proofs.matrix_trials import MatrixTrials
from resolvent.derive.proofs.matrix_values import Evaluation, Instance
from resolvent.derive.proofs.squares.samples import Batch
from resolvent.derive.proofs.squares.words import Degrees
from resolvent.numerics import ensembles
from resolvent.numerics.covariances import Given
from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.conversion import Converter
from resolvent.numerics.statements.evaluation import Statement
from resolvent.numerics.statements.matrices import Sample, Setting
from resolvent.reading import syntax
from resolvent.reading.expressions import matrix_reader
from resolvent.reading.scope import Scope

n, t = m.Size("n"), sp.Symbol("t", positive=True)
SIZES = {n: sp.S.One}


def read(source, **matrices):
    return matrix_reader(Scope({"n": n, "t": t, **matrices})).declared("M", syntax.parse(source))


X, v, D = Gaussian("X", n, n, 1), Gaussian("v", n, 1, 1), read("diagonal(n, [t, 2])")
# One square example of each kind and each operation. It holds t if it can.
EXAMPLES = [
    read("matrix(n, n)"),
    read("gaussian(n, n, variance=t/n)"),
    read("wigner(n, variance=t/n)"),
    read("diagonal(n, [t, 2], [1/4, 3/4])"),
    read("blocks(n, [[t, 1], [0, 2]])"),
    *(read(f"{kind}(n)") for kind in ("covariance", "symmetric", "positive_definite", "orthogonal")),
    m.Zero(n, n),
    *(read(x, D=D, X=X) for x in ("I(n)", "t*D", "D.T", "inv(D)", "sqrt(D)", "D + D", "D @ D", "diff(D, t)")),
    read("pinv(D)", D=D),
    read("entrywise(t*x^2, X)", X=X),
    read("spectral(exp(-t*x), D)", D=D),
    read("stack([[D, 0], [0, D]])", D=D),
    *(read(x, D=D, v=v) for x in ("kron(D, D)", "hadamard(D, D)", "vec(D)", "diag(D)", "diag(t*v)")),
    *(read(x, D=D) for x in ("D^n", "sum(D^k, k, 1, n)")),
    *(read(x, X=X, v=v) for x in ("diff(t*tr(X), X)", "diff(t*v, v.T)")),
    mean(t * (X @ X), sp.Tuple(X)),
]


def leaves(node):
    return sorted(node.atoms(m.Named), key=str)


def evaluated(node, kind=Evaluation):
    given = {leaf.name: sp.ImmutableMatrix.ones(*sp.Tuple(*leaf.shape).subs(n, 4)) for leaf in leaves(node)}
    return kind(Instance({"n": 4}, {"t": sp.S(4)}, given))(node)


def drawn(node):
    sample = Sample(Setting(Statement(), {"t": 4.0}, ["n"]), {"n": 4}, np.random.default_rng(0))
    return sample(Converter((), {}, {}, {"M": Given(np.ones((4, 4)))})(tree_of_formula(node)))


def tried(node):
    trials = MatrixTrials(Link(node, "=", node), (), {}, [{"t": sp.S(4)}])
    assert not trials.hunt(0, 1, math.inf) and trials.held


def in_a_batch(node):
    given = {leaf: np.eye(*sp.Tuple(*leaf.shape).subs(n, 4))[None] for leaf in leaves(node)}
    return Batch(1, given | dict.fromkeys((n, t), np.full((1, 1, 1), 4.0)))(node)


def as_code(node):
    names = {name: name for name in "ntMXv"}
    free = node if isinstance(node, m.Named) else node.xreplace({D: read("symmetric(n)")})
    return Code(names, LocalNames(names), Uses())(free)


def in_singular_vectors(node):
    with suppress(MixedError):
        Singular(X)(node)


WALKERS = {
    products._Tidy: products.tidy,
    Singular: in_singular_vectors,
    linearisation._Normaliser: lambda x: linearisation._Normaliser(x, Limits(SIZES, [], []).leading, [])(x),
    two_scales._AtFixedScale: lambda x: two_scales._AtFixedScale(SIZES, n)(x),
    ranks._RankBounds: lambda x: ranks._RankBounds()(x),
    positivity._Semidefinite: lambda x: positivity._Semidefinite()(x),
    determinants._SimplePoint: lambda x: determinants._SimplePoint(leaves(x), Algebra(()))(x),
    vectors._Splitting: lambda x: vectors._Splitting()(x),
    trace_algebra._Traces: lambda x: trace_algebra._Traces(sp.Tuple())(x),
    Variation: lambda x: Variation({t: sp.S.One})(x),
    Differences: lambda x: evaluated(x, Differences),
    TensorAlgebra: lambda x: TensorAlgebra(())(x),
    _Opened: lambda x: Contraction(thorough=True)(x),
    one_spectrum._Eigenvalue: lambda x: one_spectrum._Eigenvalue(D, sp.Symbol("x", positive=True))(x),
    Expansion: lambda x: Expansion([X])(x),
    # These share the task of Degree, and decline in silence. They have a test of their own.
    Valued: None,
    _Bounds: None,
    Degree: lambda x: Degree([X])(x),
    # It only narrows a search, so it refuses nothing. Batch has the same task, and its route is the one run.
    Degrees: None,
    Batch: in_a_batch,
    Code: as_code,
}
ROUTES = {walker.task: route for walker, route in WALKERS.items()}
ROUTES[Evaluation.task] = evaluated
ROUTES |= {"a written statement": tree_of_formula, "exact trials": tried, "text": text, "LaTeX": latex}
# What has no rule, on purpose. A `diff` is carried out before exact algebra or arithmetic sees it, and a
# proof about determinants first puts arbitrary matrices in place of `sqrt` and `entrywise`.
FREE = {"Arbitrary", "Symmetric", "PositiveDefinite", "Orthogonal"}
DIFFS = {"Slope", "Gradient", "Jacobian"}
TENSORS = {"Kronecker", "Hadamard", "Vectorised", "DiagonalOf", "AsDiagonal"}
EXACT = TENSORS | {"Power", "MatrixSeries", "Gradient", "Jacobian", "Mean"}
FUNCTIONS = {"PseudoInverse", "SquareRoot", "Entrywise", "Spectral"}
REFUSED = {
    "a limit of large sizes": FREE | EXACT,
    "a limit with terms of lower order": FREE | EXACT | {"PseudoInverse"},
    "a limit with random vectors": EXACT,
    "a mean over the law of the eigenvalues": EXACT,
    "a proof about determinants": FUNCTIONS | DIFFS | EXACT - {"Kronecker"},
    "matrix algebra": DIFFS | {"Mean"},
    "an exact derivative": DIFFS | {"Gaussian", "Wigner", "Blocks", "SquareRoot", "Spectral"},
    "exact arithmetic": DIFFS | {"Mean"},
    "difference quotients": {"Mean"},
    "exact trials": {"Mean"},
    "a function of one matrix": {kind.__name__ for kind in KINDS.values()}
    | DIFFS
    | {"Entrywise", "Stack"}
    | EXACT - {"Power"},
    "the test that a mean exists": {"Gradient"},
    "the search for a sum of squares": DIFFS | {"Mean"},
    "a NumPy function": DIFFS | {"Diagonal", "Blocks", "Mean"},
}


def final_classes(base):
    """The product's classes below `base` that have no subclass there."""
    for module in pkgutil.walk_packages(resolvent.derive.__path__, "resolvent.derive."):
        if "matri" in module.name:
            importlib.import_module(module.name)

    def below(cls):
        own = [each for each in cls.__subclasses__() if each.__module__.startswith("resolvent.")]
        # A private node only prints, or is named, otherwise than the one it is made from.
        own = [each for each in own if not (issubclass(each, m.Matrix) and each.__name__.startswith("_"))]
        return set().union(*map(below, own)) if own else {cls}

    return below(base)


def test_the_tables_are_complete():
    assert set(map(type, EXAMPLES)) == final_classes(m.Matrix)
    assert set(WALKERS) == final_classes(Walker)
    assert set(KINDS.values()) == final_classes(m.Named)
    assert set(KINDS) == set(ensembles.KINDS)


@pytest.mark.parametrize("task", ROUTES)
@pytest.mark.parametrize("node", EXAMPLES, ids=lambda node: type(node).__name__)
def test_each_node_has_a_rule_or_is_refused_by_name(node, task):
    if type(node).__name__ in REFUSED.get(task, ()):
        with pytest.raises(InputError, match=f"{node.label}|M is an arbitrary|v .* has a fixed size"):
            ROUTES[task](node)
    else:
        ROUTES[task](node)


@pytest.mark.parametrize("node", EXAMPLES, ids=lambda node: type(node).__name__)
def test_the_checkers_build_each_node(node):
    if type(node).__name__ in FREE:
        with pytest.raises(UnsupportedError, match="M is an arbitrary matrix"):
            drawn(node)
    elif isinstance(node, Mean):
        with pytest.raises(UnsupportedError, match="average"):
            drawn(node)
    elif m.is_random(node) or isinstance(node, m.Slope):
        assert drawn(node).shape == (4, 4)
    else:
        expected = [[complex(acb(entry)) for entry in row] for row in evaluated(node).tolist()]
        np.testing.assert_allclose(drawn(node), expected, rtol=1e-13)


@pytest.mark.parametrize("leaf", [x for x in EXAMPLES if isinstance(x, m.Named)], ids=lambda x: x.label)
def test_a_record_agrees_with_its_declaration_and_with_the_checkers(leaf):
    assert read(leaf.declaration(text)) == leaf
    if leaf.has_limit:
        value = drawn(leaf)
        assert leaf.is_symmetric == np.array_equal(value, value.T)
        assert leaf.is_diagonal == np.array_equal(value, np.diag(value.diagonal()))
        assert leaf.keeps_real == np.isrealobj(value)
        noise = ensembles.KINDS[leaf.label].noise(np.random.default_rng(0), (4, 4))
        assert leaf.is_random == (noise is not None)


class Toy(m.Unary):
    """An operation that nothing knows."""

    label, superscript = "toy", "?"


class ToyKind(m.Named):
    """A kind outside the families."""

    label, sides, is_random, is_symmetric, has_limit = "toy", ("n",), True, False, True


class Signs(Independent):
    """Entries that are not normal."""

    label, sides, is_symmetric = "signs", ("rows", "columns"), False


def test_an_unknown_operation_has_no_value_and_no_bound_in_the_test_that_a_mean_exists():
    leaf = Gaussian("X", 2, 2, 1)
    with pytest.raises(BeyondMethod):
        Valued({"X": np.eye(2)})(Toy(leaf))
    with pytest.raises(BeyondMethod):
        _Bounds([leaf], Valued({}))(Toy(leaf))


def test_a_mean_of_an_unknown_operation_stays_open():
    assert averaged(stated := mean(Toy(X) @ X, sp.Tuple(X))).formula == stated


# These keep whatever they do not know as a letter.
OPAQUE = ("text", "LaTeX", Contraction.task, Expansion.task)


@pytest.mark.parametrize("task", [task for task in ROUTES if task not in OPAQUE])
def test_each_walker_refuses_an_unknown_operation_by_name(task):
    with pytest.raises(NoRuleError, match=r"no rule for toy\(\.\.\.\) in"):
        ROUTES[task](Toy(X if task == Degree.task else D))


@pytest.mark.parametrize("show", [text, latex])
def test_printing_refuses_a_node_with_no_notation(show):
    class Mute(m.Unary):
        pass

    with pytest.raises(NoRuleError, match="Mute"):
        show(Mute(D))


def test_an_unknown_operation_is_not_taken_to_be_real_and_gives_no_proof():
    assert m.tr(D).is_real and not m.tr(Toy(D)).is_real
    assert deduce(D, D) and deduce(Toy(D), Toy(D)) is None


@pytest.mark.parametrize(
    "task",
    ["a limit of large sizes", "a limit with terms of lower order", "an exact derivative", "exact trials"],
)
def test_a_kind_outside_the_families_is_refused_where_its_law_matters(task):
    with pytest.raises(NoRuleError, match=rf"no rule for toy\(\.\.\.\) in {task}"):
        ROUTES[task](ToyKind("K", n, n, t))


def test_the_checkers_refuse_an_unknown_kind_by_name():
    with pytest.raises(UnsupportedError, match="the kind toy"):
        drawn(ToyKind("K", n, n))


def test_gaussian_equivalence_is_kept_to_normal_entries():
    limits, signs = Limits(SIZES, [], []), Signs("S", n, n, 1)
    assert limits.of(m.tr(signs.T @ signs) / n**2) == 1
    features = read("entrywise(x^3, S)", S=signs)
    with pytest.raises(InputError, match="Gaussian equivalence does not cover"):
        limits.of(m.tr(features.T @ features) / n**2)
