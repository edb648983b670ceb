"""Evaluations under xdist: every mode, other machines, and workers that die."""

from collections import Counter

import pytest
from standin import ECHO_AGENT, PRICED, numbered_cases

TESTS = """
    import pytest

    @pytest.mark.xdist_group("together")
    @pytest.mark.parametrize("n", range(10))
    def test_ordinary(n):
        assert n >= 0
"""


def asked(provider):
    return Counter(request.body["messages"][-1]["content"] for request in provider.requests)


@pytest.mark.parametrize("mode", ["load", "loadscope", "loadfile", "loadgroup", "worksteal"])
def test_every_run_is_made_once_and_they_overlap_beside_ordinary_tests(project, provider, mode):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(150))
    project.write("a_test.py", TESTS)
    project.write("z_test.py", TESTS)
    provider.answer = provider.once_in_flight(100, lambda request: "ok")
    result = project.pytest("-n", 2, "--dist", mode)
    assert result.code == 0
    assert "170 passed" in result.out
    assert provider.peak == 100  # the workers together
    assert set(asked(provider).values()) == {1}
    assert len(project.evaluations()) == 1


def test_serial_and_parallel_results_are_the_same(project, provider):
    metrics = [{"type": "contains", "params": {"value": "1"}}]
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(20), metrics=metrics, repeats=2)
    provider.answer = lambda request: request.body["messages"][-1]["content"]
    tables = []
    for workers in (0, 2):
        assert project.pytest("-n", workers).code == 1
        tables.append([row | {"duration_s": None} for row in project.rows()])
    assert tables[0] == tables[1]
    assert len(tables[0]) == 40


def test_more_workers_than_runs(project, provider):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(1))
    assert project.pytest("-n", 2).code == 0
    assert len(provider.requests) == 1


def test_workers_on_other_machines_need_no_results_folder(project, provider, socket_worker):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(30))
    provider.answer = lambda request: "ok " * 100_000  # large enough that a send is not one packet
    assert project.pytest("--dist", "load", "--tx", socket_worker(), "--tx", socket_worker()).code == 0
    assert len(project.runs()) == len(provider.requests) == 30
    assert not any((root / "evals/demo/results").exists() for root in socket_worker.roots)


@pytest.mark.parametrize(("ordinary", "remote"), [(False, False), (True, False), (True, True)])
def test_a_dead_worker_loses_only_its_runs_in_flight(project, socket_worker, ordinary, remote):
    project.write(
        "evals/demo/agent.py",
        """
        import asyncio, os

        async def answer(text):
            with open(os.environ["STARTED"], "a") as file:
                file.write(text + "\\n")
            await asyncio.sleep(0.05)
            if text == "question 30.":
                os._exit(1)
            return "ok"
        """,
    )
    project.suite(agent={"python": "agent:answer"}, cases=numbered_cases(100), parallel=6)
    if ordinary:
        project.write("test_more.py", TESTS)
    project.env["STARTED"] = str(project.root / "started.txt")
    workers = ["--dist", "load", "--tx", socket_worker(), "--tx", socket_worker()] if remote else ["-n", 2]
    result = project.pytest(*workers)
    assert result.code == 4
    statuses = Counter(run["status"] for run in project.runs())
    assert statuses["passed"] + statuses["error"] == 100
    assert 1 <= statuses["error"] <= 6
    assert f"{statuses['passed'] + 10 * ordinary} passed" in result.out.splitlines()[-1]
    assert project.by_case()["c30"]["errors"][0]["source"] == "worker"
    assert set(Counter((project.root / "started.txt").read_text().splitlines()).values()) == {1}


def test_no_worker_waits_behind_anothers_queue(project):
    code = """
        import asyncio, os

        async def agent(text):
            print(os.getpid(), file=open("started.txt", "a"), flush=True)
            await asyncio.sleep(0.1)
    """
    project.write("evals/demo/agent.py", code)
    project.suite(agent={"python": "agent:agent"}, cases=numbered_cases(200), parallel=10)
    assert project.pytest("-n", 2).code == 0
    first_half = Counter((project.root / "started.txt").read_text().split()[:100])
    assert max(first_half.values()) < 85
