"""The agenteval command's own jobs: init, validate, metrics and schema."""

import json
import re

import jsonschema
import yaml


def test_the_starter_passes_with_no_key_and_its_comment_puts_a_model_in(project, provider):
    assert project.agenteval("init").code == 0
    assert project.pytest("evals/").code == 0
    assert not provider.requests
    path = project.root / "evals/starter/suite.yaml"
    text = re.sub(r"(?m)^agent: .*$", "", path.read_text())
    path.write_text(re.sub(r"(?m)^# (agent:|models:|  )", r"\1", text))
    provider.answer = lambda request: "billing"
    assert project.pytest("evals/").code == 1
    assert project.summary("starter")["candidates"][0]["passed"] == 2

    again = project.agenteval("init")
    assert again.code == 2
    assert "would be overwritten" in again.out


def test_validate_gives_all_the_problems_at_once(project):
    project.suite(
        """
        agent: {python: "absent:agent"}
        cases: [{id: a}]
        metrics: [{type: contians}]
        fixtures: [absent]
        """
    )
    result = project.agenteval("validate", "evals/demo/suite.yaml")
    assert result.code == 2
    assert re.findall(r"suite.yaml:(\d+): ", result.out) == ["1", "3", "4"]


def test_the_schema_accepts_the_starter_and_refuses_a_typo(project):
    project.agenteval("init")
    validator = jsonschema.Draft202012Validator(json.loads(project.agenteval("schema").out))
    suite = yaml.safe_load((project.root / "evals/starter/suite.yaml").read_text())
    assert validator.is_valid(suite)
    assert not validator.is_valid(suite | {"budget": 1})


def test_metrics_lists_each_with_its_params(project):
    assert re.search(r"(?s)tool_order.*sequence.*strict", project.agenteval("metrics").out)
