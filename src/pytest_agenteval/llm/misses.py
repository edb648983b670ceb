"""An attempt at a model call that brought no answer, and what that means for the next."""

import email.utils
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from pytest_agenteval.errors import RunError
from pytest_agenteval.llm.permits import Outcome
from pytest_agenteval.redaction import redact

# Past this, waiting is no longer a retry: a daily quota is used up.
LONGEST_RETRY_AFTER_S = 600.0

_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit balance is too low", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|prompt is too long|too many tokens|request[ _]too[ _]large|input token count",
    re.IGNORECASE,
)


class ProviderError(RunError):
    """A model call that failed for good."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__("provider", message)
        self.status = status
        self.too_long = status == 413 or bool(_TOO_LONG.search(message))


class Miss(Exception):
    def __init__(
        self,
        outcome: Outcome,
        message: str,
        *,
        status: int | None = None,
        retry_after_s: float = 0.0,
        retry: bool = True,
    ) -> None:
        super().__init__(message)
        self.outcome: Outcome = outcome
        self.message = message
        self.status = status
        self.retry_after_s = retry_after_s
        self.retry = retry and outcome != "barred"


def miss_from_response(status: int, headers: Mapping[str, str], body: str) -> Miss:
    """`headers` must ignore letter case, or be in lower case."""
    message, wait = f"HTTP {status}: {_error_text(body)}", _retry_after_s(headers, body)
    outcome: Outcome = "failed"
    if status in (401, 402) or _OUT_OF_CREDIT.search(body) or "API_KEY_INVALID" in body:
        outcome = "barred"
    elif wait > LONGEST_RETRY_AFTER_S:
        outcome, message = "barred", f"{message} (it asks us to wait {wait:.0f} s)"
    elif status == 429 and not _TOO_LONG.search(body[:100]):
        outcome = "throttled"
    retry = outcome == "throttled" or status in (408, 409) or status >= 500
    return Miss(outcome, message, status=status, retry_after_s=wait, retry=retry)


def _error_text(body: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        body = str(json.loads(body)["error"]["message"])
    return " ".join(redact(body).split())[:600]


def _retry_after_s(headers: Mapping[str, str], body: str) -> float:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    in_body = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', body)  # Gemini
    return float(in_body[1]) if in_body else 0.0
