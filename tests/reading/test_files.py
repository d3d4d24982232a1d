"""Derivation files: what they mean, and how a wrong one is refused."""

import pytest
import sympy as sp

from resolvent.derive.language.domains import Domain
from resolvent.derive.language.errors import InputError
from resolvent.derive.language.model import Equation
from resolvent.derive.language.operators import Total
from resolvent.reading.files import build_model, module_name, read_model

RIDGE = """title = "Ridge"
[parameters]
lambda = "positive"
"φ" = { domain = "(0, 1]", default = 0.1 }  # d/n
[unknowns]
m = "positive"
[system]
potential = "lambda*m - log(m) + log(1 + φ*m)/φ"
[outputs]
twice = "2*trace"
trace = "diff(potential, lambda)"
m = "m"
[claims]
envelope = "trace = m"
"""
lam, phi, m = sp.symbols("lambda φ m", positive=True)


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "my-model.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_model(path)

    return load


def test_a_file_is_read_as_written(load):
    model = load(RIDGE)
    potential = lam * m - sp.log(m) + sp.log(1 + phi * m) / phi
    assert (model.name, model.origin, model.title) == ("my_model", "my-model.toml", "Ridge")
    assert model.potential == potential
    assert list(model.outputs.items()) == [
        ("twice", 2 * Total(potential, lam)),
        ("trace", Total(potential, lam)),
        ("m", m),
    ]
    assert model.parameters[1].default == sp.Rational(1, 10)
    assert model.parameters[1].domain == Domain(low=sp.S(0), high=sp.S(1), high_closed=True)


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + RIDGE,
        RIDGE.replace("\n", "\r\n"),
        RIDGE.replace('"φ"', "φ"),
        RIDGE.replace("φ", "ϕ"),
        RIDGE.replace(" ", "\u00a0"),
        RIDGE.replace("-", "−").replace("*", "×"),
        RIDGE.replace('"positive"', "“positive”"),
    ],
    ids=["BOM", "CRLF", "bare Greek key", "variant letter", "hard spaces", "pasted signs", "curly quotes"],
)
def test_pasted_files_read_like_clean_ones(load, variant):
    assert load(variant) == load(RIDGE)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_greek_names_in_utf_16(load, encoding):
    assert load(RIDGE.encode(encoding)) == load(RIDGE)


def test_declared_names_win():
    names = ["E", "I", "N", "S", "gamma", "beta", "pi", "step", "sign", "exp"]
    model = build_model({"parameters": dict.fromkeys(names, "real"), "outputs": {"y": "*".join(names)}}, "a")
    assert model.outputs["y"] == sp.Mul(*sp.symbols(names, real=True))


def test_interval_ends_use_the_final_symbols():
    parameters = {"c": "(b, inf)", "b": "(edge, inf)", "a": "positive", "n": "integer [0, inf]"}
    model = build_model(
        {"parameters": parameters, "definitions": {"edge": "2*a"}, "outputs": {"y": "c"}}, "a"
    )
    c, b, a, n = model.parameters
    assert (c.domain.low, b.domain.low) == (b.symbol, 2 * a.symbol)
    assert c.symbol.is_positive
    assert n.domain == Domain("integer", sp.S(0), sp.oo, True, True)


def test_a_function_default_is_differentiated_at_once():
    parameters = {"f": {"domain": "function", "default": "diff(a*x^3, x)"}, "a": "real", "x": "real"}
    model = build_model({"parameters": parameters, "outputs": {"y": "f(x)"}}, "a")
    a, x = sp.symbols("a x", real=True)
    assert model.functions["f"](2) == 12 * a
    assert model.outputs["y"] == sp.Function("f")(x)


def test_sympy_symbols_are_matched_by_name():
    u, p = sp.symbols("m lambda")
    document = {
        "parameters": {"lambda": "positive"},
        "unknowns": {"m": {"domain": "positive", "start": 0.5}},
        "system": {"equations": [sp.Eq(u**2, 0.1 + p)]},
    }
    model = build_model(document, "a")
    assert model.equations == (Equation(m**2, lam + sp.Rational(1, 10)),)
    assert model.outputs == {"m": m}
    assert model.unknowns[0].start == sp.S.Half


ONE = '[parameters]\na = "positive"\n'
SYSTEM = ONE + '[unknowns]\nm = "real"\n'
DOUBLING = "".join(f'd{i + 1} = "sin(d{i}) + cos(d{i})"\n' for i in range(60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RIDGE.replace("lambda*m", "lamda*m"), r"\[system\] potential: unknown name 'lamda'.*mean 'lambda'"),
        (RIDGE.replace("lambda*m", "λ*m"), "mean 'lambda'"),
        (RIDGE.replace("[outputs]", "[output]"), r"\[output\]: unknown section.*'outputs'"),
        (RIDGE.replace("default", "defualt"), r"\[parameters\] φ: unknown key defualt.*'default'"),
        (RIDGE.replace("0.1", "2"), "default 2 is outside"),
        (RIDGE.replace("0.1", "true"), "not true or false"),
        (RIDGE.replace("0.1", "nan"), "nan"),
        (RIDGE.replace("0.1", '"m"'), "only numeric parameters, not m"),
        (RIDGE.replace("(0, 1]", "(1, 0]"), "empty"),
        (RIDGE.replace("(0, 1]", "postive"), "mean 'positive'"),
        (RIDGE.replace('m = "m"', 'm = "2*m"'), "already means"),
        (RIDGE.replace('"Ridge"', "3"), "title: expected text"),
        (RIDGE.replace('"Ridge"', "Ridge"), "not valid TOML.*line 1"),
        (RIDGE.replace("[outputs]", 'equations = ["m = 1"]\n[outputs]'), "both a potential and equations"),
        (RIDGE.replace('m = "positive"', 'm = { domain = "positive", start = -1 }'), "start -1 is outside"),
        (RIDGE.replace('m = "positive"', 'm = "positive"\nq = "real"'), r"\[unknowns\] q: appears nowhere"),
        (RIDGE.replace("[unknowns]", 'lambda_ = "real"\n[unknowns]'), "same name in Python"),
        (RIDGE.replace("[unknowns]", '"ϕ" = "real"\n[unknowns]'), "same name in Python"),
        (RIDGE.replace("[unknowns]", '"a\\nimport os" = "real"\n[unknowns]'), "cannot be a name"),
        (RIDGE + '[matrices]\nX = "wigner(d, variance=v)"', "unknown name"),
        (SYSTEM + 'q = "real"\n[system]\nequations = ["m = q"]', "1 equation for 2 unknowns"),
        (SYSTEM + '[system]\nequations = ["m = m + a"]', "does not depend on any unknown"),
        (SYSTEM + '[system]\nequations = ["m < a"]', "number 1: an equation has one ="),
        (ONE + '[definitions]\nu = "w"\nw = "y + a"\n[outputs]\ny = "u"', "circular.*u -> w -> y -> u"),
        (ONE + 'b = { default = "c" }\nc = { default = "b" }', "circular default"),
        (ONE + 'b = { default = 3, given = "0 < b < 2" }', "against the given b < 2"),
        (ONE, "nothing to compute"),
        (ONE + 'b = { default = "d60" }\n[definitions]\nd0 = "a"\n' + DOUBLING, "definitions written out"),
        (b'\xef\xbb\xbf[parameters]\n\n"\xeb" = "real"', "line 3 is not UTF-8"),
        (RIDGE.encode("cp1253", "ignore"), "is not UTF-8"),
        (RIDGE.encode("utf-16")[:-1], "is not UTF-16"),
        (ONE + 'a = "real"', "may appear once"),
        (ONE + "[parameters]", "may appear once"),
        (ONE + 'b = [1\nc = "real"', "Unclosed array(?!.*once)"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a = " + "9" * 5000, "too long"),
        ("#" * 10**6, "bytes"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) and "\n" not in value else "",
)
def test_refusals_name_the_file_the_key_and_the_cause(load, content, message):
    with pytest.raises(InputError, match=rf"^my-model\.toml[,:] .*{message}"):
        load(content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_model(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    ("stem", "name"), [("2 layers.v1", "model_2_layers_v1"), ("lambda", "lambda_"), ("__init__", "init__")]
)
def test_module_names_can_be_imported(stem, name):
    assert module_name(stem) == name
