"""Finds hosts whose BMC may be that of another host, under another spelling."""

from django.db.models import Func, Q, QuerySet, TextField

from inventory.base.errors import Conflict
from inventory.machine.bmc import DEFAULT_PORTS, Bmc, bracketed, parse_bmc
from inventory.machine.identity import TELL_APART, is_loopback, may_be_one_bmc, names_one_machine
from inventory.models import Host, HostState

# The index `host_by_bmc_without_port` has this same expression.
_WITHOUT_PORT = Func(
    "bmc_identity", template="lower(regexp_replace(%(expressions)s, ':[0-9]+(/|$)', '/'))", output_field=TextField()
)
_IPMI = Q(bmc_address__iregex=r"^(ipmi|libvirt)://") | ~Q(bmc_address__contains="://")
_RUNS = Q(state=HostState.PROVISIONED) | Q(marked_running=True) | Q(protected=True)
# Adoption gives a host its node's UUID at admission, and its Ironic only at the end.
_HAS_NODE = Q(ironic__isnull=False) | Q(node_uuid__isnull=False)


def _hosts() -> QuerySet[Host]:
    return Host.objects.alias(without_port=_WITHOUT_PORT)


def _at(bmc_host: str) -> Q:
    return Q(without_port__startswith=f"{bracketed(bmc_host)}/")


def hosts_at(bmc_ip: str) -> QuerySet[Host]:
    """Return the hosts whose BMC address has this IP address, or whose machine has reported it."""
    return _hosts().filter(_at(bmc_ip) | Q(hardware__bmc_ip=bmc_ip))


def _spellings(bmc: Bmc) -> Q:
    """Return a filter for hosts that may have this BMC.

    Thousands may share an address, so the database narrows them.
    """
    address = bracketed(bmc.host)
    if bmc.system_path:
        near = Q(without_port__in=[f"{address}/", f"{address}{bmc.system_path.lower()}"])
    else:
        near = _at(bmc.host)
    if not bmc.is_ipmi:
        return near & ~_IPMI if is_loopback(bmc.host) else near
    same = Q(bmc_identity=bmc.identity)
    return same if is_loopback(bmc.host) else near & (same | ~_IPMI)


def hosts_like(bmc: Bmc) -> QuerySet[Host]:
    """Return the hosts, of any site, whose address may lead to this BMC's machine."""
    return _hosts().filter(_spellings(bmc))


def hosts_at_port(bmc: Bmc) -> QuerySet[Host]:
    """Return the hosts, of any site, whose address may lead to this BMC, whichever of its systems they name."""
    ports = "|".join(map(str, {bmc.effective_port, *DEFAULT_PORTS.values()}))
    # A watched host that has another's BMC has no identity of its own.
    without_identity = Q(bmc_identity=None, bmc_address__icontains=bmc.host)
    return _hosts().filter((_at(bmc.host) & Q(bmc_identity__regex=rf":({ports})(/|$)")) | without_identity)


def rival_for_bmc(host: Host, bmc: Bmc) -> Host | None:
    """Return another host that may have this BMC, or None.

    A machine can report any address. With another host's BMC, its operations would power that host.
    """
    rivals = hosts_like(bmc).filter(site=host.site_id).exclude(pk=host.pk)
    return next((each for each in rivals if may_be_one_bmc(parse_bmc(each.bmc_address or ""), bmc)), None)


def duplicate_bmc_refusal(host: Host, *, before: Bmc | None = None) -> Conflict | None:
    """Return a refusal if the host's BMC may be another host's, in one query.

    `before` is the BMC that the node has until this edit.
    """
    bmc = parse_bmc(host.bmc_address) if host.bmc_address else None
    if not bmc or (before and _only_names_the_system(before, bmc)):
        return None
    signs = _spellings(bmc) & (_HAS_NODE | _RUNS)
    if names_one_machine(bmc.host):
        # One with a DNS name for its BMC, or with no address at all.
        signs |= Q(hardware__bmc_ip=bmc.host) & _RUNS & (Q(bmc_identity=None) | ~_at(bmc.host))
    others = _hosts().filter(signs, site=host.site_id).exclude(pk=host.pk)
    for name, address in others.values_list("name", "bmc_address"):
        theirs = parse_bmc(address) if address else None
        if not theirs or theirs.host != bmc.host or may_be_one_bmc(theirs, bmc):
            return Conflict(
                f"The BMC of {host} may be that of {name} ({address or f'which reported {bmc.host}'}), "
                f"so whatever is done to one could hit the other. If they are one machine, forget one. {TELL_APART}",
                code="duplicate",
            )
    return None


def _only_names_the_system(before: Bmc, after: Bmc) -> bool:
    """Return whether the edit only adds a system path. That reaches no new machine, and tells two duplicates apart."""
    same_service = (before.transport, before.identity) == (after.transport, after.identity.partition("/")[0])
    return same_service and bool(after.system_path)
