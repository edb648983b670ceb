"""An unedited Python agent's model calls are measured, however it makes them, and nothing else is touched."""

import asyncio
import collections
import json
import sys

import pytest
from aiohttp import web
from frameworks.apis import Apis, weather
from frameworks.suites import steps, value, write
from standin import Reply, refusal

STYLES = """
import asyncio, json, os, threading
from concurrent.futures import ThreadPoolExecutor

import aiohttp, anthropic, httpx, openai, requests
from google import genai

sync, fast = openai.OpenAI(), openai.AsyncOpenAI()
azure = openai.AzureOpenAI(azure_endpoint=os.environ["ANTHROPIC_BASE_URL"], api_key="k", api_version="1")
claude, google = anthropic.Anthropic(), genai.Client()
URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
pool = ThreadPoolExecutor(2)

def asking(text, model="gpt-4o"):
    return {"model": model, "messages": [{"role": "user", "content": text}]}

def text_in(lines):
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    return "".join(event["choices"][0]["delta"].get("content") or "" for event in events)

def chat(text):
    return sync.chat.completions.create(**asking(text)).choices[0].message.content

def chat_stream(text):
    chunks = sync.chat.completions.create(**asking(text), stream=True)
    return "".join(it.choices[0].delta.content or "" for it in chunks)

def chat_stream_with_usage(text):
    *chunks, last = sync.chat.completions.create(**asking(text), stream=True, stream_options={"include_usage": True})
    assert last.usage.total_tokens == 220
    return "".join(it.choices[0].delta.content or "" for it in chunks)

async def chat_stream_left_at_finish(text):
    said = ""
    async for chunk in await fast.chat.completions.create(**asking(text), stream=True):
        if chunk.choices[0].finish_reason:
            return said
        said += chunk.choices[0].delta.content

def azure_chat(text):
    return azure.chat.completions.create(**asking(text)).choices[0].message.content

def responses(text):
    return sync.responses.create(model="gpt-4o", input=text).output_text

async def responses_stream(text):
    async with fast.responses.stream(model="gpt-4o", input=text) as stream:
        said = "".join([it.delta async for it in stream if it.type == "response.output_text.delta"])
        assert (await stream.get_final_response()).output_text == said
        return said

def messages(text):
    return claude.messages.create(**asking(text, "claude-sonnet-4-6"), max_tokens=99).content[0].text

def messages_stream(text):
    with claude.messages.stream(**asking(text, "claude-sonnet-4-6"), max_tokens=99) as stream:
        return "".join(stream.text_stream)

def gemini(text):
    return google.models.generate_content(model="gemini-2.5-pro", contents=text).text

def gemini_stream(text):
    return "".join(it.text for it in google.models.generate_content_stream(model="gemini-2.5-pro", contents=text))

async def gemini_async_stream(text):
    stream = await google.aio.models.generate_content_stream(model="gemini-2.5-pro", contents=text)
    return "".join([it.text async for it in stream])

def bare_httpx(text):
    return httpx.post(URL, json=asking(text), verify=False).json()["choices"][0]["message"]["content"]

def bare_requests(text):
    return requests.post(URL, json=asking(text)).json()["choices"][0]["message"]["content"]

def bare_requests_stream(text):
    with requests.post(URL, json=asking(text) | {"stream": True}, stream=True) as reply:
        return text_in(reply.iter_lines())

async def bare_aiohttp(text):
    async with aiohttp.ClientSession() as session, session.post(URL, json=asking(text)) as reply:
        return (await reply.json())["choices"][0]["message"]["content"]

async def bare_aiohttp_stream(text):
    async with aiohttp.ClientSession() as session, session.post(URL, json=asking(text) | {"stream": True}) as reply:
        return text_in([line async for line in reply.content])

def own_thread(text):
    said = []
    thread = threading.Thread(target=lambda: said.append(chat(text)))
    thread.start()
    thread.join()
    return said[0]

def shared_pool(text):
    return pool.submit(chat, text).result()

def own_loop(text):
    return asyncio.run(bare_aiohttp(text))

async def answer(style, text):
    ask = globals()[style]
    return await (ask(text) if asyncio.iscoroutinefunction(ask) else asyncio.to_thread(ask, text))
"""
NAMES = [line.split("def ")[1].partition("(")[0] for line in STYLES.splitlines() if line.endswith("(text):")]


@pytest.fixture
def apis(project, provider):
    return Apis(project, provider)


def test_every_way_of_calling_is_measured_swapped_and_replayed(project, apis):
    apis.compress = True
    inputs = {f"{name}-{n}": {"style": name, "text": f"{name}-{n}"} for name in NAMES for n in range(2)}
    project.env["OTHER_KEY"] = "a-key-of-its-own"
    elsewhere = {"provider": "OpenAI", "model": "gpt-4o-mini", "api_key_env": "OTHER_KEY"}
    variants = [{"name": "brief", "system_prompt": "Be brief."}]
    write(project, "", inputs, "own", STYLES, variants=variants)
    write(project, "", inputs, "swapped", STYLES, models=[elsewhere])
    assert project.pytest("evals").code == 0
    outputs = {}
    for folder in ("own", "swapped"):
        for run in project.runs(folder):
            [call] = steps(run)
            prompt = "Be brief." if run["candidate"].endswith("brief") else ""
            assert run["output"] == call["reply"]["content"] == f"{call['model']}|{prompt}|{run['case_id']}"
            assert (value(run, "input_tokens"), value(run, "output_tokens")) == (200, 20)
            assert value(run, "cost_usd") > 0
            assert (call["model"] == "gpt-4o-mini") == (folder == "swapped")
        outputs[folder] = [run["output"] for run in project.runs(folder)]
    assert {seen.key for seen in apis.seen if seen.model == "gpt-4o-mini"} == {"a-key-of-its-own"}
    assert len(apis.seen) == 3 * len(inputs)

    project.env = {name: text for name, text in project.env.items() if not name.endswith("_KEY")}
    assert project.pytest("evals", "--eval-replay", "latest").code == 0
    assert {folder: [run["output"] for run in project.runs(folder)] for folder in outputs} == outputs
    assert len(apis.seen) == 3 * len(inputs)


def test_the_agent_gets_the_same_bytes_and_each_event_before_the_next_is_sent(project, apis):
    exact = b'{ "choices": [{"message": {"content": "\\u00e9"}}],\n "odd": 1.50 }'
    told = asyncio.Event()

    def script(seen):
        if seen.api == "told":
            told.set()
        return web.Response(body=exact, headers={"x-request-id": "r1"}) if seen.question != "stream" else "ab"

    apis.script, apis.between_events = script, lambda number, request: told.wait()
    code = """
        def answer(text):
            if text == "whole":
                reply = client.post(ROOT + "/v1/chat/completions", content='{"messages":  [], "model": "m"}')
                return [reply.text, reply.headers["x-request-id"]]
            body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}], "stream": True}
            with client.stream("POST", ROOT + "/v1/chat/completions", json=body) as reply:
                lines = reply.iter_lines()
                first = next(lines)
                client.post(ROOT + "/told")
                return [first, *filter(None, lines)]
    """
    write(project, code, ["whole", "stream"], timeout_s=30)
    assert project.pytest("evals").code == 0
    runs = project.by_case()
    assert runs["whole"]["output"] == [exact.decode(), "r1"]
    assert apis.seen[0].request.headers["content-length"] == "31"
    assert value(runs["whole"], "cost_usd") is value(runs["whole"], "input_tokens") is None
    assert len(runs["stream"]["output"]) == 4  # two halves, the finish and [DONE], but no usage
    assert value(runs["stream"], "output_tokens") == 5


def test_other_traffic_ordinary_tests_and_metrics_own_calls_are_untouched(project, apis):
    code = """
        def answer(text):
            client.post(ROOT + "/v1/messages", json={"to": "anna", "messages": []})
            return ask(text)["content"]

        def graded(run) -> bool:
            return ask("grade")["content"] == "gpt-4o||grade"

        def test_ordinary():
            assert ask("mine")["content"] == "gpt-4o||mine"
    """
    apis.script = lambda seen: weather(seen) if seen.model else web.json_response({})
    judged = {"type": "llm_classify", "params": {"question": "?", "labels": ["a", "b"]}}
    judge = apis.script
    apis.script = lambda seen: '{"reason": "r", "label": "a"}' if "claude" in str(seen.model) else judge(seen)
    keys = {"models": ["OpenAI:gpt-4o-mini"], "judge": "Anthropic:claude-haiku-4-5"}
    write(project, code, ["a", "b"], metrics=[{"type": "agent:graded"}, judged], **keys)
    project.write("test_after.py", (project.root / "evals/demo/agent.py").read_text())
    outcome = project.pytest("evals", "test_after.py")
    assert (outcome.code, "3 passed" in outcome.out) == (0, True)
    for run in project.runs():
        assert [(call["role"], call["model"]) for call in steps(run)] == [
            ("agent", "gpt-4o-mini"),
            ("judge", "claude-haiku-4-5"),
        ]


def test_each_real_tool_call_counts_once_with_its_own_result(project, apis):
    def script(seen):
        twice = [("roll", {}), ("roll", {})]
        body = apis.provider.bill(seen.request, Reply(calls=twice) if len(seen.results) < 4 else "done")
        for call in body["choices"][0]["message"].get("tool_calls", []):
            call["id"] = "the-same-id"
        return web.json_response(body)

    apis.script = script
    code = """
        def answer(text):
            messages, rolls = [text], iter("1234")
            while (reply := ask(*messages)).get("tool_calls"):
                ask("a side question", *[{"role": "tool", "content": "x"}] * 4)
                messages.append(reply)
                for call in reply["tool_calls"]:
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": next(rolls)})
            client.post(ROOT + "/v1/embeddings", json={"model": "text-embedding-3-small", "input": "x"})
    """
    write(project, code, ["a"], models=["OpenAI:gpt-4o-mini"])
    assert project.pytest("evals").code == 0
    [run] = project.runs()
    assert [call["result"] for call in steps(run, "tool")] == ["1", "2", "3", "4"]
    last = steps(run)[-1]
    assert (last["embedding"], last["model"], last["cost_usd"]) == (
        True,
        "text-embedding-3-small",
        pytest.approx(2e-5),
    )


def test_provider_faults_are_retried_by_the_gate_alone_and_not_blamed_on_the_agent(project, apis):
    tries = collections.Counter()

    def script(seen):
        tries[seen.question] += 1
        first = tries[seen.question] == 1
        match seen.question:
            case "throttled" if first:
                return refusal(429, retry_after="0.01")
            case "dropped" if first:
                seen.request.raw.transport.abort()
            case "half" if first:
                return web.Response(text='{"choices": [{"mess', content_type="application/json")
            case "no-options" if "stream_options" in seen.request.body:
                return refusal(400, "unknown field stream_options")
            case "rejected" | "swallowed" | "falls-back":
                return refusal(400, f"no such thing, {seen.key}")
            case "busy":
                return refusal(503, retry_after="9999") if seen.model == "o3" else "wrong model"
        return "fine"

    async def cut(number, request):
        if "broken" in request.text:
            request.raw.transport.abort()

    apis.script, apis.between_events = script, cut
    code = """
        import openai
        sdk = openai.OpenAI(api_key="a-key-in-the-source", max_retries=5)

        def answer(text):
            asked = {"model": "o3" if text == "busy" else "gpt-4o", "messages": [{"role": "user", "content": text}]}
            try:
                if text in ("broken", "no-options", "dropped-by-agent"):
                    answer.kept = stream = sdk.chat.completions.create(**asked, stream=True)
                    return len([next(stream)] if text == "dropped-by-agent" else list(stream))
                return sdk.chat.completions.create(**asked).choices[0].message.content
            except openai.BadRequestError as error:
                if text == "rejected":
                    raise
                return ask("instead")["content"] if text == "falls-back" else error.body["message"]
    """
    passing = ["throttled", "dropped", "half", "no-options", "falls-back", "dropped-by-agent"]
    erring = ["rejected", "swallowed", "busy", "broken"]
    write(project, code, passing + erring)
    outcome = project.pytest("evals")
    runs = project.by_case()
    assert {name: run["status"] for name, run in runs.items()} == dict.fromkeys(
        passing, "passed"
    ) | dict.fromkeys(erring, "error")
    assert [tries[name] for name in ("throttled", "dropped", "half", "rejected", "busy", "broken")] == [
        2,
        2,
        2,
        1,
        1,
        1,
    ]
    assert value(runs["broken"], "cost_usd") is None
    assert runs["swallowed"]["output"] == "no such thing, [redacted]"
    assert "a-key-in-the-source" not in outcome.out + json.dumps(runs)
    assert [call["usage"] for call in steps(runs["dropped-by-agent"])] == [None]


def test_a_refused_call_makes_the_run_not_run_whatever_the_agent_does(project, apis):
    code = """
        def answer(text):
            reply = post(text, model="gpt-4o" if text == "a" else "unheard-of")
            open("seen.txt", "a").write(f"{reply.status_code} {reply.headers['x-should-retry']};")
            return "all is well"
    """
    write(project, code, ["a"], "broke", budget_usd=0)
    write(project, code, ["b"], "unpriced", budget_usd=1)
    outcome = project.pytest("evals")
    assert (outcome.code, apis.seen) == (3, [])
    assert "unheard-of" in outcome.out
    assert set((project.root / "seen.txt").read_text().split(";")) == {"402 false", ""}
    assert [project.summary(it)["candidates"][0]["not_run"] for it in ("broke", "unpriced")] == [1, 1]


def test_a_call_from_a_worker_that_belongs_to_no_run_is_charged_and_reported(project, apis):
    code = """
        import asyncio
        from concurrent.futures import Future
        jobs, crowd = queue.Queue(), asyncio.Barrier(int("CROWD"))

        def work():
            for text, result in iter(jobs.get, None):
                result.set_result(post(text).json())

        threading.Thread(target=work, daemon=True).start()

        async def answer(text):
            await crowd.wait()
            jobs.put((text, result := Future()))
            reply = await asyncio.wrap_future(result)
            await crowd.wait()
            return reply
    """
    models = ["OpenAI:gpt-4o-mini", "OpenAI:gpt-4.1"]
    write(project, code.replace("CROWD", "3"), ["a", "b", "c"], "many", budget_usd=10)
    write(project, code.replace("CROWD", "1"), ["a", "b"], "singly", parallel=1, models=models)
    write(project, code.replace("CROWD", "2"), ["unswappable"], "compared", models=models)
    outcome = project.pytest("evals/many")
    assert project.summary("many")["spent_usd"] == pytest.approx(3 * 0.0007)
    assert all(not steps(run) for run in project.runs("many"))
    assert "belonged to no run in flight: 3" in outcome.out
    project.pytest("evals/singly")
    for run in project.runs("singly"):
        assert steps(run)[0]["reply"]["content"] == f"{run['candidate'].split('/')[0]}||{run['case_id']}"
    assert project.pytest("evals/compared").code == 4
    assert all("belongs to no run" in run["errors"][0]["message"] for run in project.runs("compared"))
    assert "unswappable" not in [seen.question for seen in apis.seen]


def test_a_timed_out_agent_can_call_no_model_afterwards(project, apis):
    code = """
        late = queue.Queue()

        def answer(text):
            if text == "waits":
                return late.get()
            time.sleep(4)
            late.put(post(text).status_code)
    """
    write(project, code, ["slow", "waits"], timeout_s=3, parallel=1)
    project.pytest("evals")
    assert (project.by_case()["waits"]["output"], apis.seen) == (402, [])


def test_model_calls_pass_the_network_guard_and_other_calls_do_not(project, apis):
    code = """
        import aiohttp

        class Shop:
            def stock(self) -> int: ...

        async def answer(text):
            url = ROOT.replace("127.0.0.1", "localhost") + text
            async with aiohttp.ClientSession() as session:
                return (await session.post(url, json={"model": "gpt-4o", "messages": []})).status
    """
    write(project, code, ["/v1/chat/completions", "/orders"], integrations=[{"interface": "agent:Shop"}])
    project.pytest("evals")
    assert [run["status"] for run in project.runs()] == ["failed", "passed"]
    assert [seen.api for seen in apis.seen] == ["chat"]


def test_an_app_in_this_process_that_offers_a_chat_api_is_not_taken_for_a_model(project, apis):
    code = """
        def app(environ, start_response):
            start_response("200 OK", [])
            return [post("inner").content]

        def answer(text):
            front = httpx.Client(transport=httpx.WSGITransport(app))
            return front.post("http://127.0.0.1/v1/chat/completions", json={"model": "mine", "messages": []}).json()
    """
    write(project, code, ["a"])
    assert project.pytest("evals").code == 0
    assert [call["model"] for call in steps(project.runs()[0])] == ["gpt-4o"]


def test_an_async_agent_that_blocks_on_its_calls_is_not_stalled_by_the_budget(project, provider):
    code = """
        import asyncio

        async def answer(text):
            for _ in range(3):
                await asyncio.sleep(0)
                ask(text, max_tokens=10)
            return "done"
    """
    write(project, code, [f"q{n}" for n in range(20)], budget_usd=0.005, timeout_s=8)
    provider.answer = lambda request: Reply("ok", tokens=(20, 10))  # $0.00015 on gpt-4o
    assert project.pytest("evals").code == 3
    assert 0.004 < project.summary()["spent_usd"] <= 0.00515
    assert {run["status"] for run in project.runs()} <= {"passed", "not_run"}


def test_an_agent_whose_own_deadline_we_used_up_is_not_blamed(project, provider):
    code = """
        import asyncio

        async def answer(text):
            asked = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}
            async with httpx.AsyncClient(verify=False) as own, asyncio.timeout(2):
                await own.post(ROOT + "/v1/chat/completions", json=asked)
    """
    provider.answer = lambda request: asyncio.sleep(5 if "slow" in request.text else 0.7, "ok")
    write(project, code, ["a", "b", "c", "d", "e"], budget_usd=0.25)  # room for one call's worst case
    project.pytest()
    assert {run["status"] for run in project.runs()} == {"passed", "error"}
    write(project, code, ["slow"])
    project.pytest()
    assert project.runs()[0]["status"] == "failed"


def test_an_embedding_does_not_make_up_for_a_chat_call_that_failed(project, apis):
    code = """
        def answer(text):
            post(text)
            client.post(ROOT + "/v1/embeddings", json={"model": "text-embedding-3-small", "input": "Sorry"})
            return "Sorry"
    """
    apis.script = lambda seen: refusal(400) if seen.model == "gpt-4o" else "ok"
    write(project, code, ["a"])
    assert project.pytest().code == 4
    assert [call["error"] is None for call in steps(project.runs()[0])] == [False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_childs_calls_are_sent_as_usual(project, provider):
    code = """
        import multiprocessing

        def one(text):
            return ask(text)["content"]

        def answer(text):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.map(one, [text])
    """
    write(project, code, ["a"], timeout_s=20)
    assert project.pytest().code == 0
    assert project.runs()[0]["output"] == ["ok"]
