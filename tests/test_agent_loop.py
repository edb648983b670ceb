"""An Agent's loop, on both routes to a model. One evaluation holds every case."""

import base64
import json

import pytest
from project import Project
from standin import Provider, Reply, refusal

AGENT = '''
import asyncio, time
from typing import Literal
import pydantic
from pydantic import BaseModel
from pytest_agenteval import Agent, Rejected, RunContext

class Request(BaseModel):
    script: str
    target: int = 1700

class Plan(BaseModel):
    calories: int

class Recipes:
    def find(self, meal):
        return [f"{meal} soup"]

def search(meal: Literal["lunch", "dinner"], recipes: Recipes, run: RunContext, limit: int = 5) -> dict:
    """Find recipes.

    Args:
        meal: Which meal it is for.
    """
    return {"found": recipes.find(meal), "limit": limit, "case": run.case_id}

def broken():
    raise KeyError("no such shelf")

meetings = {}

async def meet(run):
    """Returns only if two calls are under way at once."""
    await asyncio.wait_for(meetings.setdefault(run.id, asyncio.Barrier(2)).wait(), 20)
    return "met"

def note(text: str, run, pause: float = pydantic.Field(0, description="Seconds")):
    time.sleep(pause)
    run.context.append(text)

def on_target(plan: Plan, target: int, recipes: Recipes):
    if plan.calories == 0:
        raise Rejected("Nobody lives on air", code="empty", retry=False)
    if plan.calories < 0:
        raise ZeroDivisionError("the validator's own bug")
    if abs(plan.calories - target) > 150:
        raise Rejected(f"Aim at {target}", code="calorie_target")

def is_even(plan):
    return plan.calories % 2 == 0

agent = Agent(
    system_prompt="You plan meals of {target} kcal.", prompt="Script <{script}> {{kept}} {\\"a\\": 1}",
    input=Request, output=Plan, tools=[search, broken, meet, note], validators=[on_target, is_even],
    max_retries=2, max_steps=5, stop_execution=True, integrations=[Recipes()],
)
'''

GOOD = '{"calories": 1700}'
LUNCH = Reply(calls=[("search", {"meal": "lunch"})])
SCRIPTS = {
    "tool": [LUNCH, GOOD],
    "parallel": [Reply(calls=[("meet", {}), ("meet", {})]), GOOD],
    "in-order": [Reply(calls=[("note", {"text": "a", "pause": 0.3}), ("note", {"text": "b"})]), GOOD],
    "bad-arguments": [Reply(calls=[("search", {"meal": "tea", "recipes": 1})]), GOOD],
    "unknown-tool": [Reply(calls=[("serch", {})]), GOOD],
    "tool-raises": [Reply(calls=[("broken", {})]), GOOD],
    "cut-off-arguments": [Reply(calls=[("search", '{"meal": "lu')]), GOOD],
    "fenced": [f"<think>hm</think>```json\n{GOOD}\n```"],
    "prose-first": [LUNCH, "Here is your plan!", GOOD],
    "rejected-once": ['{"calories": 900}', GOOD],
    "returns-false": ['{"calories": 1701}', GOOD],
    "always-rejected": ['{"calories": 900}'],
    "final-rejection": ['{"calories": 0}'],
    "validator-raises": ['{"calories": -1}'],
    "gives-up": [Reply(calls=[("stop_execution", {"reason": "No such user"})])],
    "endless": [LUNCH],
    "provider-refuses": [LUNCH, None],
    "{target}": [GOOD],
    "files": [GOOD],
}
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
MODELS = {"gpt-4o-mini": "OpenAI", "claude-haiku-4-5": "Anthropic"}


def script_of(request):
    return request.text.partition("Script <")[2].partition(">")[0]


def answer(request):
    script = SCRIPTS[script_of(request)]
    reply = script[min(request.step, len(script) - 1)]
    if script_of(request) == "cut-off-arguments" and request.anthropic:
        return GOOD  # its arguments are never text
    return refusal(400, "bad request") if reply is None else reply


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    project, provider = Project(tmp_path_factory.mktemp("loop")), Provider()
    provider.answer = answer
    project.env |= {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.root}
    project.env |= {"OPENAI_API_KEY": "sk-test", "ANTHROPIC_API_KEY": "sk-test"}
    project.write("evals/demo/planner.py", AGENT)
    project.write("evals/demo/dot.png", PNG)
    project.write("evals/demo/menu.pdf", b"%PDF-1.4 menu")
    project.write("evals/demo/notes.txt", "Żadnych orzechów")
    files = {"files": ["dot.png", "menu.pdf", "notes.txt"]}
    project.suite(
        agent={"python": "planner:agent"},
        models=[f"{provider}:{model}" for model, provider in MODELS.items()],
        cases=[
            {"id": name, "input": {"script": name}} | (files if name == "files" else {}) for name in SCRIPTS
        ],
    )
    project.pytest()
    provider.close()
    return project.runs(), provider.requests


class Seen:
    def __init__(self, runs, requests, model):
        self.runs = {run["case_id"]: run for run in runs if run["candidate"] == f"{model}/default"}
        self.requests = [request for request in requests if request.model == model]

    def sent(self, case):
        return [request for request in self.requests if script_of(request) == case]

    def steps(self, case, kind):
        return [step for step in self.runs[case]["trace"]["steps"] if step["kind"] == kind]

    def events(self, case):
        return [(event["name"], event["code"]) for event in self.steps(case, "event")]


@pytest.fixture(params=MODELS)
def seen(request, evaluation):
    return Seen(*evaluation, request.param)


@pytest.fixture
def openai(evaluation):
    return Seen(*evaluation, "gpt-4o-mini")


def test_a_tool_gets_the_models_arguments_its_integration_and_the_run(seen):
    run = seen.runs["tool"]
    assert (run["status"], run["output"]) == ("passed", {"calories": 1700})
    [call] = seen.steps("tool", "tool")
    assert call["args"] == {"meal": "lunch"}
    assert call["result"] == {"found": ["lunch soup"], "limit": 5, "case": "tool"}
    assert "lunch soup" in seen.sent("tool")[1].text
    roles = [message["role"] for message in run["trace"]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant"]


def test_a_tools_schema_comes_from_its_signature_and_docstring(openai):
    assert openai.sent("tool")[0].body["tools"][0]["function"] == {
        "name": "search",
        "description": "Find recipes.",
        "parameters": {
            "type": "object",
            "properties": {
                "meal": {
                    "type": "string",
                    "enum": ["lunch", "dinner"],
                    "description": "Which meal it is for.",
                },
                "limit": {"type": "integer", "default": 5},
            },
            "required": ["meal"],
            "additionalProperties": False,
        },
    }


def test_in_one_reply_async_tools_overlap_and_plain_ones_keep_their_order(seen):
    assert seen.runs["in-order"]["trace"]["context"] == ["a", "b"]
    assert [call["result"] for call in seen.steps("parallel", "tool")] == ["met", "met"]


@pytest.mark.parametrize(
    ("case", "told"),
    [
        ("bad-arguments", "meal: Input should be 'lunch' or 'dinner'"),
        ("bad-arguments", "recipes: Extra inputs are not permitted"),
        ("unknown-tool", "did you mean"),
        ("tool-raises", "KeyError: 'no such shelf'"),
    ],
)
def test_a_failed_call_goes_back_to_the_model(seen, case, told):
    assert told in seen.steps(case, "tool")[0]["error"]
    assert told in seen.sent(case)[1].text
    assert seen.runs[case]["status"] == "passed"


def test_arguments_that_are_not_json_are_traced_but_not_sent_back_as_a_call(openai):
    assert openai.steps("cut-off-arguments", "tool")[0]["args"] == '{"meal": "lu'
    *_, call, result = openai.sent("cut-off-arguments")[1].body["messages"]
    assert call["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "must be a JSON object" in result["content"]


def test_json_is_read_from_a_fence_after_thinking(seen):
    assert (seen.runs["fenced"]["output"], seen.events("fenced")) == ({"calories": 1700}, [])


@pytest.mark.parametrize(
    ("case", "code", "feedback"),
    [
        ("prose-first", "invalid_output", "it is not JSON"),
        ("rejected-once", "calorie_target", "Aim at 1700"),
        ("returns-false", "is_even", "is_even"),
    ],
)
def test_a_rejected_answer_gets_feedback_and_another_attempt(seen, case, code, feedback):
    assert seen.events(case) == [("validator_failed", code), ("retry", code)]
    assert feedback in json.dumps(seen.sent(case)[-1].body["messages"][-1])
    assert (seen.runs[case]["status"], seen.runs[case]["metrics"]["attempts"]["value"]) == ("passed", 2)


@pytest.mark.parametrize(
    ("case", "code", "calls", "said"),
    [
        ("always-rejected", "max_retries_exceeded", 3, "Aim at 1700"),
        ("final-rejection", "validation_failed", 1, "Nobody lives on air"),
        ("gives-up", "validation_failed", 1, "No such user"),
        ("endless", "max_steps_exceeded", 5, "5 model calls"),
        ("validator-raises", "runtime_error", 1, "the validator's own bug"),
    ],
)
def test_failure_codes(seen, case, code, calls, said):
    run = seen.runs[case]
    assert (run["status"], run["failure"]["code"], len(seen.sent(case))) == ("failed", code, calls)
    assert said in run["failure"]["message"]


def test_giving_up_is_an_event(seen):
    assert seen.events("gives-up") == [("stop_execution", None)]


def test_a_providers_fault_is_an_error_that_keeps_the_dialogue(seen):
    run = seen.runs["provider-refuses"]
    assert (run["status"], run["trace"]["messages"][-1]["role"]) == ("error", "tool")


def test_prompts_are_filled_once(openai):
    system, user = openai.sent("{target}")[0].body["messages"]
    assert system["content"].startswith("You plan meals of 1700 kcal.")
    assert user["content"] == 'Script <{target}> {kept} {"a": 1}'


def test_the_schema_never_keeps_a_model_from_its_tools(evaluation):
    first = Seen(*evaluation, "gpt-4o-mini").sent("tool")[0].body
    assert first["response_format"]["json_schema"]["schema"]["required"] == ["calories"]
    assert len(first["tools"]) == 5

    first, _, after_prose = (each.body for each in Seen(*evaluation, "claude-haiku-4-5").sent("prose-first"))
    assert [tool["name"] for tool in first["tools"]] == ["search", "broken", "meet", "note", "stop_execution"]
    assert not first.keys() & {"tool_choice", "output_format", "output_config"}
    assert "calories" in json.dumps(first["system"])
    assert "calories" in json.dumps(
        {key: after_prose[key] for key in after_prose.keys() - {"system", "messages"}}
    )


def test_files_reach_the_model_but_not_the_stored_run(seen):
    sent = seen.sent("files")[0].text
    for content in (PNG, b"%PDF-1.4 menu"):
        assert base64.b64encode(content).decode() in sent
        assert base64.b64encode(content).decode() not in json.dumps(seen.runs["files"])
    assert "Żadnych orzechów" in sent


def test_what_a_validator_returns_is_never_taken_for_consent_by_mistake(project, provider):
    project.write(
        "evals/demo/checks.py",
        """
        from pytest_agenteval import Rejected

        def check(output, how):
            return {"same": output, "rejected": Rejected("No"), "text": "Give a number", "zero": 0}[how]
        """,
    )
    project.suite(
        agent={"prompt": "Hi", "validators": ["checks:check"], "max_retries": 0},
        models=["OpenAI:gpt-4o-mini"],
        cases=[{"id": how, "input": {"how": how}} for how in ("rejected", "same", "text", "zero")],
    )
    project.pytest()
    assert [run["status"] for run in project.runs()] == ["failed", "passed", "error", "error"]
