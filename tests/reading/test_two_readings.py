"""Text with two readings is refused by every command, however the two readings are reached."""

import pytest

import resolvent
from resolvent.cli.main import main


def sized(rows: str, output: str = "tr(X.T @ X/n)/d", **sections: dict) -> dict:
    sizes = {"d": "1", "n": "1/t", **sections.pop("sizes", {})}
    matrices = {"X": f"gaussian({rows}, d)"}
    return {
        "parameters": {"t": "positive"},
        "sizes": sizes,
        "matrices": matrices,
        "outputs": {"v": output},
    } | sections


def solved(system: dict, **sections: dict) -> dict:
    return {"parameters": {"t": "positive"}, "unknowns": {"R": "real"}, "system": system, **sections}


def averaged(output: str, **sections: dict) -> dict:
    parameters = {"t": "positive", "z": {"default": 0}, **sections.pop("parameters", {})}
    return {"parameters": parameters, "outputs": {"v": output}, **sections}


WIGNER = {"sizes": {"d": "1"}, "matrices": {"X": "wigner(d, variance=1/d)"}}
AMBIGUOUS = {
    "a size less one": sized("r", sizes={"r": "n - 1"}),
    "a dimension less one": sized("n - 1"),
    "a dimension plus one": sized("n + 1"),
    "a count beside a proportion": sized("N"),
    "a product of sizes": sized("n*d"),
    "a dimension through a definition": sized("r", definitions={"r": "n + 1"}),
    "a size through a definition": sized("r", sizes={"r": "k"}, definitions={"k": "n - 1"}),
    "a diff in an equation": solved({"equations": ["diff(R, t) = 1 - R"]}),
    "a diff through a definition": solved({"equations": ["s = 1 - R"]}, definitions={"s": "diff(R, t)"}),
    "a diff in a potential": solved({"potential": "diff(R, t)*R + R^2/2 - R"}),
    "a diff beside a trace": solved({"equations": ["diff(R*tr(X @ X)/d, t) = 1 - R"]}, **WIGNER),
    "a definition that holds z": averaged("E(h^2, z)", definitions={"field": "t*z + 1", "h": "2*field"}),
    "a default that holds z": averaged("E(a^2, z)", parameters={"a": {"default": "z + 1"}}),
    "a root that depends on z": averaged(
        "E(m^2, z)", unknowns={"m": "real"}, system={"equations": ["m = t*z + 1"]}
    ),
    "a definition of that name": averaged("E(f^2, u)", definitions={"u": "2*t", "f": "u*t"}),
    "a mean over a matrix": averaged("E(tanh(X)^2, X)", **WIGNER),
    "a mean over a defined matrix": averaged("E(Y^2, Y)", definitions={"Y": "X @ X"}, **WIGNER),
    "a scalar function of a random matrix": averaged("E(tanh(X)^2, X)", **WIGNER),
}


@pytest.mark.parametrize("document", AMBIGUOUS.values(), ids=list(AMBIGUOUS))
def test_two_readings_are_refused(document):
    with pytest.raises(resolvent.InputError, match="two readings"):
        resolvent.evaluate(document, t=1)


def test_a_mean_over_a_random_matrix_reaches_it_through_a_definition():
    """The trace of X is the sum of d entries of the variance 2/d."""
    document = averaged("E(a^2, X)", definitions={"a": "tr(X)"}, **WIGNER)
    assert resolvent.evaluate(document, t=1)["v"] == 2


@pytest.mark.parametrize("command", [["eval", "t=1"], ["derive"], ["plot", "t=1:2:3", "--out", "v.png"]])
def test_every_command_refuses_them(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flow.toml").write_text(
        '[parameters]\nt = "positive"\n[unknowns]\nR = "real"\n'
        '[system]\npotential = "diff(R, t)*R + R^2/2 - R"\n'
    )
    assert main([command[0], "flow.toml", *command[1:]]) == 2
    assert "two readings" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["flow.toml"]


@pytest.mark.parametrize(
    ("document", "value"),
    [
        (sized("n + 2*d"), 3),
        (solved({"equations": ["diff(t*R, t) = 1 - R"]}, outputs={"v": "R"}), 0.5),
        (averaged("E((t*z + 1)^2, z)"), 2),
        (averaged("E(m^2*z^2, z) + z", unknowns={"m": "real"}, system={"equations": ["m = t + 1"]}), 4),
    ],
)
def test_text_with_one_reading_keeps_its_value(document, value):
    assert resolvent.evaluate(document, t=1)["v"] == pytest.approx(value, rel=1e-13)
