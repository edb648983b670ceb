"""Answers a call from rules written in YAML."""

import builtins
import collections
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from pytest_agenteval.errors import Invalid, Problems, did_you_mean
from pytest_agenteval.mocks.annotations import without_cells
from pytest_agenteval.suite.imports import resolve
from pytest_agenteval.suite.matching import matches
from pytest_agenteval.suite.schema import Raises, Rule
from pytest_agenteval.templates import fill, placeholders


@dataclass(frozen=True)
class CheckedRule:
    rule: Rule
    error: type[Exception] | None


@dataclass(frozen=True)
class Answer:
    """What a rule makes of one call. One that gives only a latency has nothing to say."""

    fits: bool = False
    latency_s: float = 0
    speaks: bool = False
    value: Any = None
    error: Exception | None = None

    def give(self) -> Any:
        if self.error:
            raise self.error
        return self.value


def check_rules(
    rules: list[Rule],
    arguments: Collection[str] | None,
    data: Collection[str] = (),
    home: ModuleType | None = None,
) -> list[CheckedRule]:
    """`arguments` is None where a call may have any. Error classes are looked for in `home` first."""
    problems = Problems()
    checked = []
    for rule in rules:
        if arguments is not None:
            problems += [
                f'{rule.at("when", name)}: the call has no argument "{name}"{did_you_mean(name, arguments)}'
                for name in rule.when
                if name not in arguments
            ]
            known = [*arguments, *data, "n"]
            problems += [
                f"{rule.at()}: nothing is named {{{name}}}; write {{{{{name}}}}} for the text itself"
                + did_you_mean(name, known)
                for name in _placeholders_in(
                    [rule.returns, rule.sequence, rule.raises and rule.raises.message]
                )
                if name not in known
            ]
        with problems.gather():
            checked.append(CheckedRule(rule, _error_class(rule.raises, home) if rule.raises else None))
    problems.raise_any()
    return checked


class Script:
    """One method's rules, and how far one run has got through them."""

    def __init__(self, rules: list[CheckedRule]) -> None:
        self._rules = rules
        self._lock = threading.Lock()
        self._calls = 0
        self._uses: collections.Counter[int] = collections.Counter()

    def answer(self, args: Mapping[str, Any], data: Mapping[str, Any]) -> Answer:
        """The answer of the first rule that fits. `args` is plain data."""
        fitting = (place for place, each in enumerate(self._rules) if _fits(each.rule, args))
        with self._lock:
            self._calls += 1
            if (place := next(fitting, None)) is None:
                return Answer()
            used, values = self._uses[place], {**data, "n": self._calls, **args}
            self._uses[place] += 1
        rule, error = self._rules[place].rule, self._rules[place].error
        latency_s = rule.latency_ms / 1000
        if rule.raises and error:
            return Answer(True, latency_s, True, error=error(fill(rule.raises.message, values)))
        reply = rule.sequence[min(used, len(rule.sequence) - 1)] if rule.sequence else rule.returns
        speaks = bool(rule.sequence) or "returns" in rule.model_fields_set
        return Answer(True, latency_s, speaks, _filled(reply, values))


def error_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _fits(rule: Rule, args: Mapping[str, Any]) -> bool:
    return all(name in args and matches(args[name], wanted) for name, wanted in rule.when.items())


def _filled(reply: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(reply, dict):
        return {key: _filled(item, values) for key, item in reply.items()}
    if isinstance(reply, list):
        return [_filled(item, values) for item in reply]
    if not isinstance(reply, str):
        return reply
    if placeholders(reply) == [reply[1:-1]]:  # alone, a name gives its value, which need not be text
        return without_cells(values[reply[1:-1]])
    return fill(reply, values)


def _placeholders_in(reply: Any) -> Iterator[str]:
    if isinstance(reply, str):
        yield from placeholders(reply)
    elif isinstance(reply, dict | list):
        for item in reply.values() if isinstance(reply, dict) else reply:
            yield from _placeholders_in(item)


def _error_class(raises: Raises, home: ModuleType | None) -> type[Exception]:
    where, name = raises.at("error"), raises.error
    in_reach = vars(builtins) | (vars(home) if home else {})
    found = resolve(name, where) if ":" in name else in_reach.get(name)
    if not (isinstance(found, type) and issubclass(found, Exception)):
        raise Invalid(
            f'{where}: "{name}" is not an exception class; name a built-in one, or "my.module:MyError"'
        )
    try:
        found(raises.message)
    except Exception as error:
        raise Invalid(
            f"{where}: {name} cannot be made from a message alone ({error}); "
            "raise it from a `class:` of your own"
        ) from None
    return found
