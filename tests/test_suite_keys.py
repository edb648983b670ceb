"""suite.yaml: what it means, and what is said when it is wrong."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from pytest_agenteval.errors import Invalid, Where
from pytest_agenteval.suite.load import is_suite, load_suite, parse_model
from pytest_agenteval.suite.merge import deep_merge, integrations_for
from pytest_agenteval.suite.schema import json_schema

AGENT = "agent: {id: 7}\n"
CASES = "cases: [{input: 1}]\n"
HEAD = AGENT + CASES


def load(project, text):
    return load_suite(project.suite(text))


def problems(project, text):
    with pytest.raises(Invalid) as caught:
        load(project, text)
    return [problem.split("demo")[1][1:] for problem in caught.value.problems]


def test_only_agent_and_cases_are_needed(project):
    spec = load(project, HEAD + "metrics:\nvariants:\n").spec
    assert (spec.name, spec.repeats, spec.min_pass_rate, spec.timeout_s) == ("demo", 1, 1, 300)
    assert (spec.budget_usd, spec.models, spec.metrics) == (None, [], [])
    assert [variant.name for variant in spec.variants] == ["default"]
    assert spec.reports == ["markdown", "html", "csv", "transcripts"]


def test_short_forms_and_files_are_filled_in(project):
    project.write("evals/demo/prompts/short.txt", b"\xef\xbb\xbfBe brief.\r\nAlways.\r\n")
    project.write("evals/demo/stock.csv", "sku,zip\nMUG,00501\n")
    spec = load(
        project,
        CASES
        + r"""
name: 2026
agent: {command: [agent, --level, 1.10, true]}
budget_usd: 0
models: OpenAI:gpt-4o-mini
judge: {provider: Anthropic, model: 4.50}
variants:
  - {name: short, system_prompt_file: prompts\short.txt}
  - {name: default, agent_config: {a: 1}}
metrics: [{type: "my.metrics:near", required: no}]
reports: [summary.json, md, results.csv, JSON]
integrations:
  - interface: shop.api:Shop
    config: {data: {stock: stock.csv, city: Oslo}, behaviour: {find: {returns: null}}}
""",
    ).spec
    assert (spec.name, spec.budget_usd, spec.reports) == ("2026", 0, ["markdown", "csv"])
    assert spec.agent.command == ["agent", "--level", "1.10", "true"]
    assert [(model.provider, model.label) for model in (*spec.models, spec.judge)] == [
        ("openai", "gpt-4o-mini"),
        ("anthropic", "4.50"),
    ]
    assert [(variant.name, variant.system_prompt, variant.agent_config) for variant in spec.variants] == [
        ("default", None, {"a": 1}),
        ("short", "Be brief.\nAlways.\n", {}),
    ]
    assert (spec.metrics[0].name, spec.metrics[0].required) == ("near", False)
    [shop] = spec.integrations
    assert (shop.name, shop.config.data) == (
        "Shop",
        {"stock": [{"sku": "MUG", "zip": "00501"}], "city": "Oslo"},
    )
    assert [rule.model_fields_set for rule in shop.config.behaviour["find"]] == [{"returns"}]


@pytest.mark.parametrize(
    ("text", "provider", "model"),
    [
        ("OpenAI:gpt-4o", "openai", "gpt-4o"),
        ("ollama/llama3:8b", "ollama", "llama3:8b"),
        ("OpenRouter:meta/llama-3:free", "openrouter", "meta/llama-3:free"),
        ("openai/ft:gpt-4o:org::id", "openai", "ft:gpt-4o:org::id"),
    ],
)
def test_the_first_separator_ends_the_provider(text, provider, model):
    parsed = parse_model(text, Where(Path("suite.yaml")))
    assert (parsed.provider, parsed.model, parsed.label) == (provider, model, model)


def test_free_form_values_keep_their_lines(project):
    spec = load(project, HEAD + "metrics:\n- type: x\n  params:\n    criteria:\n    - a\n    - b\n").spec
    [metric] = spec.metrics
    assert [metric.at().line, metric.at("params").line, metric.at("params", "criteria", 1).line] == [4, 5, 8]
    assert metric.at("params", "absent", 3).line == 5


WRONG_KEYS = {
    "metrics: [{type: x, pass_treshold: {min: 1}}]": 'unknown key "pass_treshold"; did you mean "pass_threshold"',
    "cases: other.csv": 'the key "cases" is repeated (first on line 2)',
    "metrics: [{type: x}, {type: y, name: x}]": 'a second metric has the name "x"',
    "metrics: [{type: x, pass_threshold: {min: 5, max: 2}}]": "min 5 is above max 2",
    "metrics: [{type: x, pass_threshold: {min: .nan}}]": '"min" must be a finite number',
    "metrics: [{type: x, pass_threshold: {min: NaN}}]": '"min" must be a finite number',
    "metrics: [{type: x, pass_threshold: {max: true}}]": '"max" must be a number',
    "metrics: [{type: x, pass_threshold: {}}]": "pass_threshold is empty",
    "metrics: [{type: x, pass_threshold: {in: []}}]": '"in" is empty',
    "metrics: [{type: x, pass_threshold: 0.8}]": "must be a mapping, not 0.8. What must hold, as in {min: 0.8}",
    "metrics: [{type: x, aggregate: median}]": "'p50'",
    "metrics: [{name: x}]": '"type" is missing',
    "metrics: [contains]": 'each entry of "metrics" must be a mapping',
    "min_pass_rate: 80": "must be at most 1, not 80. The share that must pass: 0.8 means 80%",
    "min_pass_rate: 80%": "must be a number",
    "budget_usd: -1": "must be at least 0",
    "budget_usd: 0,20": 'must be a number, not "0,20"',
    "repeats: 0": "must be at least 1",
    "repeats: 2.5": "must be a whole number",
    "timeout_s: 0": "must be more than 0",
    "kind: chat": "'execution' or 'conversation'",
    "reports: [markdwn]": 'unknown report "markdwn"; did you mean "markdown"',
    "models: [gpt-4o]": "names no provider",
    "models: [OpenAI:m, Groq:m]": 'a second model has the label "m"',
    "judge: {provider: OpenAI, model: m, pricing: {input_per_million: 1}}": '"output_per_million" is missing',
    "variants: [{name: a}, {name: a}]": 'a second variant has the name "a"',
    "variants: [{name: a, system_prompt_file: absent.txt}]": "absent.txt does not exist",
    "variants: [{name: a, replaces: x}]": "nothing replaces this text",
    "integrations: [{name: shop}]": "names no class to mock",
    "integrations: [{class: 'a:B', config: {data: {x: absent.csv}}}]": "absent.csv does not exist",
    "integrations: [{class: 'a:B', config: {behaviour: {f: {return: 1}}}}]": 'did you mean "returns"',
    "integrations: [{class: 'a:B', config: {behaviour: {f: {returns: 1, sequence: [1]}}}}]": "keep one",
    "description: [a, b]": "in quotes",
    "1: 2": 'unknown key "1"',
}
WRONG_AGENTS = {
    "{}": "names nothing to run",
    "my_agent:answer": "must be a mapping, not text. The agent under test, as in {python: module:function}",
    "{python: 'a:b', id: 7}": 'has both "python" and "id"',
    "{python: 'a:b', tools: [x]}": '"tools" has no effect',
    "{id: 7, config: {a: 1}}": '"config" has no effect',
    "{pyhton: 'a:b'}": 'did you mean "python"',
    "{command: node agent.js}": "as in [node, agent.js]",
    "{http: {}}": '"url" is missing',
    "{prompt: x, tools: [{mcp: {}}]}": "exactly one of command and url",
    "{prompt: x, tools: [{nmae: x}]}": 'did you mean "name"',
    "{prompt: x, tools: [[x]]}": "must be text or a mapping",
}


@pytest.mark.parametrize(
    ("text", "message"),
    [(HEAD + line, message) for line, message in WRONG_KEYS.items()]
    + [(f"{CASES}name: x\nagent: {agent}", message) for agent, message in WRONG_AGENTS.items()],
    ids=[*WRONG_KEYS, *WRONG_AGENTS],
)
def test_a_mistake_gets_one_message_with_its_line(project, text, message):
    with pytest.raises(Invalid) as caught:
        load(project, text)
    [problem] = caught.value.problems
    assert "suite.yaml:3: " in problem
    assert message in problem


@pytest.mark.parametrize(
    "line",
    [
        "judge: {provider: OpenAI, model: m, params: {api_key: sk-secret-1234}}",
        "judge: {provider: OpenAI, model: m, api_key: sk-secret-1234}",
        "judge: {provider: OpenAI, model: m, api_key:sk-secret-1234}",
        "judge: {provider: OpenAI, model: m, api_key_env: sk-secret-1234}",
        "judge: {provider: OpenAI, model: m, params: sk-secret-1234}",
        "judge: {api_key: sk-secret-1234: ]",
    ],
)
def test_a_key_in_a_suite_is_refused_and_not_repeated(project, line):
    [problem] = problems(project, HEAD + line)
    assert "secret" not in problem


def test_pytest_shows_every_problem_at_once_and_runs_nothing(project):
    project.write("evals/demo/agent.py", "open('ran', 'w')\ndef answer(): ...")
    project.write("evals/demo/cases/a.csv", "id,input\nx,1\ny,2,3\nx,4\n")
    project.write("evals/demo/cases/b.yaml", "- id: z\n  expectd: {output: 1}\n")
    project.suite(
        """
        agent: {python: "agent:answer"}
        min_pass_rate: 80
        metrics:
          - {type: contains, pass_treshold: {min: 1}}
          - {type: contains, pass_threshold: {min: 5, max: 2}}
        cases: cases
        min_pass_rate: 1
        """
    )
    outcome = project.pytest("evals")
    assert outcome.code == 2
    assert re.findall(r"(\w+\.\w+:\d+): ", outcome.out) == [
        *(f"suite.yaml:{line}" for line in (2, 4, 5, 5, 7)),
        *("a.csv:3", "b.yaml:2", "a.csv:4"),
    ]
    assert not (project.root / "ran").exists()
    assert not project.evaluations()


@pytest.mark.parametrize(
    ("content", "ours"),
    [
        (b"agent: {id: 7}", True),
        (b"\xef\xbb\xbf# mine\r\n---\r\n'cases' : x\r\n", True),
        (b"  name: x\n  agent: [\n", True),
        (b'{"name": "x",\n "cases": []}', True),
        (b'{"agent": ', True),
        ("agent: {id: 7}".encode("utf-16"), True),
        (b"", False),
        (b"tests:\n  agent: x\n  cases: !include y\n", False),
        (b'{"tests": {"cases": []}}', False),
        (b"- agent: x\n  cases: y\n", False),
        (b"# agent: x\n{{ broken", False),
    ],
)
def test_another_tools_suite_is_told_from_ours(project, content, ours):
    assert is_suite(project.write("suite.yaml", content)) is ours


def test_a_cases_mocks_are_merged_over_the_suites(project):
    project.write("evals/demo/other.yaml", "cup: 1")
    suite = load(
        project,
        AGENT
        + """
integrations:
  - name: shop
    interface: api:Shop
    patch: app:client
    config:
      strict: true
      data: {stock: {mug: 1, pen: 2}}
      behaviour: {find: [{returns: 1}, {returns: 2}], order: {returns: 3}}
cases:
  - integrations: [{name: shop, config: {data: {stock: {pen: 0}}, behaviour: {find: {returns: 9}}}}]
  - integrations: [{interface: api:Shop, config: {strict: false, data: {stock: other.yaml}}}, {class: api:Mail}]
  - input: 1
""",
    )
    [changed], [by_class, added], [unchanged] = (integrations_for(suite, case) for case in suite.cases)
    assert (changed.interface, changed.patch, changed.config.strict) == ("api:Shop", "app:client", True)
    assert changed.config.data == {"stock": {"mug": 1, "pen": 0}}
    answers = {name: [rule.returns for rule in rules] for name, rules in changed.config.behaviour.items()}
    assert answers == {"find": [9], "order": [3]}
    assert (by_class.name, by_class.config.strict, by_class.config.data) == (
        "shop",
        False,
        {"stock": {"cup": 1}},
    )
    assert added.name == "Mail"
    assert unchanged.config.data == {"stock": {"mug": 1, "pen": 2}}


def test_merging_replaces_lists_whole():
    base = {"a": {"x": 1, "y": [1, 2]}, "b": 1}
    assert deep_merge(base, {"a": {"y": [3]}, "b": None}) == {"a": {"x": 1, "y": [3]}, "b": None}
    assert base == {"a": {"x": 1, "y": [1, 2]}, "b": 1}


ROOT = Path(__file__).parents[1]


def test_the_schema_for_editors_takes_the_examples_and_flags_a_typo():
    editor = jsonschema.Draft202012Validator(json.loads(json.dumps(json_schema())))
    editor.check_schema(editor.schema)
    examples = sorted((ROOT / "examples").rglob("suite.yaml"))
    assert examples
    for path in examples:
        editor.validate(yaml.safe_load(path.read_bytes()))
    assert not editor.is_valid({"agent": {"id": 7}, "cases": [{"id": 1, "imput": 1}]})
    assert editor.is_valid({"agent": {"id": 7}, "cases": [{"id": 1}, "a.csv", {"file": "b.csv", "limit": 2}]})


def test_every_key_is_described_for_editors_and_in_the_manual():
    schema = json_schema()
    manual = (ROOT / "docs" / "suites.md").read_text(encoding="utf-8")
    for mapping in (schema, *schema["$defs"].values()):
        for key, details in mapping["properties"].items():
            assert details["description"]
            assert f"`{key}`" in manual


FULL = """
agent:
  prompt: x
  model: OpenAI:m
  output_schema: {type: object}
  tools: ["a:b", {name: t, behaviour: {returns: 1}}, {mcp: {url: u, headers: {a: b}}}]
models: [{provider: OpenAI, model: m, params: {a: 1}, pricing: {input_per_million: 1, output_per_million: 1}}]
variants: [{name: a, system_prompt: x, replaces: y}]
metrics: [{type: a, pass_threshold: {min: 1, in: [1]}}, {type: b}]
integrations: [{class: "a:B", config: {data: {a: 1}, behaviour: {f: [{raises: {error: E}}]}}}]
allow_network: [a]
reports: [md]
cases: [{id: a, tags: [b], files: [], user_messages: [a], simulated_user: {goal: g}, metrics: [{type: a}]}]
"""


def slots(value):
    """Each list or mapping inside, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def test_any_value_at_any_key_is_taken_or_refused_with_a_line(project):
    suite = yaml.safe_load(FULL)
    assert load(project, FULL).cases
    refused = []
    for holder, key in list(slots(suite)):
        right = holder[key]
        for holder[key] in (None, True, -1.5, "", "x.csv", "\0", [], [None, [1]], {}, {1: {"file": 2}}):
            try:
                load(project, yaml.dump(suite, Dumper=yaml.CSafeDumper, sort_keys=False))
            except Invalid as invalid:
                refused += invalid.problems
        holder[key] = right
    assert len(refused) > 300
    assert [problem for problem in refused if not re.search(r"suite\.yaml:\d+: ", problem)] == []
    assert [problem for problem in refused if "something else" in problem] == []
