import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from project import Project
from standin import Provider

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def provider(project):
    """A stand-in that the project's OpenAI and Anthropic settings point at."""
    provider = Provider()
    project.env |= {
        "OPENAI_BASE_URL": provider.url,
        "OPENAI_API_KEY": "sk-openai-test-key",
        "ANTHROPIC_BASE_URL": provider.root,
        "ANTHROPIC_API_KEY": "sk-ant-test-key",
    }
    yield provider
    provider.close()


@pytest.fixture(scope="session")
def public_data():
    """Public data sets, which are kept beside the repository and not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are absent")
    return folder


@pytest.fixture
def socket_worker(project, tmp_path_factory):
    """Starts a stand-in for another machine, with its own copy of the project, and gives its --tx."""
    servers = []

    def start():
        root = tmp_path_factory.mktemp("machine") / "project"
        shutil.copytree(project.root, root)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
        servers.append(subprocess.Popen(command, cwd=root, env=project.env, stdout=subprocess.PIPE))
        servers[-1].stdout.readline()  # it is listening
        start.roots.append(root)
        return f"socket={address}//chdir={root}"

    start.roots = []
    yield start
    for server in servers:
        server.kill()
        server.communicate()
