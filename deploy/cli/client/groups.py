"""This module gives each collection of the API a group of commands, which is built only when it is used."""

from collections.abc import Callable, Collection
from functools import partial

import click

from deploy.cli.client.description import description
from deploy.cli.client.netbox import SYNCS, sync_command
from deploy.cli.client.routes import route_command, wait_command
from deploy.cli.client.verbs import host_verb, whole_verb
from deploy.cli.client.waiting import NOUNS

Makers = dict[str, Callable[[], click.Command]]


class _LazyGroup(click.Group):
    def __init__(self, name: str, help_text: str, makers: Callable[[], Makers]) -> None:
        super().__init__(name, help=help_text)
        self._makers = makers

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._makers())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # A kind may be spelt as the API spells it, with underscores.
        make = self._makers().get(cmd_name.replace("_", "-"))
        return make() if make else None


def _commands_of(collection: str) -> Makers:
    verbs, makers = description().verbs.get(collection, {}), Makers()
    for name, route in description().routes[collection].items():
        free_name = f"{name}-record" if name in verbs else name
        makers[free_name] = partial(route_command, free_name, route)
    for name, verb in verbs.items():
        makers[name] = partial(host_verb if verb.subject == "host" else whole_verb, name, verb)
    if collection in NOUNS:
        makers["wait"] = partial(wait_command, collection)
    if collection == "netbox-sources":
        makers["sync"] = partial(sync_command, "sync")
    elif collection == SYNCS:
        makers["create"] = partial(sync_command, "create")
    elif collection in NOUNS:
        help_text = "Ask for one kind of operation on hosts."
        makers["create"] = partial(_LazyGroup, "create", help_text, partial(_kinds_for, collection))
    return makers


def _kinds_for(collection: str) -> Makers:
    return {
        name: partial(host_verb, name, verb, collection)
        for name, verb in description().verbs["hosts"].items()
        if verb.rolls_out or collection != "rollouts"
    }


def client_groups(taken: Collection[str | None]) -> list[click.Group]:
    """Return a group for each collection. Its name is the singular, unless another command has that name."""
    groups: list[click.Group] = []
    for collection, help_text in description().help.items():
        name = NOUNS.get(collection, collection.removesuffix("es" if collection.endswith("sses") else "s"))
        groups.append(_LazyGroup(collection if name in taken else name, help_text, partial(_commands_of, collection)))
    return groups
