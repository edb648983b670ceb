"""One set of tests for every framework, on the very agents that the manual shows, with 50 runs in flight."""

import asyncio
import collections
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from frameworks.apis import KEYS, QUIET, Apis, weather
from frameworks.suites import steps, value
from project import Project
from standin import Provider

HERE = Path(__file__).parent
PAGES = HERE.parent / "docs" / "frameworks"
NODE_MODULES = HERE / "frameworks" / "node_modules"
IN_FLIGHT = 50

OPENAI = ("openai", "gpt-4o", "OpenAI:gpt-4o-mini", "Anthropic:claude-haiku-4-5")
# Each page's provider and model, another model of that provider, and one of another.
FRAMEWORKS = {
    "openai": OPENAI,
    "anthropic": ("anthropic", "claude-sonnet-4-6", "Anthropic:claude-haiku-4-5", "OpenAI:gpt-4o-mini"),
    "gemini": ("gemini", "gemini-2.5-pro", "Gemini:gemini-2.5-flash", "OpenAI:gpt-4o-mini"),
    "litellm": OPENAI,
    "langgraph": OPENAI,
    "pydantic-ai": OPENAI,
    "openai-agents": OPENAI,
    "node": OPENAI,
}
# A run's 300 input and 30 output tokens, at the providers' list prices.
RUN_USD = {
    "gpt-4o": 0.00105,
    "gpt-4o-mini": 0.000063,
    "claude-sonnet-4-6": 0.00135,
    "claude-haiku-4-5": 0.00045,
    "gemini-2.5-pro": 0.000675,
    "gemini-2.5-flash": 0.000165,
}
HAS_NODE = bool(shutil.which("node")) and (NODE_MODULES / "openai").is_dir()
AVAILABLE = [name for name in FRAMEWORKS if name != "node" or HAS_NODE]


def write_page(project, name, folder, cases=None, **keys):
    """The page's agent, unedited, and its suite with these keys."""
    code, suite = re.findall(r"```.*\n((?s:.*?))```", (PAGES / f"{name}.md").read_text(encoding="utf-8"))
    project.write(f"evals/{folder}/weather.{'mjs' if name == 'node' else 'py'}", code)
    if cases:
        keys["cases"] = [{"id": f"c{n:02}", "input": {"question": f"{folder}.c{n:02}"}} for n in range(cases)]
    project.suite(folder=folder, **yaml.safe_load(suite) | {"name": folder} | keys)


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    """Frameworks take seconds to import, so one pytest process makes every suite, and a second replays."""
    project, provider = Project(tmp_path_factory.mktemp("frameworks")), Provider()
    project.env |= {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.root}
    project.env |= {"OPENAI_API_KEY": KEYS["openai"], "ANTHROPIC_API_KEY": KEYS["anthropic"]}
    apis = Apis(project, provider)
    if HAS_NODE:
        (project.root / "node_modules").symlink_to(NODE_MODULES, target_is_directory=True)
    for name in AVAILABLE:
        _, own, sibling, foreign = FRAMEWORKS[name]
        variants = [{"name": "brief", "system_prompt": "Be brief."}]
        write_page(project, name, f"{name}-page")
        write_page(project, name, f"{name}-own", IN_FLIGHT, budget_usd=None)
        write_page(
            project, name, f"{name}-swap", 13, budget_usd=None, models=[sibling, foreign], variants=variants
        )
        write_page(project, name, f"{name}-budget", IN_FLIGHT, budget_usd=20 * RUN_USD[own])

    crowds = collections.defaultdict(lambda: SimpleNamespace(size=0, full=asyncio.Event()))

    async def script(seen):
        # No run gets its first answer until 50 of its suite are waiting for one.
        folder = seen.question.partition(".")[0]
        if folder.endswith(("-own", "-swap")) and not (crowd := crowds[folder]).full.is_set():
            crowd.size += 1
            if crowd.size == IN_FLIGHT:
                crowd.full.set()
            await asyncio.wait([asyncio.ensure_future(crowd.full.wait())], timeout=120)
            crowd.full.set()
        return weather(seen)

    apis.script = script
    outcome = project.pytest("evals", "--eval-parallel", 200, "--eval-reports", "csv", timeout=900)
    folders = [path.name for path in (project.root / "evals").iterdir()]
    result = SimpleNamespace(outcome=outcome, seen=list(apis.seen), crowds=crowds)
    result.runs = {folder: project.runs(folder) for folder in folders}
    result.summaries = {folder: project.summary(folder) for folder in folders}

    project.env = {name: value for name, value in project.env.items() if not name.endswith("_API_KEY")}
    result.replay = project.pytest(
        *(f"evals/{name}-own" for name in AVAILABLE), "--eval-replay", "latest", timeout=900
    )
    result.replayed = {name: project.runs(f"{name}-own") for name in AVAILABLE}
    result.sent_in_replay = apis.seen[len(result.seen) :]
    provider.close()
    return result


@pytest.fixture(params=FRAMEWORKS)
def name(request):
    if request.param not in AVAILABLE:
        pytest.skip("needs node, and `npm install --prefix tests/frameworks`")
    return request.param


def sent_for(evaluated, folder):
    return [seen for seen in evaluated.seen if seen.question.startswith(f"{folder}.")]


def test_the_page_passes_as_it_stands(evaluated, name):
    assert [run["status"] for run in evaluated.runs[f"{name}-page"]] == ["passed"]


def test_each_trace_holds_its_own_calls_only(evaluated, name):
    runs = evaluated.runs[f"{name}-own"]
    assert evaluated.crowds[f"{name}-own"].size == len(runs) == IN_FLIGHT
    for run in runs:
        asked = [
            each
            for call in steps(run, "model")
            for each in call["request"]["messages"]
            if each["role"] == "user"
        ]
        assert [message["content"] for message in asked] == [run["input"]["question"]] * 2


def test_tokens_and_cost_are_what_the_provider_billed(evaluated, name):
    cost = RUN_USD[FRAMEWORKS[name][1]]
    for run in evaluated.runs[f"{name}-own"]:
        assert [value(run, each) for each in ("llm_calls", "input_tokens", "output_tokens")] == [2, 300, 30]
        assert value(run, "cost_usd") == pytest.approx(cost)
    assert evaluated.summaries[f"{name}-own"]["spent_usd"] == pytest.approx(IN_FLIGHT * cost)


def test_tool_calls_and_the_dialogue_are_rebuilt(evaluated, name):
    for run in evaluated.runs[f"{name}-own"] + evaluated.runs[f"{name}-swap"]:
        city = run["input"]["question"]
        [call] = steps(run, "tool")
        assert (call["name"], call["args"], call["result"]) == (
            "get_weather",
            {"city": city},
            f"Sunny in {city}",
        )
        roles = [message["role"] for message in run["trace"]["messages"]]
        assert roles == ["system", "user", "assistant", "tool", "assistant"]
        assert run["status"] == "passed"


def test_model_and_prompt_are_swapped_within_a_provider_and_across(evaluated, name):
    runs = evaluated.runs[f"{name}-swap"]
    assert evaluated.crowds[f"{name}-swap"].size == IN_FLIGHT
    assert len({run["candidate"] for run in runs}) == 4
    for run in runs:
        model, variant = run["candidate"].split("/")
        prompt = "Be brief." if variant == "brief" else "You report the weather."
        assert run["output"] == f"{model}|{prompt}|Sunny in {run['input']['question']}"
        assert value(run, "cost_usd") == pytest.approx(RUN_USD[model])
    assert evaluated.summaries[f"{name}-swap"]["exit_code"] == 0


def test_each_provider_gets_its_own_key_and_no_other(evaluated, name):
    makers = {"gpt": "openai", "claude": "anthropic", "gemini": "gemini"}
    sent = sent_for(evaluated, f"{name}-swap")
    assert len(sent) == 52 * 2
    for seen in sent:
        everything = f"{seen.request.headers} {seen.request.raw.url} {seen.request.text}"
        assert [maker for maker, key in KEYS.items() if key in everything] == [
            makers[seen.model.split("-")[0]]
        ]


def test_the_budget_holds(evaluated, name):
    run_usd, summary = RUN_USD[FRAMEWORKS[name][1]], evaluated.summaries[f"{name}-budget"]
    # A run's first call is a third of its cost, and its second the rest.
    billed = sum(run_usd * (2 if seen.results else 1) / 3 for seen in sent_for(evaluated, f"{name}-budget"))
    assert 16 * run_usd <= billed <= (20 + 2 / 3) * run_usd + 1e-9
    assert (summary["exit_code"], summary["spent_usd"]) == (3, pytest.approx(billed))
    assert {run["status"] for run in evaluated.runs[f"{name}-budget"]} <= {"passed", "not_run"}


def test_replay_needs_no_key_and_calls_no_model(evaluated, name):
    def gist(runs):
        return [(run["status"], run["output"], steps(run, "tool")[0]["result"]) for run in runs]

    assert gist(evaluated.replayed[name]) == gist(evaluated.runs[f"{name}-own"])
    assert all(call["replayed"] for run in evaluated.replayed[name] for call in steps(run, "model"))
    assert (evaluated.replay.code, evaluated.sent_in_replay) == (0, [])


@pytest.mark.real_model
def test_a_framework_agent_runs_against_a_real_server(project):
    from local_model import MODEL, serve

    with serve() as base_url:
        # The agent asks for gpt-4o, and the suite swaps in the local model.
        project.env |= QUIET | {"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": "local"}
        params = {"max_tokens": 48, "temperature": 0, "parallel_tool_calls": False}
        pricing = {"input_per_million": 1, "output_per_million": 1}
        model = {"provider": "OpenAI", "model": MODEL, "params": params, "pricing": pricing}
        write_page(project, "langgraph", "demo", models=[model], min_pass_rate=0, budget_usd=0.002)
        project.pytest("evals", timeout=600)
    [run] = project.runs()
    first = steps(run, "model")[0]
    assert (first["model"], first["error"]) == (MODEL, None)
    assert first["usage"]["input_tokens"] > 50
    assert 0 < first["usage"]["output_tokens"] <= 48
    assert first["reply"].get("content") or steps(run, "tool")[0]["result"].startswith("Sunny in")
