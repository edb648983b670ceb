"""The keys of a mock."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PrivateAttr

from pytest_agenteval.errors import Invalid
from pytest_agenteval.suite.files import ENDINGS, read_data
from pytest_agenteval.suite.spec import Spec, listed
from pytest_agenteval.suite.text import beside


class Raises(Spec):
    """An exception for a mock to raise."""

    error: str = Field(default="RuntimeError", description="A built-in exception, or module:Class.")
    message: str = Field(default="", description="The exception's text.")


class Rule(Spec):
    """One way for a mock or a declared tool to answer."""

    when: dict[str, Any] = Field(default={}, description="The arguments that a call must have.")
    # `model_fields_set` tells `returns: null` from none.
    returns: Any = Field(default=None, description="The answer; {n} counts calls, and {name} is an argument.")
    sequence: list[Any] | None = Field(
        default=None, min_length=1, description="Answers in turn; the last repeats."
    )
    raises: Raises | None = Field(default=None, description="An exception, as in {error: TimeoutError}.")
    latency_ms: float = Field(default=0, ge=0, description="Milliseconds to wait before answering.")

    def finish(self) -> Iterator[str]:
        if len(answers := sorted(self.model_fields_set & {"returns", "sequence", "raises"})) > 1:
            yield f"{self.at()}: this rule has both {' and '.join(answers)}; keep one"


Rules = Annotated[list[Rule], BeforeValidator(listed, json_schema_input_type=list[Rule] | Rule)]


class MockConfig(Spec):
    """A mock's data and answers."""

    data: dict[str, Any] = Field(default={}, description="Named data, each inline or a file's path.")
    strict: bool = Field(default=False, description="With true, a call that no rule answers raises.")
    behaviour: dict[str, Rules] = Field(default={}, description="For each method, a rule or a list of rules.")
    _files: dict[str, Path] = PrivateAttr(default_factory=dict)

    @property
    def files(self) -> dict[str, Path]:
        """Where the entries of `data` that came from files were read."""
        return self._files

    def finish(self) -> Iterator[str]:
        for name, value in self.data.items():
            if isinstance(value, str) and value.lower().endswith(ENDINGS) and "://" not in value:
                self._files[name] = beside(self.at(), value)
                try:
                    self.data[name] = read_data(self._files[name], self.at("data", name))
                except Invalid as invalid:
                    yield from invalid.problems


class IntegrationSpec(Spec):
    """A mock of something that the agent calls."""

    name: str = Field(default="", description="Its name in traces and cases; the class's name by default.")
    interface: str | None = Field(default=None, description="The class to imitate, as module:Class.")
    class_: str | None = Field(default=None, alias="class", description="Your own mock, as module:Class.")
    patch: str | None = Field(default=None, description="The attribute to replace, as module:name.")
    config: MockConfig = Field(default_factory=MockConfig, description="Its data and answers.")

    def model_post_init(self, context: Any) -> None:
        self.name = self.name or self.class_name

    @property
    def class_name(self) -> str:
        return re.split("[:.]", self.interface or self.class_ or "")[-1]
