"""An xdist scheduler that deals out all runs first, and then leaves ordinary tests to the usual one.

xdist's schedulers hand out items a few at a time and may take them back. A worker can keep many runs in
flight only if it knows early, and for certain, which are its own.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import execnet

from pytest_agenteval.workers.calls import SHARE
from pytest_agenteval.workers.link import CHANNEL


def take_over(session: Any, is_run: Callable[[str], bool], may_begin: Callable[[bool], bool]) -> None:
    """Schedule xdist's `session` from now on. Only after collection is it known that there are suites."""
    if isinstance(session.sched, RunsFirst):
        return
    session.sched, replace = RunsFirst(session, is_run, may_begin), session._clone_node

    def replace_if_reachable(node: Any) -> None:
        # xdist would end the session over a machine that is gone, though the others can do its share.
        try:
            replace(node)
        except (OSError, EOFError, execnet.HostNotFound) as error:
            session.report_line(f"{node.gateway.spec} cannot be reached again ({error}); going on without it")

    session._clone_node = replace_if_reachable


class _OrdinaryView:
    """A worker as the usual scheduler sees it, which numbers the ordinary tests alone."""

    def __init__(self, node: Any, ordinary: list[int]) -> None:
        self.node = node
        self._ordinary = ordinary

    def __getattr__(self, name: str) -> Any:
        return getattr(self.node, name)

    def send_runtest_some(self, indices: Sequence[int]) -> None:
        self.node.send_runtest_some([self._ordinary[index] for index in indices])

    def send_steal(self, indices: Sequence[int]) -> None:
        self.node.send_steal([self._ordinary[index] for index in indices])


class RunsFirst:
    def __init__(
        self, session: Any, is_run: Callable[[str], bool], may_begin: Callable[[bool], bool]
    ) -> None:
        """`session` is xdist's. `may_begin` is told whether all workers collected the same items."""
        self._usual = session.config.hook.pytest_xdist_make_scheduler(config=session.config, log=session.log)
        self._workers = len(session.nodemanager.specs)
        self._is_run, self._may_begin = is_run, may_begin
        self._shares: dict[Any, set[int]] = {node: set() for node in session.sched.nodes}
        self._collected: dict[
            Any, tuple[Any, ...]
        ] = {}  # what the usual scheduler is to be told of each node
        self._views: dict[Any, _OrdinaryView] = {}
        self._ids: list[str] = []
        self._groups: Sequence[str | None] = ()
        self._ordinary: list[int] = []
        self._positions: dict[int, int] = {}
        self._undealt: list[int] = []
        self._alike = True
        self._begun = self._handed_over = False

    @property
    def nodes(self) -> list[Any]:
        return list(self._shares)

    @property
    def collection_is_completed(self) -> bool:
        return self._begun or len(self._collected) >= self._workers

    @property
    def tests_finished(self) -> bool:
        return self._begun and self._runs_are_out() and (not self._ordinary or self._usual.tests_finished)

    @property
    def has_pending(self) -> bool:
        return self._begun and bool(self._undealt or any(self._shares.values()) or self._usual.has_pending)

    def add_node(self, node: Any) -> None:
        self._shares[node] = set()

    def add_node_collection(
        self, node: Any, ids: Sequence[str], groups: Sequence[str | None] | None = None
    ) -> None:
        if not self._ids:
            self._ids, self._groups = list(ids), groups or ()
            for index, id in enumerate(ids):
                (self._undealt if self._is_run(id) else self._ordinary).append(index)
            self._positions = {index: position for position, index in enumerate(self._ordinary)}
        if list(ids) != self._ids:
            self._alike = False
            node.shutdown()
        ordinary = [self._ids[index] for index in self._ordinary]
        self._collected[node] = (
            (ordinary, [groups[index] for index in self._ordinary]) if groups and self._alike else (ordinary,)
        )

    def schedule(self) -> None:
        if not self._begun:
            self._begun = True
            if not self._may_begin(self._alike):
                self._undealt, self._ordinary = [], []
        self._deal()
        self._move_on()

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        if item_index in self._positions:
            self._usual.mark_test_complete(self._views[node], self._positions[item_index], duration)
        else:
            self._shares[node].discard(item_index)
            self._move_on()

    def mark_test_pending(self, item: str) -> None:
        self._usual.mark_test_pending(item)

    def remove_pending_tests_from_node(self, node: Any, indices: Sequence[int]) -> None:
        self._usual.remove_pending_tests_from_node(
            self._views[node], [self._positions[index] for index in indices]
        )

    def remove_node(self, node: Any) -> str | None:
        """Its unreported items go to others. The desk answers for those whose runs were made or in flight."""
        self._undealt += sorted(self._shares.pop(node))
        self._collected.pop(node, None)
        if self._begun:
            self._deal()
        view = self._views.pop(node, None)
        crashed: str | None = self._usual.remove_node(view) if view in self._usual.nodes else None
        return crashed

    def _deal(self) -> None:
        """A case's runs stay together, so that candidates have had the same cases whenever the money ends."""
        nodes = [node for node in self._collected if not node.shutting_down]
        if not nodes or not self._undealt:
            return
        turns = itertools.cycle(nodes)
        # With few cases, keeping them whole would leave workers idle.
        whole = len({self._ids[index].rpartition("[")[0] for index in self._undealt}) >= 4 * len(nodes)
        owners: dict[str, Any] = {}
        dealt: dict[Any, list[int]] = {node: [] for node in nodes}
        for index in self._undealt:
            id = self._ids[index]
            unit = (self._groups[index] if self._groups else None) or (id.rpartition("[")[0] if whole else id)
            dealt[owners.get(unit) or owners.setdefault(unit, next(turns))].append(index)
        self._undealt = []
        for node, indices in dealt.items():
            self._shares[node].update(indices)
            node.workerinput[CHANNEL].send((SHARE, indices))
            node.send_runtest_some(indices)

    def _runs_are_out(self) -> bool:
        # A worker holds back its last item until it hears what comes next.
        return not self._undealt and all(len(share) <= 1 for share in self._shares.values())

    def _move_on(self) -> None:
        if not self._ordinary:
            for node in self._collected:
                if len(self._shares[node]) == 1 and not node.shutting_down:
                    node.shutdown()
        elif self._handed_over or self._runs_are_out():
            newcomers = [node for node in self._collected if node not in self._views]
            if not self._handed_over:
                self._usual.numnodes = len(newcomers)  # it would wait for a dead worker's replacement
                self._handed_over = bool(newcomers)
            for node in newcomers:
                self._views[node] = _OrdinaryView(node, self._ordinary)
                self._usual.add_node(self._views[node])
                self._usual.add_node_collection(self._views[node], *self._collected[node])
            if newcomers and self._usual.collection_is_completed:
                self._usual.schedule()
