"""What can go wrong, sorted by whose doing it is."""

import difflib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class Where(NamedTuple):
    """A place in a user's file. Paths named there are relative to `file.parent`."""

    file: Path
    line: int | None = None

    def __str__(self) -> str:
        return short_path(self.file) + (f":{self.line}" if self.line else "")


class Invalid(Exception):
    """A suite, case or option is wrong. Each problem reads `file:line: cause; what to do`."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class Problems(list[str]):
    """Gathers problems, so that the user sees all of them at once."""

    @contextmanager
    def gather(self) -> Iterator[None]:
        try:
            yield
        except Invalid as invalid:
            self.extend(invalid.problems)

    def raise_any(self) -> None:
        if self:
            raise Invalid(*dict.fromkeys(self))


class AgentFailure(Exception):
    """Raised by an agent to end its run with a failure code of its own."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(message or code)
        self.code = code
        self.message = message


class Rejected(Exception):
    """Raised by a validator. The model gets `feedback` and tries again, unless `retry` is false."""

    def __init__(self, feedback: str, code: str | None = None, retry: bool = True) -> None:
        super().__init__(feedback)
        self.feedback = feedback
        self.code = code
        self.retry = retry


class RunError(Exception):
    """Something other than the agent broke. `source` names it: provider, judge, simulated user, …"""

    def __init__(self, source: str, message: str) -> None:
        super().__init__(f"{source}: {message}")
        self.source = source
        self.message = message


class Refused(Exception):
    """A model call was not sent, because the budget or an interruption came first."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the nearest known ones, or else a few of them."""
    names = {name.lower(): name for name in known}
    if near := difflib.get_close_matches(word.lower(), names, n=3):
        best = difflib.SequenceMatcher(None, near[0], word.lower()).ratio()
        near = difflib.get_close_matches(word.lower(), near, n=3, cutoff=best - 0.1)
        return "; did you mean " + " or ".join(f'"{names[name]}"' for name in near) + "?"
    if not names:
        return ""
    return "; choose from " + ", ".join(list(names.values())[:20]) + (", …" if len(names) > 20 else "")


def short_path(path: Path) -> str:
    """The path as the user would type it here."""
    with suppress(ValueError):
        return str(Path(os.path.abspath(path)).relative_to(Path.cwd()))
    return str(path)
