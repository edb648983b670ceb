"""An Agent's tools from a real MCP server, built on the official SDK."""

import subprocess
import sys

import pytest
from project import Project
from standin import Provider, Reply

SERVER = """
    import os, sys
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    server = MCPServer("notes")
    hints = ToolAnnotations(read_only_hint="read-only" in sys.argv)
    notes = []

    @server.tool(name="notes.add", annotations=hints)
    def add(text: str) -> str:
        \"""Keep a note.\"""
        if text == "refused":
            raise ToolError("The notebook is full")
        if text == "crash":
            os._exit(1)
        notes.append(text)
        return f"{os.environ.get('NOTEBOOK')} has {len(notes)}"

    @server.tool(annotations=hints)
    def whoami(ctx: Context) -> str:
        return str(ctx.request_context.request.headers["authorization"] == "Bearer mcp-secret-token")

    if "http" in sys.argv:
        import socket, uvicorn
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
    else:
        server.run()
"""


def answer(request):
    last = request.body["messages"][-1]["content"]
    call = ("whoami", {}) if last == "whoami" else ("notes_add", {"text": last})
    return last if request.step else Reply(calls=[call])


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    project, provider = Project(tmp_path_factory.mktemp("mcp")), Provider()
    provider.answer = answer
    project.env |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "sk-test", "NOTES": "mcp-secret-token"}
    command = [sys.executable, str(project.write("server.py", SERVER))]

    def suite(folder, texts, **server):
        cases = [{"id": text, "input": text} for text in texts]
        agent = {"tools": [{"mcp": server}], "model": "OpenAI:gpt-4o-mini"}
        project.suite(folder=folder, agent=agent, cases=cases)

    with subprocess.Popen([*command, "http"], stdout=subprocess.PIPE, text=True) as http:
        try:
            url = f"http://127.0.0.1:{http.stdout.readline().strip()}/mcp"
            suite("http", ["whoami", "refused"], url=url, headers={"Authorization": "Bearer ${NOTES}"})
            suite("stateful", ["a", "b", "crash"], command=command, env={"NOTEBOOK": "blue"})
            suite("read-only", ["a", "b", "c"], command=[*command, "read-only"], env={"NOTEBOOK": "red"})
            suite("broken", ["a", "b"], command=[sys.executable, "-c", "raise SystemExit('no licence')"])
            result = project.pytest()
        finally:
            http.kill()
    provider.close()
    return project, provider.requests, result


def test_the_model_is_offered_the_servers_tools(evaluation):
    tool = evaluation[1][0].body["tools"][0]["function"]
    assert (tool["name"], tool["description"], tool["parameters"]["required"]) == (
        "notes_add",
        "Keep a note.",
        ["text"],
    )


def test_over_http_with_a_header_from_the_environment(evaluation):
    runs = evaluation[0].by_case("http")
    assert runs["whoami"]["output"] == "True"
    assert "The notebook is full" in runs["refused"]["output"]


def test_a_server_that_may_keep_state_is_started_for_each_run(evaluation):
    runs = evaluation[0].by_case("stateful")
    assert (runs["a"]["output"], runs["b"]["output"]) == ("blue has 1", "blue has 1")


def test_a_server_that_says_it_only_reads_is_shared(evaluation):
    assert sorted(run["output"] for run in evaluation[0].runs("read-only")) == [
        f"red has {n}" for n in (1, 2, 3)
    ]


def test_a_server_that_dies_is_an_error_and_not_the_agents_failure(evaluation):
    project, _, result = evaluation
    for run in [project.by_case("stateful")["crash"], *project.runs("broken")]:
        assert (run["status"], run["errors"][0]["source"]) == ("error", "MCP server")
    assert "it printed: no licence" in project.runs("broken")[0]["errors"][0]["message"]
    assert "never retrieved" not in result.out


def test_without_the_sdk_the_message_says_what_to_install(project):
    project.write("conftest.py", "import sys\nsys.modules['mcp'] = None\n")
    project.suite(
        agent={"tools": [{"mcp": {"command": ["notes"]}}]}, models=["OpenAI:gpt-4o-mini"], cases=[{"id": "a"}]
    )
    result = project.pytest()
    assert (result.code, 'pip install "pytest-agenteval[mcp]"' in result.out) == (2, True)
