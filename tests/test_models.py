"""Both routes to a model: tokens, prices, retries and secrets."""

import asyncio
import importlib.util
import json
import socket
import time
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import yaml
from aiohttp import web
from standin import ECHO_AGENT, PRICED, Reply, numbered_cases, refusal

from pytest_agenteval.llm import prices
from pytest_agenteval.records import Usage
from pytest_agenteval.suite.schema import Model

BOTH_ROUTES = [
    PRICED | {"label": "direct", "timeout_s": 3},
    PRICED | {"provider": "Anthropic", "model": "claude-haiku-4-5", "label": "litellm", "timeout_s": 3},
]


def named_cases(*names):
    return [{"id": name, "input": {"text": f"<{name}>"}} for name in names]


def case_of(request):
    return request.text.partition("<")[2].partition(">")[0]


def test_recorded_replies_give_the_right_tokens_and_costs(project, provider, public_data):
    # Input and output tokens, and millionths of a dollar, by hand from the providers' price lists.
    expected = {
        ("OpenAI:gpt-4o", "openai-chat-plain", 0): (14, 7, 14 * 2.5 + 7 * 10),
        ("OpenAI:gpt-5-mini", "openai-chat-tool-call", 0): (130, 87, 130 * 0.25 + 87 * 2),
        ("OpenAI:o3-mini", "openai-chat-reasoning-tokens", 0): (13, 238, 13 * 1.1 + 238 * 4.4),
        ("OpenAI:gpt-5.6-sol", "openai-chat-cached-tokens", 0): (4020, 4, 8 * 5 + 4012 * 6.25 + 4 * 30),
        ("OpenAI:gpt-5.6-sol", "openai-chat-cached-tokens", 1): (4020, 4, 8 * 5 + 4012 * 0.5 + 4 * 30),
        ("Anthropic:claude-opus-4-8", "anthropic-cache-tokens", 0): (1592, 4, 2 * 5 + 1590 * 6.25 + 4 * 25),
        ("Anthropic:claude-opus-4-8", "anthropic-cache-tokens", 1): (1592, 4, 2 * 5 + 1590 * 0.5 + 4 * 25),
        ("Anthropic:claude-haiku-4-5", "anthropic-tool-calls", 0): (423, 202, 423 * 1 + 202 * 5),
        ("Gemini:gemini-2.0-flash", "gemini-tool-call", 0): (33, 5, 33 * 0.1 + 5 * 0.4),
    }
    pricing = {"input_per_million": 0.1, "output_per_million": 0.4}  # it is no longer in the price table
    retired = {
        "Gemini:gemini-2.0-flash": {"provider": "Gemini", "model": "gemini-2.0-flash", "pricing": pricing}
    }
    project.env |= {"GEMINI_API_KEY": "gemini-test-key", "GEMINI_API_BASE": provider.root}
    for number, (model, file, index) in enumerate(expected):
        agent = ECHO_AGENT | {"max_steps": 1}
        project.suite(
            folder=f"s{number}",
            agent=agent,
            models=[retired.get(model, model)],
            cases=named_cases(f"{file} {index}"),
        )

    def answer(request):
        file, index = case_of(request).split()
        recording = yaml.safe_load(
            (public_data / "provider-replies" / f"{file}.yaml").read_text(encoding="utf-8")
        )
        return web.json_response(recording["interactions"][int(index)]["response"]["parsed_body"])

    provider.answer = answer
    project.pytest()
    for number, (sent, made, micro_usd) in enumerate(expected.values()):
        metrics = {name: each["value"] for name, each in project.runs(f"s{number}")[0]["metrics"].items()}
        assert (metrics["input_tokens"], metrics["output_tokens"]) == (sent, made)
        assert metrics["cost_usd"] == pytest.approx(micro_usd / 1e6)
        assert project.summary(f"s{number}")["spent_usd"] == pytest.approx(micro_usd / 1e6)


OWN_PRICES = {"input_per_million": 2, "cached_input_per_million": 0.2, "output_per_million": 8}


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        (
            {"provider": "openai", "model": "m", "pricing": OWN_PRICES},
            Usage(10_000, 500, cached_tokens=8_000),
            0.0096,
        ),
        (
            {"provider": "openai", "model": "m", "pricing": OWN_PRICES},
            Usage(100, 900, reasoning_tokens=700),
            0.0074,
        ),
        (
            {"provider": "anthropic", "model": "m", "pricing": OWN_PRICES},
            Usage(3_000, 0, 1_000, 1_000),
            0.0047,
        ),
        ({"provider": "anthropic", "model": "claude-haiku-4-5"}, Usage(1_000, 0, 0, 1_000, 1_000), 0.002),
        ({"provider": "gemini", "model": "gemini-2.5-pro"}, Usage(200_000, 1_000), 0.25 + 0.01),
        ({"provider": "gemini", "model": "gemini-2.5-pro"}, Usage(400_000, 1_000), 1.0 + 0.015),
        ({"provider": "openai", "model": "gpt-4o-mini"}, Usage(10**5, 0, service_tier="priority"), 0.025),
        ({"provider": "openai", "model": "unheard-of"}, Usage(1, 1), None),
        ({"provider": "groq", "model": "gpt-4o"}, Usage(1, 1), None),
        ({"provider": "openai", "model": "gpt-4o"}, None, None),
    ],
)
def test_prices(model, usage, usd):
    assert prices.cost_usd(Model.model_validate(model), usage) == (usd and pytest.approx(usd))


def test_a_row_found_in_the_text_of_the_price_table_is_the_row_that_json_gives():
    folder = Path(importlib.util.find_spec("litellm").origin).parent
    table = json.loads((folder / "model_prices_and_context_window_backup.json").read_bytes())
    for name in [*list(table)[::40], list(table)[-1]]:
        row = table[name]
        while "alias_of" in row:
            row = table.get(row["alias_of"], {})
        assert prices.table_row(name) == row


def test_what_may_pass_is_retried_and_the_rest_is_not(project, provider):
    transient = ["429", "500", "503", "529", "dropped", "half", "stall"]
    project.suite(agent=ECHO_AGENT, models=BOTH_ROUTES, cases=named_cases(*transient, "400", "no-usage"))
    times = defaultdict(list)

    async def answer(request):
        case = case_of(request)
        times[request.anthropic, case].append(time.monotonic())
        if case == "no-usage":
            return Reply("ok", tokens=(0, 0) if request.anthropic else None)
        if case != "400" and len(times[request.anthropic, case]) > 1:
            return "ok"
        if case.isdigit():
            return refusal(int(case), **{"retry_after": "2"} if case == "429" else {})
        return await provider.break_off(request, case)

    provider.answer = answer
    result = project.pytest()
    assert "Unclosed" not in result.out
    assert "Give Feedback" not in result.out
    assert "warning" not in result.out.lower()  # as when litellm tries to download something
    for run in project.runs():
        case, tries = run["case_id"], times[run["candidate"] == "litellm/default", run["case_id"]]
        assert run["status"] == ("error" if case == "400" else "passed"), run
        assert len(tries) == (2 if case in transient else 1), run
        if case == "429":
            assert tries[1] - tries[0] >= 2
        if case == "no-usage":
            assert run["metrics"]["cost_usd"]["value"] is None
    assert project.summary()["lost_calls"] == 6


def test_a_wrong_key_ends_it_early_with_one_message_and_the_key_nowhere(project, provider):
    remote_like = BOTH_ROUTES[0] | {
        "provider": "openai_like",
        "api_base": provider.url,
        "api_key_env": "OPENAI_API_KEY",
    }
    project.suite(agent=ECHO_AGENT, models=[remote_like, BOTH_ROUTES[1]], cases=numbered_cases(100))
    project.write(".env", "ANTHROPIC_API_BASE=http://127.0.0.1:1\n")  # which nobody may load

    def answer(request):
        key = request.headers.get("x-api-key") or request.headers["authorization"]
        return refusal(401, f"Incorrect API key provided: {key}")

    provider.answer = answer
    result = project.pytest("--showlocals", "--junitxml=junit.xml", "--json-report")
    assert result.code == 4
    assert max(Counter(request.anthropic for request in provider.requests).values()) <= 8
    assert [group["title"].rpartition(" ")[2] for group in project.summary()["errors"]].count(
        "OPENAI_API_KEY"
    ) == 1
    assert "check the key in ANTHROPIC_API_KEY" in result.out
    assert result.out.count("ERROR at setup") == 2
    written = [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    assert not any(b"-test-key" in content for content in [*written, result.out.encode()])


def test_used_up_credit_is_not_retried(project, provider):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(30), parallel=1)
    provider.answer = lambda request: refusal(429, "You exceeded your quota", code="insufficient_quota")
    assert project.pytest().code == 4
    assert len(provider.requests) == 1


def test_a_missing_key_is_named(project):
    project.suite(
        agent=ECHO_AGENT,
        models=[PRICED | {"api_base": "http://127.0.0.1:1", "api_key_env": "MY_KEY"}],
        cases=numbered_cases(2),
    )
    result = project.pytest()
    assert result.code == 4
    assert "no key is set; check the key in MY_KEY" in result.out


def test_own_keys_headers_and_queries_are_sent_and_never_written(project, provider):
    project.env |= {"GATE": "from-api-key-env", "TENANT": "from-a-header"}
    params = {"temperature": 0, "extra_headers": {"X-Tenant": "${TENANT}"}}
    model = PRICED | {
        "api_base": f"{provider.url}?sig=from-the-query",
        "api_key_env": "GATE",
        "params": params,
    }
    project.suite(agent=ECHO_AGENT, models=[model], cases=numbered_cases(1))
    provider.answer = lambda r: (
        f"{r.raw.path_qs} {r.headers['authorization']} {r.headers['x-tenant']} {r.body['temperature']}"
    )
    assert project.pytest().code == 0
    assert project.runs()[0]["output"] == "/v1/chat/completions?sig=[redacted] Bearer [redacted] [redacted] 0"
    assert not any(
        b"from-" in path.read_bytes() for path in project.latest().rglob("*.*") if path.suffix != ".html"
    )


@pytest.mark.parametrize(
    "key", ["YWJj+ZGVm/c2VjcmV0=", "YWJj%2BZGVm%2Fc2VjcmV0%3D", "YWJj%2bZGVm%2fc2VjcmV0%3d"]
)
def test_a_key_in_the_query_is_hidden_however_the_providers_error_spells_it(project, provider, key):
    project.suite(
        agent=ECHO_AGENT,
        models=[PRICED | {"api_base": f"{provider.url}?sig={key}"}],
        cases=[{"id": "a", "input": {"text": "a"}}],
    )
    provider.answer = lambda request: refusal(400, f"bad {request.raw.raw_path} {request.raw.query['sig']}")
    out = project.pytest("--showlocals").out
    assert "sig=[redacted] [redacted]" in out
    assert "c2VjcmV0" not in out + "".join(path.read_text("utf-8") for path in project.latest().rglob("*.*"))


def test_the_proxy_setting_is_honoured(project, provider):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        base = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        project.env |= {"http_proxy": provider.root, "no_proxy": ""}
        project.suite(agent=ECHO_AGENT, models=[PRICED | {"api_base": base}], cases=numbered_cases(1))
        assert project.pytest().code == 0
    assert str(provider.requests[0].raw.url) == f"{base}/chat/completions"


def test_a_provider_that_stalls_is_not_the_agents_failure(project, provider):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(1), timeout_s=2)
    provider.answer = lambda request: asyncio.sleep(60)
    assert project.pytest().code == 4
    assert project.runs()[0]["errors"][0]["source"] == "provider"
    assert project.summary()["lost_calls"] == 1


def test_nothing_is_sent_anywhere_but_to_the_models_named(project, provider):
    project.write(
        "conftest.py",
        """
        import sys

        def refuse_others(event, args):
            if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
                host = args[1][0] if event == "socket.connect" else args[0]
                print(host, file=open("hosts.txt", "a"))
                assert host == "127.0.0.1"

        sys.addaudithook(refuse_others)
        """,
    )
    project.env = {name: value for name, value in project.env.items() if "proxy" not in name.lower()}
    project.suite(agent=ECHO_AGENT, models=[PRICED, "Anthropic:claude-haiku-4-5"], cases=numbered_cases(1))
    assert project.pytest().code == 0
    assert set((project.root / "hosts.txt").read_text().split()) == {"127.0.0.1"}
