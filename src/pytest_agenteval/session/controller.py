"""Begins and ends the evaluations of a pytest session, and gives it its exit code."""

import argparse
import signal
import threading
from collections.abc import Generator
from typing import Any, cast

import pytest

from pytest_agenteval.errors import Problems, short_path
from pytest_agenteval.results.figures import Summary
from pytest_agenteval.runner.desk import Desk
from pytest_agenteval.runner.evaluation import Evaluation
from pytest_agenteval.runner.options import Options, read_options
from pytest_agenteval.session.terminal import Terminal
from pytest_agenteval.threads import core
from pytest_agenteval.workers.calls import hang_up

INVALID, OUT_OF_BUDGET, BROKEN = 2, 3, 4

_lock = threading.Lock()  # under xdist, each worker's channel has its own thread


def controller_of(config: pytest.Config) -> "Controller":
    with _lock:
        if not config.pluginmanager.has_plugin("agenteval-controller"):
            config.pluginmanager.register(Controller(config), "agenteval-controller")
    return cast(Controller, config.pluginmanager.get_plugin("agenteval-controller"))


def options_of(config: pytest.Config, problems: Problems) -> Options:
    """Where an option is invalid, the defaults, so that the suites' own problems are found too."""
    count = config.getoption("count", 1) if config.pluginmanager.has_plugin("repeat") else 1
    folder = config.invocation_params.dir
    with problems.gather():
        return read_options(config.option, folder, None if count == 1 else str(count))
    return read_options(argparse.Namespace(**dict.fromkeys(vars(config.option))), folder, None)


def _restore_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


class Controller:
    """A pytest plugin, in the process that the user started."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.desk = Desk(config.rootpath, options_of(config, Problems()), config.getoption("maxfail") or 0)
        self._terminal = Terminal(config, self.desk)
        config.pluginmanager.register(self._terminal, "agenteval-terminal")
        self._begun: list[Evaluation] = []
        self._items_done = 0
        self._held = False  # nothing is to run
        self._others_failed = self._collection_failed = self._interrupted = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        return None if self._begin(session) or self._collection_failed else True

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        from pytest_agenteval.workers.scheduler import take_over

        distribution: Any = self._config.pluginmanager.get_plugin("dsession")

        def may_begin(alike: bool) -> bool:
            if self._config.getoption("dist") == "each":
                self.desk.problems.append(
                    "--dist each would make every run on every worker; use --count to repeat"
                )
            if not alike:
                self.desk.problems.append(
                    "xdist's workers collected different items; give each the same files"
                )
            return self._begin(distribution._session)

        if self.desk.evaluations or self.desk.problems or self.desk.options.history:
            take_over(distribution, self.desk.is_run, may_begin)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        died = error is not None and error != "keyboard-interrupt"
        core.call(hang_up(self.desk, node.gateway.id, str(error) if died else None))

    def _begin(self, session: pytest.Session) -> bool:
        """Whether items are to run."""
        desk, option = self.desk, self._config.option
        self._collection_failed = bool(session.testsfailed) and not option.continue_on_collection_errors
        self._others_failed = bool(session.testsfailed)
        self._held = bool(
            desk.problems or desk.options.validate or desk.options.history or self._collection_failed
        )
        if self._held or option.collectonly or getattr(option, "setuponly", False):
            return not self._held
        for evaluation in desk.evaluations.values():
            with desk.problems.gather():
                evaluation.begin(resume=bool(desk.options.resume))
                self._begun.append(evaluation)
        self._held = bool(desk.problems)
        if self._begun and not self._held:
            self._terminal.begin()
            self._stop_cleanly_on_sigterm()
        return not self._held

    def _stop_cleanly_on_sigterm(self) -> None:
        """CI ends a cancelled job this way. Taken as Ctrl-C, it leaves reports, and no agent's process behind."""
        if (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        ):
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            self._config.add_cleanup(_restore_sigterm)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._items_done += report.when == "teardown"
        # A run's own failure counts through its pass rate; a fixture that fails in its teardown does not.
        if report.failed and (report.when == "teardown" or not self.desk.is_run(report.nodeid)):
            self._others_failed = True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # xdist reports -x as an interruption, where pytest alone gives exit code 1.
        distribution: Any = self._config.pluginmanager.get_plugin("dsession")
        self._interrupted = not (
            distribution and 0 < (distribution.maxfail or 0) <= distribution.countfailures
        )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> Generator[None]:
        crashed = exitstatus == pytest.ExitCode.INTERNAL_ERROR
        stopped = bool(session.shouldfail or session.shouldstop) or exitstatus == pytest.ExitCode.INTERRUPTED
        cut_short = stopped and self._items_done < session.testscollected
        own = 1 if exitstatus == pytest.ExitCode.INTERRUPTED and not self._interrupted else int(exitstatus)
        core.call(self.desk.close())
        codes = {BROKEN} if crashed else set()
        for evaluation in self._begun:
            if summary := evaluation.end(interrupted=self._interrupted, crashed=crashed):
                if summary.exit_code == pytest.ExitCode.INTERRUPTED:  # no verdict: the code is pytest's
                    summary.exit_code = own or 1
                codes.add(summary.exit_code)
                codes.add(self._publish(evaluation, summary))
        # Before the `yield`, or pytest-json-report would keep the old one.
        session.exitstatus = self._exit_code(own, codes, cut_short)
        return (yield)

    def _publish(self, evaluation: Evaluation, summary: Summary) -> int:
        try:
            evaluation.write(summary)
        except OSError as error:
            summary.warnings.append(
                f"Reports cannot be written to {short_path(evaluation.folder.path)}: {error}."
            )
            summary.verdict, summary.exit_code = None, BROKEN
        self._terminal.ended.append((summary, evaluation.folder.path))
        return summary.exit_code

    def _exit_code(self, own: int, codes: set[int], cut_short: bool) -> int:
        options = self.desk.options
        if self.desk.problems or self._interrupted or self._collection_failed:
            return INVALID
        if self._held and own in (0, pytest.ExitCode.NO_TESTS_COLLECTED):
            return own if options.validate and not self.desk.evaluations else 0
        if own == pytest.ExitCode.NO_TESTS_COLLECTED and options.rerun_failed and self.desk.nothing_to_rerun:
            return 0
        if not codes:
            return own
        if self._others_failed:
            codes.add(1)
        finished = not cut_short and own in (0, 1)
        return next((code for code in (BROKEN, OUT_OF_BUDGET, 1) if code in codes), 0 if finished else own)
