"""An agent that is a process: the input as JSON on stdin, the output on stdout."""

import asyncio
import contextlib
import functools
import json
import os
import re
import shutil
import signal
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from pytest_agenteval.agents.context import RunContext
from pytest_agenteval.agents.outside import given_to, read_output
from pytest_agenteval.agents.subject import Subject, Turn
from pytest_agenteval.capture.placing import Watch
from pytest_agenteval.capture.providers import PROVIDERS
from pytest_agenteval.errors import AgentFailure, Invalid, Problems, RunError, Where
from pytest_agenteval.suite.limits import MAX_OUTPUT_CHARS
from pytest_agenteval.suite.schema import Candidate, CaseSpec, Suite

KEPT_STDERR_BYTES = 64_000


def prepare_command(suite: Suite, candidates: list[Candidate]) -> Subject:
    spec = suite.spec.agent
    folder = Path(os.path.abspath(suite.path.parent))
    problems = Problems(_hidden_addresses(folder))
    with problems.gather():
        program, *arguments = spec.command or [""]
        argv = [_find(program, folder, spec.at("command")), *arguments]
    problems.raise_any()

    @contextlib.asynccontextmanager
    async def start(run: RunContext, case: CaseSpec) -> AsyncIterator[Turn]:
        from pytest_agenteval.capture import gateway

        told = {
            "AGENTEVAL_RUN_ID": run.id,
            "AGENTEVAL_CONFIG": json.dumps(run.config),
            "AGENTEVAL_FILES": json.dumps([os.path.abspath(file) for file in run.files]),
        }
        async with gateway.opened(Watch(run._live, spec)) as addresses:
            yield functools.partial(_ask, argv, folder, {**os.environ, **told, **addresses}, run)

    return Subject(start=start, identity=json.dumps(spec.command))


def _find(program: str, folder: Path, where: Where) -> str:
    if found := shutil.which(folder / program if os.path.dirname(program) else program):
        return os.path.abspath(found)
    if " " in program:
        fix = f"no shell is used, so give each argument apart: [{', '.join(program.split())}]"
    elif (folder / program).is_file():
        fix = f"name what runs it, as in [node, {program}], or make it executable and begin with ./"
    else:
        fix = "install it, or give its path from the suite's folder"
    raise Invalid(f'{where}: there is no program "{program}"; {fix}')


def _hidden_addresses(folder: Path) -> list[str]:
    """Our variables win over a .env file's. Its key would then go to the usual provider, not to its own."""
    problems = []
    near = [each for each in (folder, *folder.parents) if each == folder or each.is_relative_to(Path.cwd())]
    for file in filter(Path.is_file, (each / ".env" for each in near)):
        for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
            if not (found := re.match(r"\s*(?:export\s+)?(\w+)\s*=\s*[\"']?(http[^\s\"']+)", line)):
                continue
            problems += [
                f"{Where(file, number)}: the agent's calls cannot be passed on to {found[1]}, since pytest"
                " loads no .env; set that variable in the environment too"
                for provider in PROVIDERS.values()
                if found[1] in provider.address_variables
                and provider.usual_address not in (None, found[2].rstrip("/"))
                and not any(map(os.environ.get, provider.address_variables))
            ]
    return problems


class _Output(asyncio.SubprocessProtocol):
    """asyncio's own Process waits for the pipes to close, which a child left behind can put off for ever."""

    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self.over = asyncio.Event()  # the process has exited, or has written too much
        self.drained = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data
            del self.stderr[:-KEPT_STDERR_BYTES]
        elif len(self.stdout) <= MAX_OUTPUT_CHARS:
            self.stdout += data
        else:
            self.over.set()

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def _ask(argv: list[str], folder: Path, environment: dict[str, str], run: RunContext) -> Any:
    try:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            _Output, *argv, cwd=folder, env=environment, start_new_session=True
        )
    except OSError as error:
        raise RunError("command", f"{argv[0]} could not be started: {error}") from None
    try:
        stdin = process.get_pipe_transport(0)
        assert isinstance(stdin, asyncio.WriteTransport)
        stdin.write(json.dumps(given_to(run)).encode() + b"\n")
        stdin.close()
        await output.over.wait()
    finally:
        _end_tree(process)
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(output.drained.wait(), 2)
        finally:
            process.close()
            stderr = output.stderr.decode(errors="replace")
            run._live.trace.printed += stderr
    answer = read_output(output.stdout)
    if code := process.get_returncode():
        said = stderr.strip() or output.stdout.decode(errors="replace").strip()
        raise AgentFailure("runtime_error", f"the command exited with code {code}\n{said[-2000:]}".strip())
    return answer


def _end_tree(process: asyncio.SubprocessTransport) -> None:
    """By descent, for children in sessions of their own; and by group, for those whose parent is gone."""
    if process.get_returncode() is None:
        import psutil

        with contextlib.suppress(psutil.Error):
            root = psutil.Process(process.get_pid())
            for each in [root, *root.children(recursive=True)]:
                with contextlib.suppress(psutil.Error):
                    each.kill()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(process.get_pid(), signal.SIGKILL)
