"""Makes one run from end to end: admission, the agent or a stored trace, scoring, and handing it in."""

import asyncio
import traceback
import uuid
from typing import Any

from pytest_agenteval.errors import Refused, RunError
from pytest_agenteval.llm.live import LiveRun, current
from pytest_agenteval.records import Fault, ModelCall, Run, Status, dump_run, load_run
from pytest_agenteval.runner.desk import STOPPED, Desk
from pytest_agenteval.runner.evaluation import Outcome
from pytest_agenteval.runner.execute import execute
from pytest_agenteval.runner.prepare import Planned, Prepared
from pytest_agenteval.suite.schema import Candidate, CaseSpec

HELD_UP = (
    "the agent gave up on a model call that the budget, a rate limit or a retry had kept waiting; "
    "set `max_tokens`, raise the budget or lower `parallel`"
)


async def make_run(
    desk: Desk, prepared: Prepared, planned: Planned, fixtures: dict[str, Any], timeout_s: float
) -> Outcome:
    case, key = planned
    id = uuid.uuid4().hex
    if outcome := await desk.admit(prepared.id, tuple(key), id):
        return outcome
    run = Run(
        case=case, candidate=key.candidate, repeat=key.repeat, fingerprint=prepared.fingerprints[case.id]
    )
    spec = prepared.suite.spec
    live = LiveRun(
        id=id,
        suite=prepared.id,
        candidate=prepared.candidates.get(key.candidate) or Candidate(None, spec.variants[0]),
        permits=desk.permits,
        budgeted=spec.budget_usd is not None,
        trace=run.trace,
    )
    current.set(live)
    paid_before = 0
    try:
        if prepared.options.rescore:
            _restore(run, await desk.earlier_run(prepared.id, tuple(key)))
            live.trace, paid_before = run.trace, len(run.trace.model_calls())
        elif prepared.subject is None:
            run.output, live.trace = prepared.recordings[key] or _missing(
                "recorded", "the file has no run of this case"
            )
            run.trace = live.trace
        else:
            if prepared.options.replay:
                stored = await desk.earlier_run(prepared.id, tuple(key))
                stored = stored or _missing("replay", "this run was not recorded")
                live.recorded = _loaded("replay", stored).trace.model_calls()
            await execute(prepared, case, run, live, fixtures, timeout_s)
            run.unused_replies = sum(call.role == "agent" for call in live.recorded or ())
        if not (run.errors or run.not_run_reason or live.refused):
            await prepared.scorer.score(run, case)
    except Refused as refused:
        run.not_run_reason = str(refused)
    except asyncio.CancelledError:
        run.not_run_reason = STOPPED
    except RunError as error:
        run.errors.append(Fault(error.source, error.message))
    except Exception:
        run.errors.append(Fault("harness", traceback.format_exc()))
    live.ended = True
    run.not_run_reason = live.refused or run.not_run_reason
    if live.held_up and _status(run, case) == "failed":
        run.errors.append(Fault("waiting", HELD_UP))
    run.status = _status(run, case)
    if run.not_run_reason or not run.metrics:
        run.metrics = {}
        prepared.scorer.measure_always(run)
    run.spent_usd = sum(
        call.cost_usd or 0 for call in run.trace.model_calls()[paid_before:] if not call.replayed
    )
    return await desk.finish(prepared.id, id, dump_run(run), live.clock.own())


def _missing(source: str, message: str) -> Any:
    raise RunError(source, message)


def _loaded(source: str, stored: bytes) -> Run:
    try:
        return load_run(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise RunError(source, f"the stored run's file is damaged: {error!r:.200}") from None


def _restore(run: Run, stored: bytes | None) -> None:
    """Take over what the agent did in an earlier evaluation, without what was made of it there."""
    earlier = None if stored is None else _loaded("rescore", stored)
    if earlier is None or earlier.status == "not_run":
        raise Refused("it was not made in the evaluation being rescored")
    if earlier.fingerprint.partition("-")[0] != run.fingerprint.partition("-")[0]:
        raise RunError("rescore", "the case's input has changed since this run was made; run it again")
    run.output, run.failure, run.duration_s = earlier.output, earlier.failure, earlier.duration_s
    run.unswapped, run.trace = earlier.unswapped, earlier.trace
    run.errors = [fault for fault in earlier.errors if not fault.source.startswith(("judge", "metric"))]
    run.trace.steps = [
        step for step in run.trace.steps if not (isinstance(step, ModelCall) and step.role == "judge")
    ]


def _status(run: Run, case: CaseSpec) -> Status:
    if run.not_run_reason:
        return "not_run"
    if run.errors:
        return "error"
    expected = case.expected.get("failure_code")
    ended_right = (run.failure.code if run.failure else "none") == (str(expected) if expected else "none")
    missed = any(each.required and each.passed is False for each in run.metrics.values())
    return "passed" if ended_right and not missed else "failed"
