"""Switches capture on, without importing any of the libraries that it hooks."""

import functools
import importlib
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType

from pytest_agenteval.capture import placing
from pytest_agenteval.capture.placing import model_traffic, unwatch, watch
from pytest_agenteval.capture.providers import PROVIDERS
from pytest_agenteval.environment import patch_environment

__all__ = ["installed", "model_traffic", "placeholder_keys", "unwatch", "watch"]

# Each HTTP library, and the module of `capture.clients` that hooks it.
_CLIENTS = {"httpx": "for_httpx", "httpx2": "for_httpx", "aiohttp": "for_aiohttp", "requests": "for_requests"}
_PLACEHOLDER = "replay"  # too short to be taken for a secret


@contextmanager
def installed() -> Iterator[None]:
    """The hooks outlast this block: a timed-out agent's thread may run on, and must stay within the budget.

    They do nothing to code that belongs to no run.
    """
    placing.mark_pytest_thread()
    _install()
    yield


@functools.cache
def _install() -> None:
    import wrapt

    wrapt.wrap_function_wrapper(threading.Thread, "start", placing.start_thread)
    wrapt.wrap_function_wrapper(ThreadPoolExecutor, "submit", placing.submit_job)
    for library, ours in _CLIENTS.items():
        wrapt.register_post_import_hook(functools.partial(_hook, ours), library)


def _hook(ours: str, library: ModuleType) -> None:
    importlib.import_module(f"pytest_agenteval.capture.clients.{ours}").hook(library)


def placeholder_keys() -> AbstractContextManager[None]:
    """For replay, which sends nothing: SDKs refuse to start without a key."""
    names = [provider.key_variable for provider in PROVIDERS.values()]
    return patch_environment({name: _PLACEHOLDER for name in names if not os.environ.get(name)})
