"""A folder of IDX files, the format of MNIST and Fashion-MNIST."""

import gzip
import hashlib
import math
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError
from resolvent.numerics.image_networks import Images

FASHION = "/usr/share/datasets/fashion-mnist"
ADVICE = (
    "On Debian or Ubuntu, apt-get install dataset-fashion-mnist provides the default. For other images give "
    "folder=DIR, with train-images-idx3-ubyte, train-labels-idx1-ubyte and their t10k twins, gzipped or not."
)


def read_idx(path: Path, dimensions: int) -> NDArray[Any]:
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is damaged or cut short. Fetch it again.") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    start = 4 + 4 * dimensions
    if content[:4] != bytes([0, 0, 8, dimensions]) or len(content) < start:
        raise InputError(
            f"{path} is not an IDX file of bytes in {dimensions} dimension{'s' * (dimensions > 1)}."
        )
    shape = np.frombuffer(content, ">u4", dimensions, 4).tolist()
    if len(content) - start != math.prod(shape) or not math.prod(shape):
        raise InputError(
            f"{path} has {len(content) - start:,} values, but its header gives the shape {shape}."
        )
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def _pair(folder: Path, part: str) -> tuple[NDArray[Any], NDArray[Any]]:
    found = []
    for kind, dimensions in (("images", 3), ("labels", 1)):
        pattern = re.compile(rf"(?!\._)(.*[-_])?({part})[-_]{kind}[-_.]idx\d[-_.]ubyte(\.gz)?", re.IGNORECASE)
        paths = sorted(path for path in folder.glob("*") if pattern.fullmatch(path.name) and path.is_file())
        if not paths:
            raise InputError(f"{folder} has no {part.partition('|')[0]} {kind}. {ADVICE}")
        if len({path.name.removesuffix(".gz").replace(".", "-") for path in paths}) > 1:
            raise InputError(
                f"{folder} has both {paths[0].name} and {paths[-1].name}. Keep one data set in it."
            )
        found.append(read_idx(paths[0], dimensions))
    images, labels = found
    if len(images) != len(labels):
        raise InputError(
            f"{folder} has {len(images):,} images for {len(labels):,} labels in {paths[0].name}."
        )
    return images.reshape(len(images), -1), labels


def read_images(folder: Path, samples: int, tests: int, rng: np.random.Generator) -> Images:
    """Random subsets. There may be fewer test images than asked for."""
    (train, train_labels), (test, test_labels) = (_pair(folder, part) for part in ("train", "t10k|test"))
    if train.shape[1] != test.shape[1]:
        raise InputError(f"{folder} has training and test images of different sizes.")
    if samples > len(train):
        raise InputError(f"samples is {samples:,}, but {folder} has only {len(train):,} training images.")
    first, second = rng.permutation(len(train))[:samples], rng.permutation(len(test))[:tests]
    parts = train[first], train_labels[first], test[second], test_labels[second]
    return Images(hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest(), *parts)
