"""The commands that read results: history, diff, view and calibrate."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from pytest_agenteval.errors import Invalid, Where, short_path
from pytest_agenteval.reports.terminal import Line, calibration_lines, diff_lines, history_lines
from pytest_agenteval.reports.text import printable
from pytest_agenteval.results import calibration
from pytest_agenteval.results.baseline import compare
from pytest_agenteval.results.history import FILE
from pytest_agenteval.results.store import Folder, find, light, to_json
from pytest_agenteval.results.summary import load_summary

_NOT_SEARCHED = {"node_modules", "site-packages", "venv", "__pycache__"}


@click.command()
@click.argument("suite", type=click.Path(exists=True, path_type=Path))
def history(suite: Path) -> None:
    """List the evaluations of SUITE: its file, its folder or its results folder."""
    folder = suite if suite.is_dir() else suite.parent
    _show(history_lines(folder if (folder / FILE).is_file() else folder / "results"))


@click.command()
@click.argument("before", metavar="A")
@click.argument("after", metavar="B")
@click.option("--json", "as_json", is_flag=True, help="Print the diff as JSON, with every case's id.")
def diff(before: str, after: str, as_json: bool) -> None:
    """Say whether evaluation B is better or worse than A.

    Each is `latest`, an id, a results folder or a summary.json.
    """
    with _refusing():
        baseline = load_summary(_locate(before))
        summary = load_summary(_locate(after, baseline.suite))
        result = compare(baseline, summary)
        if not any(each.paired for each in result.candidates):
            _show(diff_lines(result, _width()))
            raise Invalid(f"{before} and {after} have no case of a shared candidate to pair")
    if as_json:
        _show([(to_json(result, indent=2).rstrip(), "")])
    else:
        _show([_heading(summary.id, summary.suite), *diff_lines(result, _width())])


@click.command()
@click.argument("evaluation", default="latest")
@click.option(
    "--open/--no-open", "launch", default=True, help="Open it in a browser, or only print its path."
)
def view(evaluation: str, launch: bool) -> None:
    """Open an evaluation's report.html; by default the newest under this folder."""
    with _refusing():
        path = _locate(evaluation)
        page = (path.parent if path.name == "summary.json" else path) / "report.html"
        # One that was rendered while its evaluation still ran may be out of date.
        if not (page.is_file() and page.with_name("summary.json").is_file()):
            from pytest_agenteval.reports.html import write_html

            folder = Folder.open(path)
            write_html(folder, load_summary(path), [light(run) for run in folder.runs()])
    _show([(printable(short_path(page)), "")])
    if launch:
        import webbrowser

        webbrowser.open(page.as_uri())


@click.command()
@click.argument("evaluation")
@click.option(
    "--labels",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="People's labels: case_id, candidate, repeat, metric, label.",
)
@click.option("--limit", default=50, type=click.IntRange(0), help="How many disagreements to list.")
def calibrate(evaluation: str, labels: Path, limit: int) -> None:
    """Say how far a judge agrees with people's labels."""
    from pytest_agenteval.suite.files import read_records

    with _refusing():
        folder = Folder.open(_locate(evaluation))
        result = calibration.calibrate(folder, read_records(labels, Where(labels)), Where(labels))
    _show([_heading(folder.id, folder.plan.suite), *calibration_lines(result, _width(), limit)])


def _locate(ref: str, suite: str | None = None) -> Path:
    """With no suite to start from, `latest` and ids are looked for everywhere under the current folder."""
    path = Path(ref)
    if ref != "latest" and (path.is_file() or path.name == "latest" or (path / "summary.json").is_file()):
        return find(Path.cwd(), ref)
    if ref != "latest" and not path.is_dir():
        named = (each for each in _evaluations_under(Path.cwd()) if each.name == ref)
        return next(named, None) or find(Path.cwd(), ref)
    root = Path.cwd() if ref == "latest" else path.resolve()
    for each in sorted(_evaluations_under(root), key=lambda each: each.name, reverse=True):
        if suite is None or each == root or Folder.open(each).plan.suite == suite:
            return each
    whose = f' of "{suite}"' if suite else ""
    raise Invalid(f"there is no evaluation{whose} under {root}; run `pytest` on a suite first")


def _evaluations_under(root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        if "plan.json" in files and "runs" in folders:
            yield Path(parent)
            folders.clear()
        folders[:] = [name for name in folders if name not in _NOT_SEARCHED and not name.startswith(".")]


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Invalid as invalid:
        click.echo(printable(str(invalid)), err=True)
        raise click.exceptions.Exit(2) from None


def _heading(id: str, suite: str) -> Line:
    return printable(f"Evaluation {id} of {suite}"), "bold"


def _width() -> int:
    return shutil.get_terminal_size((110, 24)).columns


def _show(lines: Iterable[Line]) -> None:
    for text, style in lines:
        click.secho(text, bold=style == "bold" or None, fg=style if style not in ("", "bold") else None)
