"""Writing a file whole or not at all, and one run at a time."""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from resolvent.derive.language.errors import InputError


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    """The file behind `path`, so that a link survives. The system's errors become advice."""
    try:
        yield Path(os.path.realpath(path))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another place.") from None


def check_place(path: Path) -> None:
    """Raises if no file can be written at `path`."""
    with writing(path) as real:
        if os.path.lexists(real) and not real.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device. Choose a file name.")
        folder = next(parent for parent in real.parents if parent.exists())
        if not folder.is_dir():
            raise InputError(f"cannot write {path}: {folder} is not a folder.")
        if not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {path}: {folder} is not a writable folder. Choose another place.")


@contextlib.contextmanager
def locked(*paths: Path) -> Iterator[None]:
    """No other run of Resolvent writes in the folders of these files meanwhile."""
    folders = {Path(os.path.realpath(path)).parent: path for path in paths}
    with contextlib.ExitStack() as stack:
        for folder in sorted(folders):
            with writing(folders[folder]):
                folder.mkdir(parents=True, exist_ok=True)
                if sys.platform != "win32":
                    stack.enter_context(_lock(folder / ".resolvent.lock"))
        yield


@contextlib.contextmanager
def _lock(path: Path) -> Iterator[None]:
    import fcntl

    while True:
        with path.open("ab") as file:
            # Some cluster file systems have no locks.
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            # The run that held the lock has removed its file, so only a file that is still there counts.
            if _is_at(file.fileno(), path):
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                    # A process that was forked meanwhile would keep the lock.
                    with contextlib.suppress(OSError):
                        fcntl.flock(file, fcntl.LOCK_UN)
                return


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def replace(path: Path, content: bytes) -> None:
    # Not tempfile, whose files only their owner can read.
    draft = path.with_name(f".resolvent-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
