"""An equation whose mean has a closed form is solved with no quadrature, in its slopes either."""

import pytest

import resolvent


@pytest.mark.parametrize(("domain", "variance"), [("positive", 3), ("(2, inf)", 5)])
def test_degrees_of_freedom_from_the_variance(domain, variance):
    problem = {
        "parameters": {"y": "positive"},
        "unknowns": {"d": domain},
        "system": {"equations": ["E(x^2, x, law=student_t(d)) = y"]},
        "outputs": {"df": "d"},
    }
    assert resolvent.evaluate(problem, y=variance)["df"] == pytest.approx(2 * variance / (variance - 1))
