"""This module makes a command of each route of the API."""

from typing import Any

import click

from deploy.cli.api_client import Refused, Unanswered
from deploy.cli.client import common_options as common
from deploy.cli.client.completion import names_in
from deploy.cli.client.description import Route, Verb, description
from deploy.cli.client.exit_codes import Exit, end
from deploy.cli.client.fields import FieldOptions
from deploy.cli.client.output import hosts_text, print_json, print_list, print_object, say
from deploy.cli.client.plans import Plan, agree, confirm, end_if_left_out, hosts_in_waves, require_same_waves
from deploy.cli.client.session import Session, address
from deploy.cli.client.waiting import NOUNS, report

# Any other route that writes asks first, so that a new one is guarded too strictly and never too little.
_CONTROLS = ("cancel", "confirm", "pause", "resume", "skip", "retry")
_WITHOUT_ASKING = ("create", "edit", "plan", "templates", "test", "read-logs", "accept-hardware", "swap-board")
_STANDARD_HELP = {
    "list": "List them.",
    "show": "Show one.",
    "create": "Create one.",
    "edit": "Change the fields that you give.",
    "delete": "Delete one.",
}


def _key_argument(route: Route) -> click.Argument:
    return click.Argument(["name"], metavar="ID" if route.by_id else "NAME", shell_complete=names_in(route.collection))


def route_command(name: str, route: Route) -> click.Command:
    help_text = route.help
    # A route with no description of its own has that of its collection.
    standard = _STANDARD_HELP.get(name.removesuffix("-record"))
    if (
        standard
        and help_text == description().help[route.collection]
        and len(description().routes[route.collection]) > 1
    ):
        help_text = f"{standard}\n\n{help_text}"
    arguments: list[click.Parameter] = [_key_argument(route)] if route.on_one else []
    return (_reading if route.method == "GET" else _writing)(name, route, help_text, arguments)


def wait_command(collection: str) -> click.Command:
    def run(given: dict[str, Any]) -> None:
        session = Session(given | {"wait": True})
        try:
            work = session.get(address(f"{collection}/{{}}/", given["name"]))
        except Unanswered as error:
            end(Exit.UNKNOWN, f"{error} The outcome is not known.")
        report(session, collection, work)

    argument = _key_argument(description().routes[collection]["show"])
    help_text = "Show its progress until it ends. The exit code tells how."
    return common.command("wait", help_text, [argument, common.TIMEOUT], run)


def _path(route: Route, given: dict[str, Any]) -> str:
    return address(route.path, given["name"]) if route.on_one else route.path


def _reading(name: str, route: Route, help_text: str, arguments: list[click.Parameter]) -> click.Command:
    shared = [common.LIMIT, common.COLUMNS] if route.answer == "list" else []
    filters = FieldOptions(route.filters, "filter", shared)

    def run(given: dict[str, Any]) -> None:
        query, path = filters.body(given), _path(route, given)
        # The API ignores an empty filter, so a script whose variable was unset would get every row.
        if empty := [field for field, value in query.items() if value == "" or value == [""]]:
            raise click.UsageError(f"--{empty[0].replace('_', '-')} is empty. Give a value, or leave it out.")
        session = Session(given)
        if route.answer == "file":
            _download(session, path, query)
        elif route.answer == "object":
            (print_json if session.as_json else print_object)(session.get(path, params=query))
        else:
            rows = session.rows(path, query if route.paged else query | {"limit": None}, given["limit"])
            print_json(rows) if session.as_json else print_list(route.path, rows, given["columns"])

    return common.command(name, help_text, [*arguments, *filters.options, *shared], run)


def _download(session: Session, path: str, query: dict[str, Any]) -> None:
    import requests

    try:
        for part in session.api.call("GET", path, params=query, stream=True).iter_content(2**16):
            click.echo(part, nl=False)
    except requests.RequestException:
        end(Exit.FAILED, "The connection broke, so the file is not complete. Run this again.")


def _writing(name: str, route: Route, help_text: str, arguments: list[click.Parameter]) -> click.Command:
    names = [field.name for field in route.fields]
    takes_hosts = "hosts" in names and name != "create" and route.method == "POST"
    key = next((each for each in ("name", "username") if each in names), None) if name == "create" else None
    retries = name == "retry" and bool(route.follows)
    asks = not takes_hosts and name not in (*_CONTROLS, *_WITHOUT_ASKING)
    rolls_out = route.follows == "rollouts" and "dry_run" in names
    wanted = [
        (common.SELECTOR, takes_hosts),
        (common.UNSET, route.method == "PATCH"),
        (common.FILE, names and not route.multipart),
        (common.DRY_RUN, "dry_run" in names),
        (common.YES, asks or takes_hosts or retries or rolls_out),
        (common.WAIT, route.follows),
        (common.TIMEOUT, route.follows),
        (common.REASON, True),
        (common.KEY, route.idempotent),
    ]
    shared = [option for option, applies in wanted if applies]
    own = ["dry_run", *["hosts"] * takes_hosts]
    options = FieldOptions((field for field in route.fields if field.name not in own), "field", shared)
    if key:
        arguments.append(click.Argument(["name"], required=False))
    if takes_hosts:
        arguments.append(click.Argument(["names"], nargs=-1, metavar="[NAME]...", shell_complete=names_in("hosts")))

    def run(given: dict[str, Any]) -> None:
        path, session = _path(route, given), Session(given)
        if route.method == "PATCH":
            body = options.edits(given, session.get(path))
        else:
            body = options.body(given, {key: given["name"]} if key and given["name"] is not None else {})
        if takes_hosts:
            body["hosts"] = _agreed_hosts(session, name, given)
        if "dry_run" in body:
            raise click.UsageError("Leave dry_run out of --file, and give --dry-run.")
        left_out = 0
        if rolls_out:
            left_out = _agree_to_waves(session, path, body)
        elif retries:
            _agree_to_retry(session, route.collection, given["name"])
        elif asks and not session.dry_run:
            say(route.help, err=True)
            confirm(session, f"{name.replace('-', ' ').capitalize()} {given.get('name', '')}?")
        answer = _send(session, route, path, body | ({"dry_run": True} if session.dry_run else {}))
        if route.follows and not session.dry_run:
            report(session, route.follows, answer)
            end_if_left_out(left_out)
        elif answer is not None:
            (print_json if session.as_json else print_object)(answer)

    return common.command(name, help_text, [*arguments, *options.options, *shared], run)


def _send(session: Session, route: Route, path: str, body: dict[str, Any]) -> Any:
    if route.multipart:
        files = {
            field.name: body.pop(field.name) for field in route.fields if field.type == "upload" and field.name in body
        }
        try:
            return session.send(route.method, path, data=body, files=files)
        except Refused as refused:
            print_object({"problems": refused.problem.get("problems")}, err=True)
            raise
    if route.idempotent and not session.dry_run:
        return session.start(path, body)
    send = session.send_once if route.follows else session.send
    return send(route.method, path, json=body if route.fields else None)


def _agreed_hosts(session: Session, name: str, given: dict[str, Any]) -> list[str]:
    if bool(given["names"]) == (given["selector"] is not None):
        raise click.UsageError("Say which hosts in one way: by their names, or --selector.")
    if len(given["names"]) == 1:
        return list(given["names"])
    if given["names"]:
        hosts = [session.get(address("hosts/{}/", each)) for each in given["names"]]
    elif not (hosts := session.rows("hosts/summaries/", {"selector": given["selector"]})):
        end(Exit.FAILED, "No host matches the selector. Nothing was changed.")
    Plan(session, hosts).table(hosts, "name", "site", "state")
    confirm(session, f"{name.capitalize()}, on {hosts_text(len(hosts))}?")
    return [host["id"] for host in hosts]


def _verb_of(kind: str) -> Verb | None:
    return next((verb for verbs in description().verbs.values() for verb in verbs.values() if verb.kind == kind), None)


def _agree_to_waves(session: Session, path: str, body: dict[str, Any]) -> int:
    """Show a rollout's waves and ask. Return how many hosts it leaves out."""
    planned = session.plan(path, body)
    plan = Plan(session, planned)
    plan.waves(planned)
    if verb := _verb_of(planned["kind"]):
        plan.harm(verb, {})
    agree(session, f"Roll out {planned['kind']}", len(hosts_in_waves(planned)), len(planned["refused"]))
    require_same_waves(session, path, body, planned)
    return len(planned["refused"])


def _agree_to_retry(session: Session, collection: str, key: str) -> None:
    path = address(f"{collection}/{{}}/", key)
    work = session.get(path)
    verb, plan = _verb_of(work["kind"]), Plan(session, work)
    if "counts" in work:
        states = ["failed", "cancelled"] if collection == "batches" else ["failed"]
        plan.table(session.rows(f"{path}hosts/", {"state": states}), "name", "state", "error")
    elif verb and not (verb.asks or verb.erases_by_plan):
        return
    if verb:
        plan.harm(verb, work["params"])
    confirm(
        session, f"Retry {work['kind']} on {work.get('subject_name') or f'these hosts of the {NOUNS[collection]}'}?"
    )
