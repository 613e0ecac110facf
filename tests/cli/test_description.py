"""The commands follow the API and the action table, and need no server to describe themselves."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from deploy.cli import main
from deploy.cli.client.description import PATH, description
from deploy.cli.client.generate import as_text, generate
from inventory.policy.actions import PUBLIC_ACTIONS

ROOT = Path(__file__).parents[2]


def commands(group=main, words=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield (*words, name), command


@pytest.mark.slow
def test_the_description_is_that_of_the_api_and_the_action_table():
    assert json.loads(PATH.read_text()) == json.loads(as_text(generate())), "Run `make openapi`."


def test_each_kind_has_a_verb_with_its_params_and_its_secrets_come_from_files():
    verbs = {verb.kind: verb for named in description().verbs.values() for verb in named.values() if not verb.fixed}

    assert verbs.keys() == PUBLIC_ACTIONS.keys()
    for kind, action in PUBLIC_ACTIONS.items():
        assert {field.name for field in verbs[kind].fields} == set(action.params().fields)
        assert {field.name for field in verbs[kind].fields if field.secret} >= action.secret_params
        assert verbs[kind].asks or verbs[kind].erases_by_plan or not action.destructive


def test_no_command_has_an_option_twice_or_takes_a_secret_as_an_argument():
    for words, command in commands():
        flags = [flag for each in command.params if isinstance(each, click.Option) for flag in each.opts]
        assert len(flags) == len(set(flags)), words
        assert not [flag for flag in flags if re.search(r"(password|secret|\w-token|kubeconfig|user-data)$", flag)], (
            words
        )


def test_the_manual_gives_only_commands_and_options_that_exist():
    known = {words: command for words, command in commands() if len(words) > 1}
    groups, checked = {words[0] for words in known}, 0
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for line in re.findall(r"^ *ironyard (.*)", page.read_text().replace("\\\n", " "), re.MULTILINE):
            if line.split()[0] not in groups:
                continue
            words = shlex.split(line.partition(" | ")[0], comments=True)
            command = known.get(tuple(words[:2])) or known.get(tuple(words[:3]))
            assert command, f"{page.name}: {line}"
            flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)} | {"--help"}
            assert {word for word in words if word.startswith("--")} <= flags, f"{page.name}: {line}"
            checked += 1
    assert checked > 40


@pytest.mark.parametrize("line", ["host provision --help", "completion bash"])
def test_it_starts_without_django(subprocesses, line):
    script = (
        "import sys; from deploy.cli import main; main(standalone_mode=False); "
        "sys.exit(bool({'django', 'inventory', 'temporalio'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True, text=True, timeout=60)

    assert done.returncode == 0 and re.search("--image|_IRONYARD_COMPLETE", done.stdout), done.stderr
