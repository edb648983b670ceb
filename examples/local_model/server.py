"""Starts and stops llama-server."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

MODEL = "SmolLM2-360M"
HOST = "127.0.0.1"
START_S = 120
HERE = Path(__file__).parent


@contextmanager
def serve() -> Iterator[str]:
    """Serve the model on loopback, and yield the base URL of its OpenAI-compatible API."""
    try:
        from local_model import download  # here, so that a hosted model needs none of its libraries
    except ModuleNotFoundError as error:
        raise RuntimeError(f'The local model needs {error.name}; run: pip install -e ".[example]"') from None

    port = _free_port()
    options = {
        "--model": download.weights(),
        "--alias": MODEL,
        "--host": HOST,
        "--port": port,
        # The model's own template leaves out the tools without a word.
        "--chat-template-file": HERE / "chat_template.jinja",
        "--ctx-size": 8192,
        "--n-predict": 512,  # for requests with no max_tokens: a small model may never stop
        "--reverse-prompt": "</tool_call>",  # stop after a call, or it goes on to guess the next ones
        "--parallel": 1,  # requests queue, and share the work done on their common beginning
    }
    command = [sys.executable, HERE / "keeper.py", download.llama_server(), "--jinja", "--no-ui"]
    command += [str(word) for option in options.items() for word in option]
    # Its threads wait for each other, so taking every core is many times slower on a busy machine.
    env = {"LLAMA_ARG_THREADS": str(max(1, (os.cpu_count() or 1) // 2)), **os.environ}
    # Leaving the block closes the keeper's input and waits for it. Its own session keeps Ctrl-C from it.
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log,
        subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
        ) as keeper,
    ):
        deadline = time.monotonic() + START_S
        while not _is_ready(port):
            if keeper.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                raise RuntimeError(f"llama-server did not start. Its log ends:\n{log.read()[-2000:]}")
            time.sleep(0.1)
        yield f"http://{HOST}:{port}/v1"


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def _is_ready(port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
