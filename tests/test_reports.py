"""The verdict, and the reports that explain it."""

import gzip
import json
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from standin import Reply, refusal

from pytest_agenteval.reports.text import inline, one_line

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MODEL = {
    "provider": "openai",
    "model": "m",
    "pricing": {"input_per_million": 1000, "output_per_million": 2000},
}
ECHO = {"python": "agent:echo"}


class Page(HTMLParser):
    """Markdown as a reader sees it."""

    def __init__(self, markdown):
        super().__init__()
        self.text, self.tags, self.links = "", set(), []
        self.feed(MARKDOWN.render(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name == "href"]

    def handle_data(self, data):
        self.text += data


def run(project, *args):
    outcome = project.pytest("evals", *args)
    outcome.out = " ".join(outcome.out.split())
    return outcome


def echo_suite(project, passing, failing, **keys):
    project.write("evals/demo/agent.py", "async def echo(say):\n    return say\n")
    says = ["yes"] * passing + ["no"] * failing
    cases = [
        {"id": f"c{n}", "input": {"say": say}, "expected": {"output": "yes"}} for n, say in enumerate(says)
    ]
    project.suite(agent=ECHO, cases=cases, **{"metrics": [{"type": "field_match"}]} | keys)


def model_suite(project, cases, model=MODEL, **keys):
    cases = [{"id": f"c{n}", "input": {"q": f"q{n}"}} for n in range(cases)]
    project.suite(agent={"system_prompt": "Answer.", "prompt": "{q}"}, models=[model], cases=cases, **keys)


def test_tau_bench_gives_its_published_figures(project, public_data):
    trials = json.loads(gzip.decompress((public_data / "tau-bench" / "gpt-4o-airline.json.gz").read_bytes()))
    lines = [
        {
            "case_id": t["task_id"],
            "repeat": t["trial"] + 1,
            "output": {"reward": t["reward"]},
            "messages": t["traj"],
        }
        for t in trials
    ]
    project.write("evals/demo/runs.jsonl", "\n".join(map(json.dumps, lines)))
    project.suite(
        agent={"recorded": "runs.jsonl"},
        cases=[{"id": id, "expected": {"output": {"reward": 1}}} for id in range(50)],
        metrics=[
            {"type": "field_match", "params": {"path": "reward"}},
            {"type": "tool_calls", "aggregate": "sum"},
        ],
        repeats=4,
    )
    assert run(project, "-q", "--tb=no").code == 1
    (candidate,) = project.summary()["candidates"]
    assert (candidate["passed"], candidate["failed"]) == (84, 116)
    assert candidate["pass_all_k"] == pytest.approx(
        {"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}, abs=5e-4
    )
    assert candidate["pass_rate_interval"] == pytest.approx([0.294, 0.558], abs=5e-4)
    assert candidate["metrics"]["tool_calls"]["value"] == 1164
    rewards = [{t["reward"] for t in trials if t["task_id"] == id} for id in range(50)]
    statuses = ["flaky" if len(each) == 2 else "pass" if 1 in each else "fail" for each in rewards]
    assert [row["status"] for row in project.rows("cases.csv")] == statuses
    assert candidate["flaky_rate"] == statuses.count("flaky") / 50


def test_a_rate_that_just_meets_min_pass_rate_passes_and_one_just_under_does_not(project):
    echo_suite(project, 7, 18, min_pass_rate=0.28)  # 0.28 * 25 is more than 7 in binary
    assert run(project).code == 0
    outcome = run(project, "--eval-min-pass-rate=0.2801")
    assert (outcome.code, project.summary()["verdict"]) == (1, "fail")
    assert "FAIL: agent/default passed 7 of 25 runs (28%), below min_pass_rate 0.2801" in outcome.out


def test_a_failing_evaluation_says_what_went_wrong_and_where_to_look(project):
    metrics = [
        {"name": "agrees", "type": "field_match"},
        {"name": "quick", "type": "duration_s", "pass_threshold": {"min": 60}, "required": False},
    ]
    echo_suite(project, 1, 300, metrics=metrics)
    outcome = run(project, "--tb=no", "-rN")
    report = project.read("report.md")
    page = Page(report)
    for text in (outcome.out, page.text):
        assert "300 runs: agrees must be true" in text
        assert "agrees is false, must be true" in text
        assert "quick should be ≥ 60 (a warning)" in text
        assert "deciding nothing: quick" in text
        assert "No model call of the agent was seen" in text
        assert "$0" not in text
    assert f"Report: evals/demo/results/{project.latest().name}/report.md" in outcome.out
    assert 'Input: {"say": "no"}' in page.text
    assert len(report.splitlines()) < 250
    assert page.links
    assert all((project.latest() / link).is_file() for link in page.links)
    rows = project.rows()
    assert [row["case_id"] for row in rows] == [f"c{n}" for n in range(301)]
    assert [
        rows[1][name] for name in ("repeat", "status", "output", "agrees", "agrees.passed", "cost_usd")
    ] == [*("1", "failed", "no", "false", "false", "")]
    assert [(row["candidate"], row["passed"]) for row in project.rows("comparison.csv")] == [
        ("agent/default", "1")
    ]


def test_errors_stay_in_the_denominator_and_are_shown_once(project, provider):
    provider.answer = lambda request: (
        "fine" if '"q0"' in request.text else refusal(400, f"out of order, req_{len(provider.requests):024}")
    )
    model_suite(project, 10)
    outcome = run(project, "--tb=no", "-rN")
    summary = project.summary()
    assert (outcome.code, summary["verdict"], summary["candidates"][0]["pass_rate"]) == (4, None, 0.1)
    assert "only because of errors: 1 of 10 scored" in outcome.out
    assert [group["count"] for group in summary["errors"]] == [9]
    assert outcome.out.count("out of order") == project.read("report.md").count("out of order") == 1


def test_errors_do_not_excuse_a_candidate_that_would_fail_without_them(project, provider):
    provider.answer = lambda request: refusal(400) if '"q0"' in request.text else "no"
    model_suite(project, 3, metrics=[{"type": "contains", "params": {"value": "yes"}}], min_pass_rate=0.5)
    assert (run(project).code, project.summary()["verdict"]) == (1, "fail")


def test_runs_left_unmade_give_no_verdict(project, provider):
    model_suite(project, 20, budget_usd=0.05, min_pass_rate=0)
    outcome = run(project)
    summary = project.summary()
    assert (outcome.code, summary["status"], summary["verdict"]) == (3, "budget_exhausted", None)
    assert "NO VERDICT: The budget of $0.05 stopped" in outcome.out
    statuses = [row["status"] for row in project.rows()]
    assert len(statuses) == 20
    assert statuses.count("not_run") == summary["candidates"][0]["not_run"] > 0


def test_an_unknown_cost_is_never_shown_as_nothing(project, provider):
    provider.answer = lambda request: Reply("ok", tokens=None)
    model_suite(project, 2)
    outcome = run(project)
    assert (project.summary()["spent_usd"], project.summary()["unpriced_calls"]) == (None, 2)
    assert "The cost of 2 model calls is unknown" in outcome.out
    assert "$0" not in outcome.out + project.read("report.md")

    provider.answer = lambda request: Reply("ok", tokens=(10, 5) if '"q0"' in request.text else None)
    outcome = run(project)
    assert "Spent at least $0.02" in outcome.out
    assert "$0.02 (over 1 of 2)" in outcome.out


def test_identical_agents_never_pass_under_different_names(project):
    echo_suite(project, 2, 0, models=[MODEL, MODEL | {"model": "n"}])
    outcome = run(project)
    assert (outcome.code, project.summary()["verdict"], project.summary()["ranking"]) == (4, None, None)
    assert "the same agent ran under another name" in outcome.out


HOSTILE = [
    '=HYPERLINK("http://localhost", "x")',
    " @SUM(1)",
    "-5",
    -5,
    "<script>alert(1)</script> <img src=x> ![i](x) [l](x) &amp;",
    "a | b \\| c\n```\n# heading",
    "zażółć 🙂 \ud83d \u2028 \x00 \x1b[31m \u202e",
    "y" * 5000,
]


def test_hostile_text_stays_text_in_every_report_even_in_an_ascii_locale(project):
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    project.write(
        "evals/demo/agent.py",
        f"""
        from pytest_agenteval import Score, metric

        async def echo(n: int):
            return {[*HOSTILE, "z"]!a}[n] * (5_000_000 if n == {len(HOSTILE)} else 1)

        @metric
        def check(run) -> bool:
            return Score(False, reason=str(run.output), details={{"saw": run.output}})
        """,
    )
    cases = [{"id": f"=c|<b>{n}", "input": {"n": n}} for n in range(len(HOSTILE) + 1)]
    project.suite(agent=ECHO, cases=cases, metrics=[{"type": "agent:check"}], description="<u>é</u>")
    outcome = project.pytest("evals", "--eval-note=<i>\x1b[2J")
    assert outcome.code == 1
    assert not {"\x1b", "\x00", "\u202e"} & set(outcome.out)

    assert (project.latest() / "results.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    *outputs, huge = (row["output"] for row in project.rows())
    spelt_out = "zażółć 🙂 \\ud83d \\u2028 \\x00 \\x1b[31m \\u202e"
    assert outputs == [f"'{HOSTILE[0]}", f"'{HOSTILE[1]}", "-5", "-5", *HOSTILE[4:6], spelt_out, HOSTILE[7]]
    assert 30_000 < len(huge) < 32_767
    details = [row["details"] for row in project.rows("metrics.csv") if row["metric"] == "check"]
    assert json.loads(details[7]) == {"saw": HOSTILE[7]}
    for name in ("results.csv", "metrics.csv", "cases.csv"):
        assert not [
            cell for row in project.rows(name) for cell in row.values() if cell.startswith(("=", "@"))
        ]

    page = Page(project.read("report.md"))
    assert not page.tags & {"script", "img", "code", "b", "u", "i"}
    assert all(link.startswith("runs/") for link in page.links)
    assert HOSTILE[4] in page.text
    assert "a | b \\| c ``` # heading" in page.text
    assert project.agenteval("history", "evals/demo").code == 0


@given(st.text("ab1 .)_*`[](<>|\\&#;!~-+=$\né", min_size=1).filter(str.strip))
def test_any_text_reads_the_same_once_markdown_is_rendered(text):
    shown = inline(text)
    for markdown in (shown, f"# {shown}", f"- {shown}", f"| {shown} |\n| --- |"):
        page = Page(markdown)
        assert page.text.strip() == one_line(text).strip()
        assert page.tags <= {"p", "h1", "ul", "li", "table", "thead", "tr", "th"}


def test_a_failed_conversation_shows_its_end_and_last_turns_and_links_its_transcript(project, provider):
    def answer(request):
        last = request.body["messages"][-1]
        if last["content"] == "Is it in stock?":
            return Reply(calls=[("stock", {"sku": "MUG"})])
        return "We have <b>none</b>.\n# Sorry" if last["role"] == "tool" else "Hello."

    provider.answer = answer
    tool = {"name": "stock", "description": "Stock", "behaviour": [{"returns": "sold out"}]}
    project.suite(
        kind="conversation",
        agent={"system_prompt": "Sell.", "tools": [tool]},
        models=[MODEL],
        cases=[{"id": "mug", "user_messages": ["Hi", "Is it in stock?"]}],
        metrics=[{"type": "contains", "params": {"value": "ordered"}}],
    )
    assert run(project).code == 1
    report = Page(project.read("report.md"))
    assert "Ended as done after 2 turns" in report.text
    assert "User: Is it in stock?" in report.text
    (link,) = (link for link in report.links if link.startswith("transcripts/"))
    transcript = Page(project.read(link))
    order = [
        "Turn 1",
        "Hi",
        "Hello.",
        "Turn 2",
        'stock {"sku": "MUG"} → sold out',
        "We have <b>none</b>.",
        "# Sorry",
    ]
    assert sorted(order, key=transcript.text.index) == order
    assert (project.latest() / "transcripts" / transcript.links[0]).is_file()


def test_a_reply_that_was_lost_is_reported_beside_the_total(project, provider):
    def answer(request):
        if len(provider.requests) == 1:
            request.raw.transport.abort()
        return "ok"

    provider.answer = answer
    model_suite(project, 1)
    outcome = run(project)
    assert (outcome.code, project.summary()["lost_calls"]) == (0, 1)
    assert "Spent at least $0.02" in outcome.out
    assert "1 model call got no whole reply" in project.read("report.md")


def test_replayed_runs_get_a_diff_but_no_test(project, provider):
    model_suite(project, 8, min_pass_rate=0)
    run(project)
    model_suite(project, 8, min_pass_rate=0, metrics=[{"type": "contains", "params": {"value": "never"}}])
    outcome = run(project, "--eval-replay=latest", "--eval-baseline=latest", "--eval-max-drop=0.5")
    (diff,) = project.summary()["baseline"]["candidates"]
    assert (outcome.code, diff["after"], diff["p_value"], diff["verdict"]) == (1, 0, None, None)
    assert "What it takes to pass has changed since the baseline: contains" in outcome.out


def test_any_object_and_any_id_is_written_in_an_ascii_locale_without_links(project):
    project.write(
        "evals/demo/agent.py",
        """
        import datetime, os, pydantic

        def no_links(*args, **kwargs):
            raise OSError("not supported")

        os.symlink = no_links

        class Model(pydantic.BaseModel):
            day: datetime.date = datetime.date(2026, 3, 1)

        def answer(n, messages):
            cycle = []
            cycle.append(cycle)
            return [datetime.datetime(2026, 3, 1), b"\\\\xff", {1}, Model(), cycle, "ż", None][n]
        """,
    )
    ids = ["Soup", "soup", "a/b", "../x", "a:b", "CON", "x" * 300]
    cases = [{"id": id, "input": {"n": n}, "user_messages": ["Hi"]} for n, id in enumerate(ids)]
    project.suite(kind="conversation", agent={"python": "agent:answer"}, cases=cases)
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.pytest().code == project.pytest("--eval-baseline=latest", "--eval-max-drop=0").code == 0
    folder = project.evaluations()[-1]
    assert [len(list((folder / name).iterdir())) for name in ("runs", "transcripts")] == [7, 7]
    assert {"report.md", "report.html", "metrics.csv"} <= {path.name for path in folder.iterdir()}
    assert "2026-03-01T00:00:00" in (folder / "results.csv").read_text(encoding="utf-8")
