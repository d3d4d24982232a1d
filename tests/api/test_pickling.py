"""An evaluator, its functions and its results go to other processes and come back."""

import inspect
import pickle
import subprocess
import sys

import cloudpickle
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from places import EXAMPLES

import resolvent

pytestmark = pytest.mark.slow
PHI = [0.5, 2.0, 3.0]
EXPECTED = [np.exp(0.25) * phi for phi in PHI]


@pytest.fixture(scope="module")
def evaluator():
    return resolvent.derivation("exp(a)*phi", check=False).evaluator


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_a_fresh_process_uses_each_part(evaluator, dumps):
    parts = evaluator, evaluator.evaluate, evaluator.Result, evaluator.evaluate(a=0.25, phi=PHI)
    script = (
        "import pickle, sys\n"
        "module, evaluate, kind, result = pickle.load(sys.stdin.buffer)\n"
        "assert type(result) is module.Result and kind.__name__ == 'Result' and 'sympy' not in sys.modules\n"
        "results = [result, evaluate(a=0.25, phi=[0.5, 2, 3]), module.evaluate(a=0.25, phi=[0.5, 2, 3])]\n"
        "pickle.dump(results, sys.stdout.buffer)\n"
    )
    run = subprocess.run([sys.executable, "-c", script], input=dumps(parts), capture_output=True, check=False)
    assert not run.returncode, run.stderr.decode()
    for result in pickle.loads(run.stdout):
        assert type(result) is evaluator.Result and list(result.status) == ["ok"] * 3
        np.testing.assert_allclose(result.value, EXPECTED, rtol=1e-15)


def test_in_its_own_process_each_part_is_itself(evaluator):
    other = resolvent.derivation("exp(a)*phi", check=False).evaluator
    for part in (evaluator, evaluator.evaluate, evaluator.Result, other.Result):
        assert pickle.loads(pickle.dumps(part)) is part


def test_the_function_still_describes_itself(evaluator):
    assert {"a", "phi", "on_error"} <= set(inspect.signature(evaluator.evaluate).parameters)
    assert evaluator.evaluate.__name__ == "evaluate" and evaluator.evaluate.__doc__
    assert repr(evaluator.evaluate(a=0, phi=1)).startswith("Result(value=")


@pytest.mark.parametrize("options", [{}, {"plain": True}, {"backend": "numba"}], ids=str)
def test_every_kind_of_module_travels(options):
    made = resolvent.derivation(EXAMPLES / "ridge.toml", check=False, **options).evaluator
    point = {"lambda": 0.1, "phi": np.array(PHI)}
    script = (
        "import pickle, sys; f, p = pickle.load(sys.stdin.buffer); pickle.dump(f(**p), sys.stdout.buffer)"
    )
    sent = pickle.dumps((made.evaluate, point))
    back = pickle.loads(subprocess.check_output([sys.executable, "-c", script], input=sent))
    assert type(back) is made.Result
    np.testing.assert_array_equal(back.bias, made.evaluate(**point).bias)


def test_joblib(evaluator):
    results = joblib.Parallel(2, "loky")(joblib.delayed(evaluator.evaluate)(a=0.25, phi=x) for x in PHI)
    assert {type(result) for result in results} == {evaluator.Result}
    np.testing.assert_allclose([result.value for result in results], EXPECTED, rtol=1e-15)


def test_dask(evaluator):
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1", "scheduler_port": 0}
    with LocalCluster(n_workers=1, processes=True, **options) as cluster, Client(cluster) as client:
        direct = [client.submit(evaluator.evaluate, a=0.25, phi=x) for x in PHI]
        enclosed = client.map(lambda x: evaluator.evaluate(a=0.25, phi=x), PHI)
        passed_on = client.map(lambda result: result, direct)
        results = client.gather(direct + enclosed + passed_on)
    assert {type(result) for result in results} == {evaluator.Result}
    np.testing.assert_allclose([result.value for result in results], EXPECTED * 3, rtol=1e-15)
