"""A matrix from .npy, .npz or delimited text, or from Python. Nothing is ever unpickled."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from resolvent.derive.language.errors import InputError
from resolvent.reading.arrays import reals
from resolvent.reading.designs.columns import Choice, Chooser, Column, Design, Layout, choose, require_known
from resolvent.reading.designs.delimited import read_delimited
from resolvent.reading.designs.frames import read_object
from resolvent.reading.names import located, shown

BLOCK_CELLS = 4_000_000


def blocks(values: NDArray[Any]) -> Iterator[NDArray[np.float64]]:
    """The rows, a few at a time, in float64."""
    size = max(BLOCK_CELLS // values.shape[1], 2 * min(values.shape) if values.shape[1] <= len(values) else 1)
    for start in range(0, len(values), size):
        yield reals(values[start : start + size])


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and the type of the array in a .npy file."""
    is_first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype


def _refuse_objects(file: IO[bytes]) -> None:
    if _header(file)[1].hasobject:
        raise InputError(
            "it holds Python objects, which are never unpickled. Save plain numbers, as np.save(name, "
            "array.astype(float))."
        )


def _member(archive: Any, array: str | None) -> tuple[Any, tuple[str, ...]]:
    names = [name for name in archive.files if f"{name}.npy" in archive.zip.namelist()]
    if array is not None and array not in names:
        raise InputError(f"it has no array {shown(array)}. It holds {', '.join(map(shown, names))}.")
    if {"indices", "indptr", "format"} <= set(names) or {"row", "col", "format"} <= set(names):
        raise InputError("it is a sparse matrix. Save it dense, with np.save(name, matrix.toarray()).")
    if array is None and len(names) != 1:

        def dimensions(name: str) -> int:
            with archive.zip.open(f"{name}.npy") as file:
                shape, dtype = _header(file)
                return len(shape) + bool(dtype.names)

        if len(matrices := [name for name in names if dimensions(name) == 2]) != 1:
            listed = ", ".join(map(shown, names)) or "no array"
            raise InputError(f"it holds {listed}. Choose the matrix with array=NAME.")
        array = matrices[0]
    name = array or names[0]
    with archive.zip.open(f"{name}.npy") as file:
        _refuse_objects(file)
    return archive[name], (f"Read the array {shown(name)}.",) * (len(names) > 1)


def _binary(path: Path, array: str | None) -> tuple[Any, tuple[str, ...]]:
    try:
        with path.open("rb") as file:
            if zipfile.is_zipfile(path):
                with np.load(file, allow_pickle=False) as archive:
                    return _member(archive, array)
            _refuse_objects(file)
        return np.load(path, mmap_mode="r", allow_pickle=False), ()
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, TokenError, NotImplementedError):
        raise InputError("the file is damaged or cut short. Save it again.") from None


def _file(path: Path, layout: Layout, array: str | None, chooser: Chooser) -> Design:
    try:
        with path.open("rb") as file:
            magic = file.read(6)
        if magic == b"\x93NUMPY" or (
            magic.startswith(b"PK") and path.suffix.lower() not in (".xlsx", ".ods")
        ):
            values, notes = _binary(path, array)
            design = read_object(values, chooser)
            return replace(design, notes=(*notes, *design.notes))
        if path.suffix.lower() in (".npy", ".npz"):
            raise InputError("it is not a NumPy file, and pickles are never read. Save it with np.save.")
        if magic.startswith((b"PK", b"\x80", b"\x1f\x8b", b"\xd0\xcf", b"\x89", b"PAR1", b"MATLAB")):
            raise InputError("this format is not read. Save the matrix as .npy, .npz or plain CSV.")
        return read_delimited(path, layout, chooser)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None


def name_of(source: object) -> str:
    return shown(Path(source).name) if isinstance(source, str | PathLike) else "the matrix"


def read_design(
    source: Any,
    layout: Layout | None = None,
    array: str | None = None,
    vector: bool = False,
    is_alone: bool = True,
    main: Design | None = None,
    advice: str = "",
    is_square_too: bool = False,
) -> Design:
    """Read a matrix. With `vector`, one row or one column is wanted, and comes back as a column.

    Unless it `is_alone`, `drop` and `keep` may name columns of other tables. A number that counts the
    columns of the `main` table holds here only if this one is as wide. `advice` ends a refusal of the shape.
    If it `is_square_too`, a square matrix may come in place of the vector.
    """
    layout, is_file = layout or Layout(), isinstance(source, str | PathLike)

    def chooser(columns: Sequence[Column]) -> Choice:
        if (
            not is_file
            and columns[0].name is None
            and not main
            and any(map(str.isdecimal, layout.drop + layout.keep))
        ):
            raise InputError("its columns have no names for drop or keep. Slice the array instead.")
        if is_alone:
            require_known(layout, columns)
        if not main or len(main.columns) == len(columns):
            return choose(columns, layout, vector, main)
        foreign = {str(column.number) for column in main.columns} - {column.name for column in columns}
        drop, keep = (tuple(w for w in words if w not in foreign) for words in (layout.drop, layout.keep))
        return choose(columns, Layout(drop=drop, keep=keep), vector, main)

    with located(name_of(source)):
        design = _file(Path(source), layout, array, chooser) if is_file else read_object(source, chooser)
        values = design.values
        if vector and values.ndim <= 2 and values.size in (*values.shape, 1):
            labels = design.names if values.ndim == 2 and values.shape[1] > 1 else design.labels
            design = replace(design, values=values.reshape(-1, 1), labels=labels)
        elif is_square_too:
            if values.ndim != 2 or values.shape[0] != values.shape[1] or not values.size:
                raise InputError(
                    f"it is not square: it has the shape {values.shape}. Give a square matrix, or one row or "
                    f"one column of eigenvalues{advice}."
                )
        elif vector or values.ndim != 2 or not values.size:
            wanted = "one row or one column" if vector else "a matrix with a row for each sample"
            raise InputError(f"it has the shape {values.shape}. Give {wanted}{advice}.")
        start = 0
        for block in blocks(design.values):
            for row, k in np.argwhere(~np.isfinite(block))[:1]:
                column = design.features[k] if design.features and not vector else f"column {k + 1}"
                raise InputError(
                    f"row {start + row + 1}, {column} is {block[row, k]}. Fill it, or remove the row."
                )
            start += len(block)
    return replace(design, name=name_of(source))
