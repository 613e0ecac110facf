"""These checks call every Ironic at once, with GETs alone, and add what the records say of it."""

import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.utils import timezone

from deploy.doctor.findings import Finding, Status, guarded
from inventory.base.errors import WrongKey
from inventory.models import Auth, Host, HostState, Ironic
from inventory.models.recoverability import UNRECOVERABLE
from inventory.services.failover.standby_readiness import readiness
from inventory.services.failover.warm_readiness import warm_readiness
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import IronicError, NoLink, Refused
from workflows.ironic.transport import transport_for

CALL_SECONDS = 5
# For all the calls together, since an answer that trickles never meets a call's timeout.
ALL_SECONDS = 20
MOST_NAMED = 5
RENEW_WITHIN = timedelta(days=30)
_REACH = "Check that it runs, its URL, and the network from here. If it is lost for good, fail it over."
_POWER_SYNC = Finding(
    "ironics",
    Status.ADVICE,
    "By default an Ironic forces each machine to the power state on its record. Its API does not show this setting.",
    "Set `force_power_state_during_sync = false` under [conductor] in each ironic.conf.",
)


def check(timeout: float = ALL_SECONDS) -> Iterator[Finding]:
    ironics = list(Ironic.objects.select_related("site", "standby").order_by("name"))
    if not ironics:
        yield Finding("ironics", Status.ADVICE, "None is registered.", "Add a site and its Ironic in the console.")
        return
    ours = Host.objects.filter(managed=True, node_uuid__isnull=False).exclude(state=HostState.NEW)
    with_nodes = set(ours.values_list("ironic", flat=True).distinct())
    answers: dict[int, list[Finding]] = {}

    def ask(ironic: Ironic) -> None:
        answers[ironic.pk] = guarded(_name(ironic), partial(_call, ironic, ironic.pk in with_nodes))

    threads = [threading.Thread(target=ask, args=[ironic], daemon=True) for ironic in ironics]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + timeout
    for ironic, thread in zip(ironics, threads, strict=True):
        thread.join(max(0, deadline - time.monotonic()))
        late = Finding(_name(ironic), Status.FAULT, f"It did not answer within {timeout:g} s.", _REACH)
        yield from answers.get(ironic.pk, [late])
        yield from _certificate_expiry(ironic)
        yield from guarded(_name(ironic), partial(_preparedness, ironic))
    yield _POWER_SYNC


def _name(ironic: Ironic) -> str:
    return f"ironic {ironic}"


def _call(ironic: Ironic, should_have_nodes: bool) -> Iterator[Finding]:
    found, empty = partial(Finding, _name(ironic)), False
    try:
        client = IronicClient(ironic, timeout=CALL_SECONDS)
        version = client.negotiate()
        # The version needs no credentials. Nodes do.
        empty = client.get("/v1/nodes", limit=1, fields="uuid").get("nodes") == []
        drivers = client.drivers()
    except WrongKey:
        yield found(Status.FAULT, "No key opens its credentials.", "Put the right key back, or set them again.")
    except Refused as error:
        remedy = "Upgrade it." if error.status == 406 else "Edit its URL and credentials, or its policy for them."
        yield found(Status.FAULT, str(error), remedy)
    except NoLink as error:
        yield found(Status.FAULT, str(error), error.remedy)
    except IronicError as error:
        yield found(Status.FAULT, str(error), _REACH)
    else:
        if drivers:
            yield found(Status.OK, f"It answers with API {version}, and offers {', '.join(sorted(drivers))}.")
        else:
            yield found(Status.FAULT, "It offers no driver.", "Start its conductors, and check enabled_hardware_types.")
    yield from _rights(ironic)
    if ironic.empty_at_new_url or (ironic.former_urls and empty and should_have_nodes):
        remedy = f"Check that it is the Ironic that was at {ironic.former_urls[0]}, or put that URL back."
        yield found(Status.FAULT, "It has none of its nodes since its URL changed.", remedy)
    elif ironic.lost_database or (empty and should_have_nodes):
        remedy = "Restore Ironic's database, or choose Recover on its page, which reboots nothing."
        yield found(Status.FAULT, "It has lost its database: all of Ironyard's nodes are gone from it.", remedy)


def _rights(ironic: Ironic) -> Iterator[Finding]:
    """Check the token's scope and roles against Ironic's default policy, since its API does not show the real one."""
    with suppress(WrongKey):
        token = transport_for(ironic).granted()
        roles = sorted(token.role_names or ()) if token else []
        if token and not (token.system_scoped and "admin" in map(str.lower, roles)):
            scope = "the system" if token.system_scoped else f"the project {token.project_name}"
            user, then = shlex.quote(token.username or ironic.username), "clear its Keystone project"
            if ironic.auth == Auth.APPLICATION_CREDENTIAL:
                then = "sign in with that user's password, since an application credential always has a project"
            yield Finding(
                _name(ironic),
                Status.ADVICE,
                f"Its account is {', '.join(roles)} on {scope}. Ironic's default policy lets only "
                "an admin on the system turn cleaning off and delete any node, which inspections and moves need.",
                f"Run `openstack role add --system all --user {user} admin` and {then}, unless your own policy gives "
                "the account those rights.",
            )


def _certificate_expiry(ironic: Ironic) -> Iterator[Finding]:
    expires, now = ironic.client_certificate_expires, timezone.now()
    if expires and expires < now + RENEW_WITHIN:
        status, verb = (Status.FAULT, "expired") if expires < now else (Status.ADVICE, "expires")
        detail = f"Its client certificate {verb} on {expires:%Y-%m-%d}."
        yield Finding(_name(ironic), status, detail, "Renew it, and set the new one on the Ironic's page.")


def _preparedness(ironic: Ironic) -> Iterator[Finding]:
    found = partial(Finding, _name(ironic))
    for group in ironic.assessment.get("groups", []):
        detail = f"No live conductor serves {group['hosts']} of its hosts, in group '{group['conductor_group']}'."
        yield found(Status.FAULT, detail, "Start one, or choose Regroup on its page.")
    if ironic.standby is None:
        if ironic.hosts.filter(managed=True).exists():
            yield found(Status.ADVICE, "It has no standby.", "Set one, to learn beforehand if a failover would work.")
    elif (report := readiness(ironic, ironic.standby)).ready:
        unchecked = f" Hosts that no drill has checked: {report.not_checked}." * bool(report.not_checked)
        yield found(
            Status.OK, f"By the records, its standby {ironic.standby} could take every managed host.{unchecked}"
        )
    else:
        # With automatic failover, somebody counts on it.
        detail = f"Its standby {ironic.standby} is not ready. {' '.join(report.problems[:3])}"
        remedy = "Fix those causes, which its page lists by host, or choose another standby."
        yield found(Status.FAULT if ironic.auto_failover else Status.ADVICE, detail, remedy)
    if (warm := warm_readiness(ironic, ironic.standby)) and warm.not_current:
        detail = f"{warm.not_current} of its {warm.hosts} hosts have no current copy on {ironic.standby}."
        yield found(Status.ADVICE, detail, "They would fail over more slowly. Its page lists the causes.")
    if names := list(ironic.hosts.filter(UNRECOVERABLE).order_by("name").values_list("name", flat=True)):
        listed = ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
        detail = f"Without a BMC password or another secret, these hosts cannot be moved or recovered: {listed}."
        yield found(Status.ADVICE, detail, "Set what their pages name. /hosts/?recoverable=false lists them.")
