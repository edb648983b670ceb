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
    # A key for each claim, where a list would let a small model skip some or run on past the last.
    keys = [f"claim_{number}" for number in range(1, len(claims) + 1)]

    def read(reply: Any) -> list[Support]:
        if left := [key for key in keys if not isinstance(reply, dict) or reply.get(key) is None]:
            raise ValueError(f"the answer left {len(left)} of {len(keys)} claims unjudged, {left[0]} first")
        if len(reply) > len(keys):
            raise ValueError(f"the answer had {len(reply)} verdicts for {len(keys)} claims")
        return [
            Support(field(reply[key], "supported", bool), field(reply[key], "reason", str)) for key in keys
        ]

    lines = (" ".join(claim.split()) for claim in claims)
    material = quoted({"context": "\n\n".join(context), "claims": numbered(lines)})
    form = '{"claim_1": {"reason": <why>, "supported": <true or false>}, "claim_2": …}'
    verdict = object_of(reason={"type": "string"}, supported={"type": "boolean"})
    schema = object_of(**dict.fromkeys(keys, verdict))
    return await ask(judge, f"{material}\n\n{VERIFY.format(count=len(claims))}", form, schema, read)
