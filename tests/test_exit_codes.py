"""Every exit code, through a real pytest process, with and without xdist."""

import asyncio
import json
import signal
import sys
import time

import pytest
from standin import ECHO_AGENT, PRICED, numbered_cases, refusal

OK = [{"type": "contains", "params": {"value": "ok"}}]
both_ways = pytest.mark.parametrize("workers", [0, 2])


def suite(project, count=10, **keys):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(count), metrics=OK, **keys)


def failing(*numbers):
    return lambda request: "no" if any(f"question {n}." in request.text for n in numbers) else "ok"


@both_ways
def test_0_even_though_some_runs_failed(project, provider, workers):
    suite(project, min_pass_rate=0.8)
    provider.answer = failing(3, 4)
    assert project.pytest("-n", workers, "--json-report").code == 0
    assert json.loads((project.root / ".report.json").read_text())["exitcode"] == 0
    assert (project.summary()["verdict"], project.summary()["exit_code"]) == ("pass", 0)


@both_ways
def test_1_below_the_pass_rate(project, provider, workers):
    suite(project)
    provider.answer = failing(3)
    assert project.pytest("-n", workers).code == 1
    assert project.summary()["verdict"] == "fail"


@both_ways
def test_1_when_an_ordinary_test_fails(project, provider, workers):
    suite(project)
    project.write("test_it.py", "def test_it():\n    assert False")
    assert project.pytest("-n", workers).code == 1
    assert project.summary()["verdict"] == "pass"


@both_ways
def test_2_and_nothing_runs_when_one_suite_is_invalid(project, provider, workers):
    suite(project)
    project.suite("agent: {prompt: hi}\ncases: [{id: a}]\nrepeets: 2\n", folder="other")
    result = project.pytest("-n", workers, "--budget", "much")
    assert result.code == 2
    assert 'suite.yaml:3: unknown key "repeets"; did you mean "repeats"?' in result.out
    assert '--eval-budget: "much" is not a number' in result.out
    assert not provider.requests
    assert not project.evaluations()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--eval-case", "c11"], 'matches no case; did you mean "c1"'),
        (["--tag", "smoek"], 'did you mean "smoke"'),
        (["--min-pass-rate", "80", "--repeats", "0"], "from 0 to 1"),
        (["--model", "standim"], 'did you mean "standin"'),
        (["--model", "OpenIA:gpt-4o"], 'did you mean "openai"'),
        (["--model", "OpenAI:unheard-of", "--budget", "1"], "is not known, so the budget cannot hold"),
        (["--prompt-file", "absent.txt"], "absent.txt"),
        (["--fail-on-regression"], "need --eval-baseline"),
        (["-n", "1", "--dist", "each"], "--dist each"),
    ],
)
def test_2_for_an_invalid_option(project, provider, args, message):
    project.suite(agent=ECHO_AGENT, models=[PRICED], cases=numbered_cases(2, tags=["smoke"]))
    result = project.pytest(*args)
    assert result.code == 2
    assert message in result.out
    assert not provider.requests


@both_ways
def test_2_and_nothing_spent_after_a_collection_error(project, provider, workers):
    suite(project)
    project.write("test_it.py", "import nothing_of_the_kind")
    assert project.pytest("-n", workers).code == 2
    assert not provider.requests


def test_3_and_nothing_spent_with_a_budget_of_zero(project, provider):
    suite(project, budget_usd=0)
    result = project.pytest()
    assert result.code == 3
    assert "10 skipped" in result.out
    assert not provider.requests
    assert (project.summary()["status"], project.summary()["verdict"]) == ("budget_exhausted", None)


@both_ways
def test_4_when_errors_alone_miss_the_pass_rate(project, provider, workers):
    suite(project, min_pass_rate=0.5)
    provider.answer = lambda request: "ok" if "question 0." in request.text else refusal(400)
    result = project.pytest("-n", workers)
    assert result.code == 4
    assert "1 of 10 scored" in result.out
    assert project.summary()["candidates"][0]["pass_rate"] == 0.1


def test_4_when_a_fixture_breaks_every_run(project, provider):
    project.write(
        "conftest.py", "import pytest\n@pytest.fixture(scope='session')\ndef db():\n    raise OSError('down')"
    )
    suite(project, min_pass_rate=0, fixtures=["db"])
    assert project.pytest().code == 4
    assert "OSError: down" in project.read("report.md")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_4_and_no_more_spending_when_results_cannot_be_written(project, provider):
    project.write(
        "conftest.py",
        "import resource\ndef pytest_runtest_setup():\n    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, -1))",
    )
    suite(project, count=50, parallel=2)
    provider.answer = lambda request: "ok" * (50_000 if "question 5." in request.text else 1)
    result = project.pytest()
    assert result.code == 4
    assert "cannot be written" in result.out
    assert len(provider.requests) < 12
    assert len(project.runs()) >= 5  # and each is whole, or it would not parse
    kept, asked = sum(run["status"] == "passed" for run in project.runs()), len(provider.requests)
    (project.root / "conftest.py").unlink()
    assert project.pytest("--resume", "latest").code == 0
    assert len(provider.requests) - asked == 50 - kept


@both_ways
def test_exitfirst_gives_no_verdict_and_stops_new_runs(project, provider, workers):
    suite(project, count=200, min_pass_rate=0.8, parallel=4)
    provider.answer, provider.latency_s = failing(9), 0.05
    assert project.pytest("-x", "-n", workers).code == 1
    summary = project.summary()
    assert (summary["verdict"], summary["status"], summary["exit_code"]) == (None, "interrupted", 1)
    assert len(provider.requests) < 120


@both_ways
def test_exitfirst_on_the_last_item_cuts_nothing_short(project, provider, workers):
    suite(project, count=2, min_pass_rate=0.5)
    provider.answer = lambda request: asyncio.sleep(1, "no") if "question 1." in request.text else "ok"
    assert project.pytest("-x", "-n", workers).code == 0


def test_5_when_nothing_is_selected(project, provider):
    suite(project)
    assert project.pytest("-k", "nothing").code == 5
    assert not project.evaluations()


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_keeps_the_finished_runs_and_their_cost(project, provider, stop):
    suite(project, count=500, parallel=5)
    project.write("conftest.py", "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)")
    provider.latency_s = 0.1
    with project.start() as process:
        while len(provider.billed) < 20 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        print(process.communicate(timeout=60)[0])
    summary = project.summary()
    assert (process.returncode, summary["status"], summary["verdict"]) == (2, "interrupted", None)
    passed = summary["candidates"][0]["passed"]
    assert passed == sum(run["status"] == "passed" for run in project.runs()) >= 15
    paid = sum(run["spent_usd"] > 0 for run in project.runs())  # a run may be stopped just after its reply
    assert summary["spent_usd"] == pytest.approx(paid * 20e-6)
    assert len(provider.requests) <= paid + summary["lost_calls"]
    provider.latency_s = 0
    assert project.pytest("--resume", "latest").code == 0
    assert project.summary()["spent_usd"] == pytest.approx((500 - passed) * 20e-6)
