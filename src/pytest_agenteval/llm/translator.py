"""Reaches every other provider through litellm. No other module imports it: that takes seconds."""

import asyncio
import functools
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from pytest_agenteval.environment import patch_environment
from pytest_agenteval.llm.misses import Miss, miss_from_response
from pytest_agenteval.threads import in_thread

# What we change of litellm's settings is put back at the session's end, and only where we use it ourselves.
_settings = ExitStack()


@functools.cache
def import_now() -> ModuleType:
    # Left alone it downloads catalogues and tokenizers, on import and at later calls.
    _settings.enter_context(patch_environment({"LITELLM_OFFLINE_MODE": "true"}))
    with patch_environment({"LITELLM_MODE": "PRODUCTION"}):  # or it would load .env
        import litellm
    _settings.callback(setattr, litellm, "suppress_debug_info", litellm.suppress_debug_info)
    litellm.suppress_debug_info = True
    return litellm


@functools.cache
def _importing() -> asyncio.Future[ModuleType]:
    return in_thread(import_now)


async def load() -> Any:
    """litellm, imported off the loop. Await it before asking the gate, so that no slot waits on the import."""
    return await asyncio.shield(_importing())


async def complete(request: dict[str, Any], **settings: Any) -> Any:
    """`request` names its model as `provider/model`. `settings` are litellm's: api_base, api_key, timeout."""
    litellm = await load()
    try:
        reply = await litellm.acompletion(**request, **settings, max_retries=0, num_retries=0, caching=False)
    except Exception as error:
        raise miss_from_exception(error) from None
    return reply.model_dump(warnings=False)


def miss_from_exception(error: Exception) -> Miss:
    # litellm gives a status such as 500 also to failures that had none. Their causes tell what happened.
    kinds = {kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__}
    text = str(getattr(error, "message", error))
    if kinds & {"ConnectError", "ClientConnectorError", "ConnectTimeout"}:
        return Miss("unreachable", text[:600])
    if kinds & {"TimeoutException", "TimeoutError", "APITimeoutError"}:
        return Miss("timeout", text[:600])
    if kinds & {"TransportError", "ClientConnectionError", "ClientPayloadError", "JSONDecodeError"}:
        return Miss("lost", text[:600])
    if "UnsupportedParamsError" in kinds:
        cause = text.partition(" To drop these")[0].removeprefix("litellm.UnsupportedParamsError: ")
        return Miss("failed", f"{cause[:600]} Take a setting out with `params: {{name: null}}`", retry=False)
    if "APIConnectionError" in kinds or not hasattr(error, "status_code"):  # raised before anything was sent
        return Miss("failed", text.partition("\nTraceback")[0][:600], retry=False)
    headers = getattr(error, "litellm_response_headers", None) or {}
    return miss_from_response(
        error.status_code, {name.lower(): value for name, value in headers.items()}, text
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


async def close() -> None:
    if import_now.cache_info().currsize:
        worker = sys.modules["litellm.litellm_core_utils.logging_worker"].GLOBAL_LOGGING_WORKER
        if worker._bound_loop is asyncio.get_running_loop():
            await worker.flush()
            await worker.stop()
        await import_now().close_litellm_async_clients()
    _settings.close()
