"""Reads YAML into plain data and its places.

The data is built from the C parser's events, with no recursion: PyYAML's own composer overflows the stack on
deep nesting, lets a repeated key win, and turns `NO` and `1:30` into false and 90.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pytest_agenteval.errors import Invalid, Problems, Where
from pytest_agenteval.suite.limits import MAX_NESTING, MAX_PROBLEMS_PER_FILE, MAX_YAML_VALUES
from pytest_agenteval.suite.places import Place

_WORDS: dict[str, Any] = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
} | {".nan": float("nan"), ".NaN": float("nan"), ".inf": float("inf"), "-.inf": float("-inf")}
_NUMBER_SIGN = re.compile(" #[0-9]")  # as in "order #123"
# Not 0123, +48123, 0x1F or 12e34, which are more often codes than numbers.
_NUMBER = re.compile(
    r"(?P<whole>-?(0|[1-9][0-9]{0,600}))"
    r"|-?((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
    r"|-?[1-9][0-9]*[eE][-+][0-9]+"
)
_TEXT_TAGS = {"!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:timestamp"}
_TAGS = _TEXT_TAGS | {f"tag:yaml.org,2002:{kind}" for kind in ("int", "float", "bool", "null", "map", "seq")}
_CHARACTERS_PER_VALUE = 100
_NO_KEY, _MERGE = object(), object()
_FIXES = {
    "nesting depth": f"it is nested deeper than the limit of {MAX_NESTING} levels, so flatten it",
    "tab character": "indent with spaces, not tabs",
    "cannot start any token": "indent with spaces, not tabs, and quote text that starts with @, ` or %",
    "mapping values are not allowed": 'put text that holds ": " in quotes, and check the indentation',
    "escape": "write a backslash inside 'single quotes'",
    "hexdecimal": "write a backslash inside 'single quotes'",
    "end of stream": "close the quote",
    "expected ','": "close the bracket, and quote text that holds brackets or commas",
    "expected ':'": 'write "key: value", with a space after the colon',
}


class _Anchored(NamedTuple):
    value: Any
    place: Place
    size: int
    height: int


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    value: Any
    place: Place
    inside: dict[Any, Place]
    anchor: str | None
    size_before: int
    braces: bool = False
    height: int = 1
    key: Any = _NO_KEY
    key_line: int | None = None


def parse_yaml(text: str, file: Path, problems: Problems) -> tuple[Any, Place]:
    """Repeated keys go to `problems`, since the rest can still be checked. Anything worse raises Invalid."""
    parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        documents, places = _Builder(text, file, problems).build(parser(text))
    except yaml.MarkedYAMLError as error:
        raise Invalid(_explain(error, text, file)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise Invalid(
            f"{Where(file, line)}: YAML does not allow the character U+{error.character:04X}; remove it"
        ) from None
    filled = [(value, places[index]) for index, value in enumerate(documents) if value is not None]
    if len(filled) > 1:
        raise Invalid(f'{filled[1][1]}: a second YAML document starts here; remove the "---" above it')
    return filled[0] if filled else (None, Place(file, 1))


def _explain(error: yaml.MarkedYAMLError, text: str, file: Path) -> str:
    # PyYAML's own message quotes the line, which may hold a key.
    line = error.problem_mark.line + 1 if error.problem_mark else None
    began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    fixes = (fix for sign, fix in _FIXES.items() if sign in str(error.problem))
    fix = next(fixes, "check the indentation, and put text with special characters in quotes")
    if odd := re.search(r"^ *\xa0|^[ -]*\w+:\xa0|^```", text, re.MULTILINE):
        what = "Markdown fence" if "`" in odd[0] else "no-break space"
        fix = f"remove the {what} on line {text.count(chr(10), 0, odd.start()) + 1}"
    return f"{Where(file, line)}: not valid YAML: {error.problem}{began}; {fix}"


def _plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if number := _NUMBER.fullmatch(text):
        return int(text) if number["whole"] else float(text)
    return text


class _Builder:
    def __init__(self, text: str, file: Path, problems: Problems) -> None:
        self.text = text
        self.file = file
        self.problems = problems
        self.anchors: dict[str, _Anchored] = {}
        self.stack = [_Open([], Place(file), {}, None, 0)]
        self.size = 0

    def build(self, parser: Any) -> tuple[list[Any], dict[Any, Place]]:
        steps = {
            yaml.ScalarEvent: self.scalar,
            yaml.AliasEvent: self.alias,
            yaml.MappingStartEvent: self.open,
            yaml.SequenceStartEvent: self.open,
            yaml.MappingEndEvent: self.close,
            yaml.SequenceEndEvent: self.close,
        }
        while event := parser.get_event():
            if step := steps.get(type(event)):
                step(event)
        return self.stack[0].value, self.stack[0].inside

    def scalar(self, event: Any) -> None:
        value = text = event.value
        place = Place(self.file, event.start_mark.line + 1)
        if event.tag:
            self.check_tag(event.tag, place)
        if event.tag not in _TEXT_TAGS if event.tag else not event.style:
            value = _plain_scalar(text)
            if value is not text or text == "<<":
                place.typed = text
            elif _NUMBER_SIGN.match(self.text, event.end_mark.index):
                self.report(
                    f'{place}: YAML takes " #" for a comment, and drops the rest; put the text in quotes'
                )
        size = 1 + len(text) // _CHARACTERS_PER_VALUE
        self.size += size
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(value, place, size, 0)
        self.add(value, place)

    def alias(self, event: Any) -> None:
        line = event.start_mark.line + 1
        if event.anchor not in self.anchors:
            raise Invalid(
                f"{Where(self.file, line)}: *{event.anchor} refers to no finished &{event.anchor} above it; "
                "define it first, or put text that starts with * in quotes"
            )
        value, original, size, height = self.anchors[event.anchor]
        place = Place(self.file, line, original.inside, original.typed)
        self.size += size
        self.reach(height, place)
        self.add(value, place)

    def open(self, event: Any) -> None:
        inside: dict[Any, Place] = {}
        place = Place(self.file, event.start_mark.line + 1, inside)
        if event.tag:
            self.check_tag(event.tag, place)
        self.reach(1, place)
        value: Any = {} if type(event) is yaml.MappingStartEvent else []
        self.stack.append(_Open(value, place, inside, event.anchor, self.size, bool(event.flow_style)))
        self.size += 1

    def close(self, event: Any) -> None:
        done = self.stack.pop()
        if _MERGE in done.inside:
            _merge(done)
        if done.anchor:
            size = self.size - done.size_before
            self.anchors[done.anchor] = _Anchored(done.value, done.place, size, done.height)
        self.reach(done.height, done.place)
        self.add(done.value, done.place)

    def reach(self, height: int, place: Place) -> None:
        """Note that a value of this height goes into the open list or mapping."""
        if len(self.stack) - 1 + height > MAX_NESTING:
            raise Invalid(f"{place}: nested deeper than the limit of {MAX_NESTING} levels; flatten it")
        if height >= self.stack[-1].height:
            self.stack[-1].height = height + 1

    def add(self, value: Any, place: Place) -> None:
        if self.size > MAX_YAML_VALUES:
            raise Invalid(
                f"{place}: with its aliases expanded, the file passes the limit of {MAX_YAML_VALUES:,} "
                "values; use fewer aliases, split the file, or use JSONL"
            )
        parent = self.stack[-1]
        if type(parent.value) is list:
            parent.inside[len(parent.value)] = place
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            if place.inside is not None:
                raise Invalid(f"{place}: a list or mapping is used as a key; quote text that starts with {{")
            parent.key, parent.key_line = _MERGE if place.typed == "<<" else value, place.line
        else:
            key, parent.key = parent.key, _NO_KEY
            place.line = parent.key_line
            if key in parent.inside:
                self.report(
                    f'{place}: the key "{"<<" if key is _MERGE else key}" is repeated '
                    f"(first on line {parent.inside[key].line}); join the two, or remove one"
                )
            elif value is None and parent.braces and not place.typed:
                # `{text: Hello, world}` would quietly lose half of its text.
                self.report(
                    f'{place}: inside braces, "{str(key).partition(":")[0]}" is read as a key with no value; '
                    "quote text that holds a comma or braces, and put a space after each colon"
                )
            else:
                parent.value[key], parent.inside[key] = value, place

    def report(self, problem: str) -> None:
        if len(self.problems) < MAX_PROBLEMS_PER_FILE:
            self.problems.append(problem)

    def check_tag(self, tag: str, place: Place) -> None:
        if tag not in _TAGS:
            shown = tag.replace("tag:yaml.org,2002:", "!!")
            raise Invalid(f"{place}: the tag {shown} is not supported; remove it, or put the text in quotes")


def _merge(mapping: _Open) -> None:
    """Apply `<<`: the mapping's own keys win, and then the earlier of its sources."""
    merged, place = mapping.value.pop(_MERGE), mapping.inside.pop(_MERGE)
    many = isinstance(merged, list)
    for index, source in enumerate(merged if many else [merged]):
        if not isinstance(source, dict):
            raise Invalid(f'{place}: "<<" takes a mapping or a list of them; write it as in "<<: *defaults"')
        for key, value in source.items():
            if key not in mapping.value:
                mapping.value[key] = value
                mapping.inside[key] = place.at(index, key) if many else place.at(key)
