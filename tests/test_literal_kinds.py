"""Only the action table tells kinds apart. Other code asks a kind's row, so that a new kind is never overlooked."""

import ast
import re
from pathlib import Path

import pytest

from inventory.policy.actions import ACTIONS

ROOT = Path(__file__).parent.parent
PACKAGES = ("inventory", "workflows", "console", "deploy")
# The lab plays Ironic and the machines, whose verbs look like kinds.
LEFT_OUT = ("inventory/policy/action_rows.py", "inventory/migrations/", "deploy/lab/")
# Each of these lists names that are also kinds, and decides nothing by an operation's kind.
ALLOWED = {
    # The operations that a discovery rule requests, in their order.
    ("inventory/services/discovery/apply_rules.py", "('enroll', 'clean', 'provision')"),
    # The steps that start and end a rescue.
    ("inventory/services/hosts/rescues.py", "{'rescue', 'unrescue'}"),
    ("inventory/policy/rescue_actions.py", "('rescue', 'unrescue')"),
    # The fields of an import's report, and the command's flags for them.
    ("inventory/services/imports/import_report.py", "['enroll', 'adopt']"),
    ("deploy/cli/imports.py", "['enroll', 'adopt']"),
}
QUERIES = {"filter", "exclude", "get", "Q", "When"}
_QUOTED = rf"""["'](?:[\w ,]*[ ,])?(?:{"|".join(ACTIONS)})(?:[ ,][\w ,]*)?["']"""
_OPERATOR = r"\s+(?:==|!=|in|not in)\s+"
IN_TEMPLATE = re.compile(rf"[\w.]*kind(?:\|\S+)?{_OPERATOR}{_QUOTED}|{_QUOTED}{_OPERATOR}[\w.]*kind")


def found_in_python(source):
    tree = ast.parse(source)
    constants = {
        target.id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }

    def is_kind(node):
        node = constants.get(node.id) if isinstance(node, ast.Name) else node
        return isinstance(node, ast.Constant) and node.value in ACTIONS

    def holds_kind(node):
        return is_kind(node) or any(map(holds_kind, getattr(node, "elts", [])))

    def is_a_kind_variable(node):
        return re.search(r"kind\b", ast.unparse(node))

    for node in ast.walk(tree):
        match node:
            case ast.Compare(left=left, comparators=others):
                if any(map(holds_kind, [left, *others])) and any(map(is_a_kind_variable, [left, *others])):
                    yield ast.unparse(node)
            case ast.Match(subject=subject, cases=cases) if is_a_kind_variable(subject):
                if any(is_kind(part) for case in cases for part in ast.walk(case.pattern)):
                    yield f"match {ast.unparse(subject)}"
            case ast.Call(func=function, keywords=keywords) if ast.unparse(function).rpartition(".")[2] in QUERIES:
                for keyword in keywords:
                    if "kind" in (keyword.arg or "").split("__") and holds_kind(keyword.value):
                        yield ast.unparse(keyword)
            case ast.Dict(keys=keys) if sum(map(is_kind, keys)) > max(1, len(keys) / 2):
                yield ast.unparse(ast.List([key for key in keys if key]))
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                if len(items) > 1 and all(map(is_kind, items)):
                    yield ast.unparse(node)


def files(pattern):
    paths = [path.relative_to(ROOT).as_posix() for package in PACKAGES for path in (ROOT / package).rglob(pattern)]
    assert len(paths) > 100
    return [(path, (ROOT / path).read_text()) for path in paths if not path.startswith(LEFT_OUT)]


def test_no_source_compares_a_kind_with_a_literal():
    found = {(path, code) for path, source in files("*.py") for code in found_in_python(source)}

    assert found == ALLOWED, "Declare a property in `inventory.policy.kinds.Action`, and ask the kind's row."


def test_no_template_compares_a_kind_with_a_literal():
    assert [(path, code) for path, text in files("*.html") for code in IN_TEMPLATE.findall(text)] == []


@pytest.mark.parametrize(
    "source",
    [
        "operation.kind == 'power'",
        "'power' != event['kind']",
        "kind not in ('forget',)",
        "(operation.kind, code) == ('rehome', other)",
        "FORGET = 'forget'\nkind == FORGET",
        "SLOW = ('clean', 'provision')",
        "ICONS = {'drain': 1, 'drill': 2}",
        "rows.filter(kind='drill')",
        "Q(operation__kind__in=['power'])",
        "match kind:\n    case 'adopt': pass",
    ],
)
def test_the_scan_finds_each_way_to_compare_in_python(source):
    assert list(found_in_python(source))


@pytest.mark.parametrize(
    "text", ['{% if action.kind == "power" %}', "{% if 'drain' != kind %}", '{% if batch.kind in "clean provision" %}']
)
def test_the_scan_finds_each_way_to_compare_in_a_template(text):
    assert IN_TEMPLATE.search(text)
