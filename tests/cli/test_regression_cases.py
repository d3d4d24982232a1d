"""Risks of estimators through the command line, against values that were computed without Resolvent."""

import json

import numpy as np
import pytest
from places import CASE_FILES

CASES = {case["name"]: case for case in json.loads((CASE_FILES / "regression.json").read_text())}


def test_the_cases_are_there():
    assert len(CASES) == 4


@pytest.mark.slow
@pytest.mark.parametrize("precise", [True, False], ids=["digits", "float64"])
@pytest.mark.parametrize("name", CASES)
def test_case(cli, toml, tmp_path, name, precise):
    case = CASES[name]
    for file, table in case.get("files", {}).items():
        i, j = np.indices((table["rows"], table["columns"]))
        np.savetxt(tmp_path / file, eval(table["entry"], {"i": i, "j": j}), delimiter=",")
    run = cli("eval", toml(case["toml"]), *case["at"], "--json", *(["--digits", 12] if precise else []))
    assert run.status == 0, run.err
    found = {output: float(run.json["outputs"][output]) for output in case["want"]}
    wanted = {output: float(value) for output, value in case["want"].items()}
    assert found == pytest.approx(wanted, rel=10.0 ** -case["digits"], abs=0)
