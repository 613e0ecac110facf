"""This command previews a NetBox sync, asks, and applies what it showed. A worker makes the preview too."""

from typing import Any

import click

from deploy.cli.client import common_options as common
from deploy.cli.client.completion import names_in
from deploy.cli.client.description import description
from deploy.cli.client.exit_codes import Exit, end
from deploy.cli.client.fields import FieldOptions
from deploy.cli.client.output import hosts_text, print_json, say
from deploy.cli.client.plans import Plan, confirm
from deploy.cli.client.session import Session
from deploy.cli.client.waiting import end_unless_succeeded, follow
from deploy.cli.imports import print_report, would_be_refused

SYNCS = "netbox-syncs"
_HELP = """Bring a NetBox source's devices in as hosts. It shows a preview, asks, and waits for the result.

A sync changes only records. It never erases, powers or forgets a host."""


def sync_command(name: str) -> click.Command:
    fields = description().routes[SYNCS]["create"].fields
    options = FieldOptions((field for field in fields if field.name not in ("source", "dry_run", "plan")), "field")

    def run(given: dict[str, Any]) -> None:
        session, body = Session(given), options.values(given) | {"source": given["name"]}
        preview = _ended(session, body | {"dry_run": True})
        _show(Plan(session, preview), preview["report"])
        if would_be_refused(preview["report"], body.get("skip_errors", False)):
            end(Exit.FAILED, "This sync would be refused. Correct NetBox, or give --skip-errors for its good devices.")
        if session.dry_run:
            return
        confirm(session, f"Sync {given['name']}?")
        done = _ended(session, body | {"plan": preview["report"]["plan"]})
        if session.as_json:
            print_json(done)
        else:
            say(", ".join(f"{count:,} {outcome}" for outcome, count in done["report"]["counts"].items()) + ".")

    argument = click.Argument(["name"], metavar="NAME", shell_complete=names_in("netbox-sources"))
    shared = [common.DRY_RUN, common.YES, common.TIMEOUT, common.REASON]
    return common.command(name, _HELP, [argument, *options.options, *shared], run)


def _ended(session: Session, body: dict[str, Any]) -> dict[str, Any]:
    sync = follow(session, SYNCS, session.send_once("POST", f"{SYNCS}/", json=body))
    if sync["state"] != "succeeded" and session.as_json:
        print_json(sync)
    end_unless_succeeded(session, SYNCS, sync)
    return sync


def _show(plan: Plan, report: dict[str, Any]) -> None:
    print_report(report, plan.say)
    if report["conflicts"]:
        plan.say("These fields conflict, and both sides keep their values:")
        plan.table(report["conflicts"], "host", "field", "netbox", "ironyard")
    if missing := report["missing"]:
        plan.say(f"The filter no longer has the device of {hosts_text(len(missing))}, which stay: {', '.join(missing)}")
    if report["writes"]:
        plan.say("This would be written to NetBox:")
        plan.table(report["writes"], "host", "field", "value")
