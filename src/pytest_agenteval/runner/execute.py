"""Calls the agent for one run, within its time, and says whose doing the ending was."""

import asyncio
import copy
import time
import traceback
from pathlib import Path
from typing import Any

from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.agents.conversation import converse
from pytest_agenteval.agents.subject import Subject
from pytest_agenteval.capture.hooks import unwatch
from pytest_agenteval.errors import AgentFailure, Refused, RunError
from pytest_agenteval.llm.live import LiveRun, current
from pytest_agenteval.records import Failure, Fault, Run, plain
from pytest_agenteval.runner.prepare import Prepared
from pytest_agenteval.suite.limits import MAX_OUTPUT_CHARS
from pytest_agenteval.suite.merge import deep_merge
from pytest_agenteval.suite.schema import CaseSpec
from pytest_agenteval.templates import as_text
from pytest_agenteval.threads import users

CLEAN_UP_S = 3.0
_OURS = (str(Path(__file__).parents[1]), str(Path(asyncio.__file__).parent))


async def execute(
    prepared: Prepared, case: CaseSpec, run: Run, live: LiveRun, fixtures: dict[str, Any], timeout_s: float
) -> None:
    """Fills in `run`, all but its metrics and status."""
    assert prepared.subject
    started = time.monotonic()
    task = asyncio.create_task(_answer(prepared, prepared.subject, case, live, fixtures))
    try:
        while not task.done() and (left := timeout_s - _time_used(live)) > 0:
            await asyncio.wait([task], timeout=max(left, 0.02))
        run.duration_s = live.clock.own()
        if task.done():
            _take_ending(run, task)
        else:
            run.failure = Failure("timeout", f"no answer within {timeout_s:g} s")
            run.errors += await _excuses(live, started, timeout_s)
    finally:
        if not task.done():
            live.abandoned = True
            task.cancel()
            await asyncio.wait([task], timeout=CLEAN_UP_S)
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        for call in list(live.sending) if live.abandoned else ():
            call.cancel()
        unwatch(live)
    if live.fault and not run.errors:
        run.errors.append(Fault(live.fault.source, live.fault.message))
    variant, asked = live.candidate.variant, set()
    if live.candidate.model:
        asked.add("model")
    if variant.system_prompt is not None:
        asked.add("system_prompt")
    run.unswapped = not asked <= live.applied


async def _answer(
    prepared: Prepared, subject: Subject, case: CaseSpec, live: LiveRun, fixtures: dict[str, Any]
) -> Any:
    spec = prepared.suite.spec
    context = RunContext(
        id=live.id,
        case_id=case.id,
        input=copy.deepcopy(case.input),
        config=copy.deepcopy(deep_merge(spec.agent.config, live.candidate.variant.agent_config)),
        files=list(case.files),
        fixtures=dict(fixtures),
        context=live.trace.context,
        _live=live,
    )
    try:
        async with prepared.world.open(live, case), subject.start(context, case) as turn:
            if spec.kind == "conversation":
                return plain(await converse(prepared.suite, case, context, turn))
            return plain(await turn())
    finally:
        live.trace.context = plain(context.context)


def _time_used(live: LiveRun) -> float:
    return live.clock.own() - live.queued_s - max((call.queued_s for call in live.sending), default=0)


def _take_ending(run: Run, task: asyncio.Task[Any]) -> None:
    try:
        output = task.result()
        if (size := len(as_text(output))) > MAX_OUTPUT_CHARS:
            raise AgentFailure(
                "runtime_error", f"its output has {size:,} characters; the limit is {MAX_OUTPUT_CHARS:,}"
            )
        run.output = output
    except AgentFailure as failure:
        run.failure = Failure(str(failure.code), str(failure.message))
    except RunError as error:
        run.errors.append(Fault(error.source, error.message))
    except Refused as refused:
        run.not_run_reason = str(refused)
    except (Exception, asyncio.CancelledError) as error:
        run.failure = Failure("runtime_error", f"{type(error).__name__}: {error}", _users_traceback(error))


async def _excuses(live: LiveRun, started: float, timeout_s: float) -> list[Fault]:
    """What, other than the agent, used up its time."""
    if stalled := [
        call for call in live.sending if call.waited_s > timeout_s / 2 and call.step.role == "agent"
    ]:
        advice = "raise the suite's `timeout_s`, or lower the model's so that a stalled request is sent again"
        return [
            Fault(
                "provider",
                f"{stalled[0].step.model} had not replied when the {timeout_s:g} s were up; {advice}",
            )
        ]
    live.abandoned = True
    await users.give_up_if_blocked(patience_s=1)
    when, context = users.blocked
    if when > started and context is not None and context.get(current) is not live:
        advice = "keep blocking calls out of `async def`, or make it a plain `def`"
        return [Fault("event loop", f"another run blocked the loop that async agents share; {advice}")]
    return []


def _users_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    if frames := [frame for frame in report.stack if not frame.filename.startswith(_OURS)]:
        report.stack = traceback.StackSummary.from_list(frames)
    return "".join(report.format())
