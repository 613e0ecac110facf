"""This module follows an operation, a batch, a rollout or a sync to its end. Progress goes to standard error."""

import time
from collections.abc import Iterator
from typing import Any

from deploy.cli.api_client import Refused
from deploy.cli.client.exit_codes import Exit, end
from deploy.cli.client.output import cell, counts_text, hosts_text, print_json, say
from deploy.cli.client.session import Session, is_transient
from deploy.errors import SetupError

NOUNS = {"operations": "operation", "batches": "batch", "rollouts": "rollout", "netbox-syncs": "netbox-sync"}
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 2.0
# A wait outlasts a restart of the web server, but not an outage of more seconds than this.
LONGEST_OUTAGE = 300.0
_POLL_TIMEOUTS = (10, 30)
_OPEN = ("queued", "running", "waiting")
_FAILURES_SHOWN = 20


def report(session: Session, collection: str, work: dict[str, Any]) -> None:
    """Print accepted work. With --wait, follow it first, and exit unless it succeeds."""
    if session.wait:
        work = follow(session, collection, work)
    if session.as_json:
        print_json(work)
    else:
        about = " ".join(work[field] for field in ("kind", "subject_name", "source") if work.get(field))
        say(f"The {NOUNS[collection]} {work['id']} ({about}): {work['state']}.")
    if session.wait:
        end_unless_succeeded(session, collection, work)
        if collection == "rollouts" and (skipped := work["counts"].get("skipped")):
            end(Exit.HOSTS_LEFT_OUT, f"The rollout left out {hosts_text(skipped)}, refused or skipped.")


def end_unless_succeeded(session: Session, collection: str, work: dict[str, Any]) -> None:
    if work["state"] == "succeeded":
        return
    if work["state"] in _OPEN:
        end(Exit.UNKNOWN, f"The wait is over, and it was last seen {work['state']}. {_wait_again(collection, work)}")
    _print_failed_hosts(session, collection, work)
    error = work.get("error") or {}
    texts = (error.get("cause"), error.get("detail") or work.get("note") or counts_text(work.get("counts", {})))
    code = Exit.CANCELLED if work["state"] == "cancelled" else Exit.FAILED
    end(code, *(list(filter(None, texts)) or [f"It ended as {work['state']}."]))


def _wait_again(collection: str, work: dict[str, Any]) -> str:
    return f"Follow it with `ironyard {NOUNS[collection]} wait {work['id']}`."


def follow(session: Session, collection: str, work: dict[str, Any]) -> dict[str, Any]:
    """Return the work once it has ended, or as it was last seen when the wait is over."""
    say(f"Waiting for the {NOUNS[collection]} {work['id']}.", err=True)
    try:
        return _poll(session, collection, work)
    except KeyboardInterrupt:
        end(Exit.INTERRUPTED, f"The wait was interrupted, and the work goes on. {_wait_again(collection, work)}")


def _poll(session: Session, collection: str, work: dict[str, Any]) -> dict[str, Any]:
    started = answered = time.monotonic()
    printed: dict[str, str] = {}
    pause, batch = FIRST_PAUSE, None
    while True:
        for subject, line in _progress(work, batch):
            if printed.get(subject, "") != line:
                printed[subject] = line
                if line:
                    say(f"[{time.monotonic() - started:4.0f} s] {line}", err=True)
        left = LONGEST_PAUSE if session.timeout is None else started + session.timeout - time.monotonic()
        if work["state"] not in _OPEN or left <= 0 or time.monotonic() - answered > LONGEST_OUTAGE:
            return work
        time.sleep(min(pause, left))
        pause = min(pause * 1.3, LONGEST_PAUSE)
        try:
            work = session.get(f"{collection}/{work['id']}/", timeout=_POLL_TIMEOUTS)
            batch = _own_batch(session, work)
        except SetupError as error:
            if not is_transient(error):
                end(Exit.UNKNOWN, f"{error} The outcome is not known. {_wait_again(collection, work)}")
            if not printed.get("outage"):
                printed["outage"] = str(error)
                say("Ironyard does not answer. The wait goes on.", err=True)
        else:
            answered, printed["outage"] = time.monotonic(), ""


def _own_batch(session: Session, work: dict[str, Any]) -> dict[str, Any] | None:
    """Return the batch of a drain or a failover. It is hidden from a user who may not see all of its sites."""
    try:
        return session.get(f"batches/{work['batch']}/", timeout=_POLL_TIMEOUTS) if work.get("batch") else None
    except Refused:
        return None


def _progress(work: dict[str, Any], batch: dict[str, Any] | None) -> Iterator[tuple[str, str]]:
    """Yield each thing that can change, with the line that describes it now."""
    for step in work.get("steps", []):
        if step["state"] != "pending":
            remark = step["detail"] if step["state"] == "succeeded" else step["error"] or step["detail"]
            yield f"step {step['name']} {step['undo']}", _line(step["title"], step["state"], remark)
    for wave in work.get("waves", []):
        if wave["state"] != "queued":
            stage = wave["stage"] if wave["state"] in _OPEN else ""
            yield f"wave {wave['number']}", _line(f"Wave {wave['number']}, {wave['name']}", wave["state"], stage)
    if counts := (batch or work).get("counts"):
        yield "counts", f"Hosts: {counts_text(counts)}"
    yield "note", _line("State", work["state"], work["note"]) if work.get("note") else ""


def _line(title: str, state: str, remark: str) -> str:
    return f"{title}: {state}" + (f" ({remark})" if remark else "")


def _print_failed_hosts(session: Session, collection: str, work: dict[str, Any]) -> None:
    if not (failed := work.get("counts", {}).get("failed")):
        return
    for row in session.rows(f"{collection}/{work['id']}/hosts/", {"state": "failed"}, _FAILURES_SHOWN):
        say(f"{row['name']}: {cell(row['error'])}", err=True)
    if failed > _FAILURES_SHOWN:
        say(f"`ironyard {NOUNS[collection]} hosts {work['id']} --state failed` lists all {failed:,}.", err=True)
