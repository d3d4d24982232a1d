"""The experiments on images. Those on Fashion-MNIST need Debian's dataset-fashion-mnist."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp

import resolvent
from resolvent.numerics import image_networks as networks
from resolvent.reading.idx import FASHION

fashion = pytest.mark.skipif(not Path(FASHION).is_dir(), reason="apt-get install dataset-fashion-mnist")


@pytest.mark.parametrize("skips", [False, True])
def test_a_step_follows_the_gradient(skips):
    rng = np.random.default_rng(0)
    layers, change = (
        [(rng.normal(size=(a, b)), rng.normal(size=b)) for a, b in [(5, 4), (4, 4), (4, 4), (4, 3)]]
        for _ in range(2)
    )
    x, targets = rng.normal(size=(6, 5)), np.eye(3)[rng.integers(3, size=6)]

    def loss(h):
        moved = [(w + h * dw, b + h * db) for (w, b), (dw, db) in zip(layers, change, strict=True)]
        features = x
        for k, (w, b) in enumerate(moved[:-1]):
            features = np.maximum(features @ w + b, 0) + (features if skips and k else 0)
        scores = features @ moved[-1][0] + moved[-1][1]
        return np.mean(logsumexp(scores, axis=1) - np.sum(scores * targets, axis=1))

    after = [(w.copy(), b.copy()) for w, b in layers]
    networks.descend(after, x, targets, 1, skips)
    parts = (zip(*triple, strict=True) for triple in zip(layers, after, change, strict=True))
    along = sum(np.sum((old - new) * d) for part in parts for old, new, d in part)
    assert along == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-6)


@pytest.fixture
def folder(tmp_path):
    """Two classes of 3 × 3 images, bright on the first pixel or on the last."""
    rng = np.random.default_rng(0)
    for part, pack, suffix in (("train", gzip.compress, ".gz"), ("t10k", bytes, "")):
        labels = rng.integers(2, size=40)
        images = rng.integers(40, size=(40, 9))
        images[np.arange(40), 8 * labels] = 255
        for kind, values in (("images-idx3", images.reshape(40, 3, 3)), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
            (tmp_path / f"{part}-{kind}-ubyte{suffix}").write_bytes(
                pack(header + values.astype("u1").tobytes())
            )
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("experiment", ["image-width", "image-depth", "image-architectures"])
def test_any_folder_of_idx_files(cli, folder, experiment):
    words = [f"folder={folder}", "samples=30", "width=12,20", "depth=2", "steps=0,300", "step=0.5"]
    run = cli("plot", experiment, *words, "--out", "f.png", "--json")
    assert run.status == 0
    assert float(run.json["outputs"]["network"][-1]) == 0


def test_missing_or_damaged_data_says_what_to_do(cli, folder):
    assert "apt-get install dataset-fashion-mnist" in cli("simulate", "image-width", "folder=nowhere").err
    assert "only 40" in cli("simulate", "image-width", f"folder={folder}").err
    labels = folder / "t10k-labels-idx1-ubyte"
    labels.write_bytes(labels.read_bytes()[:-1])
    assert "header gives the shape" in cli("simulate", "image-width", f"folder={folder}").err


@fashion
def test_a_small_case_dips_and_peaks_at_the_number_of_samples():
    found = resolvent.simulate("image-width", samples=150, tests=500, width="60,150,400", steps="0,20")
    for steps in (0, 20):
        own = found["steps"] == steps
        assert found["lambda_min"][own].argmin() == found["least_squares"][own].argmax() == 1


@fashion
@pytest.mark.slow
def test_the_thresholds_of_the_notes():
    found = resolvent.simulate("image-width")
    for steps in (0, 100):
        least, error, early = (
            dict(zip(found["width"][own], found[name][own], strict=True))
            for own in [found["steps"] == steps]
            for name in ("lambda_min", "least_squares", "gd_1e4")
        )
        assert min(least, key=least.get) == max(error, key=error.get) == 1000
        assert 100 * least[1000] <= least[1200]
        assert error[1000] > 0.75 and error[2000] < 0.35
        assert max(abs(early[1000] - early[width]) for width in (800, 1200)) < 0.02


@fashion
@pytest.mark.slow
def test_the_order_of_the_architectures():
    found = resolvent.simulate("image-architectures", width=1500, seeds=2)
    least = dict(zip(found["architecture"], found["lambda_min"], strict=True))
    assert least["bottleneck"] < least["plain"] < min(least["shallow"], least["skips"])
