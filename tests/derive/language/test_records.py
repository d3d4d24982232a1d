"""Each function has one record in the engine, and the checkers' own table catches a wrong one."""

from dataclasses import replace

import pytest
import sympy as sp
from sympy.core.cache import clear_cache

import resolvent
from resolvent.derive.language import functions, records
from resolvent.derive.language.written import Tree
from resolvent.numerics.errors import UnsupportedError
from resolvent.numerics.statements.conversion import Converter
from resolvent.numerics.statements.evaluation import Evaluation, Statement
from resolvent.numerics.statements.functions import FORMULAS, PRIMITIVES
from resolvent.numerics.statements.nodes import Node, as_node

NAMES = [record.names[0] for record in records.RECORDS]
# Where 1/2 is outside the real domain, or gives 0.
ARGUMENTS = {"acosh": "x + 1", "im": "x*1j", "arg": "x + 1j", "max": "x, 1/4", "min": "x, 2"}
ARGUMENTS |= {"polygamma": "1, x", "binomial": "3, x", "atan2": "x, -2", "owens_t": "x, 2"}


def call(name):
    return f"{name}({ARGUMENTS.get(name, 'x')})"


@pytest.fixture
def plant(monkeypatch):
    def planted(name):
        record = records.BY_NAME[name]

        def wrong(*arguments):
            return record.build(*arguments) * sp.Rational(1001, 1000)

        monkeypatch.setitem(records.BY_NAME, name, replace(record, build=wrong))
        monkeypatch.setitem(records.FUNCTIONS, name, wrong)

    return planted


def test_the_checkers_know_every_function():
    assert set(NAMES) == {*PRIMITIVES, *FORMULAS} - {"delta"}


@pytest.mark.parametrize("name", NAMES)
def test_a_fault_in_a_record_is_caught(name, plant):
    assume = {"x": "[1/4, 3/4]"}
    assert not resolvent.evaluate(call(name), x="1/2", digits=12).unsigned
    assert resolvent.derivation(call(name), assume=assume).passed
    plant(name)
    with pytest.raises(resolvent.PrecisionError, match="two routes disagree"):
        resolvent.evaluate(call(name), x="1/2", digits=12)
    with pytest.raises(resolvent.PrecisionError, match="two routes disagree"):
        resolvent.evaluate(call(name), x="1/2")
    checks = resolvent.derivation(call(name), assume=assume).checks
    assert ["the statement" in check.name for check in checks if not check.passed] == [True]


def test_a_wrong_formula_is_caught_under_a_mean_and_in_a_claim(monkeypatch):
    monkeypatch.setattr(functions.mish, "formula", staticmethod(lambda x: x * functions.sigmoid(x)))
    clear_cache()
    try:
        assert not resolvent.derivation("E(mish(v*z)^2, z)", v=1).passed
        (false,) = resolvent.verify("mish(x) = silu(x)").verdicts
        (true,) = resolvent.verify("mish(x) = x*tanh(softplus(x))").verdicts
    finally:
        clear_cache()
    for found in (false, true):
        assert found.verdict == "undecided" and not found.signed
        assert "The derivation gives" in found.evidence and "as written gives" in found.evidence


@pytest.mark.parametrize("record", [r for r in records.RECORDS if r.is_piecewise], ids=lambda r: r.names[0])
def test_a_record_lists_the_kinks_that_differences_find(record):
    name, x = record.names[0], sp.Symbol("x", real=True)
    arguments = [x, sp.S.Half][: record.arity[0]]
    listed = {root for switch in record.switches(*arguments) for root in sp.solve(switch, x)}
    formula = sp.lambdify(x, functions.unfold(record.build(*arguments), primitives=True), "mpmath")

    def is_rough(a, h=1e-3):
        # The fourth difference of a smooth function is of order h⁴. Off centre, an odd jump shows too.
        weights = enumerate((1, -4, 6, -4, 1))
        return abs(sum(c * formula(a + (k - 1.25) * h) for k, c in weights)) > 1e-9

    assert {a for a in (sp.Rational(k, 2) for k in range(-6, 7)) if is_rough(float(a))} == listed, name


@pytest.mark.parametrize(
    "node",
    [
        Node("mean", (("z",),), (Node("name", "z"), Node("law", "cauchy", (as_node(1),)))),
        Node("determinant of a cow"),
    ],
)
def test_an_unknown_law_or_node_is_an_error(node):
    with pytest.raises(UnsupportedError):
        Evaluation(Statement(), 0, 1e6)(node, {})


@pytest.mark.parametrize("tree", [Tree("call", "zeta", (Tree("number", 2),)), Tree("sum over k")])
def test_an_unknown_function_or_head_is_not_converted(tree):
    with pytest.raises(UnsupportedError):
        Converter((), {})(tree)
