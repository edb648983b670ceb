"""Stops an agent among mocks from reaching real systems by accident. It is no sandbox."""

import asyncio.proactor_events
import fnmatch
import functools
import ipaddress
import os
import socket
import ssl
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any
from urllib.parse import urlsplit

from pytest_agenteval.capture.placing import is_agents, model_traffic
from pytest_agenteval.llm.live import LiveRun, current
from pytest_agenteval.records import Event

_resolve = socket.getaddrinfo
_names: dict[str, str] = {}  # the name that each address was last looked up by, for messages
_model_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class NetworkBlocked(ConnectionError):
    """The agent tried to reach something that `allow_network` does not list."""


class Allowed:
    """A suite's `allow_network`: hosts, each with a port or without, and paths of Unix sockets."""

    def __init__(self, entries: list[str]) -> None:
        """Raises ValueError for a port that is not one."""
        self._entries = [host_and_port(entry) for entry in entries]
        self._addresses: dict[str, set[str]] = {}  # of each allowed name

    def permits(self, host: str, port: int | None) -> bool:
        patterns = self._patterns(port)
        if any(fnmatch.fnmatchcase(host, pattern) for pattern in patterns):
            return True
        if host == "localhost":
            return "127.0.0.1" in patterns or "::1" in patterns
        if not _is_address(host):
            return False
        for name in patterns:
            # A pool or a cache may have looked the name up before the guard was on.
            if name not in self._addresses and "*" not in name and "/" not in name:
                found: list[Any] = []
                with suppress(OSError, UnicodeError):
                    found = _resolve(name, None)
                self.learn(name, found)
        return any(
            host in addresses and any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
            for name, addresses in list(self._addresses.items())
        )

    def learn(self, name: str, found: list[Any]) -> None:
        self._addresses[name] = self._addresses.get(name, set()) | {each[4][0] for each in found}

    def _patterns(self, port: int | None) -> list[str]:
        return [host for host, only in self._entries if only is None or port in (None, only)]


def blocked(live: LiveRun, since: float) -> str | None:
    """What was blocked last, if anything was. HTTP libraries put their own words in place of ours."""
    events = (
        each for each in reversed(live.trace.events) if each.name == "network_blocked" and each.at >= since
    )
    return next((event.message for event in events), None)


@functools.cache
def install() -> None:
    """For good, since a timed-out agent's thread may run on. The hooks leave code outside a run alone."""
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        _hook(socket, name, _look_up)
    _hook(socket, "socketpair", _make_pair)
    for name in ("connect", "connect_ex", "sendto"):
        _hook(socket.socket, name, _connect)
    # Windows' event loop connects without calling the socket.
    _hook(asyncio.proactor_events.BaseProactorEventLoop, "sock_connect", _connect_by_loop)
    for name in ("send", "sendall", "sendmsg"):
        _hook(socket.socket, name, _send)
    for name in ("send", "write"):
        _hook(ssl.SSLSocket, name, _send)


def _hook(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    if real := getattr(owner, name, None):
        setattr(owner, name, functools.wraps(real)(lambda *args, **kwargs: hook(real, *args, **kwargs)))


def _guarded_run(sock: socket.socket | None = None) -> LiveRun | None:
    """The run whose list applies to this use of the network, if any."""
    if (live := current.get()) is None or live.attached.get("allowed") is None:
        return None
    if sock is not None and model_traffic.get():  # TLS and HTTP/2 go on writing after the call is sent
        _model_sockets.add(sock)
    return live if is_agents() and sock not in _model_sockets else None


def _check(live: LiveRun | None, address: Any) -> None:
    if live is None or not address:
        return
    host, port = address[:2] if isinstance(address, tuple) else (address, None)
    if not isinstance(host, str | bytes) or not host:
        return
    host = os.fsdecode(host).lower().rstrip(".")
    port = int(port) if str(port).isdigit() and int(port) else None
    if live.attached["allowed"].permits(host, port):
        return
    shown = f"{host}:{port}" if port else host
    also = f" ({_names[host]})" if host in _names else ""
    message = (
        f"the suite has mocks, so the connection to {shown}{also} was blocked; "
        "mock it, or list it in `allow_network`"
    )
    live.trace.steps.append(Event(name="network_blocked", code=shown, message=message, at=live.clock.wall()))
    raise NetworkBlocked(message)


def _look_up(real: Callable[..., Any], host: Any, *args: Any, **kwargs: Any) -> Any:
    name = os.fsdecode(host or "").lower().rstrip(".")
    live = None if _is_address(name) else _guarded_run()  # an address is checked when it is connected to
    _check(live, (name, args[0] if args else kwargs.get("port")))
    found = real(host, *args, **kwargs)
    if isinstance(found, list) and name and not _is_address(name):
        _names.update({each[4][0]: name for each in found})
        if live:
            live.attached["allowed"].learn(name, found)
    return found


def _make_pair(real: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Every event loop has a pair of sockets, which Windows joins over loopback."""
    return Context().run(real, *args, **kwargs)


def _connect(real: Callable[..., Any], sock: socket.socket, *args: Any) -> Any:
    _check(_guarded_run(sock), args[-1])
    return real(sock, *args)


def _connect_by_loop(real: Callable[..., Any], loop: Any, sock: socket.socket, address: Any) -> Any:
    _check(_guarded_run(sock), address)
    return real(loop, sock, address)


def _send(real: Callable[..., Any], sock: socket.socket, data: Any, *args: Any, **kwargs: Any) -> Any:
    """Catches a connection that was opened earlier and kept in a pool."""
    if (live := _guarded_run(sock)) and data != b"\0":  # that byte wakes an event loop
        try:
            peer = sock.getpeername()
        except OSError:
            peer = None
        _check(live, peer)
    return real(sock, data, *args, **kwargs)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def host_and_port(entry: str) -> tuple[str, int | None]:
    entry = entry.strip().lower()
    if entry.startswith("/") or _is_address(entry):
        return entry, None
    parts = urlsplit(entry if "://" in entry else f"//{entry}")
    return parts.hostname or entry, parts.port
