import pytest

from resolvent.claims.effort import Effort
from resolvent.claims.repair import suggest
from resolvent.derive.proofs.equalities import prove
from resolvent.derive.proofs.question import pose
from resolvent.evaluation.sources import load

RIDGE = """
[parameters]
a = "positive"
x = "real"
y = "real"
[unknowns]
m = "positive"
[system]
equations = ["a*m^2 + x*m = 1"]
[claims]
"""
TRUE = [
    "sqrt(x^2 + 2*x + 1) = abs(x + 1)",
    "sin(2*x) = 2*sin(x)*cos(x)",
    "tanh(x) = 2*sigmoid(2*x) - 1",
    "softplus(x) - softplus(-x) = x",
    "max(x, y) = (x + y + abs(x - y))/2",
    "E(z*tanh(z), z) = E(1 - tanh(z)^2, z)",
    "m = (-x + sqrt(x^2 + 4*a))/(2*a)",
    "diff(m, x) = -m/(2*a*m + x)",
]
FALSE = [
    "sqrt(x^2) = x",
    "log(x*y) = log(x) + log(y)",
    "sqrt(x*y) = sqrt(x)*sqrt(y)",
    "sign(x)^2 = 1",
    "m = (-x - sqrt(x^2 + 4*a))/(2*a)",
]


def model_of(claim, folder):
    (folder / "m.toml").write_text(f'{RIDGE}c = "{claim}"')
    return load(folder / "m.toml")


@pytest.mark.slow
@pytest.mark.parametrize("claim", TRUE + FALSE)
def test_only_true_claims_are_proved(claim, tmp_path):
    model = model_of(claim, tmp_path)
    assert (prove(pose(model, model.claims[0].links[0])) is not None) == (claim in TRUE)


@pytest.mark.parametrize(
    ("claim", "cause"), [("(x - y)^2 = x^2 + 2*x*y + y^2", "A sign"), ("sin(2*x) = sin(x)*cos(x)", "of 2")]
)
def test_a_slip_is_repaired(claim, cause, tmp_path):
    model = model_of(claim, tmp_path)
    assert cause in suggest(model, model.claims[0], 0, Effort())


@pytest.mark.parametrize(("sign", "proved"), [("+", True), ("-", False)])
def test_a_trace_is_only_the_physical_root(sign, proved, tmp_path):
    (tmp_path / "m.toml").write_text(
        '[parameters]\na = "positive"\n[sizes]\nd = "1"\n[matrices]\nX = "gaussian(d, d, variance=1/d)"\n'
        f'[claims]\nc = "tr(inv(X.T @ X + a*I))/d = (-a {sign} sqrt(a^2 + 4*a))/(2*a)"'
    )
    model = load(tmp_path / "m.toml")
    assert (prove(pose(model, model.claims[0].links[0])) is not None) == proved
