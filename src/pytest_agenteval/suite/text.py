"""Finds and opens users' files, and says what is wrong when that fails."""

import codecs
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pytest_agenteval.errors import Invalid, Where, did_you_mean, short_path
from pytest_agenteval.suite.limits import MAX_FILE_BYTES, MB

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def beside(where: Where, name: str | Path) -> Path:
    """The path that a file means by `name`. Windows' separator works everywhere."""
    return where.file.parent / str(name).replace("\\", "/")


def check_file(path: Path, where: Where, most_bytes: int = MAX_FILE_BYTES) -> None:
    # os.path answers False for a name that the system refuses, where pathlib raises.
    if not os.path.exists(path):
        siblings = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        hint = did_you_mean(path.name, sorted(name for name in siblings if not name.startswith(".")))
        raise Invalid(f"{where}: {short_path(path)[:300]} does not exist{hint or '; check the path'}")
    if not path.is_file():
        raise Invalid(f"{where}: {short_path(path)} is not an ordinary file; name a file")
    if (size := path.stat().st_size) > most_bytes:
        raise Invalid(
            f"{where}: {short_path(path)} holds {size / MB:,.1f} MB, over the limit of "
            f"{most_bytes // MB} MB; make it smaller"
        )


def decode(path: Path, where: Where, encoding: str = "utf-8") -> str:
    """A file's text, with its own line endings and no byte-order mark. `where` is the place that names it."""
    check_file(path, where)
    try:
        content = path.read_bytes()
        text = content.decode(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise Invalid(f"{where}: cannot read {short_path(path)}: {error.strerror}") from None
    except LookupError:
        raise Invalid(f'{where}: unknown encoding "{encoding}"; try utf-8, cp1252 or utf-16') from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise _wrong_encoding(Where(path, line), encoding, content) from None
    if "\0" in text[:4]:  # UTF-16 without its mark passes for UTF-8
        raise _wrong_encoding(Where(path, 1), encoding, content)
    return text


def lines_of(text: str) -> Iterator[str]:
    """With their endings. Unlike splitlines(), it makes no copy of it all, and does not break at U+2028."""
    return (line[0] for line in _LINE.finditer(text))


def _wrong_encoding(where: Where, encoding: str, content: bytes) -> Invalid:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content[:2]
    return Invalid(
        f"{where}: this is not {encoding.upper()} text; save the file as UTF-8 or, for a case file, give its "
        f"encoding, as in {{file: {where.file.name}, encoding: {'utf-16' if wide else 'cp1252'}}}"
    )
