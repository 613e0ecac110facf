"""Which copies a warm standby should hold, and whether a copy can still become its host's node."""

from django.db.models import CharField, F, Func, Q, QuerySet

from inventory.models import CopyState, Host, Ironic, StandbyMode, WarmCopy
from inventory.nodes.node_fields import COPY_MARK, Node, is_fenced, is_stamped, stamp_of

# A switch writes `driver_info` and `instance_info` from the records, so credentials and defaults are not among these.
_BUILT_FROM = (
    "node_uuid",
    "epoch",
    "name",
    "state",
    "node_state",
    "conductor_group",
    "bmc_address",
    "boot_mac",
    "archive__snapshot_digest",
    "ironic_id",
    "ironic__standby_id",
    "ironic__standby__url",
    "ironic__standby__network_interface",
)
# A copy is wanted while it is on the warm standby of its host's Ironic.
WANTED = Q(host__managed=True, host__ironic__standby_mode=StandbyMode.WARM, host__ironic__standby=F("ironic"))


def source_digest(path_to_host: str = "") -> Func:
    """Return an expression for the digest of all that a host's copy is built from, as the records are today."""
    return Func(
        *(F(path_to_host + field) for field in _BUILT_FROM),
        template="encode(sha256(convert_to(jsonb_build_array(%(expressions)s)::text, 'UTF8')), 'hex')",
        output_field=CharField(),
    )


def hosts_to_copy(ironic: Ironic) -> QuerySet[Host]:
    """Return the Ironic's hosts that should have a copy, which is none unless its standby is warm."""
    warm = Q(ironic__standby_mode=StandbyMode.WARM, ironic__standby__isnull=False)
    return Host.objects.filter(warm, ironic=ironic, managed=True)


def copies_with_nodes() -> QuerySet[WarmCopy]:
    """Return the copies whose node may exist."""
    return WarmCopy.objects.exclude(state=CopyState.FAILED)


def current_copies() -> QuerySet[WarmCopy]:
    """Return the copies that the records show as current. None is while its host has an edit to pass on."""
    built = WarmCopy.objects.filter(WANTED, state=CopyState.BUILT, digest=source_digest("host__"))
    return built.filter(host__generation=F("host__observed_generation"))


def is_marked_as_copy(node: Node) -> bool:
    """Return whether the node's stamp says that it is a warm copy, even one that the records do not know."""
    return bool(stamp_of(node).get(COPY_MARK))


def is_unfinished_copy(node: Node, host_id: object, epoch: int) -> bool:
    """Return whether the node is the host's own at this epoch, and has yet to get what a copy is built without."""
    return is_marked_as_copy(node) and is_stamped(node, host_id, epoch)


def is_node_of(copy: WarmCopy, node: Node) -> bool:
    return node["uuid"] == str(copy.node_uuid) and is_stamped(node, copy.host_id, copy.epoch)


def change_in(copy: WarmCopy, node: Node | None) -> str:
    """Say how a built copy's node is no longer as it was built, or return "".

    The stamp and the conductor are compared only if the reading has them.
    """
    if node is None:
        return "Its node is gone."
    if "extra" in node and not (is_node_of(copy, node) and is_marked_as_copy(node)):
        return "Its node has another stamp."
    if not is_fenced(node):
        return "Its node is out of maintenance."
    if node["power_state"] is not None:
        return "Its node has recorded a power state, which Ironic could impose on the machine."
    if node["provision_state"] != copy.provision_state:
        return f"Its node is in {node['provision_state']}, and was built as {copy.provision_state}."
    if "conductor" in node and (node["conductor"] or "") != copy.conductor:
        return "Its node has another conductor, whose takeover could write to the BMC."
    return ""
