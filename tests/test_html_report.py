"""report.html, written by a real pytest process and read in Chromium."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright
from project import Project
from standin import Provider, Reply, refusal

import pytest_agenteval

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    # Module scope: while Playwright is open, its event loop keeps asyncio.run from working in this thread.
    path = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def view(browser):
    """Opens a project's latest report. A script error or a request for any other file fails the test."""
    pages, faults = [], []

    def open_report(project, address="", **options):
        page = browser.new_page(**options)
        url = (project.latest() / "report.html").as_uri()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.set_default_timeout(10_000)
        page.goto(url + address)
        pages.append(page)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert faults == []


def cells(table):
    return table.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def listed_cases(page):
    return page.locator(".grid tbody th").evaluate_all("cells => cells.map(cell => cell.firstChild.data)")


def open_run(page, name):
    page.locator(".grid").get_by_role("link", name=name).click()
    expect(page.get_by_role("dialog")).to_be_visible()
    return page.get_by_role("dialog")


def open_folds(within):
    for summary in within.locator("summary").all():
        summary.click()


SHOP_AGENT = """
    from pytest_agenteval import Agent

    def find_order(order: str) -> dict:
        "Finds an order."
        return {"number": 12345678901234567891, "state": "shipped"}

    agent = Agent(system_prompt="Sort the message.", prompt="{message}", tools=[find_order])
"""
INTENTS = {"anna": "refund", "piotr": "refund", "maria": "delivery", "olga": "delivery"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Two models, four cases, two repeats. All passed in the baseline, and `large` still does.

    `small` passes anna, fails piotr, passes maria once, and meets a provider's error on olga.
    """
    project, provider = Project(tmp_path_factory.mktemp("shop")), Provider()
    project.env |= {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "sk-openai-test-key"}
    asked, spoilt = Counter(), False

    def answer(request):
        if request.model == "judge":
            curt = "go away" in request.text
            return json.dumps({"reason": "It is curt." if curt else "It is kind.", "score": int(not curt)})
        who = next(name for name in INTENTS if name in request.text)
        bad = spoilt and request.model == "small"
        if bad and who == "olga":
            return refusal(400, "No, said the key sk-openai-test-key")
        if request.step == 0:
            return Reply(calls=[("find_order", {"order": who})])
        asked[request.model, who] += 1
        if bad and who == "piotr":
            return json.dumps({"intent": "delivery", "reply": "Now go away please"})
        wrong = bad and who == "maria" and asked["small", who] % 2
        return json.dumps({"intent": "refund" if wrong else INTENTS[who], "reply": "Now sit down please"})

    def model(name, usd):
        pricing = {"input_per_million": usd, "output_per_million": usd}
        return {"provider": "OpenAI", "model": name, "pricing": pricing}

    provider.answer, provider.latency_s = answer, 0.02
    project.write("evals/demo/agent.py", SHOP_AGENT)
    project.suite(
        agent={"python": "agent:agent"},
        models=[model("large", 1000), model("small", 100)],
        judge=model("judge", 1),
        repeats=2,
        min_pass_rate=0.75,
        metrics=[
            {"name": "intent", "type": "classification", "params": {"path": "intent"}},
            {
                "name": "manners",
                "type": "llm_judge",
                "params": {"criteria": [{"name": "kindness", "description": "The reply is kind"}]},
                "pass_threshold": {"min": 1},
            },
        ],
        cases=[
            {
                "id": who,
                "tags": [f"about-{intent}"],
                "input": {"message": f"Hello, this is {who}"},
                "expected": {"output": {"intent": intent}},
            }
            for who, intent in INTENTS.items()
        ],
    )
    try:
        assert project.pytest("evals", "--eval-note", "before").code == 0
        spoilt = True
        assert project.pytest("evals", "--eval-baseline", "latest").code == 1
    finally:
        provider.close()
    return project


def test_the_verdict_comes_first_and_then_the_candidates(shop, view):
    page = view(shop)
    assert page.title() == "demo: FAIL"
    assert page.locator("h2").all_inner_texts()[:2] == ["Fail", "Candidates"]
    expect(page.locator(".verdict")).to_contain_text("small/default passed 3 of 8 runs")
    # Wilson's intervals for 1 and 0.375 at n = 4; two calls of 15 tokens at $1000 a million.
    large, small = cells(region(page, "Candidates"))
    assert large == ["1large/default", "100%", "", "51% – 100%", "8", "0", "0", "0%", "$0.03"]
    assert small[:7] == ["2small/default", "37.5%", "", "9.2% – 78.1%", "3", "3", "2"]
    assert "sk-openai-test-key" not in shop.read("report.html")


def test_charts_place_the_better_and_dearer_candidate_higher_and_further_right(shop, view):
    page = view(shop)
    large, small = (
        each.bounding_box() for each in page.get_by_role("img", name="against cost").locator("circle").all()
    )
    assert large["x"] > small["x"]
    assert large["y"] < small["y"]
    assert page.get_by_role("img", name="over the history").locator("circle").count() == 4
    page.get_by_text("History as a table").click()
    expect(region(page, "History")).to_be_visible()
    history = {(row[1], row[2], row[-1]) for row in cells(region(page, "History"))}
    assert {("small/default", "100%", "before"), ("small/default", "37.5%", "")} < history


def test_the_baseline_diff_leads_to_a_run_that_regressed(shop, view):
    page = view(shop)
    card = page.locator("#baseline .card", has_text="small/default")
    expect(card).to_contain_text("inconclusive")
    assert card.locator("dt").all_inner_texts() == ["▼ Regressed (2)", "Not scored on one side (1)"]
    assert card.get_by_role("link").all_inner_texts()[2] == "olga"
    card.get_by_text("Metrics, before → after").click()
    expect(card.get_by_role("row", name="intent (rate)")).to_contain_text("100% → 50%")
    card.get_by_role("link", name="maria").click()
    expect(page.locator(".headings")).to_contain_text("failedsmall/default")


def test_failures_errors_and_flaky_cases_are_told_apart(shop, view):
    page = view(shop)
    failures, errors, flaky = page.locator("#problems .card").all()
    assert failures.locator(".badge").all_inner_texts() == ["✕ 3 runs", "✕ 2 runs"]
    expect(failures.locator(".list > li", has_text="manners must be")).to_contain_text("It is curt.")
    expect(errors).to_contain_text(re.compile("2 runs.*No, said the key.*olga"))
    assert flaky.get_by_role("link").all_inner_texts() == ["maria"]
    failures.get_by_role("link", name="In the grid").last.click()
    assert listed_cases(page) == ["piotr"]


def test_each_candidate_has_its_confusion_matrix(shop, view):
    page = view(shop)
    assert cells(page.locator(".matrix")) == [["delivery", "4", ""], ["refund", "", "4"]]
    page.get_by_label("Matrix of intent").select_option(label="small/default")
    assert cells(page.locator(".matrix")) == [["delivery", "1", "1"], ["refund", "2", "2"]]
    assert cells(region(page, "Most confused"))[0] == ["refund", "delivery", "2 of 4"]


def test_filters_and_search_narrow_the_grid(shop, view):
    page = view(shop)
    marks = cells(page.locator(".grid"))
    assert [row[2][:2] for row in marks if "maria" not in row[0]] == ["✓✓", "✕✕", "!!"]
    for label, wanted in {
        "Failed": ["piotr", "maria"],
        "Errors": ["olga"],
        "Flaky": ["maria"],
        "Candidates disagree": ["piotr", "maria"],
        "Regressed": ["piotr", "maria"],
        "Not passed": ["piotr", "maria", "olga"],
    }.items():
        page.get_by_label("Status").select_option(label=label)
        assert listed_cases(page) == wanted, label
    page.get_by_label("Tag").select_option("about-delivery")
    assert listed_cases(page) == ["maria", "olga"]
    expect(page.get_by_role("status")).to_contain_text("3 of 16 runs")
    page.reload()
    for words, wanted in {"CURT piotr": ["piotr"], "this is anna": ["anna"], "(nothing": []}.items():
        page.get_by_label("Search").fill(words)
        assert listed_cases(page) == wanted


def test_a_run_is_a_timeline_with_the_judges_reasons(shop, view):
    dialog = open_run(view(shop), "piotr · small/default · repeat 1")
    expect(dialog.locator(".row", has_text="missedmanners")).to_contain_text("It is curt.")
    steps = dialog.locator(".row:has(.bar)")
    assert steps.locator("strong").all_inner_texts() == ["Model", "Tool", "Model", "Judge"]
    starts = [bar.bounding_box()["x"] for bar in steps.locator(".bar").all()]
    assert starts[0] < starts[2] < starts[3]
    expect(steps.nth(1)).to_contain_text("12345678901234567891")
    open_folds(dialog)
    expect(steps.first).to_contain_text("Sort the message.")


def test_two_runs_side_by_side_have_only_their_differences_marked(shop, view):
    page = view(shop)
    dialog = open_run(page, "piotr · large/default · repeat 1")
    dialog.get_by_label("Compare with").select_option(label="✕ small/default · repeat 1")
    expect(dialog).to_have_class("pair")
    outcome = dialog.locator(".row").first
    assert outcome.locator("del").all_inner_texts() == ["refund", "sit down"]
    assert outcome.locator("ins").all_inner_texts() == ["delivery", "go away"]
    assert dialog.locator(".row", has_text="Arguments").locator("ins, del").count() == 0

    shared = view(shop, "#" + page.url.partition("#")[2])
    assert shared.locator(".headings strong").all_inner_texts() == ["large/default", "small/default"]
    page.go_back()
    expect(dialog).to_be_hidden()


def test_steps_that_one_run_lacks_are_said_to_be_missing(shop, view):
    dialog = open_run(view(shop), "olga · large/default · repeat 1")
    dialog.get_by_label("Compare with").select_option(label="! small/default · repeat 1")
    expect(dialog.locator(".row", has_text="Arguments")).to_contain_text("not in this run")


def test_the_keyboard_reaches_a_run_and_comes_back(shop, view):
    page = view(shop)
    for key in ["/", *["Tab"] * 4, "ArrowDown", "ArrowRight", "ArrowRight"]:
        page.keyboard.press(key)
    mark = page.locator(".grid a:focus")
    name = mark.get_attribute("aria-label")
    assert name == "piotr · small/default · repeat 1: failed"
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="piotr")).to_be_visible()
    page.keyboard.press("Escape")
    expect(mark).to_have_attribute("aria-label", name)
    expect(page).not_to_have_url(re.compile("#run="))
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.locator(".headings")).to_contain_text("repeat 2")


def test_the_theme_follows_the_system_until_one_is_chosen(shop, view):
    def is_dark(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    page = view(shop, color_scheme="dark")
    assert is_dark(page)
    page.get_by_label("Theme").select_option("light")
    assert not is_dark(page)


def test_nothing_spills_out_of_a_narrow_window(shop, view):
    page = view(shop, viewport={"width": 360, "height": 700})
    open_folds(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    dialog = open_run(page, "piotr · large/default · repeat 1")
    dialog.get_by_label("Compare with").select_option(index=2)
    expect(dialog).to_have_class("pair")
    assert dialog.locator(".body").evaluate("body => body.scrollWidth <= body.clientWidth")


def test_without_scripts_the_verdict_still_shows(shop, view):
    page = view(shop, java_script_enabled=False)
    expect(page.locator("main")).to_contain_text(re.compile(r"demo: FAIL\s+small/default passed 3 of 8"))


def test_the_page_may_not_reach_the_network(shop, browser, provider):
    with browser.new_page() as page:
        page.goto((shop.latest() / "report.html").as_uri())
        attempts = """url => Promise.allSettled([
            fetch(url, {mode: "no-cors"}),
            new Promise((onload, onerror) => Object.assign(new Image(), {onload, onerror, src: url})),
        ])"""
        page.evaluate(attempts, provider.url)
    assert provider.requests == []


MARKUP = "</script><!--<script><img src=x onerror=\"document.title='run'\"> &amp; $style \\< \u2028 🙂"


def test_any_text_stays_text(project, view):
    project.env["LC_ALL"] = "C"
    project.write(
        "evals/demo/agent.py",
        """
        def agent(text: str):
            print(text)
            if "raise" in text:
                raise ValueError(text)
            return text + " \\ud83d \\x00 \\x1b[31m end"
        """,
    )
    ids = ["constructor", "__proto__", "<img src=x>", "a/b#c?d"]
    cases = [{"id": id, "description": MARKUP, "tags": ["<i>"], "input": {"text": MARKUP}} for id in ids]
    cases[1]["input"] = {"text": f"raise {MARKUP}"}
    metric = {"name": "constructor", "type": "contains", "params": {"value": "<img>"}, "description": MARKUP}
    project.suite(
        name="<img src=x>", description=MARKUP, agent={"python": "agent:agent"}, metrics=[metric], cases=cases
    )
    assert project.pytest("evals", "--eval-note", "</script><img src=x>").code == 1

    page = view(project)
    open_folds(page)
    assert listed_cases(page) == ids
    expect(page.locator("h1")).to_have_text("<img src=x>")
    for id in ids:
        dialog = open_run(page, f"{id} · ")
        open_folds(dialog)
        assert MARKUP in dialog.locator(".body").text_content()
        assert page.locator("img, i").count() == 0
        link = dialog.get_by_role("link", name="JSON").get_attribute("href")
        assert json.loads((project.latest() / link).read_bytes())["case_id"] == id
        page.keyboard.press("Escape")
    assert page.title() == "<img src=x>: FAIL"


def test_a_conversation_reads_turn_by_turn(project, view):
    project.write("evals/demo/agent.py", "def agent(run):\n    return run.messages[-1]['content'].upper()\n")
    project.suite(
        kind="conversation",
        agent={"python": "agent:agent"},
        cases=[{"id": "anna", "user_messages": ["hello", "goodbye"]}],
    )
    assert project.pytest("evals").code == 0
    rows = open_run(view(project), "anna").locator("h3:text('Conversation') + .rows .row").all_text_contents()
    assert rows == ["Ended asdoneafter 2 turns", "Userhello", "AgentHELLO", "Usergoodbye", "AgentGOODBYE"]


def test_a_recorded_run_shows_its_messages(project, view):
    messages = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": "hi"}]
    project.write("evals/demo/runs.jsonl", json.dumps({"case_id": "anna", "messages": messages}))
    project.suite(agent={"recorded": "runs.jsonl"}, cases=[{"id": "anna"}])
    assert project.pytest("evals").code == 0
    expect(open_run(view(project), "anna")).to_contain_text("ConversationUserhelloAgenthi")


def test_77_labels_start_with_the_most_confused(project, view):
    labels = [f"label_{n:02}" for n in range(77)]
    answers = [(label, label) for label in labels] + [("label_70", "label_05")] * 3 + [("label_01", "what?")]
    project.write("evals/demo/agent.py", "async def agent(say: str):\n    return say\n")
    project.suite(
        agent={"python": "agent:agent"},
        metrics=[{"name": "intent", "type": "classification", "params": {"labels": labels}}],
        cases=[
            {"id": f"case-{n}", "input": {"say": said}, "expected": {"output": wanted}}
            for n, (wanted, said) in enumerate(answers)
        ],
    )
    assert project.pytest("evals").code == 1
    page = view(project)
    assert cells(region(page, "Most confused")) == [
        ["label_70", "label_05", "3 of 4"],
        ["label_01", "(other)", "1 of 2"],
    ]
    assert cells(page.locator(".matrix")) == [
        ["label_70", "1", "3", "", ""],
        ["label_05", "", "1", "", ""],
        ["label_01", "", "", "1", "1"],
    ]
    page.get_by_text("All 77 labels").click()
    expect(page.locator(".matrix.dense tbody td")).to_have_count(77 * 78)
    assert cells(page.locator(".matrix.dense"))[70][1 + 5] == "3"

    assert len(listed_cases(page)) == 50
    page.locator("#runs").get_by_role("button", name="Show 31 more").click()
    assert len(listed_cases(page)) == 81


def test_past_20_mb_the_page_holds_only_the_failures_that_fit(project, view):
    project.write(
        "evals/demo/agent.py",
        "async def agent(word: str):\n    return word + ' word' * 300_000\n",
    )
    words = ["right"] * 2 + ["wrong"] * 20
    project.suite(
        agent={"python": "agent:agent"},
        metrics=[{"type": "contains", "params": {"value": "right"}}],
        cases=[{"id": f"case-{n:02}", "input": {"word": word}} for n, word in enumerate(words)],
    )
    assert project.pytest("evals").code == 1
    assert 15_000_000 < (project.latest() / "report.html").stat().st_size < 20_500_000

    page = view(project)
    expect(page.locator("#runs")).to_contain_text("room for 20 MB of traces")
    assert len(listed_cases(page)) == 22
    for id in ("case-00", "case-21"):
        link = open_run(page, id).get_by_role("link", name="runs/").get_attribute("href")
        assert json.loads((project.latest() / link).read_bytes())["case_id"] == id
        page.keyboard.press("Escape")
    outcome = open_run(page, "case-02").locator(".row").first
    outcome.get_by_role("button", name="more characters").click()
    assert outcome.text_content().endswith(" word wordThe run's JSON file has 1,400,005 more characters.")


def test_an_evaluation_cut_short_has_no_verdict_and_lists_the_runs_not_made(project, view):
    project.write("evals/demo/agent.py", "def agent():\n    raise ValueError('broken')\n")
    project.suite(agent={"python": "agent:agent"}, cases=[{"id": f"case-{n}"} for n in range(5)])
    assert project.pytest("evals", "-x").code != 0
    page = view(project)
    expect(page.locator(".verdict")).to_contain_text(re.compile("No verdict.*Runs1 of 5"))
    assert [row[1][0] for row in cells(page.locator(".grid"))] == ["✕", "–", "–", "–", "–"]
    assert cells(region(page, "Candidates"))[0][-1] == "–"  # its cost is unknown, not zero
    expect(open_run(page, "case-4")).to_contain_text("not run")


def longest_common(left, right):
    row = [0] * (len(right) + 1)
    for item in left:
        above = row[:]
        for n, other in enumerate(right):
            row[n + 1] = above[n] + 1 if item == other else max(row[n], above[n + 1])
    return row[-1]


def test_alignment_keeps_every_item_and_pairs_as_many_as_can_be(browser):
    letters = st.lists(st.sampled_from("abc"), max_size=12)
    with browser.new_page() as page:
        page.add_script_tag(path=Path(pytest_agenteval.__file__).parent / "reports/html_page/diff.js")

        @given(letters, letters)
        def check(left, right):
            pairs = page.evaluate("sides => align(...sides)", [left, right])
            assert [a for a, _ in pairs if a] == left
            assert [b for _, b in pairs if b] == right
            assert all(a == b for a, b in pairs if a and b)
            assert sum(a == b for a, b in pairs) == longest_common(left, right)

        check()
