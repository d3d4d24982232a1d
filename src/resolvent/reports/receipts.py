"""A receipt says what Resolvent wrote, and from which source.

It is a checksum followed by the fingerprints of the source. A file carries it as a line near its top, or,
where the format has no room for one, a hidden file beside it does.
"""

import hashlib
import os
import re
from pathlib import Path

from resolvent.reports.storage import replace

Fingerprints = tuple[str, ...]

# For each suffix: how many lines come before the receipt, and the text on each side of it.
_INSIDE = {
    ".py": (1, b"# Receipt: ", b""),
    ".tex": (1, b"% Receipt: ", b""),
    ".json": (2, b'  "receipt": "', b'",'),
    **dict.fromkeys((".md", ".svg"), (1, b"<!-- Receipt: ", b" -->")),
    **dict.fromkeys((".html", ".htm"), (2, b"<!-- Receipt: ", b" -->")),
}
_RECEIPT = rb"[0-9a-f]{32,64}(?: [0-9a-f]{12})*"
_HEADER = b"Resolvent may replace the %s of this name while its SHA-256 is:"
_HEADERS = _HEADER % b"table", _HEADER % b"figure"


def plain(content: bytes) -> bytes:
    """The content with plain line ends: Git converts them, and that is no edit."""
    return content.replace(b"\r\n", b"\n")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(plain(content)).hexdigest()


def fingerprints(source: object, path: Path) -> Fingerprints:
    """Short hashes of the source of the file at `path`. Sources that share one are the same.

    A file is known by the way to it from `path`, which outlasts edits and a move of the project, and a
    derivation file by its text too, which outlasts a move of that file alone. The hashes reveal neither.
    """
    if isinstance(source, os.PathLike):
        real = Path(os.path.realpath(source))
        folder = Path(os.path.realpath(path)).parent
        way = Path(os.path.relpath(real, folder)) if real.drive == folder.drive else real
        descriptions = [b"at " + os.fsencode(way.as_posix())]
        if real.suffix.lower() == ".toml" and real.is_file():
            descriptions.append(b"holding " + real.read_bytes())
    else:
        text = " ".join(re.findall(r"\w+|\S", source if isinstance(source, str) else repr(source)))
        descriptions = [b"stated as " + text.encode(errors="backslashreplace")]
    return tuple(_checksum(description)[:12] for description in descriptions)


def stamped(path: Path, content: bytes, source: Fingerprints) -> bytes:
    """The content with its receipt, if the format has room for it."""
    if path.suffix.lower() not in _INSIDE:
        return content
    place, before, after = _INSIDE[path.suffix.lower()]
    lines = content.split(b"\n", place)
    lines.insert(place, before + " ".join([_checksum(content)[:32], *source]).encode() + after)
    return b"\n".join(lines)


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.resolvent")


def _listed(path: Path) -> list[bytes]:
    lines = _beside(path).read_bytes().splitlines() if _beside(path).is_file() else []
    return [line.strip() for line in lines if re.fullmatch(_RECEIPT, line.strip())]


def recorded(path: Path) -> Fingerprints | None:
    """The fingerprints on the receipt of this file, or None if it has no receipt for what it now holds."""
    real = Path(os.path.realpath(path))
    content = plain(real.read_bytes())
    receipts = []
    if path.suffix.lower() in _INSIDE:
        place, before, after = _INSIDE[path.suffix.lower()]
        lines = content.split(b"\n", place + 1)
        pattern = b"%s(%s)%s" % (re.escape(before), _RECEIPT, re.escape(after))
        if len(lines) > place and (found := re.fullmatch(pattern, lines.pop(place))):
            receipts, content = [found[1]], b"\n".join(lines)
    else:
        receipts = _listed(path) + _listed(real)
    checksum = _checksum(content)
    valid = [rest for first, *rest in (r.decode().split() for r in receipts) if checksum.startswith(first)]
    return tuple(fingerprint for rest in valid for fingerprint in rest) if valid else None


def in_the_way(path: Path) -> Path | None:
    """The file that has the name of the receipt of `path`, if it is no receipt."""
    receipt = _beside(Path(os.path.realpath(path)))
    if path.suffix.lower() in _INSIDE or not receipt.exists():
        return None
    content = receipt.read_bytes()
    return receipt if content and not any(header in content for header in _HEADERS) else None


def store(path: Path, content: bytes, source: Fingerprints) -> None:
    """Write the file and its receipt. At every moment between, the receipt covers what the file holds."""
    real = Path(os.path.realpath(path))
    if path.suffix.lower() in _INSIDE:
        replace(real, stamped(path, content, source))
        return
    header = _HEADERS[path.suffix.lower() != ".csv"]
    receipt = " ".join([_checksum(content), *source]).encode()
    earlier = _listed(real)
    replace(_beside(real), b"\n".join([header, *earlier, receipt, b""]))
    replace(real, content)
    if earlier:
        replace(_beside(real), b"\n".join([header, receipt, b""]))
