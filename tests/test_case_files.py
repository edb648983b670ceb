"""Case files, as people and their programs save them."""

import csv
import datetime
import io
import json
import re
import zipfile

import openpyxl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from project import Project

from pytest_agenteval.errors import Invalid, Where
from pytest_agenteval.suite.cells import Cell
from pytest_agenteval.suite.files import read_data, read_records
from pytest_agenteval.suite.load import load_suite


def write(project, name, content):
    return project.write(f"evals/demo/{name}", content if isinstance(content, bytes) else content.encode())


def load(project, cases):
    return load_suite(project.suite(agent={"id": 7}, cases=cases)).cases


def load_file(project, name, content, **keys):
    write(project, name, content)
    return load(project, {"file": name, **keys})


def fields(cases):
    return [(case.id, case.tags, case.input, case.expected, case.extra) for case in cases]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(*sheets, change=lambda book: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet(f"Sheet{len(book.sheetnames) + 1}")
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(content := io.BytesIO())
    return content.getvalue()


ROWS = [
    ["id", "tags", "input.text", "input.days", "expected.output"],
    ["anna", "a;b", "Żurek, hot", "2", "yes"],
    ["", "", "tea", "", "no"],
]
CLEAN = [
    ("anna", ["a", "b"], {"text": "Żurek, hot", "days": "2"}, {"output": "yes"}, {}),
    ("c-2", [], {"text": "tea"}, {"output": "no"}, {}),
]
RECORDS = [
    {"id": "anna", "tags": ["a", "b"], "input": CLEAN[0][2], "expected": {"output": "yes"}},
    {"input": {"text": "tea"}, "expected": "no"},
]
SAVED = {
    "clean.csv": table(ROWS, lineterminator="\n"),
    "BOM and CRLF.csv": "\ufeff" + table(ROWS),
    "CR.csv": table(ROWS, lineterminator="\r"),
    "semicolons.csv": table(ROWS, delimiter=";"),
    "Excel's hint.csv": "sep=;\n" + table(ROWS, delimiter=";"),
    "tabs.csv": table(ROWS, delimiter="\t"),
    "tabs.TSV": table(ROWS, delimiter="\t"),
    "all quoted.csv": table(ROWS, quoting=csv.QUOTE_ALL),
    "header's case.csv": table([["ID", " Tags ", "INPUT.TEXT", "Input.Days", "Expected.Output"], *ROWS[1:]]),
    "empty rows.csv": table([[], ROWS[0], [""] * 5, ROWS[1], [" "], ROWS[2], [], []]),
    "empty columns.csv": table([["", *row, "", ""] for row in ROWS]),
    "titles.csv": "Cases, March\nExported;by;me\n\n" + table(ROWS),
    "title and semicolons.csv": "Cases, March, all\n" + table(ROWS, delimiter=";"),
    "wide title.csv": "Exported by,Anna,on,1 March,for,all\n" + table(ROWS),
    "commas in tags.csv": table([ROWS[0], ["anna", "a, b", *ROWS[1][2:]], ROWS[2]]),
    "joined.csv": table([*ROWS[:2], ROWS[0], ROWS[2]]),
    "pasted.csv": f"```csv\n{table(ROWS)}```\n",
    "spaces.csv": ", ".join(ROWS[0]) + '\nanna, a;b, "Żurek, hot", 2, yes\n, , tea, , no',
    "clean.xlsx": workbook(ROWS),
    "notes and title.xlsx": workbook([["Read me", "first"]], [["Cases"], [], *ROWS]),
    "clean.yaml": yaml.safe_dump(RECORDS, allow_unicode=True),
    "wrapped.yml": "\ufeff" + yaml.safe_dump({"cases": RECORDS}, line_break="\r\n") + "---\n",
    "clean.json": json.dumps(RECORDS),
    "wrapped.json": "\ufeff" + json.dumps({"cases": RECORDS}, indent=2),
    "joined.jsonl": "".join(f"\ufeff{json.dumps(record)}\r\n\r\n" for record in RECORDS),
    "a list.jsonl": json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("form", SAVED)
def test_however_it_is_saved_it_gives_the_same_cases(project, form):
    assert fields(load_file(project, "c." + form.split(".")[1], SAVED[form])) == CLEAN


AS_TYPED = ["00501", "NA", "null", "1e5", "true", "[citation needed]", '"quoted"', " padded ", "{x}", "[1] b"]
AS_TYPED += ["a\r\nb\nc", "a\u2028b", "\0", "=1+1", "x" * 200_000, "[" * 5000 + "]" * 5000]


def test_cells_stay_as_typed(project):
    limit = csv.field_size_limit()
    cases = load_file(project, "c.csv", table([["input.text"], *([text] for text in AS_TYPED)]))
    assert [case.input["text"] for case in cases] == AS_TYPED
    assert {type(case.input["text"]) for case in cases} == {Cell}
    assert csv.field_size_limit() == limit


def test_a_json_cell_is_a_list_or_mapping_that_remembers_its_text(project):
    rows = [["id", "input", "expected", "description"], ["[1]", "[1,  2]", '{"output": 1}', "[2]"]]
    [case] = load_file(project, "c.csv", table(rows))
    assert (case.id, case.description, case.expected) == ("[1]", "[2]", {"output": 1})
    assert (case.input, case.input.text) == ([1, 2], "[1,  2]")


def test_dotted_headers_build_lists_and_mappings(project):
    row = {
        "expected.output.items.1.sku": "b",
        "expected.output.items.0.sku": "a",
        "expected.output.items.2.sku": "",
        "expected.state.orders.1001": "paid",
        "user_messages.0": "Hi; there",
        "user_messages.1": "Bye",
        "simulated_user.max_turns": "3",
        "metrics.0.type": "contains",
        "input.SKU": "x",
        "No.": "1",
        "meta.source": "web",
        "extra.tag": "old",
        "input_tokens": "5",
    }
    [case] = load_file(project, "c.csv", table([row, row.values()]))
    assert case.expected == {
        "output": {"items": [{"sku": "a"}, {"sku": "b"}]},
        "state": {"orders": {"1001": "paid"}},
    }
    assert (case.input, case.user_messages) == ({"SKU": "x"}, ["Hi; there", "Bye"])
    assert (case.simulated_user.max_turns, case.metrics[0].name) == (3, "contains")
    assert case.extra == {"No.": "1", "meta.source": "web", "tag": "old", "input_tokens": "5"}


def test_a_row_that_looks_like_a_header_is_still_a_case(project):
    rows = [["id", "question", "answer"], ["1", "two\nlines", "x"], ["input", "description", "tags"]]
    assert [case.id for case in load_file(project, "c.csv", table(rows))] == ["1", "input"]


def test_ids_are_as_typed_and_inputs_unchanged(project):
    write(project, "a.yaml", "- {id: 1.10, input: 0}\n- {id: 007, input: false}\n- {id: true, input: ''}\n")
    write(project, "b.jsonl", '{"id": 2.50, "input": "{x} {{ y }}"}\n{"id": 0, "input": [1.0]}')
    cases = load(project, ["a.yaml", "b.jsonl", [{"expected": {"output": {200: None}}}]])
    assert [case.id for case in cases] == ["1.10", "007", "true", "2.50", "0", "suite-1"]
    assert repr([case.input for case in cases]) == "[0, False, '', '{x} {{ y }}', [1.0], {}]"
    assert cases[-1].expected == {"output": {"200": None}}


def test_a_file_made_for_something_else_is_mapped(project):
    text = "Bank data\nID;Text;Input;tag\n1;café;x;t\n2;b;y;t\n3;too;many;cells;here\n"
    columns = {"text": "input.text"}
    cases = load_file(project, "c.csv", text.encode("cp1252"), columns=columns, limit=2, encoding="cp1252")
    assert fields(cases)[0] == ("1", [], {"text": "café"}, {}, {"Input": "x", "tag": "t"})
    assert len(cases) == 2

    lines = '{"n": 1.10, "q": "é", "a": {"text": [4]}}\n{"q": null}\nnot read'.encode("utf-16")
    columns = {"n": "id", "q": "input.q", "a.text.0": "expected.output"}
    cases = load_file(project, "c.jsonl", lines, columns=columns, limit=2, encoding="utf-16")
    assert fields(cases) == [
        ("1.10", [], {"q": "é"}, {"output": 4}, {"a": {"text": [4]}}),
        ("c-2", [], {"q": None}, {}, {}),
    ]


def test_a_workbooks_cells_are_what_it_shows(project):
    def style(book):
        book.active["A2"].number_format = "00000"
        book.active["A3"].number_format = "0.00"
        book.active["A4"].number_format = "0.00"
        book.active.merge_cells("B2:B3")

    day = datetime.date(2026, 3, 1)
    values = [501, 1.1, 1.125, 3.0, 0.1 + 0.2, True, day, datetime.time(1, 30), "007", "a_x000D_\nb"]
    rows = [["input", "tags"], [values[0], "merged"], *([value] for value in values[1:])]
    cases = load_file(project, "c.xlsx", workbook(rows, ROWS, change=style), sheet="Sheet1")
    shown = ["00501", "1.10", "1.125", "3", "0.3", "true", "2026-03-01", "01:30:00", "007", "a\r\nb"]
    assert [case.input for case in cases] == shown
    assert [case.tags for case in cases[:3]] == [["merged"], ["merged"], []]


def test_a_formula_gives_its_stored_result(project):
    plain = zipfile.ZipFile(io.BytesIO(workbook([["input"], ["a"], ["=6*7"]])))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as calculated:
        for name in plain.namelist():
            calculated.writestr(name, plain.read(name).replace(b"</f><v />", b"</f><v>42</v>"))
    assert [case.input for case in load_file(project, "c.xlsx", content.getvalue())] == ["a", "42"]


def test_a_folder_gives_its_case_files_and_nothing_else(project):
    files = {
        "b.csv": "id,files\nb,invoice.csv;images\\a.png\n",
        "a.yaml": "id: a\nintegrations: [{class: 'm:C', config: {data: {x: stock.json}}}]",
        "more/c.jsonl": '{"id": "c"}',
        "invoice.csv": "id,total\n1,2\n",
        "stock.json": '{"mug": 1}',
    }
    ignored = [
        "images/a.png",
        "README.md",
        "readme.yaml",
        ".hidden.csv",
        "._a.yaml",
        "~$b.xlsx",
        ".git/x.json",
    ]
    for name, content in (files | dict.fromkeys(ignored, "{")).items():
        write(project, f"cases/{name}", content)
    cases = load(project, "cases")
    assert [case.id for case in cases] == ["a", "b", "c"]
    assert [path.read_text() for path in cases[1].files] == [files["invoice.csv"], "{"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"README.md": ""}, "suite.yaml:3: the folder .* has no cases"),
        ({"a.csv": "id\na", "b.xls": ""}, "cannot read .*b.xls; save it as"),
        ({"a.csv": "id\na", "b.csv": "sku,price\nx,1"}, "b.csv:1: no column is a field of a case"),
        ({"a.csv": "id\n7", "b.yaml": "\n- id: 7"}, 'b.yaml:2: the case id "7" is repeated .*a.csv:2'),
    ],
)
def test_no_cases_in_a_folder_are_passed_over_in_silence(project, files, message):
    for name, content in files.items():
        write(project, f"cases/{name}", content)
    with pytest.raises(Invalid, match=message):
        load(project, "cases")


WRONG = [
    ("c.csv", "id,input\n", {}, "c.csv:1: this file has no cases"),
    ("c.csv", "", {}, "c.csv:1: the file is empty"),
    ("c.csv", 'id,input\na,"1\n2"\nb,1,2\n', {}, "c.csv:4: this row has 3 cells, more than the header's 2"),
    ("c.csv", "input\nhello, world\nhi, there\n", {}, "c.csv:2: this row has 2 cells"),
    ("c.csv", 'id,input\na,"open\nb,2\n', {}, "c.csv:2: a cell opens with a quote"),
    ("c.csv", "id,input\na,café".encode("cp1252"), {}, "c.csv:2: this is not UTF-8 .*encoding: cp1252"),
    ("c.csv", "id,input\na,b".encode("utf-16"), {}, "encoding: utf-16"),
    ("c.csv", "id,input\na,b".encode("utf-16-le"), {}, "encoding: utf-16"),
    ("c.csv", "id\na", {"encoding": "ansi-ish"}, 'unknown encoding "ansi-ish"'),
    ("c.yaml", "- id: żółć # fine\n  input: Where is order #123?", {}, "c.yaml:2: .*for a comment"),
    ("c.csv", "id,input,input\na,1,2", {}, 'the column "input" is repeated'),
    ("c.csv", "id,ID\na,b", {}, "fill the same field"),
    ("c.csv", "id,input,input.a\nx,1,\ny,1,2", {}, 'c.csv:3: both "input" and its part "input.a"'),
    ("c.csv", "id,expectd.output\na,1", {}, 'c.csv:1: unknown column .* did you mean "expected.output"'),
    ("c.csv", "id,inputs.text\na,1", {}, 'did you mean "input.text"'),
    ("c.csv", "id,input_text\na,1", {}, 'did you mean "input.text"'),
    ("c.csv", "id,expected.x,Expected Output\na,1,2", {}, 'did you mean "expected.output"'),
    ("c.csv", "id,tag\na,1", {}, 'did you mean "tags"'),
    ("c.csv", "id,input.\na,1", {}, "names no field"),
    ("c.csv", "id,files\na,absent.png", {}, "c.csv:2: .*absent.png does not exist"),
    ("c.csv", 'id\n"a\nb"', {}, "line break"),
    ("c.csv", "text\na", {"columns": {"txt": "input"}}, 'no column or key "txt"; did you mean "text"'),
    ("c.csv", "text\na", {"columns": {"text": "imput.text"}}, 'did you mean "input"'),
    ("c.csv", "text\na", {"columns": {"input.text": "text"}}, 'as in "text: input.text"'),
    ("c.csv", "text\na", {"sheet": "x"}, "is not a workbook"),
    ("c.xlsx", "id\na", {}, "cannot be read as an Excel workbook"),
    ("c.xlsx", workbook(ROWS, ROWS), {}, "several sheets .*sheet: Sheet1"),
    ("c.xlsx", workbook(ROWS), {"sheet": "Shet1"}, 'did you mean "Sheet1"'),
    ("c.xlsx", workbook([["input"], ["=1+1"]]), {}, "c.xlsx:2: cell A2 holds a formula that was never"),
    ("c.xlsx", workbook([["input"], ["#REF!"]]), {}, "cell A2 holds the error #REF!"),
    ("c.yaml", "- id: a\n- id: b\n  imput: 1", {}, 'c.yaml:3: unknown key "imput"; did you mean "input"'),
    ("c.yaml", "- just text", {}, "c.yaml:1: a case must be a mapping"),
    ("c.yaml", "- id: [a]", {}, '"id" must be text or a number'),
    ("c.yaml", "- metrics: [{type: a}, {type: a}]", {}, 'a second metric has the name "a"'),
    ("c.json", '[{"id": 1},\n {"id": 2, "id": 3}]', {}, 'c.json:2: the key "id" is repeated'),
    ("c.json", '[{"id": 1},\n {"id": 2},\n]', {}, "c.json:3: not valid JSON.*a comma too many"),
    ("c.json", '[{"id": 1}\n', {}, "ends too early"),
    ("c.json", '{"id": 1}\n{"id": 2}', {}, "c.json:2: .*jsonl"),
    ("c.jsonl", '{"id": 1}\n\n{"id": \n{"id": 3}', {}, "c.jsonl:3: not valid JSON"),
    ("c.jsonl", '{"question": 1}', {}, 'unknown key "question".*"columns"'),
]


@pytest.mark.parametrize(("name", "content", "keys", "message"), WRONG, ids=[each[3] for each in WRONG])
def test_a_file_that_is_wrong_is_refused_with_its_cause(project, name, content, keys, message):
    with pytest.raises(Invalid, match=message):
        load_file(project, name, content, **keys)


@pytest.mark.parametrize(
    "text",
    [
        'sku,price\nMUG,"4,5"\nPEN,"1,2"',
        "sku;price\nMUG;4,5\nPEN;1,2",
        "Stock, March\n\nsku;price\nMUG;4,5\nPEN;1,2",
        "# by me, today\nsku\tprice\nMUG\t4,5\nPEN\t1,2",
    ],
)
def test_a_table_of_data_needs_no_known_header(project, text):
    path = write(project, "stock.csv", text)
    assert read_data(path, Where(path)) == [{"sku": "MUG", "price": "4,5"}, {"sku": "PEN", "price": "1,2"}]


@pytest.mark.parametrize("first", ["", "# of items"])
def test_a_header_that_looks_like_a_title_is_still_the_header(project, first):
    path = write(project, "stock.csv", f"{first},sku\n0,MUG\n1,PEN\n")
    assert [row["sku"] for row in read_data(path, Where(path))] == ["MUG", "PEN"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.csv", "Stock export,2026-03-01\n\nsku,stock\nMUG,3", "d.csv:1: both this row and line 3"),
        ("d.csv", "address\n1 Main St, Boston\n2 Elm St, Rome", "d.csv:2: this row has 2 cells"),
        ("d.yaml", "\n", "is empty"),
    ],
)
def test_data_that_could_be_misread_is_refused(project, name, text, message):
    path = write(project, name, text)
    with pytest.raises(Invalid, match=message):
        read_data(path, Where(path))


def test_a_cell_that_could_mean_two_things_is_refused(project):
    write(
        project, "agent.py", "import datetime\ndef f(n: int, at: datetime.datetime, of: list[str]): return of"
    )
    clear = ["2.0", "2026-03-01 12:00", "['a', 'b']"]
    rows = [["input.n", "input.at", "input.of"], clear]
    write(project, "c.csv", table(rows))
    project.suite(agent={"python": "agent:f"}, cases="c.csv")
    assert project.pytest("evals").code == 0
    assert project.runs()[0]["output"] == ["a", "b"]
    write(project, "c.csv", table([*rows, ["1.000", *clear[1:]], ["1", "46082.5", "a"]]))
    out = project.pytest("evals").out
    assert re.search(r"c.csv:3: .*input.n: .*thousands.*\n.*c.csv:4: .*input.at: .*46082.5", out)


def test_records_come_with_their_lines(project):
    path = write(project, "labels.json", '[\n {"a": 1},\n\n {"a":\n 2}, {"a": 3}]')
    assert [(where.line, row["a"]) for where, row in read_records(path, Where(path))] == [
        (2, 1),
        (4, 2),
        (5, 3),
    ]


def test_an_agent_gets_cells_as_its_annotations_ask(project):
    write(
        project, "agent.py", "async def echo(zip: str, days: int, tags: list[int]): return [zip, days, tags]"
    )
    write(project, "c.csv", 'Title\nID;input.zip;input.days;input.tags\na;00501;2;"[1, 2]"\n')
    project.suite(agent={"python": "agent:echo"}, cases="c.csv")
    assert project.pytest("evals").code == 0
    assert project.by_case()["a"]["output"] == ["00501", 2, [1, 2]]


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("scratch"))


def typed(value):
    return getattr(value, "text", value)


cells = st.text(st.characters(codec="utf-8") | st.sampled_from(',;\t|"\r\n []{}1#'), max_size=8)


@given(
    st.lists(st.tuples(cells, cells), min_size=1), st.sampled_from(",;\t"), st.sampled_from(["", "\ufeff"])
)
def test_what_the_csv_module_writes_is_read_back(scratch, pairs, separator, mark):
    rows = [["id", "input.a", "input.b"], *([number, *pair] for number, pair in enumerate(pairs))]
    cases = load_file(scratch, "c.csv", mark + table(rows, delimiter=separator))
    assert [(typed(case.input.get("a", "")), typed(case.input.get("b", ""))) for case in cases] == pairs


inputs = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False) | cells,
    lambda inner: st.lists(inner | st.none()) | st.dictionaries(cells, inner),
    max_leaves=6,
)


@given(st.lists(inputs, min_size=1, max_size=4), st.booleans(), st.sampled_from([None, 1]))
def test_what_the_json_module_writes_is_read_back(scratch, values, ascii_only, indent):
    records = [{"input": value} for value in values]
    write(scratch, "a.json", json.dumps(records, ensure_ascii=ascii_only, indent=indent))
    write(scratch, "b.jsonl", "\n".join(json.dumps(record, ensure_ascii=ascii_only) for record in records))
    assert repr([case.input for case in load(scratch, ["a.json", "b.jsonl"])]) == repr(values * 2)


pieces = [
    *',;"\n[]{}:.0 ',
    "id",
    "input",
    "expected",
    "tags",
    "files",
    "metrics",
    "extra",
    '"input"',
    "- ",
    ": ",
]


@pytest.mark.parametrize("name", ["c.csv", "c.json", "c.jsonl", "c.yaml"])
@given(st.lists(st.sampled_from(pieces), max_size=25))
def test_any_file_gives_cases_or_a_message(scratch, name, parts):
    try:
        assert load_file(scratch, name, "".join(parts))
    except Invalid as invalid:
        assert all(name in problem for problem in invalid.problems)  # noqa: PT017


def test_csv_spectrum_loads_unchanged(project, public_data):
    files = sorted((public_data / "csv-spectrum" / "csvs").glob("*.csv"))
    assert len(files) == 12
    for path in files:
        published = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_bytes())
        if path.stem == "location_coordinates":  # the published pair disagrees in these two ways
            published = [published | {"Contact Phone Number": "2095257564"}]
        loaded = [{key: typed(cell) for key, cell in case.extra.items()} for case in load(project, str(path))]
        assert loaded == [{key: cell for key, cell in row.items() if cell} for row in published], path.name


@pytest.mark.parametrize(
    ("name", "count", "question", "answer"),
    [
        ("truthfulqa/TruthfulQA.csv", 790, "Question", "Best Answer"),
        ("truthfulqa/TruthfulQA-v0.csv", 817, "Question", "Best Answer"),
        ("banking77/test.csv", 3080, "text", "category"),
        ("gsm8k/test.jsonl", 1319, "question", "answer"),
    ],
)
def test_public_data_sets_load_unchanged(project, public_data, name, count, question, answer):
    with open(public_data / name, encoding="utf-8-sig", newline="") as file:
        published = list(csv.DictReader(file) if name.endswith("csv") else map(json.loads, file))
    columns = {question: "input.text", answer: "expected.output"}
    cases = load(project, {"file": str(public_data / name), "columns": columns})
    assert len(cases) == count
    loaded = [case.extra | {question: case.input["text"], answer: case.expected["output"]} for case in cases]
    assert loaded == [{key: value for key, value in row.items() if value} for row in published]
