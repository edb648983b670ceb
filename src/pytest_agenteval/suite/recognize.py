"""Tells our suite.yaml from another tool's, without importing pydantic."""

import re
from pathlib import Path

from pytest_agenteval.errors import Invalid, Problems, Where
from pytest_agenteval.suite.text import check_file, decode

_KEY = r"""["']?(agent|cases)["']?[ \t]*:"""
_FIRST_KEY = re.compile(r"""^([ \t]*)([\w"'{[]|- )""", re.MULTILINE)


def is_suite(path: Path) -> bool:
    """Whether it has `agent` or `cases`. A file that does not parse is ours if it looks so."""
    try:
        check_file(path, Where(path))
        # Whatever the encoding, so that a suite saved as UTF-16 is reported and not passed over.
        looks = path.read_bytes().replace(b"\0", b"").decode("ascii", "ignore").replace("\r", "\n")
    except (Invalid, OSError):
        return True  # loading it says why
    first = _FIRST_KEY.search(looks)
    if first and first[0].endswith("{"):
        from pytest_agenteval.suite.yamlfile import parse_yaml  # the usual layout is told without it

        try:
            data, _ = parse_yaml(decode(path, Where(path)), path, Problems())
        except Invalid:
            return bool(re.search(rf"[{{,]\s*{_KEY}", looks))
        return isinstance(data, dict) and bool(data.keys() & {"agent", "cases"})
    return bool(
        first and first[2] not in ("[", "- ") and re.search(f"^({first[1]})?{_KEY}", looks, re.MULTILINE)
    )
