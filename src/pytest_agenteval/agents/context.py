"""What an agent is told about the run that it is in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_agenteval.llm.live import LiveRun
from pytest_agenteval.records import Message


@dataclass
class RunContext:
    """Given to any agent function, tool or validator with a parameter named `run`. It holds no `expected`."""

    id: str
    case_id: str
    input: Any
    config: dict[str, Any]
    files: list[Path]
    fixtures: dict[str, Any]
    context: list[Any]
    _live: LiveRun = field(repr=False)
    messages: list[Message] = field(default_factory=list)

    @property
    def model(self) -> str | None:
        """The name of the candidate's model, or None where the agent is to use its own."""
        self._live.applied.add("model")
        model = self._live.candidate.model
        return model.model if model else None

    @property
    def system_prompt(self) -> str | None:
        """The variant's system prompt, or None where the agent is to use its own."""
        self._live.applied.add("system_prompt")
        return self._live.candidate.variant.system_prompt
