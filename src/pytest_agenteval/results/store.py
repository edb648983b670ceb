"""An evaluation's folder: making it, finding it, and keeping runs in it."""

import dataclasses
import datetime
import hashlib
import json
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TextIO, TypeVar

import pydantic

from pytest_agenteval.errors import Invalid, did_you_mean, short_path
from pytest_agenteval.records import FORMAT_VERSION, Key, Plan, Run, load_run
from pytest_agenteval.redaction import redact
from pytest_agenteval.results.lightening import light as light

T = TypeVar("T")

_ID = re.compile(r"\d{4}-\d\d-\d\d-\d{6}-\d{6}")
_UNSAFE = re.compile(r"[^A-Za-z0-9_]+")


class Folder:
    def __init__(self, path: Path, plan: Plan) -> None:
        self.path = path
        self.plan = plan

    @classmethod
    def create(cls, results_dir: Path, plan: Plan, kept: Iterable[tuple[Key, bytes]] = ()) -> Self:
        """It counts as an evaluation, and as `latest`, only once it holds all of the `kept` runs."""
        results_dir = results_dir.absolute()  # an agent may change the working folder
        results_dir.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), open(results_dir / ".gitignore", "x", encoding="utf-8") as file:
            file.write("*\n")
        while True:
            path = results_dir / datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d-%H%M%S-%f")
            with suppress(FileExistsError):  # another evaluation began in the same tick
                path.mkdir()
                break
        (path / "runs").mkdir()
        folder = cls(path, plan)
        for key, run in kept:
            folder.add(key, run)
        stored = dataclasses.replace(plan, note=plan.note and redact(plan.note))
        folder.write("plan.json", to_json({"format_version": FORMAT_VERSION} | _fields(stored)))
        _point_latest(results_dir)
        return folder

    @classmethod
    def open(cls, path: Path) -> Self:
        """From the folder itself, or from the summary.json in it."""
        folder = path.parent if path.name == "summary.json" else path
        if not (folder / "plan.json").is_file():
            raise Invalid(
                f"{short_path(path)}: the evaluation's runs are not here; name its whole results folder"
            )
        return cls(folder, read_record(folder / "plan.json", Plan))

    @property
    def id(self) -> str:
        return self.path.name

    def discard(self) -> None:
        """For an evaluation that turned out to have no runs."""
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            (self.path.parent / "latest").unlink()
        _point_latest(self.path.parent)

    def add(self, key: Key, stored: bytes) -> None:
        with _whole_or_absent(f"{self.path}/{run_file(key)}") as draft, open(draft, "wb") as file:
            file.write(stored)

    def read(self, key: Key) -> bytes | None:
        try:
            with open(f"{self.path}/{run_file(key)}", "rb") as file:
                return file.read()
        except FileNotFoundError:
            return None

    def run(self, key: Key) -> Run | None:
        """The whole run, with its trace."""
        stored = self.read(key)
        if stored is None:
            return None
        try:
            return load_run(stored)
        except (ValueError, KeyError, TypeError) as error:
            raise Invalid(
                f"{short_path(self.path / run_file(key))}: this run cannot be read ({_cause(error)}); "
                "delete the file to count the run as not made"
            ) from None

    def runs(self) -> Iterator[Run]:
        """In the order of the plan."""
        return filter(None, map(self.run, self.plan.runs))

    @contextmanager
    def writing(self, name: str) -> Iterator[TextIO]:
        # A lone surrogate becomes \udXXX, which is also its JSON escape.
        with (
            _whole_or_absent(f"{self.path}/{name}") as draft,
            open(draft, "w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            yield file

    def write(self, name: str, text: str) -> None:
        with self.writing(name) as file:
            file.write(text)


@contextmanager
def _whole_or_absent(path: str) -> Iterator[str]:
    """A draft's name, which takes the place of `path` once it is written."""
    draft = f"{path}.{os.getpid()}-{threading.get_ident()}.part"
    try:
        yield draft
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _point_latest(results_dir: Path) -> None:
    """A link, or where there are none a file that holds the id. `find` needs neither."""
    pointed = None
    # Look again afterwards, in case a newer evaluation pointed it while we did.
    while (found := evaluations(results_dir)) and (newest := found[-1].name) != pointed:
        pointed = newest
        # A copied results folder may hold a real folder of this name, which is not ours to delete.
        with suppress(OSError), _whole_or_absent(f"{results_dir}/latest") as draft:
            if os.name == "nt":  # there, nothing can be renamed over a link to a folder
                (results_dir / "latest").unlink(missing_ok=True)
            try:
                os.symlink(newest, draft, target_is_directory=True)
            except OSError:
                Path(draft).write_text(f"{newest}\n", encoding="utf-8")


def evaluations(results_dir: Path) -> list[Path]:
    """Oldest first, finished or not."""
    plans = results_dir.glob("*/plan.json")
    return sorted(plan.parent for plan in plans if _ID.fullmatch(plan.parent.name))


def find(results_dir: Path, ref: str, suite: str | None = None) -> Path:
    """The folder or summary file that `ref` names. Suites in one folder share `results/`, hence `suite`."""
    if ref == "latest":
        for path in reversed(evaluations(results_dir)):
            if suite is None or Folder.open(path).plan.suite == suite:
                return path.resolve()
        raise Invalid(f"{short_path(results_dir)}: there is no earlier evaluation; run the suite once first")
    path = Path(ref)
    if path.name == "latest" and not path.is_dir():
        return find(path.parent, "latest", suite)
    for place in (results_dir / ref, path) if _ID.fullmatch(ref) else (path, results_dir / ref):
        # Resolved, because a path through `latest` is about to lead elsewhere.
        if ref and any(map(os.path.isfile, (place, place / "plan.json", place / "summary.json"))):
            return place.resolve()
    known = ["latest", *(path.name for path in reversed(evaluations(results_dir)))]
    raise Invalid(
        f'"{ref}" is not an evaluation: it is neither an id in {short_path(results_dir)}, '
        f"nor a results folder, nor a summary.json{did_you_mean(ref, known)}"
    )


def run_file(key: Key) -> str:
    return f"runs/{_stem(key)}.json"


def transcript_file(key: Key) -> str:
    return f"transcripts/{_stem(key)}.md"


def _stem(key: Key) -> str:
    """Readable, and valid on any system. The hash keeps apart the keys that read alike."""
    case, candidate = (_UNSAFE.sub("-", name[:40]).strip("-") or "_" for name in key[:2])
    digest = hashlib.blake2b(ascii(tuple(key)).encode(), digest_size=8).hexdigest()
    return f"{case}--{candidate}--{key.repeat}-{digest}"


def to_json(record: Any, indent: int | None = None) -> str:
    return json.dumps(record, default=_fields, ensure_ascii=False, indent=indent) + "\n"


def _fields(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


def read_record(path: Path, kind: type[T]) -> T:
    try:
        data = json.loads(path.read_bytes())
        if data["format_version"] > FORMAT_VERSION:
            raise Invalid(
                f"{short_path(path)}: it has format {data['format_version']}; "
                "upgrade pytest-agenteval to read it"
            )
        record: T = pydantic.TypeAdapter(kind).validate_python(data)
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise Invalid(
            f"{short_path(path)}: this is not an evaluation's {kind.__name__.lower()} ({_cause(error)}); "
            "name a results folder or a summary.json as it was written"
        ) from None
    return record


def _cause(error: Exception) -> str:
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)
