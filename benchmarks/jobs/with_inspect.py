"""The job in Inspect."""

import json
from collections import Counter
from pathlib import Path

import inspect_ai
import shop
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, includes, model_graded_qa, scorer
from inspect_ai.solver import generate, solver, system_message, use_tools
from inspect_ai.tool import ToolDef

job = json.loads(Path("job.json").read_text())


@solver
def openai_agent_solver():
    import openai_agent

    async def solve(state, generate):
        output = await openai_agent.answer(state.input_text)
        state.output = ModelOutput.from_content("gpt-4o-mini", output["text"])
        state.metadata["tool_calls"] = output["tool_calls"]
        return state

    return solve


@scorer(metrics=[accuracy()])
def two_tool_calls():
    async def score(state, target):
        calls = state.metadata.get("tool_calls", sum(message.role == "tool" for message in state.messages))
        return Score(value=CORRECT if calls == 2 else INCORRECT)

    return score


look_up = ToolDef(shop.look_up, parameters={"sku": "The product.", "field": "The fact."})
own_loop = [system_message(shop.SYSTEM_PROMPT), use_tools(look_up), generate()]
judge = get_model("openai/gpt-4.1-mini", responses_api=False)
task = inspect_ai.Task(
    dataset=[Sample(input=question, target=shop.EXPECTED) for question in job["questions"]],
    solver=openai_agent_solver() if job["same_agent"] else own_loop,
    scorer=[two_tool_calls(), includes(), model_graded_qa(model=judge)],
)
(log,) = inspect_ai.eval(
    task,
    model=get_model("openai/gpt-4o-mini", responses_api=False),
    max_samples=job["parallel"],
    # Against a rate limit its adaptive concurrency stays on, which a fixed number of connections would end.
    max_connections=None if job["capacity"] else job["parallel"],
    fail_on_error=False,
    display="none",
    score_display=False,
    log_realtime=False,
    log_buffer=job["cases"],
    log_model_api=False,
    ctl_server=False,
)
right = Counter(sample.sample_id for each in log.reductions for sample in each.samples if sample.value == 1)
Path("passed.txt").write_text(str(sum(checks == 3 for checks in right.values())))
