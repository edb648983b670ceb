"""An agent that is a process."""

import json
import sys

import psutil
import pytest
from frameworks.apis import Apis
from frameworks.suites import steps, value

HEAD = """
import json, os, subprocess, sys, time, urllib.error, urllib.request
given = json.load(sys.stdin)

def post(url, **body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"x-api-key": "the-commands-key"})
    try:
        return urllib.request.urlopen(request).read().decode()
    except urllib.error.HTTPError as error:
        return error.code
"""


@pytest.fixture
def apis(project, provider):
    return Apis(project, provider)


def write(project, code, inputs=(), folder="demo", **keys):
    path = project.write(f"evals/{folder}/agent.py", code)
    path.write_text(HEAD + path.read_text(encoding="utf-8"), encoding="utf-8")
    cases = [{"id": name, "input": {"text": name}} for name in inputs]
    project.suite(
        folder=folder, **{"agent": {"command": [sys.executable, "agent.py"]}, "cases": cases} | keys
    )


def test_what_a_command_prints_is_its_output_and_how_it_exits_its_status(project, apis):
    code = r"""
        match given["text"]:
            case "json": print(json.dumps({"folder": os.path.basename(os.getcwd()), "given": given}))
            case "$(date); é": sys.stdout.buffer.write(given["text"].encode() + b"\r\n")
            case "digits": print("00501")
            case "noisy": sys.stderr.write("x" * 5_000_000 + "the end"); print("NaN")
            case "crash": sys.exit("it broke")
            case "endless":
                while True: print("y" * 100_000)
    """
    write(project, code, ["json", "$(date); é", "digits", "noisy", "crash", "endless"])
    assert project.pytest("evals").code == 1
    runs = project.by_case()
    assert runs["json"]["output"] == {"folder": "demo", "given": {"text": "json"}}
    assert [runs[name]["output"] for name in ("$(date); é", "digits", "noisy")] == [
        "$(date); é",
        "00501",
        "NaN",
    ]
    printed = runs["noisy"]["trace"]["printed"]
    assert (printed.endswith("the end"), len(printed) < 100_000) == (True, True)
    assert runs["crash"]["failure"]["message"] == "the command exited with code 1\nit broke"
    assert "longer than the limit" in runs["endless"]["failure"]["message"]
    assert value(runs["json"], "llm_calls") is value(runs["json"], "cost_usd") is None


def test_no_process_outlives_its_run(project, apis):
    code = """
        def child(**options):
            return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"], **options).pid

        hangs = given["text"] == "hangs"
        print(json.dumps([os.getpid(), child(), child(start_new_session=hangs)]), file=sys.stderr, flush=True)
        time.sleep(100 if hangs else 0)
    """
    write(project, code, ["hangs", "leaves-children"], timeout_s=5)
    project.pytest("evals")
    runs = project.runs()
    assert [value(run, "failure_code") == "timeout" for run in runs] == [True, False]
    pids = [pid for run in runs for pid in json.loads(run["trace"]["printed"])]
    assert len(pids) == 6
    assert [pid for pid in pids if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"] == []


def test_the_gateway_serves_each_provider_at_an_address_that_lasts_one_run(project, apis):
    code = """
        said = [{"role": "user", "content": given["text"]}]
        url, claude, google = (os.environ[f"{it}_BASE_URL"] for it in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"))
        post(url + "/responses", model="gpt-4o", input=given["text"])
        post(claude + "/v1/messages", model="claude-haiku-4-5", messages=said, max_tokens=9, stream=True)
        contents = [{"parts": [{"text": given["text"]}]}]
        post(google + "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse", contents=contents)
        other = post(url + "/moderations", model="m", messages=said)
        wrong = post(url[:-4] + "/chat/completions", model="gpt-4o", messages=said)
        earlier = open("url").read() if os.path.exists("url") else None
        stale = earlier and post(earlier + "/chat/completions", model="gpt-4o", messages=said)
        open("url", "w").write(url)
        print(json.dumps([wrong, stale, "candidates" in other]))
    """
    write(project, code, ["a", "b"], parallel=1)
    assert project.pytest("evals").code == 0
    runs = project.runs()
    assert [run["output"] for run in runs] == [[404, None, True], [404, 404, True]]
    for run in runs:
        expected = [
            f"{model}||{run['case_id']}" for model in ("gpt-4o", "claude-haiku-4-5", "gemini-2.5-pro")
        ]
        assert [call["reply"]["content"] for call in steps(run)] == expected
        assert value(run, "input_tokens") == 600
    assert {seen.key for seen in apis.seen} == {"the-commands-key"}


def test_a_command_holds_a_conversation_and_gets_its_config(project, apis):
    code = """
        reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", model="gpt-4o", messages=given["messages"])
        assert given["run_id"] == os.environ["AGENTEVAL_RUN_ID"]
        config = json.loads(os.environ["AGENTEVAL_CONFIG"])
        said = json.loads(reply)["choices"][0]["message"]["content"]
        print(len(given["messages"]), given["input"]["name"], config["tone"], said)
    """
    agent = {"command": [sys.executable, "agent.py"], "config": {"tone": "dry"}}
    cases = [{"id": "a", "input": {"name": "Anna"}, "user_messages": ["Hi", "Bye"]}]
    write(project, code, agent=agent, kind="conversation", cases=cases)
    assert project.pytest("evals").code == 0
    [run] = project.runs()
    assert (run["output"], value(run, "llm_calls")) == ("3 Anna dry gpt-4o||Bye", 2)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["python agent.py"], "[python, agent.py]"),
        (["agent.py"], "name what runs it"),
        (["nonesuch"], "install it"),
    ],
)
def test_a_command_that_cannot_start_is_invalid(project, command, advice):
    write(project, "pass", ["a"], agent={"command": command})
    outcome = project.pytest("evals")
    assert (outcome.code, advice in outcome.out, "suite.yaml:" in outcome.out) == (2, True, True)


def test_an_address_that_only_a_dotenv_file_holds_is_invalid(project):
    project.write(".env", "OPENAI_API_KEY=for-that-server\nexport OPENAI_BASE_URL='http://127.0.0.1:1/v1'\n")
    write(project, "pass", ["a"])
    outcome = project.pytest("evals")
    assert (outcome.code, ".env:2" in outcome.out) == (2, True)
