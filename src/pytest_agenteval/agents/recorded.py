"""Runs that were made elsewhere, such as in production, read from a file to be scored here."""

from collections import Counter
from typing import Any

import pydantic

from pytest_agenteval.errors import Invalid, Problems, Where, did_you_mean
from pytest_agenteval.llm.messages import text_of, tool_calls_in
from pytest_agenteval.records import Key, Trace
from pytest_agenteval.suite.files import read_records
from pytest_agenteval.suite.schema import Candidate, Suite

ROLES = ("system", "developer", "user", "assistant", "tool", "function")


class _Line(pydantic.BaseModel, defer_build=True, coerce_numbers_to_str=True):
    """Logs hold much else, so other keys are passed over."""

    case_id: str
    candidate: str | None = None
    repeat: pydantic.NonNegativeInt | None = None
    output: Any = None
    messages: list[dict[str, Any]] | None = None


# The output and the trace. None stands for a case that the file lacks, which must not drop out unseen.
Recording = tuple[Any, Trace] | None


def read_recordings(suite: Suite, candidates: list[Candidate]) -> dict[Key, Recording]:
    where = suite.spec.agent.at("recorded")
    if len(candidates) > 1 or candidates[0].model:
        raise Invalid(f"{where}: recorded runs name their own candidates; remove the models and variants")
    path, problems = where.file.parent / str(suite.spec.agent.recorded), Problems()
    lines = []
    for place, fields in read_records(path, where):
        with problems.gather():
            lines.append((place, _parse(place, fields)))
    if not lines and not problems:
        raise Invalid(f"{Where(path)}: it holds no runs")

    ids = {case.id for case in suite.cases}
    shift = int(any(line.repeat == 0 for _, line in lines))  # the file counts from 0
    seen: Counter[tuple[str, str]] = Counter()
    recordings: dict[Key, Recording] = {}
    for place, line in lines:
        pair = (line.case_id, (line.candidate or "").strip() or candidates[0].name)
        seen[pair] += 1
        key = Key(*pair, seen[pair] if line.repeat is None else line.repeat + shift)
        if line.case_id not in ids:
            hint = did_you_mean(line.case_id, ids) if len(problems) < 20 else ""
            problems.append(f'{place}: the suite has no case "{line.case_id}"{hint}')
        elif key in recordings:
            problems.append(f'{place}: case "{key.case_id}" has this repeat of {key.candidate} twice')
        else:
            with problems.gather():
                recordings[key] = _recording(place, line)
    problems.raise_any()
    names = dict.fromkeys(name for _, name in seen)
    return recordings | {Key(id, name, 1): None for id in ids for name in names if (id, name) not in seen}


def _parse(place: Where, fields: dict[str, Any]) -> _Line:
    try:
        line = _Line.model_validate(fields)
    except pydantic.ValidationError as error:
        raise Invalid(*(f"{place}: `{each['loc'][0]}`: {each['msg']}" for each in error.errors())) from None
    if "output" not in fields and not line.messages:
        raise Invalid(f"{place}: a recorded run needs `output` or `messages`")
    return line


def _recording(place: Where, line: _Line) -> Recording:
    try:
        messages = [message | {"role": message["role"].lower()} for message in line.messages or []]
        trace = Trace(steps=[*tool_calls_in(messages)], messages=messages)
        answers = [
            text for message in messages if message["role"] == "assistant" and (text := text_of(message))
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise Invalid(f"{place}: `messages` are not OpenAI chat messages ({error!r})") from None
    if odd := [message["role"] for message in messages if message["role"] not in ROLES]:
        raise Invalid(
            f'{place}: OpenAI chat messages have no role "{odd[0]}"; choose from {", ".join(ROLES)}'
        )
    return answers[-1] if line.output is None and answers else line.output, trace
