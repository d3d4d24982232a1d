"""Every law has its entries in the runtime and the checkers, and the parts of its record agree."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

from resolvent.derive.language.laws import LAWS, Share, StandardNormal
from resolvent.derive.runtime import laws as runtime
from resolvent.numerics.statements import laws as checkers

R, x = sp.Rational, sp.Symbol("x", real=True)
# The arguments of one law of each kind that has a density in one variable.
EXAMPLES = {
    "marchenko_pastur": [R(5, 2)],
    "semicircle": [R(3, 2)],
    "uniform": [-1, R(5, 2)],
    "laplace": [R(3, 2)],
    "student_t": [R(25, 2)],
}


def test_every_table_has_every_law():
    assert set(checkers.LAWS) == set(LAWS) == {*EXAMPLES, "normal", "discrete"}
    named = {kind.quadrature for kind in (StandardNormal, *map(LAWS.get, EXAMPLES))}
    assert named == {name for name in vars(runtime) if name.endswith("_mean")}


def integral(f, points):
    plain = f.replace(Share, lambda part, rest: part / (part + rest)).replace(
        lambda node: hasattr(node, "definition"), lambda node: node.definition()
    )
    return complex(mp.quad(sp.lambdify(x, plain, "mpmath"), points))


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("k", [0, 1, 4])
def test_density_chart_and_draws_have_the_moments(name, k):
    law = LAWS[name](*EXAMPLES[name])
    chart, (low, high) = law.chart(x), map(float, law.support)
    on_atoms = float(sum(mass * place**k for place, mass in law.point_masses))
    expected = pytest.approx(float(law.moment(k)) - on_atoms, rel=1e-9, abs=1e-12)
    assert integral(x**k * law.density(x), [low, *[0] * (low < 0), high]) == expected
    assert integral(chart.position**k * chart.weight, np.clip(chart.points, -30, 30)) == expected
    draws = checkers.LAWS[name].draw(np.random.default_rng(0), (1, 10**5), list(map(float, law.args))) ** k
    assert abs(draws.mean() - float(law.moment(k))) <= 5 * draws.std() / draws.size**0.5


def test_an_unknown_law_is_refused_by_name(cli):
    run = cli("eval", "E(x, x, law=cauchy(1))")
    assert run.status == 2 and "unknown law 'cauchy'" in run.err
