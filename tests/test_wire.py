"""Providers' formats, read from real recorded replies however their streams are cut, and written back."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agenteval.capture.wire import sse
from pytest_agenteval.capture.wire.formats import address_of, request_in
from pytest_agenteval.capture.wire.shapes import Reply, assistant, calls_of, tool_call
from pytest_agenteval.capture.wire.stream import Stream
from pytest_agenteval.llm.messages import text_of, tool_calls_in
from pytest_agenteval.records import Usage

FAMILY = [("retrieve_entity_info", {"name": name}) for name in ("Alice", "Bob", "Charlie", "Daisy")]
# For each exchange, read off the recording: how its text begins, its tool calls, and its tokens
# (input, output, cached, cache-write, reasoning).
RECORDED = {
    "anthropic-cache-tokens": [("OK", [], (1592, 4, 0, 1590, 0)), ("OK", [], (1592, 4, 1590, 0, 0))],
    "anthropic-streamed": [("2", [], (20, 5, 0, 0, 0))],
    "anthropic-tool-calls": [
        ("I'll help you find out", FAMILY, (423, 202, 0, 0, 0)),
        ("Based on the retrieved information", [], (771, 77, 0, 0, 0)),
    ],
    "gemini-streamed-tool-call": [
        ("", [("get_country", {})], (29, 212, 0, 0, 202)),
        ("The capital of Mexico is Mexico City.", [], (257, 8, 0, 0, 0)),
    ],
    "gemini-streamed": [("The capital of France is Paris.\n", [], (13, 8, 0, 0, 0))],
    "gemini-tool-call": [
        ("", [("get_user_country", {})], (33, 5, 0, 0, 0)),
        ("", [("final_result", {"city": "Mexico City", "country": "Mexico"})], (47, 8, 0, 0, 0)),
    ],
    "openai-chat-cached-tokens": [("OK", [], (4020, 4, 0, 4012, 0)), ("OK", [], (4020, 4, 4012, 0, 0))],
    "openai-chat-plain": [("The capital of France is Paris.", [], (14, 7, 0, 0, 0))],
    "openai-chat-reasoning-tokens": [("The capital of Mexico is Mexico City.", [], (13, 238, 0, 0, 192))],
    "openai-chat-streamed": [
        ("", [("get_capital", {"country": "UK"})], (53, 15, 0, 0, 0)),
        ("The capital of the UK is London.", [], (78, 9, 0, 0, 0)),
    ],
    "openai-chat-tool-call": [("", [("get_weather", {"city": "Paris"})], (130, 87, 0, 0, 64))],
    "openai-responses-plain": [("The capital of France is Paris.", [], (14, 8, 0, 0, 0))],
    "openai-responses-streamed": [("", [("final_result", {"result": 6666})], (53, 469, 0, 0, 448))],
    "openai-responses-tool-call": [
        ("", [("final_result", {"name": "Brazil", "age": 2023})], (286, 11, 0, 0, 0))
    ],
}
PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}


@pytest.fixture(scope="module")
def recordings(public_data):
    """By name, each exchange's request and the bytes of its reply."""

    def read(exchange):
        asked, answered = exchange["request"], exchange["response"]
        content = answered["body"]["string"] if "body" in answered else json.dumps(answered["parsed_body"])
        return request_in(
            address_of(asked["uri"]), json.dumps(asked["parsed_body"]).encode()
        ), content.encode()

    return {
        path.stem: [read(each) for each in yaml.safe_load(path.read_bytes())["interactions"]]
        for path in (public_data / "provider-replies").glob("*.yaml")
    }


def request_to(api, **body):
    return request_in(address_of(f"http://127.0.0.1{PATHS[api]}"), json.dumps({"model": "m"} | body).encode())


def follow(wire, content, sizes, **options):
    """The stream after `content` went through it in chunks of these sizes, and what the agent got."""
    stream, passed, at = Stream(wire, **options), b"", 0
    while at < len(content):
        for size in sizes:
            passed += stream.feed(content[at : at + size]) if at < len(content) else b""
            at += size
    return stream, passed + stream.feed(b"")


def gist(reply):
    calls = [(name, json.loads(args)) for _, name, args in calls_of(reply.message)]
    used = reply.usage
    tokens = (
        used.input_tokens,
        used.output_tokens,
        used.cached_tokens,
        used.cache_write_tokens,
        used.reasoning_tokens,
    )
    return text_of(reply.message), calls, tokens


def test_every_recording_has_its_expected_values(recordings):
    assert recordings.keys() - RECORDED.keys() == {"openai-chat-error-400"}


@pytest.mark.parametrize("name", RECORDED)
@settings(max_examples=25)
@given(sizes=st.lists(st.integers(1, 5) | st.integers(1, 3000), min_size=1, max_size=8))
def test_a_recording_gives_its_text_tool_calls_and_usage_however_it_is_cut(recordings, name, sizes):
    for (request, content), (start, calls, tokens) in zip(recordings[name], RECORDED[name], strict=True):
        if request.streamed:
            stream, passed = follow(request.address.format, content, sizes)
            assert (passed, stream.finishing, stream.error) == (content, True, None)
        body = stream.body() if request.streamed else request.whole_reply(content)
        text, *rest = gist(request.read_reply(body))
        assert (text.startswith(start), bool(text), *rest) == (True, bool(start), calls, tokens)


@pytest.mark.parametrize("name", RECORDED)
def test_a_recording_streamed_again_says_the_same(recordings, name):
    for request, content in recordings[name]:
        wire = request.address.format
        body = follow(wire, content, [999])[0].body() if request.streamed else request.whole_reply(content)
        again, _ = follow(wire, sse.write(wire.split(body)), [7])
        assert again.finishing
        assert request.read_reply(again.body()) == request.read_reply(body)


@pytest.mark.parametrize(
    ("name", "results"),
    [
        ("openai-chat-streamed", ["London"]),
        ("gemini-streamed-tool-call", ["Mexico"]),
        ("gemini-tool-call", ["Mexico"]),
        ("anthropic-tool-calls", ["alice is bob's wife", "bob is alice's husband", "charlie is alice's son"]),
    ],
)
def test_recorded_requests_hold_their_tools_results(recordings, name, results):
    request, _ = recordings[name][1]
    assert [call.result for call in tool_calls_in(request.in_chat_format()["messages"])][:3] == results


def test_only_the_usage_chunk_is_hidden_from_an_agent_that_did_not_ask_for_it(recordings):
    request, content = recordings["openai-chat-streamed"][0]
    stream, passed = follow(request.address.format, content, [13], hide_usage=True)
    assert passed.split(b"\n\n") == [each for each in content.split(b"\n\n") if b'"choices":[]' not in each]
    assert stream.body()["usage"]["total_tokens"] == 68


@pytest.mark.parametrize("api", PATHS)
@settings(max_examples=40)
@given(
    text=st.text() | st.sampled_from(["a\n\ndata: [DONE]\n\n", "\u2028\r\r", "\ud800"]),
    calls=st.lists(
        st.tuples(st.sampled_from("ab"), st.dictionaries(st.text(), st.text() | st.integers())), max_size=3
    ),
    sizes=st.lists(st.integers(1, 200), min_size=1, max_size=4),
    newline=st.sampled_from([b"\n", b"\r\n", b"\r"]),
)
def test_any_reply_written_in_a_format_reads_back_the_same(api, text, calls, sizes, newline):
    wire = address_of(f"http://127.0.0.1{PATHS[api]}").format
    made = [tool_call(f"id{n}", name, args) for n, (name, args) in enumerate(calls)]
    reply = Reply(assistant(text, made), "tool_calls" if calls else "length", Usage(30, 7, 10))
    content = sse.write(wire.split(wire.write_reply(reply, "m", "1"))).replace(b"\n", newline)
    again = wire.read_reply(follow(wire, content, sizes)[0].body())
    assert (*gist(again), again.finish_reason) == (text, calls, (30, 7, 10, 0, 0), reply.finish_reason)


def test_streamed_calls_that_all_have_index_zero_are_told_apart_by_id():
    def chunk(call_id, name, args):
        call = {"index": 0, "id": call_id, "function": {"name": name, "arguments": args}}
        return {"choices": [{"delta": {"tool_calls": [call]}}]}

    wire = request_to("chat", messages=[]).address.format
    body = wire.join([chunk("x", "a", '{"n"'), chunk("x", "a", ": 1}"), chunk("y", "b", "{}")])
    assert calls_of(wire.read_reply(body).message) == [("x", "a", '{"n": 1}'), ("y", "b", "{}")]


def test_tools_that_the_provider_ran_are_tool_calls_too():
    search = {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "rain"}}
    [call] = request_to("responses", input="").read_reply({"output": [search]}).hosted
    assert (call.name, call.args["query"]) == ("web_search", "rain")
    blocks = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "rain"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"title": "Rain"}]},
    ]
    [call] = request_to("anthropic", messages=[]).read_reply({"content": blocks}).hosted
    assert (call.name, call.args, call.result) == ("web_search", {"query": "rain"}, [{"title": "Rain"}])


def test_tokens_for_a_hosted_mcp_server_stay_out_of_the_trace():
    tool = {"type": "mcp", "server_label": "shop", "authorization": "s3cret", "headers": {"x": "s3cret"}}
    server = {"type": "url", "name": "shop", "authorization_token": "s3cret"}
    for request in (
        request_to("responses", input="", tools=[tool]),
        request_to("anthropic", messages=[], mcp_servers=[server]),
    ):
        text = json.dumps(request.in_chat_format())
        assert ("shop" in text, "s3cret" in text) == (True, False)


def test_googles_schemas_become_json_schema():
    schema = {
        "type": "OBJECT",
        "properties": {"max_items": {"type": "ARRAY", "nullable": True, "items": {"type": "STRING"}}},
    }
    request = request_to(
        "gemini", contents={"parts": {"text": "Hi"}}, generation_config={"response_schema": schema}
    )
    asked = request.in_chat_format()
    assert asked["messages"] == [{"role": "user", "content": "Hi"}]
    assert asked["response_format"]["json_schema"]["schema"] == {
        "type": "object",
        "properties": {"max_items": {"type": ["array", "null"], "items": {"type": "string"}}},
    }


@pytest.mark.parametrize(
    ("url", "provider", "model"),
    [
        ("https://api.groq.com/openai/v1/chat/completions", "groq", None),
        (
            "https://x.openai.azure.com/openai/deployments/mine/chat/completions?api-version=1",
            "azure",
            "mine",
        ),
        ("https://x.openai.azure.com/openai/v1/responses", "azure", None),
        (
            "https://us-aiplatform.googleapis.com/v1/projects/p/publishers/google/models/g:generateContent",
            "vertex_ai",
            "g",
        ),
    ],
)
def test_an_address_names_its_provider(url, provider, model):
    address = address_of(url)
    assert (address.provider, address.model) == (provider, model)


JSON = st.recursive(
    st.none()
    | st.integers()
    | st.sampled_from(["text", "message", "assistant", "function_call", "tool_use"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "role", "content", "parts", "text", "message", "delta"]),
            inner,
            max_size=3,
        )
    ),
)


@pytest.mark.parametrize("api", PATHS)
@given(odd=JSON)
def test_json_of_any_shape_is_read_without_raising(api, odd):
    request = request_to(api, messages=odd, input=odd, contents=odd, tools=odd)
    assert request.in_chat_format().keys() & {"messages", "input"} or odd is None
    event = dict.fromkeys(["choices", "output", "content", "candidates", "type", "response"], odd)
    content = f"data: {json.dumps(event)}\n\n".encode()
    stream, passed = follow(request.address.format, content, [50])
    assert passed == content
    assert request.read_reply(stream.body()).usage is None
    assert request.read_reply(event).usage is None
