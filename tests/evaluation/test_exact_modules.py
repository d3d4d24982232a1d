"""A module of exact outputs answers where eval does, and raises where it has no value."""

import tracemalloc
from functools import cache

import numpy as np
import pytest

import resolvent
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.evaluation.exact.deriving import exact_problem
from resolvent.reading.files import build_model

MATRICES = {"A": "matrix(n, n)", "B": "matrix(d, d)", "X": "matrix(n, d)", "u": "matrix(n, 1)"}
MATRICES |= {"M": "matrix(n*d, n*d)", "v": "matrix(n*d, 1)", "S": "symmetric(n)"}
SUM = "(diag(I(n)).T @ entrywise({}, u))".format
NUCLEAR = "diff(tr(sqrt(X.T @ X)), X)"
RNG = np.random.default_rng(3)


def problem(formula):
    parameters = {"k": "nonnegative integer", "z": "complex"}
    return {"parameters": parameters, "matrices": MATRICES, "outputs": {"g": formula}}


@cache
def derived(formula):
    exact = exact_problem(build_model(problem(formula), "exact", "exact.toml").with_sizes(), {}, 60)
    return exact, load_module(exact.module("numpy"), "exact")


def agrees(formula, **at):
    expected = resolvent.evaluate(problem(formula), check=False, **at)["g"]
    found = derived(formula)[1].evaluate(**at).g
    np.testing.assert_allclose(found, expected, 1e-11, 1e-13 * np.abs(expected).max())


@pytest.mark.parametrize("u", [[-400, -399], [400, 399], [800, 799], [-1e6, 1 - 1e6], [0, 1, -1e30]])
@pytest.mark.parametrize("order", [1, 2])
def test_softmax_at_far_logits(u, order):
    p = np.exp(np.subtract(u, max(u)))
    p /= p.sum()
    found = derived(f"diff(log({SUM('exp')}), u, {order})")[1].g(u)
    np.testing.assert_allclose(found, p if order == 1 else np.diag(p) - np.outer(p, p), 1e-14)


@pytest.mark.parametrize(
    "formula",
    [
        "entrywise(1/(1 + exp(-x)), u)",
        f"diff({SUM('log(1 + exp(-x))')}, u)",
        "entrywise(log(sigmoid(x)) + log(softplus(x)), u)",
        "entrywise(log(cosh(x)) + log(erfc(x)) + max(exp(-x^2), 1/2), u)",
        "inv(diag(entrywise(exp, u)) @ A) @ entrywise(exp, u)",
        "inv(A + z*entrywise(exp(-x^2), u @ u.T)) @ u",
        "logdet(kron(diag(entrywise(exp, u)), A.T @ A))*u",
        "stack([[A, entrywise(exp(-x^2), u)]])",
    ],
)
def test_what_leaves_float64_on_the_way_has_its_value(formula):
    agrees(formula, u=[-800, 750, 0.5], A=[[2, 1, 0], [1, 3, 1], [0, -1, 4]], z=1j)


def test_high_powers_and_functions_of_a_matrix_in_a_ratio():
    for scale in (1e-3, 1e3):
        agrees("A^k/tr(A^k)", A=scale * np.array([[2, 1], [1, 3]]), k=301)
    agrees("expm(S)/tr(expm(S))", S=[[-900, 1], [1, -901]])


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_large_determinants(scale):
    a = scale * (RNG.standard_normal((300, 300)) / 40 + np.eye(300))
    assert derived("det(S)/det(A)")[1].g(a, 2 * scale * np.eye(300)) == pytest.approx(
        2.0**300 / np.linalg.det(a / scale), 1e-11
    )
    expected = 2 * np.linalg.slogdet(a)[1]
    assert derived("log(det(A)^2 + det(A.T @ A))")[1].g(a) == pytest.approx(expected + np.log(2), 1e-12)


@pytest.mark.parametrize("u", [[800, 1], [1e30, 1e30]])
def test_a_value_that_float64_cannot_hold_or_tell_raises(u):
    with pytest.raises(ValueError, match="g has no finite value"):
        derived(f"entrywise(exp, u)/{SUM('exp(x - 750)')}")[1].g(u)


@pytest.mark.parametrize(
    "formula",
    [
        "inv(A)",
        "inv(A) @ A",
        "det(A)*inv(A)",
        "logdet(A)",
        "tr(A)/det(A)",
        "A/det(A)",
        "A^(-k)",
        "inv(sqrt(A.T @ A))",
    ],
)
@pytest.mark.parametrize("a", [np.arange(1, 10).reshape(3, 3) / 10, np.ones((2, 2))])
def test_a_singular_matrix_raises(formula, a):
    with pytest.raises(ValueError, match=r"g has no value here.*singular"):
        derived(formula)[1].evaluate(A=a, k=2)


@pytest.mark.parametrize("a", [[[1, 2], [2, 4]], [[1, 2], [3, 4]]])
def test_a_polynomial_has_a_gradient_at_a_singular_matrix(a):
    (p, q), (r, s) = a
    for k, expected in enumerate([np.zeros((2, 2)), np.eye(2), 2 * np.transpose(a)]):
        np.testing.assert_array_equal(derived("diff(tr(A^k), A)")[1].g(a, k), expected)
    np.testing.assert_allclose(derived("diff(det(A), A)")[1].g(a), [[s, -r], [-q, p]], 1e-14)
    assert derived("diff(det(A + z*I), z)")[1].g(a, 0) == pytest.approx(p + s)


def test_a_sum_that_cancels_is_singular_and_bad_units_are_not():
    with pytest.raises(ValueError, match="singular"):
        derived("inv(I - 3*A @ A)")[1].g(np.diag([3**-0.5 + 1e-16, 1]))
    agrees("inv(A) @ u", A=[[1e-30, 2e-30], [3, 1]], u=[1e-30, 1])


def test_the_shapes_that_an_inverse_needs():
    exact, module = derived(NUCLEAR)
    assert all(check.passed for check in exact.checks(module, 0, 60))
    assert [*map(str, resolvent.evaluate(problem(NUCLEAR))["g"].conditions)] == ["n >= d"]
    with pytest.raises(resolvent.InputError, match="unless n >= d"):
        resolvent.evaluate(problem(NUCLEAR), n=2, d=3)
    with pytest.raises(ValueError, match="n >= d"):
        module.g(RNG.standard_normal((2, 3)))
    exact, module = derived("tr(inv(X.T @ X)) * inv(X @ X.T + X @ B @ X.T)")
    assert all(check.passed for check in exact.checks(module, 0, 60))


def test_the_gradient_of_a_pseudoinverse_needs_full_rank():
    formula = "diff(norm(u - X @ pinv(X) @ u)^2, X)"
    agrees(formula, X=[[1, 2], [3, 5], [0, 1]], u=[1, 2, 4])
    with pytest.raises(ValueError, match="X has full rank"):
        derived(formula)[1].g(np.ones((3, 2)), [1, 2, 4])


def test_penroses_equations_shorten():
    found = resolvent.evaluate(problem("diff(norm(u - X @ pinv(X) @ u)^2, X)"))["g"]
    assert len(found) < 55
    assert resolvent.evaluate(problem("X.T @ (I - X @ pinv(X)) @ A + pinv(X) @ X @ X.T"))["g"] == "X.T"


@pytest.mark.parametrize(("variable", "shape"), [("A", (3, 3)), ("X", (3, 2)), ("u", (3,))])
def test_a_zero_matrix_reads_back_with_its_shape(variable, shape):
    found = resolvent.evaluate(problem(f"diff(tr(B), {variable})"))["g"]
    value = resolvent.evaluate(problem(str(found)), n=3, d=2)["g"]
    assert value.shape == shape and not value.any()


@pytest.mark.parametrize("variable", "AB")
@pytest.mark.parametrize("loss", ["norm(M - kron(A, B))^2", "v.T @ kron(A, B) @ v + tr(M @ kron(A, B))"])
def test_a_gradient_through_kron_takes_the_memory_of_its_arguments(loss, variable):
    def drawn(n, d):
        shapes = {"A": (n, n), "B": (d, d), "M": (n * d, n * d), "v": n * d}
        return {name: RNG.standard_normal(shape) for name, shape in shapes.items()} | {"n": n, "d": d}

    agrees(formula := f"diff({loss}, {variable})", **drawn(3, 2))
    at = drawn(16, 16)
    tracemalloc.start()
    derived(formula)[1].evaluate(**at)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * at["M"].nbytes


def test_a_kronecker_product_that_must_be_formed_has_a_limit():
    with pytest.raises(MemoryError, match="40,000 by 40,000"):
        derived("kron(A, A)")[1].g(np.eye(200))


def function_of_a(formula):
    document = {"matrices": {"A": "matrix(n, d)"}, "outputs": {"f": formula}}
    return resolvent.derivation(document, check=False).evaluator.f


@pytest.mark.parametrize("scale", [1, 1e-200])
def test_pinv_does_not_invert_the_rounding_of_a_sum(scale):
    f = function_of_a("pinv(I - A @ pinv(A))")
    assert not f(scale * np.array([[1.0, 2], [3, 4]])).any()
    null = np.array([1, -2, 1])
    np.testing.assert_allclose(
        f(scale * np.arange(1.0, 10).reshape(3, 3)), np.outer(null, null) / 6, rtol=1e-12
    )


def test_pinv_of_a_sum_whose_rank_is_in_doubt_raises():
    with pytest.raises(ValueError, match="cannot tell the rank"):
        function_of_a("pinv(A.T @ A - I)")(np.diag([1 + 1e-11, 2]))


@pytest.mark.parametrize(("formula", "a"), [("A.T @ A - I", [1e7, 2]), ("A - I", [1e14, 4])])
def test_pinv_of_a_sum_does_not_drop_a_singular_value_for_large_entries_elsewhere(formula, a):
    document = {"matrices": {"A": "matrix(n, n)"}, "outputs": {"f": f"pinv({formula})"}}
    with pytest.raises(ValueError, match="cannot tell the rank"):
        resolvent.derivation(document, check=False).evaluator.f(np.diag(a))


def test_pinv_of_a_gram_matrix_keeps_the_small_singular_values_of_its_factor():
    a = np.array([[1, 1], [1e-9, 0], [0, 1e-9]])
    assert np.trace(function_of_a("pinv(A.T @ A)")(a)) == pytest.approx(1e18, rel=1e-6)
