"""A file to a TOML document, forgiving what editors and PDF viewers put into it."""

import re
import tomllib
from decimal import Decimal
from json import detect_encoding
from pathlib import Path
from typing import Any

from resolvent.derive.language.errors import InputError
from resolvent.reading import limits
from resolvent.reading.names import quoted
from resolvent.reading.syntax import PASTED

# Strings and comments come first, so that the other alternatives only match outside them.
_PIECE = re.compile(
    r'''(?P<kept>"""(?:\\.|[^\\])*?(?:"{3,5}|\Z)|\'\'\'.*?(?:'{3,5}|\Z)
        |"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|\#[^\n]*)
    |[“„](?P<curly>[^“”"\n]*)[”“"]
    |(?P<word>[\w\u0300-\u036f]+)
    |(?P<other>[^\x00-\x7f])''',
    re.VERBOSE | re.DOTALL,
)


def _standard(piece: re.Match[str]) -> str:
    if piece["curly"] is not None:
        return f'"{piece["curly"]}"'
    if piece["word"] and not piece["word"].isascii():
        # TOML 1.0 wants quotes around a key such as σ.
        return f'"{piece["word"]}"'
    if piece["other"]:
        return " " if piece["other"].isspace() else piece["other"].translate(PASTED)
    return piece[0]


def read_document(path: Path) -> dict[str, Any]:
    """The file's tables, with decimals kept exact."""
    try:
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    if len(content) > limits.FILE_BYTES:
        raise InputError(f"the file has more than {limits.FILE_BYTES:,} bytes.")
    try:
        text = re.sub("\r\n?", "\n", content.decode(detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise InputError(
            f"line {line} is not {error.encoding.upper()} text. Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise InputError("the file is not UTF-8 text. Save it as UTF-8.")
    try:
        return tomllib.loads(_PIECE.sub(_standard, text), parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise InputError(_explained(str(error), text)) from None
    except RecursionError:
        raise InputError("lists or tables are nested too deeply.") from None
    except (ValueError, ArithmeticError):
        raise InputError(f"a number is too long. The limit is {limits.LITERAL_DIGITS:,} digits.") from None


def _is_toml(text: str) -> bool:
    try:
        tomllib.loads(_PIECE.sub(_standard, text))
    except ValueError:
        return False
    return True


def _explained(message: str, text: str) -> str:
    # Before Python 3.14, tomllib gives the line only in its message.
    position = re.search(r"at line (\d+)", message)
    *above, line = text.split("\n")[: int(position[1])] if position else text.rstrip().split("\n")
    line = line.strip()
    # Two parts that are valid alone, and not together, define one name twice.
    if _is_toml("\n".join(above)) and _is_toml(line):
        advice = " Each key and each section may appear once."
    elif "\\" in line:
        advice = " Text with a backslash needs single quotes."
    elif "=" in line and not re.search("[\"']", line):
        advice = ' Put domains and expressions in quotes, as in m = "positive".'
    else:
        advice = ""
    return f"not valid TOML: {message}, in {quoted(line)}.{advice}"
