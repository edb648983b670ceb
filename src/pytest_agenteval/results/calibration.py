"""Holds a judge's answers against people's labels for the same runs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_agenteval.errors import Invalid, Problems, Where, did_you_mean
from pytest_agenteval.records import Key, Measurement, MetricInfo, Plan, Run
from pytest_agenteval.results.confusion import MOST_LABELS, cross
from pytest_agenteval.results.figures import Confusion
from pytest_agenteval.results.stats import wilson
from pytest_agenteval.results.store import Folder
from pytest_agenteval.results.wording import count
from pytest_agenteval.templates import as_text

MOST_PROBLEMS = 20

_PASS_FAIL = {"pass": True, "passed": True, "fail": False, "failed": False}
_YES_NO = {
    "true": True,
    "yes": True,
    "y": True,
    "1": True,
    "false": False,
    "no": False,
    "n": False,
    "0": False,
}
_BINARY = _PASS_FAIL | _YES_NO


class Disagreement(NamedTuple):
    run: Key
    label: str
    judged: str | None
    reason: str | None


@dataclass(slots=True)
class Agreement:
    metric: str
    confusion: Confusion  # people's labels are its rows
    interval: tuple[float, float]
    wrong: list[Disagreement]


@dataclass(slots=True)
class Calibration:
    agreements: list[Agreement]
    warnings: list[str]


class _Label(NamedTuple):
    where: Where
    text: str


def calibrate(folder: Folder, rows: Iterable[tuple[Where, dict[str, Any]]], file: Where) -> Calibration:
    infos = [*folder.plan.metrics, *_criteria(folder)]
    labels, blank = _read_labels(folder.plan, infos, rows)
    agreements, unmade, problems = [], 0, Problems()
    for info in infos:
        judged = {}
        for key in labels.get(info.name, {}):
            if (run := folder.run(key)) and run.status != "not_run":
                judged[key] = _measurement(info, run)
            else:
                unmade += 1
        if judged:
            with problems.gather():
                agreements.append(_agreement(info, labels[info.name], judged))
    _raise_first(problems)
    if not agreements:
        raise Invalid(f"{file}: no row labels a run that was made; fill in the `label` column")
    warnings = [f"Left out: {count(blank, 'row')} with no label."] * bool(blank)
    warnings += [f"Left out: {count(unmade, 'label')} for runs that were not made."] * bool(unmade)
    return Calibration(agreements, warnings)


def _criteria(folder: Folder) -> Iterator[MetricInfo]:
    """People may label one criterion of a judge, as `metric.criterion`, on the judge's own scale."""
    wanted = {info.name for info in folder.plan.metrics if info.type == "llm_judge"}
    for run in folder.runs() if wanted else ():
        for name in [name for name in wanted if name in run.metrics and run.metrics[name].details]:
            wanted.remove(name)
            yield from (MetricInfo(part, "criterion", name) for part in _scores(name, run.metrics[name]))
        if not wanted:
            return


def _scores(name: str, each: Measurement) -> dict[str, Measurement]:
    criteria = each.details["criteria"] if each.details else []
    return {f"{name}.{c['name']}": Measurement(c["score"], reason=c["reason"]) for c in criteria}


def _measurement(info: MetricInfo, run: Run) -> Measurement:
    if info.type != "criterion":
        return run.metrics.get(info.name, Measurement())
    judge = info.description
    return _scores(judge, run.metrics.get(judge, Measurement())).get(info.name, Measurement())


def _raise_first(problems: Problems) -> None:
    if (rest := len(problems) - MOST_PROBLEMS) > 0:
        problems[MOST_PROBLEMS:] = [f"and {rest:,} more"]
    problems.raise_any()


def _read_labels(
    plan: Plan, infos: list[MetricInfo], rows: Iterable[tuple[Where, dict[str, Any]]]
) -> tuple[dict[str, dict[Key, _Label]], int]:
    """By metric and run, and how many rows had no label."""
    by_case: dict[str, list[Key]] = {}
    for key in plan.runs:
        by_case.setdefault(key.case_id, []).append(key)
    labels: dict[str, dict[Key, _Label]] = {info.name: {} for info in infos}
    blank, problems = 0, Problems()
    for where, row in rows:
        cells = {
            "_".join(str(name).lower().split()): as_text(getattr(value, "text", value)).strip()
            for name, value in row.items()
            if value is not None
        }
        if not cells.get("label"):
            blank += 1
        elif len(problems) > MOST_PROBLEMS:  # a suggestion takes long among many ids
            problems[MOST_PROBLEMS - 1 :] = ["and more"]
            break
        else:
            with problems.gather():
                key, metric = _run_of(cells, by_case, where), _one_of("metric", cells, labels, where)
                first = labels[metric].setdefault(key, _Label(where, cells["label"]))
                if _plain(first.text) != _plain(cells["label"]):
                    raise Invalid(f'{where}: {first.where} labels this run "{first.text}"; keep one of them')
    _raise_first(problems)
    return labels, blank


def _run_of(cells: dict[str, str], by_case: dict[str, list[Key]], where: Where) -> Key:
    case_id = _one_of("case_id", cells, by_case, where)
    candidate = _one_of("candidate", cells, dict.fromkeys(key.candidate for key in by_case[case_id]), where)
    repeats = {str(key.repeat): key for key in by_case[case_id] if key.candidate == candidate}
    return repeats[_one_of("repeat", {"repeat": _plain(cells.get("repeat", ""))}, repeats, where)]


def _one_of(column: str, cells: dict[str, str], known: dict[str, Any], where: Where) -> str:
    """A column may be left out where there is no choice."""
    value = cells.get(column) or (next(iter(known)) if len(known) == 1 else "")
    if not value:
        raise Invalid(
            f"{where}: `{column}` is missing; the columns are case_id, candidate, repeat, metric, label"
        )
    if value not in known:
        raise Invalid(f'{where}: the evaluation has no {column} "{value}"{did_you_mean(value, known)}')
    return value


def _plain(text: str) -> str:
    """One spelling for `Yes` and `yes`, and for `1.0` and `1`."""
    try:
        return f"{float(text):.10g}"
    except ValueError:
        return " ".join(text.casefold().split())


def _agreement(info: MetricInfo, labels: dict[Key, _Label], judged: dict[Key, Measurement]) -> Agreement:
    offered = [*(info.labels or []), *(each.value for each in judged.values() if isinstance(each.value, str))]
    spelling = {_plain(label): label for label in reversed(offered)}
    binary = all(_plain(labels[key].text) in _BINARY.keys() - spelling.keys() for key in judged)
    if all(_plain(labels[key].text) in ("0", "1") for key in judged):  # they may be scores of 1 out of 5
        binary &= not any(isinstance(each.value, int | float) and each.value > 1 for each in judged.values())
    binary = binary or any(isinstance(each.value, bool) for each in judged.values())
    answers, problems = {}, Problems()
    for key, each in judged.items():
        with problems.gather():
            answers[key] = (
                _as_binary(info, labels[key], each)
                if binary
                else _as_label(info, labels[key], each, spelling)
            )
    _raise_first(problems)
    seen = sorted({label for pair in answers.values() for label in pair if label is not None})
    if len(seen) > MOST_LABELS:
        raise Invalid(f"{info.name} has over {MOST_LABELS} different labels; label its runs pass or fail")
    confusion = cross(Counter(answers.values()), seen)
    wrong = [
        Disagreement(key, *pair, judged[key].reason) for key, pair in answers.items() if pair[0] != pair[1]
    ]
    return Agreement(
        info.name, confusion, wilson(confusion.accuracy, len({key.case_id for key in answers})), wrong
    )


def _as_binary(info: MetricInfo, label: _Label, each: Measurement) -> tuple[str, str | None]:
    """Pass and fail speak of the threshold. Yes and no speak of the value, where that is a yes or a no."""
    word = _plain(label.text)
    if word not in _BINARY:
        raise Invalid(f'{label.where}: {info.name} is true or false, not "{label.text}"; write pass or fail')
    if each.value is None:
        answer = None
    elif each.value in (0, 1) and (word in _YES_NO or each.passed is None):
        answer = bool(each.value)
    elif (answer := each.passed) is None:
        raise Invalid(
            f'{label.where}: {info.name} is {each.value} and has no threshold to make that "{label.text}"; '
            "give it a pass_threshold and use --eval-rescore"
        )
    names = {True: "pass", False: "fail"} if word in _PASS_FAIL else {True: "true", False: "false"}
    return names[_BINARY[word]], None if answer is None else names[answer]


def _as_label(
    info: MetricInfo, label: _Label, each: Measurement, spelling: dict[str, str]
) -> tuple[str, str | None]:
    word = _plain(label.text)
    if info.labels and word not in spelling:
        tail = did_you_mean(label.text, info.labels)
        raise Invalid(f'{label.where}: {info.name} has no label "{label.text}"{tail}')
    if isinstance(each.value, int | float) and not _is_score(word, info):
        scale = "a score from 0 to 1" if info.type == "llm_judge" else "a number"
        raise Invalid(
            f'{label.where}: {info.name} is {scale}, not "{label.text}"; write such values, '
            "or pass or fail throughout" + f", or label {info.name}.<criterion>" * (info.type == "llm_judge")
        )
    answer = None if each.value is None else _plain(as_text(each.value))
    return spelling.get(word, word), answer and spelling.get(answer, answer)


def _is_score(word: str, info: MetricInfo) -> bool:
    try:
        return 0 <= float(word) <= 1 or info.type != "llm_judge"
    except ValueError:
        return False
