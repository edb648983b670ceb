"""The controller's end of a worker's channel. Every xdist session loads this, so it imports little."""

import threading
from collections.abc import Callable
from typing import Any

CHANNEL = "agenteval_channel"


def listen(node: Any, desk: Callable[[], object]) -> None:
    channel = node.workerinput[CHANNEL] = node.gateway.newchannel()

    def receive(message: tuple[int | None, str, tuple[Any, ...]]) -> None:
        from pytest_agenteval.workers.calls import serve

        serve(channel, node.gateway.id, desk(), *message)

    channel.setcallback(receive)


def share_between_threads(channel: Any) -> None:
    """execnet writes to a socket without a lock, and both pytest's thread and ours send on it."""
    gateway = channel.gateway
    if "_send" not in vars(gateway):
        send, lock = gateway._send, threading.RLock()

        def send_whole(*message: Any) -> None:
            with lock:
                send(*message)

        gateway._send = send_whole
