"""The provers alone, with no search for a witness before them, on claims in traces of covariances."""

import pytest

from resolvent.claims.posing import posed
from resolvent.derive.language.errors import WorkLimitError
from resolvent.derive.language.time_limit import work_limit
from resolvent.derive.proofs import equalities, inequalities
from resolvent.derive.proofs.identification import identified
from resolvent.derive.proofs.question import pose
from resolvent.evaluation.sources import load

KAPPA = "kappa - lambda = kappa*tr(A @ Q)/n"


def question(tmp_path, claim, equations=(KAPPA,), unknowns='kappa = "positive"'):
    path = tmp_path / "claim.toml"
    path.write_text(f"""
[parameters]
gamma = "positive"
lambda = "positive"
[sizes]
d = "1"
n = "1/gamma"
[matrices]
A = "covariance(d)"
B = "covariance(d)"
C = "covariance(d)"
[unknowns]
{unknowns}
[definitions]
Q = "inv(A + kappa*I)"
P = "inv(A + B + I)"
[system]
equations = {list(equations)}
[claims]
c = "{claim}"
""")
    model = load(path)
    return pose(*posed(model, model.claims[0].comparisons[0], {})).in_general()


def is_proved(asked):
    """The true claims here take less than half of this work."""
    try:
        with work_limit(0.7):
            return (equalities if asked.operator == "=" else inequalities).prove(asked) is not None
    except WorkLimitError:
        return False


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("tr(Q @ B @ Q @ A)/d = tr(A @ Q^2 @ B)/d", "tr(Q @ B @ Q @ B)/d = tr(Q^2 @ B^2)/d"),
        ("tr(P @ A @ P @ B)/d >= 0", "tr(A @ B @ C)/d >= 0"),
        ("tr(A @ B @ A @ C)/d >= 0", "tr(A @ B @ A^2 @ C)/d >= 0"),
        ("tr((A - B) @ C @ (A - B))/d >= 0", "tr((A - B) @ C)/d >= 0"),
        ("tr(A^2 @ Q)/d <= tr(A)/d", "tr(A^2 @ Q)/d < tr(A)/d"),
        ("tr(A @ Q)/n < 1", "kappa > lambda"),
        ("tr(A @ pinv(A))/d <= 1", "tr(A @ pinv(A))/d >= 1"),
        ("tr(A^2)/d >= (tr(A)/d)^2", "tr(A @ B)/d >= tr(A)*tr(B)/d^2"),
    ],
)
def test_a_claim_is_proved_and_its_false_neighbour_is_not(tmp_path, true, false):
    assert is_proved(question(tmp_path, true))
    assert not is_proved(question(tmp_path, false))


@pytest.mark.parametrize(
    ("domain", "equation", "is_identified"),
    [
        ("positive", "1/v = lambda + tr(A @ inv(v*A + I))/n", True),
        ("positive", "1/v = 2*lambda + tr(A @ inv(v*A + I))/n", False),
        # It has negative roots as well.
        ("real", "1/v = lambda + tr(A @ inv(v*A + I))/n", False),
        # 1/kappa need not lie there.
        ("(0, 1)", "1/v = lambda + tr(A @ inv(v*A + I))/n", False),
    ],
)
@pytest.mark.slow
def test_a_guess_counts_only_if_it_is_the_one_root(tmp_path, domain, equation, is_identified):
    asked = question(tmp_path, "v*kappa = 1", (KAPPA, equation), f'kappa = "positive"\nv = "{domain}"')
    simpler, steps = identified(asked)
    assert bool(steps) == is_proved(simpler) == is_identified
