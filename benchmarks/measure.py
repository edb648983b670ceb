"""Times one command with all its child processes, and sets figures out as a Markdown table."""

import contextlib
import os
import platform
import re
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

SAMPLE_EVERY_S = 0.025


class Incomplete(Exception):
    """A tool did not do the job, so its time means nothing."""


@dataclass(frozen=True)
class Timing:
    started_at: float
    wall_s: float
    cpu_s: float
    memory_mb: float
    exit_code: int


def measure(command: list, folder: Path, env: dict[str, str], timeout_s: float) -> Timing:
    """Runs in `folder`, with its output in output.txt there. None of the caller's keys or settings pass."""
    env = {"PATH": os.defpath, "LANG": "C.UTF-8", "HOME": str(folder), "DO_NOT_TRACK": "1"} | env
    peak_mb, ended = 0.0, threading.Event()

    def watch() -> None:
        nonlocal peak_mb
        while not ended.wait(SAMPLE_EVERY_S):
            peak_mb = max(peak_mb, tree_memory_mb(process.pid))
            if time.monotonic() - started_at > timeout_s:
                end_group(process.pid)

    with (folder / "output.txt").open("w") as output:
        started_at = time.monotonic()
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **streams)
    threading.Thread(target=watch).start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - started_at
    finally:
        ended.set()
        end_group(process.pid)
    process.returncode = os.waitstatus_to_exitcode(status)
    if wall_s > timeout_s:
        raise Incomplete(f"stopped after {timeout_s:g} s")
    return Timing(started_at, wall_s, usage.ru_utime + usage.ru_stime, peak_mb, process.returncode)


def end_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def tree_memory_mb(pid: int, parent_command: bytes | None = None) -> float:
    """The sum of the peak resident sizes of a process and its living descendants."""
    total = 0.0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
        if command == parent_command:  # until it starts its program, a child shows its parent's memory
            return 0
        if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            total += int(peak[1]) * 1024 / 1e6
        for thread in Path(f"/proc/{pid}/task").iterdir():
            children = (thread / "children").read_text().split()
            total += sum(tree_memory_mb(int(child), command) for child in children)
    return total


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line + [''] * (len(header) - len(line)))} |" for line in lines)


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory_gib:.0f} GiB, Linux, Python {platform.python_version()}"
    )
