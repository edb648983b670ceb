"""Checks of the output, and thresholds."""

from metric_table import AGENT, ECHO, Row, check_rows

ALL = {"min": 1}
FENCED = '```json\n{"dish": {"name": "Soup", "kcal": 300}, "tags": ["hot", "vegan"]}\n```'
SLOW = "(a|aa)+$"


def row(type, params, say, expected, value, status, says="", threshold=None):
    return Row(type, params, {"say": say}, value, status, says, {"output": expected}, threshold)


def test_field_match_and_contains(project):
    def match(*rest):
        return row("field_match", *rest)

    def holds(params, say, *rest):
        return row("contains", params, say, 8, *rest)

    def lacks(params, say, *rest):
        return row("not_contains", params, say, None, *rest)

    name = {"path": "dish.name"}
    rows = {
        "equal": match({}, "Soup", "Soup", True, "passed"),
        "unequal": match({}, 128, 8, False, "failed", "expected 8, got 128"),
        "text_for_number": match({}, "6", 6, False, "failed", "coerce: true"),
        "coerced": match({"coerce": True}, "6", 6, True, "passed"),
        "true_for_1": match({"coerce": True}, True, 1, False, "failed"),
        "fenced": match(name, FENCED, {"dish": {"name": "Soup"}}, True, "passed"),
        "bare_expected": match(name, FENCED, "Soup", True, "passed"),
        "other_path": match(
            name | {"expected_path": "n", "mode": "ci"}, FENCED, {"n": "SOUP"}, True, "passed"
        ),
        "whole_json_text": match({}, '{"a": [1]}', {"a": [1]}, True, "passed"),
        "prose": match(name, "Soup it is", "Soup", False, "failed", "not JSON"),
        "missing_for_null": match({"path": "a"}, {"b": 1}, {"a": None}, False, "failed", 'no field "a"'),
        "null_for_null": match({"path": "a"}, {"a": None}, {"a": None}, True, "passed"),
        "regex": match({"mode": "regex"}, "ORD-7", r"ORD-\d", True, "passed"),
        "endless_regex": match({"mode": "regex"}, "a" * 80 + "!", SLOW, None, "error", "took over"),
        "all_values": holds({"values": ["a", "b"]}, "b a", True, "passed"),
        "one_lacking": holds({"values": ["a", "z"]}, "b a", False, "failed", 'lacks "z"'),
        "case": holds({"value": "SOUP"}, "soup", False, "failed"),
        "any_case": holds({"value": "SOUP", "ignore_case": True}, "soup", True, "passed"),
        "expected_number": holds({}, "It is 8.", True, "passed"),
        "longer_number": holds({}, "It is 128, or 8.5, or -8, or 8,000", False, "failed"),
        "grouped_number": holds({"value": 1234}, "That makes $1,234.00", True, "passed"),
        "no_answer": holds({"value": "null"}, None, False, "failed"),
        "clean": lacks({"values": ["nut"]}, "rice", True, "passed"),
        "dirty": lacks({"values": ["egg", "nut"]}, "peanuts", False, "failed", 'holds "nut"'),
        "escaped": lacks({"value": 'say "hi"'}, {"a": ['I say "hi"']}, False, "failed"),
        "decomposed": lacks({"value": "café"}, "cafe\u0301", False, "failed"),
        "only_the_path": lacks({"value": "nut", "path": "a"}, {"a": "rice", "b": "nut"}, True, "passed"),
        "no_such_path": lacks({"value": "nut", "path": "z"}, {"b": "nut"}, None, "failed", 'no field "z"'),
        "none": lacks({"value": "nut"}, None, None, "failed", "empty"),
        "blank": lacks({"value": "nut"}, " ", None, "failed", "empty"),
    }
    runs = check_rows(project, rows)
    assert runs["unequal"]["metrics"]["unequal"]["threshold"] == "true"


def test_structures(project):
    def subset(params, say, expected, value, says=""):
        return row(
            "json_subset", params, say, expected, value, "passed" if value == 1 else "failed", says, ALL
        )

    def items(params, say, expected, value, says=""):
        return row(
            "list_match", params, say, expected, value, "passed" if value == 1 else "failed", says, ALL
        )

    def valid(schema, say, value, says=""):
        return row("json_schema", {"schema": schema}, say, None, value, "passed" if value else "failed", says)

    def endless(schema, say):
        return row("json_schema", {"schema": schema}, say, None, None, "error", "took over")

    order = [{"sku": "A", "n": 1, "note": "x"}, {"sku": "B", "n": "2"}]
    wanted = [{"sku": "B", "n": 2}, {"sku": "A", "n": 1}]
    dish = {"type": "object", "required": ["dish"], "properties": {"dish": {"$ref": "#/$defs/d"}}}
    tree = {"$schema": "http://json-schema.org/draft-07/schema#", "type": ["array", "string"]}
    closed = {"patternProperties": {"^x": {"type": "integer"}}, "additionalProperties": False}
    project.write("evals/demo/dish.json", '{"required": ["dish"]}')
    rows = {
        "three_of_four": subset(
            {}, FENCED, {"dish": {"name": "Soup", "kcal": 310}, "tags": ["hot", "vegan"]}, 0.75, "dish.kcal"
        ),
        "modes": subset(
            {"modes": {"name": "ci", "dish.kcal": "numeric:10", "tags": "regex"}},
            FENCED,
            {"dish": {"name": "soup", "kcal": 310}, "tags": ["h.t"]},
            1,
        ),
        "under_path": subset({"path": "dish"}, FENCED, {"dish": {"kcal": 300}, "other": 1}, 1),
        "of_path": subset({"path": "dish"}, FENCED, {"kcal": 300}, 1),
        "absent_null": subset({}, {"a": 1}, {"a": 1, "b": None}, 0.5, "got nothing"),
        "empty_list_is_a_leaf": subset({}, {"a": [1]}, {"a": []}, 0),
        "not_json": subset({}, "Sorry", {"a": 1}, 0, "not JSON"),
        "duplicates": items({}, ["a", "b"], ["a", "a", "b"], 0.8, 'missing: "a"'),
        "both_empty": items({}, [], [], 1),
        "none_expected": items({}, ["a"], [], 0, 'extra: "a"'),
        "not_a_list": items({}, {"a": 1}, [], 0, "expected a list"),
        "by_key": items({"key": "sku"}, order, wanted, 1),
        "keys_alone": items({"key": "sku"}, order, ["A", "B"], 1),
        "with_fields": items({"key": "sku", "fields": ["n"]}, order, wanted, 0.5),
        "coerced": items({"key": "sku", "fields": ["n"], "coerce": True}, order, wanted, 1),
        "valid": valid(dish | {"$defs": {"d": {"required": ["kcal"]}}}, FENCED, True),
        "invalid": valid(dish | {"$defs": {"d": {"required": ["price"]}}}, FENCED, False, "$.dish: 'price'"),
        "prose_for_untyped": valid({"required": ["a"]}, "Sorry", False, "not JSON"),
        "text": valid({"type": "string", "pattern": "^4"}, "42", True),
        "twice": valid({"uniqueItems": True}, [{"a": 1}, {"a": 1.0}], False),
        "true_and_1": valid({"uniqueItems": True}, [True, 1], True),
        "by_pattern": valid(closed, {"x1": 1}, True),
        "wrong_by_pattern": valid(closed, {"x1": "a"}, False),
        "outside_patterns": valid(closed, {"y": 1}, False, "'y'"),
        "from_file": row("json_schema", {"schema_file": "dish.json"}, FENCED, None, True, "passed"),
        "endless_pattern": endless(tree | {"pattern": SLOW, "items": {"$ref": "#"}}, ["a" * 80 + "!"]),
    }
    runs = check_rows(project, rows)
    details = runs["duplicates"]["metrics"]["duplicates"]["details"]
    assert details == {"precision": 1, "recall": 2 / 3, "missing": ["a"], "extra": []}


def test_checks_of_the_output_miss_on_a_failure_unless_it_was_expected(project):
    params = {
        "field_match": {},
        "contains": {"value": "a"},
        "not_contains": {"value": "a"},
        "json_subset": {},
        "list_match": {},
        "json_schema": {"schema": {"type": "null"}},
        "classification": {},
        "tool_not_called": {"name": "refund"},
    }
    rows = {}
    for type, own in params.items():
        threshold = ALL if type in ("json_subset", "list_match") else None
        output = {"output": "a" if type == "classification" else ["a"]}
        rows[f"{type}_crash"] = Row(type, own, {"fail": "no"}, None, "failed", "no ", output, threshold)
        rows[type + "_meant"] = Row(
            type, own, {"fail": "no"}, None, "passed", "", {"failure_code": "no"}, threshold
        )
    runs = check_rows(project, rows)
    passed = {id: run["metrics"][id]["passed"] for id, run in runs.items()}
    assert passed == {id: None if id.endswith("meant") else False for id in rows}


def test_cells_match_what_they_spell_and_labels_are_crossed(project):
    project.write(
        "evals/demo/agent.py",
        """
        import json
        from pytest_agenteval import AgentFailure

        async def agent(says: str):
            if says == "crash":
                raise AgentFailure("crash")
            return json.loads(says)
        """,
    )
    project.write(
        "evals/demo/cases.csv",
        """
        id,input.says,expected.output
        number,42,42
        zip,501,00501
        flag,true,TRUE
        one,1,TRUE
        swapped,true,42
        crash,crash,42
        """,
    )
    project.suite(
        agent=ECHO, cases="cases.csv", metrics=[{"type": "field_match"}, {"type": "classification"}]
    )
    assert project.pytest("evals").code == 1
    values = {
        id: [run["metrics"][name]["value"] for name in ("field_match", "classification")]
        for id, run in project.by_case().items()
    }
    right, wrong = [True, True], [False, False]
    assert values == {"number": right, "flag": right, "crash": [None, None]} | dict.fromkeys(
        ["zip", "one", "swapped"], wrong
    )
    confusion = project.summary()["candidates"][0]["confusion"]["classification"]
    assert confusion["labels"] == ["00501", "42", "true"]
    assert confusion["matrix"] == [[0, 0, 0, 1], [0, 1, 1, 1], [0, 0, 1, 1]]


def test_thresholds_decide_warn_or_only_report(project):
    project.write("evals/demo/agent.py", AGENT)
    project.suite("""
        agent: {python: "agent:agent"}
        metrics:
          - {name: advice, type: contains, params: {value: please}, required: false}
          - {name: share, type: list_match}
          - {name: polite, type: contains, params: {value: rude}, pass_threshold: {equals: false}}
          - {type: attempts, pass_threshold: {min: 1, max: 1}}
          - {type: failure_code, pass_threshold: {in: [none, busy]}}
          - {type: execution_succeeded}
        cases:
          - {id: warned, input: {say: [a]}, expected: {output: [b]}}
          - {id: rude, input: {say: rude}}
          - id: own-rule
            input: {say: rude}
            metrics: [{name: polite, type: contains, params: {value: rude}}]
          - {id: busy, input: {fail: busy}, expected: {failure_code: busy}}
        """)
    assert project.pytest("evals").code == 1
    runs = project.by_case()
    statuses = {id: run["status"] for id, run in runs.items()}
    assert statuses == {"warned": "passed", "rude": "failed", "own-rule": "passed", "busy": "passed"}
    warned = runs["warned"]["metrics"]
    assert (warned["advice"]["passed"], warned["advice"]["required"]) == (False, False)
    assert (warned["share"]["value"], warned["share"]["passed"]) == (0, None)
    assert warned["attempts"]["threshold"] == "≥ 1 and ≤ 1"
    summary = project.summary()
    infos = {info["name"]: (info["decides"], info["direction"]) for info in summary["metrics"]}
    assert [infos[name] for name in ("advice", "share", "cost_usd", "execution_succeeded")] == [
        (False, "higher"),
        (False, "higher"),
        (False, "lower"),
        (True, "higher"),
    ]
    assert summary["candidates"][0]["confusion"]["failure_code"]["matrix"] == [[1, 0], [0, 3]]


def test_a_number_that_only_looks_like_the_expected_one_is_a_miss(project):
    def holds(text, number, found):
        return Row("contains", {"value": number}, {"say": text}, found, "passed" if found else "failed")

    def alike(text, found):
        expected = {"output": "Your total is 8 dollars"}
        status = "passed" if found else "failed"
        return Row("field_match", {"mode": "fuzzy"}, {"say": text}, found, status, expected=expected)

    rows = {
        "debt": holds("Your balance is -$8", 8, False),
        "debt_found": holds("Your balance is -$8", -8, True),
        "minus_sign": holds("It is −8 degrees", 8, False),
        "half": holds("Add .5 cups", 5, False),
        "range": holds("It takes 5-8 days", 8, True),
        "other_total": alike("Your total is 128 dollars", False),
        "same_total": alike("Your totl is 8 dollars!", True),
        "nan": Row(
            "json_schema", {"schema": {"type": "number"}}, {"say": "NaN"}, False, "failed", "not JSON"
        ),
    }
    check_rows(project, rows)
