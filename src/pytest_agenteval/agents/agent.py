"""An agent as users declare it in Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_agenteval.suite.schema import Model


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    """A model with tools, which is called until it gives an answer that the validators accept.

    `{name}` in either prompt is a field of the case's input, or a key of the agent's config.
    """

    system_prompt: str | None = None
    prompt: str | None = None  # the first message; the input itself when left out
    model: "str | Mapping[str, Any] | Model | None" = None  # used when the suite lists no models
    input: Any = None  # the type that each case's input must fit
    output: Any = None  # the answer's type, or a JSON Schema; text when left out
    tools: Sequence[Callable[..., Any] | Mapping[str, Any]] = ()
    validators: Sequence[Callable[..., Any]] = ()
    integrations: Sequence[Any] = ()  # given to the tools and validators that ask for their type
    max_retries: int = 3
    max_steps: int = 50  # model calls for one answer
    stop_execution: bool = False  # offer the model a tool with which to give up
