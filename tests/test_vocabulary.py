"""The source, the templates and the manual use the field's own words. docs/glossary.md defines the project's."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = ("inventory", "workflows", "console", "deploy", "docs")
SUFFIXES = {".py", ".html", ".md"}
# The name of a URL, which programs written against a release may use.
RELEASED = re.compile(r"batch-steer")

DETERMINER = r"(?:a|an|one|two|each|every|its|their|next|first|last|later|per)"
# "Look" and "turn" are plain English as verbs, so they count only as nouns and in names.
IN_PROSE = {
    "poll, reconcile or check": rf"{DETERMINER} looks?(?! (?:like|up))",
    "reconcile, round or slot": rf"{DETERMINER} turn(?! (?:on|off))",
    "desired operation": r"wish(?:es|ed)?",
    "tombstone": r"bur(?:y|ying|ies|ied)",
    "repair or task": r"chores?",
    "control, or the action's own name": r"steer(?:s|ed|ing)?",
    "reconcile or request": r"pursu(?:its?|e|es|ed|ing)",
    "delivery loop": r"couriers?",
    "fix": r"mend(?:s|ed|ing)?",
}
IN_NAMES = re.compile(r"\b(?:look(?:s|ed|er|ing)?|turns?)\b(?! (?:like|up|on|off)\b)")
NAME = re.compile(r"\w*_\w*|\b[A-Z]?[a-z]+[A-Z]\w*|(?<=def )\w+|(?<=class )\w+(?=[(:])")


def as_words(text):
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text).lower()


def faults_in(line):
    line = RELEASED.sub("", line)
    words = as_words(line)
    faults = [
        f"'{found[0]}': say {better}"
        for better, pattern in IN_PROSE.items()
        if (found := re.search(rf"\b{pattern}\b", words))
    ]
    return faults + [f"'{name}': rename it" for name in NAME.findall(line) if IN_NAMES.search(as_words(name))]


def test_no_source_template_or_page_of_the_manual_has_a_private_word():
    files = [ROOT / "README.md", *(p for name in FOLDERS for p in (ROOT / name).rglob("*") if p.suffix in SUFFIXES)]
    suspect = re.compile("look|turn(?<!return)|wish|bur[yi]|chore|steer|pursu|courier|mend", re.IGNORECASE)

    faults = [
        f"{path.relative_to(ROOT)}:{number}: {fault}"
        for path in files
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if suspect.search(line)
        for fault in faults_in(line)
    ]

    assert len(files) > 300
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "line",
    ["def look(attempt):", "run.looked_at", "class Turn:", "at its next look", "awaits its turn", "Mend the cause."],
)
def test_a_private_word_is_found(line):
    assert faults_in(line)


@pytest.mark.parametrize(
    "line",
    ["Turn it on.", "It looks like a UUID.", "def look_up(name):", "looks_like_a_mark", "return amended", "in turn"],
)
def test_plain_english_passes(line):
    assert not faults_in(line)
