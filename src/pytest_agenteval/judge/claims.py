"""Splits a text into claims, and has each held against a context.

In two requests: the list is made without sight of the context, and a claim left unjudged shows.
"""

from typing import Any, NamedTuple

from pytest_agenteval.judge.ask import ask, field, object_of
from pytest_agenteval.judge.material import numbered, quoted
from pytest_agenteval.suite.schema import Model

LIST = """\
List every claim of fact that the answer makes. Write each as one short sentence that can be understood \
alone, with names in place of pronouns. Use the question only to complete the answer's sentences. Leave out \
greetings, questions and statements that it does not know. If it claims nothing, give an empty list."""

VERIFY = """\
For each of the {count} numbered claims, say whether the context supports it: the context states it, or it \
follows directly from what the context states. What you know yourself does not count. Give exactly one \
verdict for each claim."""


class Support(NamedTuple):
    supported: bool
    reason: str


async def list_claims(judge: Model, question: str, answer: str) -> list[str]:
    def read(reply: Any) -> list[str]:
        claims: list[str] = field(reply, "claims", list)
        if not all(isinstance(claim, str) and claim.strip() for claim in claims):
            raise ValueError("a claim was not a sentence")
        return list(dict.fromkeys(claims))

    material = quoted({"question": question, "answer": answer})
    schema = object_of(claims={"type": "array", "items": {"type": "string"}})
    return await ask(judge, f"{material}\n\n{LIST}", '{"claims": [<a sentence>, …]}', schema, read)


async def verify(judge: Model, claims: list[str], context: list[str]) -> list[Support]:
    """A verdict for each claim, in their order."""
    numbers = range(1, len(claims) + 1)

    def read(reply: Any) -> list[Support]:
        given = field(reply, "verdicts", list)
        verdicts = {
            field(each, "claim", int): Support(field(each, "supported", bool), field(each, "reason", str))
            for each in given
        }
        if left := [str(number) for number in numbers if number not in verdicts]:
            raise ValueError(f"the answer left claim {', '.join(left)} of {len(claims)} unjudged")
        if len(given) != len(claims):
            raise ValueError(f"the answer had {len(given)} verdicts for {len(claims)} claims")
        return [verdicts[number] for number in numbers]

    lines = (" ".join(claim.split()) for claim in claims)
    material = quoted({"context": "\n\n".join(context), "claims": numbered(lines)})
    form = '{"verdicts": [{"claim": <its number>, "reason": <why>, "supported": <true or false>}, …]}'
    verdict = object_of(claim={"type": "integer"}, reason={"type": "string"}, supported={"type": "boolean"})
    schema = object_of(verdicts={"type": "array", "items": verdict})
    return await ask(judge, f"{material}\n\n{VERIFY.format(count=len(claims))}", form, schema, read)
