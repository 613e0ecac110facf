"""This module makes a command of each row of the action table."""

from typing import Any

import click

from deploy.cli.client import common_options as common
from deploy.cli.client.completion import names_in
from deploy.cli.client.description import Verb, description
from deploy.cli.client.exit_codes import Exit, end
from deploy.cli.client.fields import FieldOptions
from deploy.cli.client.output import hosts_text
from deploy.cli.client.plans import Plan, agree, confirm, end_if_left_out, hosts_in_waves, require_same_waves
from deploy.cli.client.session import Session, address
from deploy.cli.client.waiting import report

_OPTIONS = (common.FILE, common.DRY_RUN, common.YES, common.WAIT, common.TIMEOUT, common.REASON, common.KEY)
# The command fills in these fields of a batch or a rollout itself.
_OWN_FIELDS = ("kind", "params", "hosts", "selector", "dry_run")


class _Request:
    def __init__(self, name: str, verb: Verb, options: FieldOptions, given: dict[str, Any]) -> None:
        self.verb = verb
        # A kind's own `reason`, such as that for maintenance, is also the reason in the audit log.
        has_reason = given["reason"] and any(field.name == "reason" for field in verb.fields)
        self.params = options.body(given, verb.fixed | ({"reason": given["reason"]} if has_reason else {}))
        self.session = Session(given)
        self.title = " ".join([name.replace("-", " ").capitalize(), *_choices(verb, self.params)])

    @property
    def body(self) -> dict[str, Any]:
        return {"kind": self.verb.kind, "params": self.params}

    def start(self, collection: str, fields: dict[str, Any], left_out: int = 0) -> None:
        report(self.session, collection, self.session.start(f"{collection}/", self.body | fields))
        end_if_left_out(left_out)


def _choices(verb: Verb, params: dict[str, Any]) -> list[str]:
    """Return the required params, which a question must name: the image to write, or the way to switch power."""
    return [f"({field.name}: {params[field.name]})" for field in verb.fields if field.required and not field.secret]


def _param_options(verb: Verb, taken: list[click.Parameter]) -> FieldOptions:
    return FieldOptions((field for field in verb.fields if field.name != "reason"), "param", taken)


def host_verb(name: str, verb: Verb, collection: str = "operations") -> click.Command:
    """Make the command that asks for a kind on hosts. For `operations`, several hosts make a batch."""
    fields = description().routes["rollouts" if collection == "rollouts" else "batches"]["create"].fields
    pace = FieldOptions((field for field in fields if field.name not in _OWN_FIELDS), "pace")
    shared: list[click.Parameter] = [common.SELECTOR, *pace.options, *_OPTIONS]
    params = _param_options(verb, shared)

    def run(given: dict[str, Any]) -> None:
        hosts, selector, options = list(dict.fromkeys(given["names"])), given["selector"], pace.values(given)
        if bool(hosts) + (selector is not None) + ("cluster" in options) != 1:
            others = "--selector, or --cluster" if "cluster" in pace.fields else "or --selector"
            raise click.UsageError(f"Say which hosts in one way: by their names, {others}.")
        request = _Request(name, verb, params, given)
        chosen = {"hosts": hosts} if hosts else {"selector": selector} if selector is not None else {}
        if collection == "rollouts":
            _roll_out(request, chosen, options)
        elif collection == "operations" and len(hosts) == 1 and not options:
            _on_one_host(request, hosts[0])
        else:
            _on_many_hosts(request, chosen, options)

    names = click.Argument(["names"], nargs=-1, metavar="[NAME]...", shell_complete=names_in("hosts"))
    return common.command(name, verb.help, [names, *params.options, *shared], run)


def _dry_run(request: _Request, fields: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """Return a batch's dry run, and whether it needs consent for what it destroys."""
    planned = request.session.plan("batches/", request.body | fields)
    erases = any(row["plan"] and row["plan"]["erases"] for row in planned["hosts"])
    if request.verb.erases_by_plan and not erases:
        # The server then refuses a plan that has come to erase since this one was made.
        request.params["erase"] = False
    return planned, request.verb.asks or erases


def _show_hosts(request: _Request, planned: dict[str, Any]) -> list[str]:
    """Show a batch's dry run, and return the hosts that it accepts."""
    accepted = [row for row in planned["hosts"] if not row["error"]]
    plan = Plan(request.session, planned)
    if accepted:
        plan.say(f"{request.title}, on {hosts_text(len(accepted))}:")
        plan.hosts(accepted)
        plan.harm(request.verb, request.params)
    plan.refusals(planned["refusals"])
    return [row["host"] for row in accepted]


def _on_one_host(request: _Request, host: str) -> None:
    session, verb = request.session, request.verb
    if verb.asks or verb.erases_by_plan or session.dry_run:
        planned, destroys = _dry_run(request, {"hosts": [host]})
        accepted, host = _show_hosts(request, planned), planned["hosts"][0]["host"]
        # A repeat finds the host busy with the first request. Only the server can tell that it is one.
        may_be_repeat = session.key and session.yes and not session.dry_run
        if (destroys or session.dry_run or not accepted) and not may_be_repeat:
            agree(session, request.title, len(accepted), 0)
    request.start("operations", {"host": host})


def _on_many_hosts(request: _Request, chosen: dict[str, Any], options: dict[str, Any]) -> None:
    planned, _ = _dry_run(request, chosen | options)
    accepted, refused = _show_hosts(request, planned), len(planned["refusals"])
    agree(request.session, request.title, len(accepted), refused)
    request.start("batches", {"hosts": accepted} | options, refused)


def _roll_out(request: _Request, chosen: dict[str, Any], options: dict[str, Any]) -> None:
    planned = request.session.plan("rollouts/", request.body | chosen | options)
    accepted, refused = hosts_in_waves(planned), len(planned["refused"])
    plan = Plan(request.session, planned)
    plan.waves(planned)
    if request.verb.erases_by_plan and accepted:
        plan.hosts(_dry_run(request, {"hosts": accepted, "concurrency": 1})[0]["hosts"])
    plan.harm(request.verb, request.params)
    agree(request.session, request.title, len(accepted), refused)
    if not chosen:
        require_same_waves(request.session, "rollouts/", request.body | options, planned)
    request.start("rollouts", ({"hosts": accepted} if chosen else {}) | options, refused)


def whole_verb(name: str, verb: Verb) -> click.Command:
    """Make the command that asks for a kind on a whole Ironic or cluster."""
    params = _param_options(verb, list(_OPTIONS))

    def run(given: dict[str, Any]) -> None:
        request, subject = _Request(name, verb, params, given), given["name"]
        if verb.asks or request.session.dry_run:
            (_show_scaling if verb.resizes else _show_members)(request, subject)
            if request.session.dry_run:
                return
            confirm(request.session, f"{request.title}, on {subject}?")
        request.start("operations", {verb.subject: subject})

    argument = click.Argument(["name"], shell_complete=names_in(f"{verb.subject}s"))
    return common.command(name, verb.help, [argument, *params.options, *_OPTIONS], run)


def _show_members(request: _Request, name: str) -> None:
    session, verb = request.session, request.verb
    # A misspelt name would show an empty plan.
    session.get(address(f"{verb.subject}s/{{}}/", name))
    hosts = session.rows("hosts/summaries/", {verb.subject: name})
    plan = Plan(session, hosts)
    plan.say(f"{verb.help} {name} has {hosts_text(len(hosts))}. Which of them accept this is not checked.")
    plan.table(hosts, "name", "site", "state", "power")
    plan.harm(verb, request.params)


def _show_scaling(request: _Request, name: str) -> None:
    session, params = request.session, request.params
    counts = {role: params[role] for role in ("control_plane", "workers") if role in params}
    planned = session.send("POST", address("clusters/{}/plan/", name), json=counts)
    plan = Plan(session, planned)
    named = [session.get(address("hosts/{}/", host)) for host in params.get("release", [])]
    going = [host | {"host": host["id"]} for host in named] or planned["release"]
    rows = [row | {"change": "provision"} for row in planned["machines"]]
    plan.table(rows + [row | {"change": "release"} for row in going], "change", "name", "site", "role")
    for remark in [*planned["risks"], *(shortage["detail"] for shortage in planned["shortages"])]:
        plan.say(remark)
    if not planned["possible"]:
        end(Exit.FAILED, f"{name} cannot be scaled so. Nothing was changed.")
    # New machines are written to even if those that go are kept.
    plan.harm(request.verb, {} if rows else params)
    params["release"] = [row["host"] for row in going]
