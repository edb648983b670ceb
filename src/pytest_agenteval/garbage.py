"""Keeps Python's cycle collector from searching, again and again, what lives as long as the session."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# At the usual 700, nearly all that a run in flight holds outlives two searches and is due for a full one.
ALLOCATIONS_BETWEEN_SEARCHES = 20_000


@contextmanager
def building_for_good() -> Iterator[None]:
    """For imports, cases and items. What exists after the block is never searched."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_on:
            gc.enable()


@contextmanager
def searching_seldom() -> Iterator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], ALLOCATIONS_BETWEEN_SEARCHES))
    try:
        yield
    finally:
        gc.set_threshold(*usual)
