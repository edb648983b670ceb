"""Keeps what a run prints with that run. pytest would credit it to whichever item is waiting at the time."""

import builtins
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pytest_agenteval.llm.live import current

MOST_CHARS = 200_000

_print = builtins.print
_users = 0


def _routed(*values: Any, file: Any = None, **settings: Any) -> None:
    live = current.get()
    if live is None or live.ended or file not in (None, sys.stdout, sys.stderr):
        _print(*values, file=file, **settings)
    elif (room := MOST_CHARS - len(live.trace.printed)) > 0:
        _print(*values, file=(text := io.StringIO()), **settings)
        live.trace.printed += text.getvalue() if text.tell() < room else "(more was printed)\n".ljust(room)


@contextmanager
def routed_prints() -> Iterator[None]:
    """`print` itself is replaced, because pytest puts its own sys.stdout back between any two phases."""
    global _users
    _users += 1
    builtins.print = _routed
    try:
        yield
    finally:
        _users -= 1
        if not _users:
            builtins.print = _print
