"""The collector that turns a suite file into items."""

import types
from collections.abc import Iterable

import pytest

from pytest_agenteval.garbage import building_for_good


class SuiteFile(pytest.Module):
    """A Module, because only a Function under a Module gets fixtures."""

    def _getobj(self) -> types.ModuleType:
        return types.ModuleType(self.path.stem)

    @building_for_good()
    def collect(self) -> Iterable[pytest.Item]:
        # pytest also makes collectors for the neighbours of the files that it was asked for, and drops them.
        from pytest_agenteval.session.selection import selection_of

        self.add_marker("agenteval")
        return selection_of(self.config).collect(self)
