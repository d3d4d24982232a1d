"""Each function has one record in the engine, and the checkers' own table catches a wrong one."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from flint import acb, ctx
from sympy.core.cache import clear_cache

import resolvent
from resolvent.derive.backends.balls.evaluation import compile_balls
from resolvent.derive.backends.numpy.library import _runtime
from resolvent.derive.backends.numpy.linking import linked
from resolvent.derive.backends.numpy.loading import load_module
from resolvent.derive.backends.numpy.printer import Printer
from resolvent.derive.backends.numpy.source import Source
from resolvent.derive.language import functions, records
from resolvent.derive.language.written import Tree
from resolvent.derive.runtime.intervals import _Interval
from resolvent.derive.runtime.tracked import _Tracked
from resolvent.derive.runtime.wide import _widen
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


@pytest.mark.parametrize("record", records.BY_CLASS.values(), ids=lambda r: r.names[0])
def test_every_table_has_an_entry(record):
    """A function is a formula in others, or else has a ball rule and code for each kind of number."""
    x = sp.Symbol("x")
    point = 1.25 if record.names[0] == "acosh" else 0.25
    call = functions.unfold(record.build(*[sp.Integer(5), x][2 - record.arity[0] :], evaluate=False))
    source = Printer().function("f", [x], call)
    arithmetic = Source("", frozenset({"_Tracked", "_widen", "_narrow", "_precision", "_Interval"}))
    module = load_module(linked([source, arithmetic]), "table")
    expected = float(compile_balls([call], [x])([acb(point)])[0].real)

    with np.errstate(all="ignore"), module._precision(32):
        for number in (np.array([point]), module._widen(np.array([point]))):
            found = module.f(module._Tracked(number) / 3 * 3)
            assert module._narrow(found.value) == pytest.approx(expected, rel=1e-13, abs=0)
            assert module._narrow(found.error) < 1e-12 * (1 + abs(expected))
        if record.is_holomorphic or record.is_piecewise:
            found = module.f(module._Interval(np.array([point - 0.1]), np.array([point + 0.1])))
            assert -np.inf < found.low <= expected <= found.high < np.inf
    if record.is_holomorphic and not issubclass(record.build, functions.Defined):
        assert record.continued or not record.cut
        assert not call.diff(x).has(sp.Derivative) and PRIMITIVES[record.names[0]].slope


def test_the_runtime_defines_each_name_once():
    """A module holds the runtime's files in one namespace."""
    definitions, _ = _runtime()
    names = [name for definition in definitions for name in definition.names]
    assert len(names) == len(set(names)) > 100


def test_a_function_with_no_record_is_refused_by_name():
    x = sp.Symbol("x", real=True)
    for attempt in (
        lambda: compile_balls([sp.zeta(x)], [x]),
        lambda: Printer().function("f", [x], sp.zeta(x)),
        lambda: resolvent.evaluate(sp.zeta(x), x=2),
        lambda: resolvent.evaluate("zeta(x)", x=2),
    ):
        with pytest.raises(resolvent.InputError, match="zeta"):
            attempt()
    for number in (_Tracked(np.ones(1), 1e-16), _widen(np.ones(1)), _Interval(1.0, 2.0)):
        with pytest.raises(NotImplementedError, match="cbrt"):
            np.cbrt(number)


@pytest.mark.slow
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


@pytest.mark.parametrize("record", [r for r in records.RECORDS if r.arity[0] == 1], ids=lambda r: r.names[0])
def test_the_facts_in_a_record_hold(record):
    x = sp.Symbol("x", real=True)
    f = compile_balls([functions.unfold(record.build(x))], [x])

    def at(u):
        with ctx.workprec(2000):
            return f([acb(u)])[0].real

    inside = [
        u for u in (-30.5, -2.25, -0.25, 0.25, 2.25, 30.5) if record.real_on.low < u < record.real_on.high
    ]
    assert inside
    for u in inside:
        assert float(record.values.low) <= float(at(u)) <= float(record.values.high), u
        assert not record.keeps_sign or at(u) * u > 0, u
    for level, u in zip(record.levels, (-200, 200), strict=True):
        assert level is None or abs(at(u) - level) < 1e-50
    for u in (-1, 0, 1):
        if record.real_on.low < u < record.real_on.high and not (record.is_piecewise or record.has_poles):
            with ctx.workprec(2000):
                fourth = sum(c * at(u + (k - 1.25) / 2**20) for k, c in enumerate((1, -4, 6, -4, 1)))
            assert abs(fourth) < 1e-20, f"a kink at {u} is not listed"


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
