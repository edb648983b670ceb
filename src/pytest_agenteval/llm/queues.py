"""Notices when a local server queues requests, so that its queue does not time runs out.

A hosted provider that is full says 429. A local one takes the request and works through the others first.
The sign of that is replies that keep coming, each much later than the quickest did.
"""

import functools
import ipaddress
import math
import time
from urllib.parse import urlsplit


class Queue:
    def __init__(self, *, local: bool) -> None:
        self.queued_s = 0.0  # grows while the server is seen to be working through a backlog
        self.quickest_s = math.inf
        self.local = local
        self._last_reply_at = 0.0

    def replied(self, latency_s: float) -> None:
        now = time.monotonic()
        if self.local and latency_s > 1.5 * self.quickest_s:
            # A reply that took long with no other before it was slow, not queued.
            since_last = now - self._last_reply_at
            self.queued_s += since_last if since_last < latency_s else 0.0
        self.quickest_s = min(self.quickest_s, latency_s)
        self._last_reply_at = now


@functools.cache
def queue_at(url: str, model: str) -> Queue:
    host = urlsplit(url).hostname or ""
    try:
        return Queue(local=ipaddress.ip_address(host).is_private)
    except ValueError:
        return Queue(local=bool(host) and ("." not in host or host.endswith((".local", ".internal"))))
