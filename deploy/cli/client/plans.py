"""This module shows what a request would do, and asks for consent."""

from typing import Any

import click

from deploy.cli.api_client import one_line
from deploy.cli.client import fields
from deploy.cli.client.description import Verb
from deploy.cli.client.exit_codes import Exit, end
from deploy.cli.client.output import hosts_text, print_json, print_table, say
from deploy.cli.client.session import Session


def confirm(session: Session, question: str) -> None:
    if session.yes:
        return
    if not fields.at_terminal():
        end(
            Exit.NOT_CONFIRMED,
            "This needs consent, and there is no terminal to ask at. Add --yes. Nothing was changed.",
        )
    try:
        agreed = click.confirm(one_line(question), err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        end(Exit.NOT_CONFIRMED, "You declined. Nothing was changed.")


class Plan:
    """A plan goes to standard error, unless it is all that was asked for."""

    def __init__(self, session: Session, answer: Any) -> None:
        self._err = not session.dry_run or session.as_json
        if session.dry_run and session.as_json:
            print_json(answer)

    def say(self, text: str) -> None:
        if text:
            say(text, err=self._err)

    def table(self, rows: list[dict[str, Any]], *columns: str) -> None:
        if rows:
            print_table(rows, columns, err=self._err)

    def hosts(self, rows: list[dict[str, Any]]) -> None:
        """Show rows of a batch's dry run, with each host's own plan if the kind has plans."""
        details = ("erases", "reboots", "changes", "notes") if any(row["plan"] for row in rows) else ()
        self.table([row | (row["plan"] or {}) for row in rows], "name", "site", *details)

    def refusals(self, rows: list[dict[str, Any]]) -> None:
        self.say(f"{hosts_text(len(rows))} would be refused:" if rows else "")
        for row in rows:
            self.say(f"  {'/'.join(filter(None, [row.get('site'), row['name']]))}: {row['error']['detail']}")

    def waves(self, planned: dict[str, Any]) -> None:
        rows = [
            {"wave": wave["number"], "name": wave["name"], "hosts": [host["name"] for host in wave["hosts"]]}
            for wave in planned["waves"]
        ]
        self.table(rows, "wave", "name", "hosts")
        self.refusals(planned["refused"])

    def harm(self, verb: Verb, params: dict[str, Any]) -> None:
        if verb.data_loss and False not in (params.get("erase"), params.get("deprovision")):
            where = "each host whose plan needs it" if verb.erases_by_plan else "each host that it acts on"
            self.say(f"This {verb.data_loss} of {where}.")
        self.say(verb.warning)


def end_if_left_out(count: int) -> None:
    if count:
        end(Exit.HOSTS_LEFT_OUT, f"The plan left out {hosts_text(count)} that would be refused.")


def agree(session: Session, title: str, accepted: int, refused: int) -> None:
    """Ask for consent to the hosts that were shown. After a dry run, end the command instead."""
    if not accepted:
        end(Exit.FAILED, "No host would accept this. Nothing was changed.")
    if session.dry_run:
        end_if_left_out(refused)
        raise click.exceptions.Exit
    confirm(session, f"{title}, on {hosts_text(accepted)}?")


def hosts_in_waves(planned: dict[str, Any]) -> list[str]:
    return [host["host"] for wave in planned["waves"] for host in wave["hosts"]]


def require_same_waves(session: Session, path: str, body: dict[str, Any], shown: dict[str, Any]) -> None:
    """Refuse if the hosts changed while the question was open. This is for a request that cannot name its hosts."""
    if not session.yes and hosts_in_waves(session.plan(path, body)) != hosts_in_waves(shown):
        end(Exit.FAILED, "The hosts have changed since the plan was shown. Run this again. Nothing was changed.")
