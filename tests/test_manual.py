"""The manual's examples run as they stand, and its reference matches the code."""

import json
import re
import shlex
from pathlib import Path

import pytest
from standin import Reply

from pytest_agenteval.cli import main
from pytest_agenteval.plugin import OPTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The guide has a test of its own, and the frameworks' pages are run by test_frameworks.py.
WITH_SUITES = [
    page
    for page in PAGES
    if re.search(r"# evals/\w+/suite.yaml", page.read_text(encoding="utf-8"))
    and page.name != "guide.md"
    and page.parent.name != "frameworks"
]


def blocks(page):
    """Each code block's language, the file that it is if it names one, and its text."""
    found = re.findall(r'(?ms)^```(\w*)(?: title="(.*?)")?\n(.*?)^```', page.read_text(encoding="utf-8"))
    for language, title, text in found:
        named = re.match(r"# (evals/\S+)\n", text)
        yield language, title or (named and named[1]), text


def model(request):
    """Plays each part that the manual's suites have for a model."""
    text, body = request.text, request.body
    if schema := body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("properties"):
        known = {"reason": "Fine", "score": 1, "label": "friendly", "recipe": "Lentil soup"}
        known |= {"message": "Friday, for two.", "status": "done"}
        return json.dumps({name: known[name] for name in schema})
    last = body["messages"][-1]
    if "tools" in body and last["role"] == "user" and "A table" not in last["content"]:
        name = body["tools"][0]["function"]["name"]
        return Reply(
            calls=[(name, {"city": "Bergen"} if name == "forecast" else {"day": "Friday", "guests": 2})]
        )
    return "refund" if "money back" in text else "delivery" if "my parcel" in text else "other"


@pytest.mark.parametrize("page", WITH_SUITES, ids=lambda page: page.name)
def test_a_pages_suites_pass(project, provider, page):
    provider.answer = model
    files = {file: text for _, file, text in blocks(page) if file}
    for file, text in files.items():
        project.write(file, text)
    assert project.pytest("evals/").code == 0
    for suite in (Path(file).parent.name for file in files if file.endswith("suite.yaml")):
        assert project.summary(suite)["verdict"] == "pass"


def test_the_guide_word_for_word(project, provider):
    provider.answer = lambda request: "billing"
    codes = []
    for language, file, text in blocks(ROOT / "docs" / "guide.md"):
        if file:
            project.write(file, text)
        for step in re.split(r"(?m)^\$ ", text)[1:] if language == "console" else []:
            command, *shown = step.splitlines()
            program, *arguments = shlex.split(command)
            outcome = getattr(project, program)(*arguments)
            assert [line for line in shown if line != "…" and line not in outcome.out.splitlines()] == []
            codes.append(outcome.code)
    assert codes == [0, 0, 1, 0, 0, 1]
    assert len(provider.requests) == 60


def test_the_reference_has_every_option_and_command_and_no_other():
    text = (ROOT / "docs" / "running.md").read_text(encoding="utf-8")
    listed = re.findall(r"(?m)^\| `--eval-([\w-]+) ?(\S*)` \|", text)
    assert dict(listed) == {name: metavar or "" for name, (metavar, _, _) in OPTIONS.items()}
    assert set(re.findall(r"(?m)^\| `agenteval (\w+)", text)) == set(main.commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_options_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert set(re.findall(r"--eval-([a-z-]*[a-z])", text)) <= set(OPTIONS)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
