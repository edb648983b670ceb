"""Small suites on agents that call models by themselves, and ways to read their runs."""

# Speaks HTTP itself, which spares each test the import of an SDK.
ASK = """
import json, os, queue, threading, time
import httpx

client = httpx.Client(verify=False, timeout=60)
ROOT = os.environ["ANTHROPIC_BASE_URL"]

def post(*messages, model="gpt-4o", **more):
    messages = [{"role": "user", "content": it} if isinstance(it, str) else it for it in messages]
    return client.post(ROOT + "/v1/chat/completions", json={"model": model, "messages": messages, **more})

def ask(*messages, **more):
    return post(*messages, **more).raise_for_status().json()["choices"][0]["message"]

def system(text):
    return {"role": "system", "content": text}
"""


def write(project, code, inputs, folder="demo", head=ASK, **keys):
    """A suite on the function `answer`, with a case for each text, or each id and input."""
    path = project.write(f"evals/{folder}/agent.py", code or "\n")
    path.write_text(head + path.read_text())
    inputs = inputs if isinstance(inputs, dict) else {text: {"text": text} for text in inputs}
    cases = [{"id": name, "input": given} for name, given in inputs.items()]
    project.suite(folder=folder, **{"agent": {"python": "agent:answer"}, "cases": cases} | keys)


def steps(run, kind="model"):
    return [step for step in run["trace"]["steps"] if step["kind"] == kind]


def value(run, metric):
    return run["metrics"][metric]["value"]
