"""The network guard, tried only against servers that these tests start on loopback."""

import http.server
import threading

import pytest
from project import Project
from standin import Provider

BOT = """
    import asyncio, http.client, os, socket, urllib.request
    from concurrent.futures import ThreadPoolExecutor
    import aiohttp, httpx
    from pytest_agenteval import metric

    class Shop:
        def find(self): ...

    # Opened at import, before the guard is on.
    pooled = {int(port): http.client.HTTPConnection("localhost", int(port)) for port in os.environ["PORTS"].split()}
    for connection in pooled.values():
        connection.connect()

    def get(host, port, path):
        return urllib.request.urlopen(f"http://{host}:{port}/{path}").read().decode()

    def by_pool(host, port, path):
        pooled[port].request("GET", f"/{path}")
        return pooled[port].getresponse().read().decode()

    def by_socket(host, port, path):
        with socket.socket() as sock:
            sock.connect((host, port))
            sock.sendall(f"GET /{path} HTTP/1.0\\r\\n\\r\\n".encode())
            return sock.makefile().read().split()[-1]

    def by_thread(*address):
        with ThreadPoolExecutor() as pool:
            return pool.submit(get, *address).result()

    def by_own_loop(*address):
        return asyncio.run(by_aiohttp(*address))

    async def by_aiohttp(host, port, path):
        async with aiohttp.ClientSession() as session, session.get(f"http://{host}:{port}/{path}") as reply:
            return await reply.text()

    async def by_httpx(host, port, path):
        async with httpx.AsyncClient(verify=False) as client:
            return (await client.get(f"http://{host}:{port}/{path}")).text

    async def by_model_call(host, port, path):
        async with httpx.AsyncClient(verify=False) as client:
            body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]}
            reply = await client.post(os.environ["MODEL_URL"] + "/chat/completions", json=body)
        return reply.json()["choices"][0]["message"]["content"]

    async def agent(way, host, port, run):
        call = globals()[way]
        address = host, port, run.case_id
        return await (call(*address) if asyncio.iscoroutinefunction(call) else asyncio.to_thread(call, *address))

    @metric
    def looks_it_up(run, port: int) -> bool:
        return by_thread("127.0.0.1", port, "metric") == "reached"
"""
WAYS = ["get", "by_socket", "by_thread", "by_own_loop", "by_aiohttp", "by_httpx"]
TRIES = [(way, host) for way in WAYS for host in ("localhost", "127.0.0.1")] + [("by_pool", "localhost")]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path[1:])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"reached")

    def log_message(self, *args):
        pass


def start_server():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.paths = []
    server.socket.listen(100)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    project, provider = Project(tmp_path_factory.mktemp("guard")), Provider()
    servers = {"listed": start_server(), "unlisted": start_server()}
    ports = {name: server.server_port for name, server in servers.items()}
    project.env = {name: value for name, value in project.env.items() if not name.lower().endswith("_proxy")}
    project.env |= {"PORTS": " ".join(map(str, ports.values())), "MODEL_URL": provider.url}
    project.write("bot.py", BOT)
    project.write(
        "z_test.py",
        f"""
        import bot

        def test_is_not_guarded():
            assert bot.get("127.0.0.1", {ports["unlisted"]}, "ordinary") == "reached"
        """,
    )

    def case(name, way="get", host="127.0.0.1", server="unlisted"):
        return {"id": name, "input": {"way": way, "host": host, "port": ports[server]}}

    mocked = {
        "agent": {"python": "bot:agent"},
        "integrations": [{"interface": "bot:Shop"}],
        "min_pass_rate": 0,
    }
    metric = {"type": "bot:looks_it_up", "params": {"port": ports["unlisted"]}}
    project.suite(
        **mocked,
        metrics=[
            {"type": "trace_event", "params": {"event": "network_blocked:localhost"}, "required": False}
        ],
        allow_network=[f"localhost:{ports['listed']}"],
        cases=[case(f"{server}-{way}-{host}", way, host, server) for server in ports for way, host in TRIES]
        + [case("model", "by_model_call") | {"metrics": [metric]}],
    )
    project.suite(folder="open", **mocked, allow_network=True, cases=[case("open")])
    project.suite(folder="unmocked", agent={"python": "bot:agent"}, cases=[case("unmocked")])
    result = project.pytest("evals", "z_test.py")
    yield project, servers, result
    provider.close()
    for server in servers.values():
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize(("way", "host"), TRIES)
def test_a_connection_fails_and_names_the_host_unless_it_is_listed(evaluation, way, host):
    project, servers, _ = evaluation
    runs = project.by_case()
    assert runs[f"listed-{way}-{host}"]["output"] == "reached"
    message = runs[f"unlisted-{way}-{host}"]["failure"]["message"]
    assert host in message
    assert f":{servers['unlisted'].server_port}" in message
    assert "allow_network" in message
    assert runs[f"unlisted-{way}-{host}"]["metrics"]["trace_event"]["value"] or host != "localhost"
    assert runs[f"listed-{way}-{host}"]["metrics"]["trace_event"]["value"] is False


def test_model_calls_pass(evaluation):
    run = evaluation[0].by_case()["model"]
    assert (run["status"], run["output"]) == ("passed", "ok")


def test_only_an_agent_among_mocks_is_held_back(evaluation):
    _, servers, result = evaluation
    assert sorted(servers["unlisted"].paths) == ["metric", "open", "ordinary", "unmocked"]
    assert result.code == 0
