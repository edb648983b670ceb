"""Living in someone's pytest: with no suite, and beside other plugins and options."""

import re

import pytest
from standin import ECHO_AGENT, PRICED, numbered_cases


@pytest.mark.parametrize("workers", [0, 1])
def test_with_no_suite_nothing_is_imported_printed_or_written(project, workers):
    project.write("other/suite.yaml", "jobs:\n  build:\n    agent: linux\n")
    project.write(
        "conftest.py",
        """
        import sys

        def pytest_sessionfinish():
            assert not {"pydantic", "litellm", "aiohttp"} & set(sys.modules)
        """,
    )
    project.write("test_it.py", "def test_passes(): pass\ndef test_fails(): assert 0")
    project.env["PYTHONDONTWRITEBYTECODE"] = "1"
    files, args = set(project.root.rglob("*")), ["-q", "--tb=no", "-p", "no:cacheprovider", "-n", workers]
    with_us = project.pytest(*args)
    project.env["PYTEST_ADDOPTS"] = "-p xdist"
    without = project.pytest(*args)
    assert with_us.code == without.code == 1
    assert re.sub(r"[\d.]+s", "", with_us.out) == re.sub(r"[\d.]+s", "", without.out)
    assert set(project.root.rglob("*")) == files


def test_a_conftest_keeps_its_own_options(project, provider):
    project.write(
        "evals/conftest.py",
        """
        def pytest_addoption(parser):
            for name in ("--model", "--tag", "--count"):
                parser.addoption(name)
        """,
    )
    project.write(
        "evals/test_it.py", "def test_it(pytestconfig): assert pytestconfig.getoption('model') == 'theirs'"
    )
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(2))
    assert project.pytest("evals", "--model", "theirs", "--tag", "x", "--count", 3, "--case", "c1").code == 0
    assert len(provider.requests) == 1


def test_a_prompt_file_is_not_taken_for_a_test_path(project, provider):
    project.write("tests/conftest.py", "def pytest_addoption(parser): parser.addoption('--theirs')")
    project.write("prompts/short.txt", "Be short.")
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(1))
    assert project.pytest("--prompt-file", "prompts/short.txt", "--theirs=1").code == 0
    assert {request.body["messages"][0]["content"] for request in provider.requests} == {
        "Answer.",
        "Be short.",
    }


@pytest.mark.parametrize("workers", [0, 2])
def test_beside_the_popular_plugins(project, provider, workers):
    project.write("test_it.py", "import asyncio\nasync def test_it():\n    await asyncio.sleep(0)")
    metrics = [{"type": "not_contains", "params": {"value": "question 3."}}]
    project.suite(
        agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(10), metrics=metrics, min_pass_rate=0.9
    )
    provider.answer = provider.once_in_flight(20, lambda request: request.body["messages"][-1]["content"])
    plugins = [
        f"-p{name}"
        for name in ("asyncio", "anyio", "repeat", "rerunfailures", "timeout", "randomly", "pytest_cov")
    ]
    options = "--asyncio-mode=auto --count 2 --reruns 2 --timeout 100 --cov=evals"
    result = project.pytest(*plugins, *options.split(), "-n", workers)
    assert result.code == 0
    assert not re.search("Unclosed|Event loop is closed|Traceback", result.out)
    # A rerun shows the same run again: trying until it passes would flatter the pass rate.
    assert len(provider.requests) == provider.peak == 20
    assert project.summary()["candidates"][0]["pass_rate"] == 0.9


def test_pytest_timeout_limits_each_run_and_not_the_wait_for_it(project):
    project.write("evals/demo/agent.py", "import asyncio\nasync def nap(s):\n    await asyncio.sleep(s)")
    cases = [{"id": id, "input": {"s": s}} for id, s in [("quick", 0), ("stuck", 1000), ("stuck-too", 1000)]]
    project.suite(agent={"python": "agent:nap"}, cases=cases)
    assert project.pytest("-p", "timeout", "--timeout", 2).code == 1
    assert [run["failure"] and run["failure"]["code"] for run in project.runs()] == [
        None,
        "timeout",
        "timeout",
    ]
