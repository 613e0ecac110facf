"""Decides which certificate requests may be approved, by the rules of OpenShift's cluster-machine-approver."""

import base64
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.x509.oid import ExtensionOID, NameOID

from inventory.workload.identities import MachineIdentity
from inventory.workload.nodes import Json

SIGNER = "kubernetes.io/kubelet-serving"
NODE_USER = "system:node:"
NODE_GROUP = "system:nodes"
GROUPS = {NODE_GROUP, "system:authenticated"}
# Only an RSA key asks for the third.
USAGES = ({"digital signature", "server auth"}, {"digital signature", "server auth", "key encipherment"})
RECENT = timedelta(hours=1)
FLOOD_MARGIN = 100
_UNREADABLE = (ValueError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension)
# A host may be given one of these names, and a certificate for it would pass for the API server's.
_API_SERVER_NAMES = ("kubernetes", "localhost")


def is_pending(request: Json) -> bool:
    conditions = (request.get("status") or {}).get("conditions") or []
    return not any(each.get("type") in ("Approved", "Denied", "Failed") for each in conditions)


def flood(pending: Sequence[Json], machines: int, nodes: int, now: datetime) -> str:
    """Return why no request may be approved, if too many are pending, or else ""."""
    recent = sum(now - datetime.fromisoformat(each["metadata"]["creationTimestamp"]) < RECENT for each in pending)
    if recent <= (limit := max(machines, nodes) + FLOOD_MARGIN):
        return ""
    return (
        f"More than {limit} certificate requests of the last hour are pending, so none is approved. "
        "Find out what makes them, then delete them."
    )


def why_not_approved(request: Json, machines: Mapping[str, MachineIdentity]) -> str:
    """Return the first rule that the request breaks, or "". `machines` has the linked ones, by their Node's name."""
    spec = request["spec"]
    requester = spec.get("username") or ""
    if spec.get("signerName") != SIGNER:
        return f"It is for the signer {spec.get('signerName')}, and Ironyard approves only for {SIGNER}."
    if not requester.startswith(NODE_USER):
        return f"Its requester is not a Node, whose user name starts with {NODE_USER}"
    if missing := GROUPS - set(spec.get("groups") or []):
        return f"Its requester is not in the group {min(missing)}."
    if set(spec.get("usages") or []) not in USAGES:
        return "Its usages are not those of a serving certificate: digital signature, server auth, key encipherment."
    node = requester.removeprefix(NODE_USER)
    if not (machine := machines.get(node)):
        return f"No machine is linked to a Node named {node}."
    if not machine.running:
        return f"{machine.name} is not provisioned."
    # A kubelet can write the signs of another machine on its Node, but cannot choose whom it is signed in as.
    if node != machine.name:
        return f"Node {node} is linked to {machine.name}, and does not have that host's name."
    try:
        signed = x509.load_pem_x509_csr(base64.b64decode(spec.get("request") or "", validate=True))
        return _why_malformed(signed, requester) or _why_not_its_own(signed, machine)
    except (*_UNREADABLE, x509.UnsupportedGeneralNameType):
        return "It holds no certificate request that can be read."


def _why_malformed(signed: x509.CertificateSigningRequest, requester: str) -> str:
    if not signed.is_signature_valid:
        return "Its signature is not valid."
    subject = [(part.oid, part.value) for part in signed.subject]
    if len(subject) != 2 or set(subject) != {(NameOID.COMMON_NAME, requester), (NameOID.ORGANIZATION_NAME, NODE_GROUP)}:
        return f"Its subject is not exactly O={NODE_GROUP}, CN={requester}."
    if [extension.oid for extension in signed.extensions] != [ExtensionOID.SUBJECT_ALTERNATIVE_NAME]:
        return "It must have alternative names, and no other extension."
    return ""


def _why_not_its_own(signed: x509.CertificateSigningRequest, machine: MachineIdentity) -> str:
    claims = list(signed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    for claim in claims:
        if isinstance(claim, x509.DNSName):
            name = claim.value.lower()
            if not claim.value.isascii() or name != machine.name or name.partition(".")[0] in _API_SERVER_NAMES:
                return f"It claims the name {claim.value[:253]}, which {machine.name} may not have."
        elif not isinstance(claim, x509.IPAddress):
            return "It claims something other than DNS names and IP addresses."
        elif str(claim.value) not in machine.addresses:
            return (
                f"It claims the address {claim.value}. Neither inspection nor network data shows that to belong "
                f"to {machine.name} alone."
            )
    return "" if claims else "It claims no name and no address."
