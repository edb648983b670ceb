"""Runs a command until our standard input closes, which happens even when our parent is killed."""

import subprocess
import sys
import threading


def keep(command: list[str]) -> int:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:

        def stop_at_end_of_input() -> None:
            sys.stdin.buffer.raw.read()  # unbuffered: a buffer's lock would be held when Python exits
            process.kill()

        threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    return process.returncode


if __name__ == "__main__":
    sys.exit(keep(sys.argv[1:]))
