"""Derivatives and shortest forms of random formulas, against difference quotients in exact arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from flint import acb, ctx
from random_matrix_formulas import Formulas, instance, read

from resolvent.derive.calculus.matrices.derivative_steps import with_steps
from resolvent.derive.calculus.matrices.shortest import shortest
from resolvent.derive.calculus.matrices.variation import differentiated
from resolvent.derive.language import matrices as m
from resolvent.derive.language.errors import NoRuleError, UndefinedError
from resolvent.derive.language.matrix_operators import Gradient, Jacobian, MatrixSeries
from resolvent.derive.language.operators import Total
from resolvent.derive.language.printing import latex, text
from resolvent.derive.language.steps import as_text
from resolvent.derive.proofs.matrix_values import BITS, entries_of, evaluate_exactly

STEP = sp.Rational(1, 10**25)


def values(formula, at):
    return np.array([complex(acb(x)) for x in entries_of(evaluate_exactly(formula, at))])


def quotient(formula, at, moved):
    ahead, behind = (entries_of(evaluate_exactly(formula, moved(h))) for h in (STEP, -STEP))
    with ctx.workprec(BITS):
        return np.array([complex(acb(x - y) * int(1 / STEP) / 2) for x, y in zip(ahead, behind, strict=True)])


def assert_is_the_derivative(node, seed=0, **scalars):
    """In a random direction, which is symmetric if the variable is."""
    body, variable = node.args[::-1] if isinstance(node, m.Slope) else node.args
    at = instance(node, seed, **scalars)
    found = values(node, at)
    if isinstance(variable, m.Named):
        name, move = variable.name, instance(variable, seed + 1000).matrices[variable.name]
        want = quotient(
            body, at, lambda h: replace(at, matrices={**at.matrices, name: at.matrices[name] + h * move})
        )
        if isinstance(node, Gradient) and variable.is_symmetric:
            np.testing.assert_allclose(found.reshape(3, 3), found.reshape(3, 3).T, rtol=1e-14)
        scale = np.abs(found).max()
        found = found.reshape(len(want), -1) @ np.array(list(move), float)
    else:
        want = quotient(body, at, lambda h: replace(at, scalars={**at.scalars, "t": at.scalars["t"] + h}))
        scale = np.abs(found).max()
    np.testing.assert_allclose(found, want, rtol=1e-12, atol=1e-13 * scale + 1e-30, err_msg=text(node))


def random_derivative(seed):
    formulas = Formulas(seed)
    body = read(formulas.matrix("n1", 3) if seed % 3 == 1 else formulas.scalar(4))
    leaves = [x for x in sp.ordered(body.atoms(m.Named)) if x.name != "Q"]
    if seed % 3 == 1:
        vectors = [x for x in leaves if 1 in x.shape]
        return Jacobian(body, formulas.rng.choice(vectors)) if vectors else m.Slope(read("t"), body)
    return Gradient(body, formulas.rng.choice(leaves)) if leaves and seed % 9 else Total(body, read("t"))


@pytest.mark.slow
def test_derivatives_of_random_formulas():
    checked = 0
    for seed in range(150):
        try:
            assert_is_the_derivative(random_derivative(seed), seed)
        except (UndefinedError, NoRuleError):
            continue
        checked += 1
    assert checked > 120


@pytest.mark.slow
def test_the_shortest_form_of_a_random_formula_is_equal_and_no_longer_and_reads_back():
    checked = 0
    for seed in range(120):
        formulas = Formulas(seed)
        try:
            formula = read(formulas.matrix("nn", 3) if seed % 2 else formulas.scalar(3))
            formula = differentiated(random_derivative(seed)) if seed % 5 == 0 else formula
            want = values(formula, at := instance(formula, seed))
        except (UndefinedError, NoRuleError):
            continue
        short, checked = shortest(formula), checked + 1
        assert len(text(short)) <= len(text(formula))
        np.testing.assert_allclose(values(short, at), want, rtol=1e-14, err_msg=text(formula))
        # A bare I or 0 takes its size from a neighbour, and may have none.
        holders = (short, *short.atoms(m.Functional, m.Mapped, MatrixSeries))
        if not short.has(m.Stack, m.Zero) and all(part.has(m.Named) for part in holders):
            again = m.comparable(read(text(short)), short)[0]
            np.testing.assert_allclose(values(again, at), want, rtol=1e-14, err_msg=text(short))
    assert checked > 100


@pytest.mark.parametrize(
    "source",
    [
        "diff(tr(sqrt(D.T @ D)), D)",
        "diff(tr(P @ spectral(log, P)), P)",
        "diff(logdet(I + expm(A + A.T)), A)",
        "diff(tr(spectral(tanh(x*tr(S)), S + P)), S)",
        "diff(tr(expm(S + t*P)), t)",
        "diff(sqrt(P + t*I), t)",
        "diff(expm(t*S), t)",
        "diff(log(abs(det(A))), A)",
        "diff(log(one.T @ entrywise(exp, D @ a)), a, 2)",
        "diff(norm(hadamard(A, u @ u.T) - B)^2, u, 2)",
        "diff(logdet(P + diag(u) @ diag(u)), u, 2)",
        "diff(norm(diff(norm(D @ a - y), a)), D)",
        "diff(diff(logdet(P + t*S @ S), S), t)",
        "diff(norm(D - u @ a.T)^2, u, a)",
        "diff(vec(u @ u.T + diag(u) @ A), u.T)",
        "diff(kron(u, W @ u), u.T)",
        "diff(norm(D @ entrywise(relu, W @ u) - y)^2, W)",
    ],
)
def test_derivatives_that_the_random_formulas_lack(source):
    assert_is_the_derivative(read(source))


@pytest.mark.parametrize("power", [-3, -1, 0, 1, 4])
@pytest.mark.parametrize("source", ["diff(tr(B @ A^l), A)", "diff(tr(A^l), A)", "diff((A + t*B)^l, t)"])
def test_whole_powers_of_either_sign(source, power):
    assert_is_the_derivative(read(source), l=power)


@pytest.mark.parametrize(
    ("source", "printed"),
    [
        ("diff(norm(D @ a - y)^2, a)", "2*D.T @ (D @ a - y)"),
        ("diff(logdet(A), A)", "inv(A).T"),
        ("diff(u.T @ A @ u, u)", "(A + A.T) @ u"),
        ("diff(u.T @ inv(A) @ y, A)", "-inv(A).T @ u @ y.T @ inv(A).T"),
        ("diff(one.T @ entrywise(exp, D @ a), a, 2)", "D.T @ diag(entrywise(exp, D @ a)) @ D"),
        ("diff(norm(a), a)", "a/norm(a)"),
        ("diff(tr(A @ S), S)", "(A + A.T)/2"),
        ("diff(tr(A), B)", "0"),
        ("inv(A) @ A @ B + Q.T @ Q @ B - B", "B"),
        ("inv(A) - inv(A) @ (B - A) @ inv(B)", "inv(B)"),
        ("norm(u + y)^2 - norm(u - y)^2", "4*(u.T @ y)"),
        ("A/(u.T @ y)", "A/(u.T @ y)"),
    ],
)
def test_shortest_forms(source, printed):
    assert text(shortest(differentiated(read(source)))) == printed


def test_norms_and_forms_in_latex():
    assert latex(shortest(read("(u.T @ y)^2"))) == r"\left(u^{\top} y\right)^{2}"
    assert latex(shortest(read("1/norm(u)^3"))) == r"\left\|u\right\|^{-3}"


def test_the_shortest_form_divides_by_nothing_new():
    formula = read("inv(l*A + B) @ A @ inv(l*A + B) @ (l*A + B) + inv(l*A + B) @ B")
    at = instance(formula, 0, l=0)
    assert evaluate_exactly(shortest(formula), at) == evaluate_exactly(formula, at)


def test_steps_show_the_differential_the_convention_and_the_kinks():
    shown = " ".join(as_text(with_steps(read("diff(y.T @ entrywise(abs, S @ u), S)"))[1]).split())
    assert "as S moves by dS" in shown
    assert "the symmetric G for which df = tr(G @ dS)" in shown
    assert "where no entry of S @ u that moves is 0" in shown


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("diff(tr(A @ expm(S)), S)", "only beside matrices that commute"),
        ("diff(E(one.T @ entrywise(heaviside, G @ a), G), a)", "a kink or a jump"),
        ("diff(tr(G.T @ E(D @ G.T @ G, G)), D)", "both inside and outside a mean"),
    ],
)
def test_refusals(source, cause):
    with pytest.raises(NoRuleError, match=cause):
        differentiated(read(source))


def test_a_deep_network_has_a_gradient_of_quadratic_length():
    def printed(layers):
        source = "u"
        for _ in range(layers):
            source = f"entrywise(tanh, A @ {source})"
        return text(shortest(differentiated(read(f"diff(y.T @ {source}, u)"))))

    assert len(printed(12)) < 4 * len(printed(6))
