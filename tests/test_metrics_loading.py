"""What is refused before any money is spent, and the manual's list of metrics."""

import re
from pathlib import Path

from metric_table import AGENT

from pytest_agenteval.metrics.registry import built_in_metrics

JUDGED = "judge: OpenAI:gpt-4o-mini"
ASKED = f"type: llm_judge, params: {{{JUDGED}, criteria: [kind]"
WRONG = {
    "type: feild_match": 'did you mean "field_match"',
    "type: field_match, params: {pth: a}": 'did you mean "path"',
    "type: field_match, params: {mode: fuzy}": 'did you mean "fuzzy"',
    "type: field_match, params: {coerce: perhaps}": "boolean",
    "type: json_subset, params: {modes: {a: 'fuzzy:85'}}": "at most 1",
    "type: tool_called": 'needs the param "name"',
    "type: tool_order, params: {sequence: []}": "sequence",
    "type: trace_event, params: {event: retyr}": 'did you mean "retry"',
    "type: not_contains, params: {values: []}": "nothing to look for",
    "type: contains, params: {values: [a, '']}": "nothing to look for",
    "type: not_contains, params: {value: null}": "nothing to look for",
    "type: contains, params: {value: a, values: [b]}": "keep one",
    "type: json_schema": "either `schema` or `schema_file`",
    "type: json_schema, params: {schema: {type: objet}}": "not a valid JSON Schema",
    "type: json_schema, params: {schema: {items: {pattern: '('}}}": "not a regular expression",
    "type: json_schema, params: {schema: {items: {$ref: 'other.json'}}}": "nothing is fetched",
    "type: json_schema, params: {schema_file: absent.json}": "absent.json",
    "type: mock_called, params: {method: pay}": "no mocks",
    "type: turns": "kind: conversation",
    "type: failure_code, pass_threshold: {min: 1}": "its value is a label",
    "type: failure_code, aggregate: mean": "labels have no mean",
    "type: field_match, pass_threshold: {equals: 1}": "its value is a boolean",
    "type: llm_calls, pass_threshold: {equals: true}": "its value is a number",
    "type: llm_calls, pass_threshold: {in: [1], min: 2}": "no value can meet",
    "type: 'mine:tone', pass_threshold: {max: 1}": "its value is a label",
    "type: 'mine:tone', params: {limit: many}": "integer",
    "type: 'mine:runless'": "must take the run first",
    "type: 'mine:absent'": "absent",
    "type: llm_judge, params: {criteria: [kind]}": "add `judge:",
    f"type: llm_judge, params: {{{JUDGED}}}": "asked nothing",
    f"{ASKED}}}, pass_threshold: {{min: 4}}": "scaled to 0–1",
    f"{ASKED}, scale: 5-1}}": "write binary",
    f"{ASKED}, samples: 0}}": "samples",
    f"{ASKED}, include: [ouput]}}": 'did you mean "output"',
    f"{ASKED}, prompt: Grade it}}": "would not see the run",
    f"{ASKED}, prompt: '{{material}} {{rubric}}'}}": "{{rubric}}",
    f"type: llm_judge, params: {{{JUDGED}, criteria: [{{name: a, wieght: 2}}]}}": 'did you mean "weight"',
    f"type: llm_judge, params: {{{JUDGED}, criteria: []}}": "at least one criterion",
    f"type: llm_classify, params: {{{JUDGED}, question: q, labels: [kind, rude]}}, "
    "pass_threshold: {equals: kynd}": 'did you mean "kind"',
}
TAKEN = {"cost_usd": "measured always", "status": "results.csv", "a.passed": "results.csv"}


def test_every_wrong_metric_is_named_with_its_line_at_once(project, provider):
    project.write("evals/demo/agent.py", AGENT)
    project.write("evals/demo/mine.py", "def tone(run, limit: int = 1) -> str: ...\ndef runless(): ...\n")
    entries = {f"name: m{n}, {entry}": says for n, (entry, says) in enumerate(WRONG.items())}
    entries |= {f"name: {name}, type: attempts": says for name, says in TAKEN.items()}
    head = "agent: {python: 'agent:agent'}\ncases: [{id: a, expected: {output: x}}]\nmetrics:\n"
    project.suite(head + "".join(f"  - {{{entry}}}\n" for entry in entries))
    outcome = project.pytest("evals")
    assert (outcome.code, provider.requests) == (2, [])
    unsaid = [
        entry
        for line, (entry, says) in enumerate(entries.items(), 4)
        if not re.search(rf"suite.yaml:{line}: .*{re.escape(says)}", outcome.out)
    ]
    assert unsaid == []


def test_a_case_that_a_metric_cannot_check_is_named_with_its_line(project):
    project.write("evals/demo/agent.py", AGENT)
    project.suite("""
        agent: {python: "agent:agent"}
        cases:
          - {id: a, metrics: [{type: field_match, params: {path: dish}}], expected: {output: {dsh: 1}}}
          - {id: b, metrics: [{type: field_match, params: {mode: regex}}], expected: {output: "("}}
          - {id: c, metrics: [{type: list_match, params: {key: skuu}}], expected: {output: [{sku: A}]}}
          - {id: d, metrics: [{type: json_subset}], expected: {output: {}}}
          - {id: e, metrics: [{type: contains}], expected: {output: ""}}
          - {id: f, metrics: [{type: classification, params: {labels: [card, cash]}}], expected: {output: crd}}
          - {id: g, metrics: [{type: list_match, name: idle}]}
          - {id: fine, metrics: [{type: field_match}], expected: {failure_code: refused}}
        """)
    outcome = project.pytest("evals")
    assert outcome.code == 2
    said = [
        "expected.output.dish",
        "regular expression",
        '"skuu"',
        "no fields",
        "nothing to look",
        '"card"',
        "needs",
    ]
    for line, says in enumerate(said, 3):
        assert re.search(rf"suite.yaml:{line}: .*{re.escape(says)}", outcome.out)
    assert '"fine"' not in outcome.out


def test_the_manual_and_the_command_list_every_metric_and_param(project):
    text = (Path(__file__).parents[1] / "docs" / "metrics.md").read_text(encoding="utf-8")
    reference = text.partition("## Built-in metrics")[2].partition("\n## ")[0]
    documented = {
        row[1]: set(re.findall(r"`(\w+)`", row[2]))
        for row in re.finditer(r"^\| `(\w+)` \|[^|]*\|([^|\n]*)", reference, re.MULTILINE)
    }
    assert documented == {name: set(each.params) for name, each in built_in_metrics().items()}
    listing = project.agenteval("metrics").out
    assert all(
        re.search(rf"\b{word}\b", listing) for name, params in documented.items() for word in (name, *params)
    )
