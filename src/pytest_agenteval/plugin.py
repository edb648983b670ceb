"""Options and hooks. Every pytest call loads this, so it imports the rest only when a suite is met."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_agenteval.collect import SuiteFile

_EVALUATION = "`latest`, an id, a results folder or a summary.json"
# name: (metavar or None for a flag, repeatable, help). Values are checked later: argparse would exit 4.
OPTIONS = {
    "model": ("M", True, "run this model, by label or as Provider:model, in place of the suite's"),
    "variant": ("V", True, "run this variant beside default"),
    "prompt-file": ("F", True, "run this system prompt, named after its file, beside default"),
    "case": ("ID", True, "run this case"),
    "tag": ("T", True, "run the cases with this tag"),
    "repeats": ("N", False, "make N runs of each case (also --count)"),
    "budget": ("USD", False, "spend at most this on each suite"),
    "min-pass-rate": ("R", False, "the pass rate, from 0 to 1, that each candidate must reach"),
    "reports": ("A,B", False, "the reports to write: markdown, html, csv, transcripts"),
    "parallel": ("N", False, "at most N runs in flight, all workers together (default 100)"),
    "baseline": ("E", False, f"compare with this evaluation: {_EVALUATION}"),
    "fail-on-regression": (None, False, "exit 1 when a candidate is significantly worse than the baseline"),
    "max-drop": ("R", False, "exit 1 when a pass rate is more than R below the baseline's"),
    "rerun-failed": ("E", False, "run only the cases that did not pass in this evaluation"),
    "resume": ("E", False, "keep this evaluation's scored runs, and make the rest"),
    "rescore": ("E", False, "score this evaluation's traces with today's metrics"),
    "replay": ("E", False, "answer model calls with this evaluation's recorded replies"),
    "note": ("TEXT", False, "label this evaluation in the history"),
    "history": (None, False, "print the earlier evaluations and stop"),
    "validate": (None, False, "check the suites, print the runs planned and stop"),
    "results-dir": ("DIR", False, "write to DIR/<suite name>/"),
}
_SHORT = {f"--{name}": name for name in OPTIONS} | {"--count": "repeats"}


class Hooks:
    @pytest.hookspec
    def pytest_agenteval_agents(self) -> dict[Any, Any] | None:
        """Return agents by key, for suites with `agent: {id: key}` or `agent: {type: key}`."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup(
        "agenteval", "agent evaluations (each also without `eval-`, where that name is free)"
    )
    for name, (metavar, repeatable, text) in OPTIONS.items():
        if metavar is None:
            group.addoption(f"--eval-{name}", action="store_true", help=text)
        else:
            group.addoption(
                f"--eval-{name}", action="append" if repeatable else "store", metavar=metavar, help=text
            )


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    """Short spellings are not registered, which would clash with a conftest's. They are rewritten if unowned."""
    if not any(arg.partition("=")[0] in _SHORT for arg in args):
        return (yield)
    # Until then their values pass for test paths, and one that exists would hide the conftests.
    early_config.known_args_namespace.file_or_dir = parser.parse_known_args(
        _spelled_out(parser, args)
    ).file_or_dir
    yield
    args[:] = _spelled_out(parser, args)
    return None


def _spelled_out(parser: pytest.Parser, args: list[str]) -> list[str]:
    groups = (parser._anonymous, *parser._groups)
    owned = {name for group in groups for option in group.options for name in option.names()}
    end = args.index("--") if "--" in args else len(args)
    spelled = []
    for arg in args[:end]:
        name, equals, value = arg.partition("=")
        spelled.append(
            f"--eval-{_SHORT[name]}{equals}{value}" if name in _SHORT and name not in owned else arg
        )
    return spelled + args[end:]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "agenteval: one run of an evaluation suite")
    # pytest would rewrite the asserts of our whole package, which doubles the start-up in every fresh install.
    getattr(config.pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("pytest_agenteval")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> SuiteFile | None:
    if file_path.suffix.lower() not in (".yaml", ".yml"):
        return None
    if file_path.stem == "suite" or parent.session.isinitpath(file_path):
        from pytest_agenteval.suite.recognize import is_suite

        if is_suite(file_path):
            return SuiteFile.from_parent(parent, path=file_path)
    return None


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """An evaluation's folder can hold 100,000 files, and no test."""
    return (
        True
        if collection_path.name in ("runs", "transcripts") and collection_path.with_name("plan.json").exists()
        else None
    )


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Under xdist only workers collect. Each gets a channel, over which a suite wakes the controller."""
    from pytest_agenteval.workers.link import listen

    def desk() -> object:
        from pytest_agenteval.session.controller import controller_of

        return controller_of(node.config).desk

    listen(node, desk)
