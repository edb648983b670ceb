"""Has a judge pick one label for a run."""

from typing import Any, NamedTuple

from pytest_agenteval.judge.ask import ask, field, object_of
from pytest_agenteval.suite.schema import Model
from pytest_agenteval.templates import as_text


class Choice(NamedTuple):
    label: str
    reason: str


async def choose(judge: Model, material: str, question: str | None, labels: dict[str, str]) -> Choice:
    """`labels` holds each label with what it means, which may be empty."""

    def read(answer: Any) -> Choice:
        label = as_text(answer.get("label") if isinstance(answer, dict) else None)
        if label not in labels or answer.get("label") is None:
            raise ValueError(f"the label {label[:80]} is not one of those offered")
        return Choice(label, field(answer, "reason", str))

    offered = "\n".join(
        f"- {label}: {meaning}" if meaning else f"- {label}" for label, meaning in labels.items()
    )
    asked = "\n".join(filter(None, (question, "Pick exactly one of these labels:", offered)))
    form = '{"reason": <why, in a sentence or two>, "label": <one of the labels, as it is written>}'
    schema = object_of(reason={"type": "string"}, label={"type": "string", "enum": list(labels)})
    return await ask(judge, f"{material}\n\n{asked}", form, schema, read)
