"""Sets environment variables for a while."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def patch_environment(values: dict[str, str]) -> Iterator[None]:
    """Unlike `mock.patch.dict`, it puts back these alone: fixtures may change others in the meantime."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
