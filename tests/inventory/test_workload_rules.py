"""Linking Nodes and judging certificate requests, with no server. tests/workflows/test_workload.py has one."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from inventory.models import Host
from inventory.policy.clusters import topology
from inventory.services.hosts.deployments import store_deployment
from inventory.workload.certificates import flood, is_pending, why_not_approved
from inventory.workload.identities import MachineIdentity, identities
from inventory.workload.matching import match
from inventory.workload.nodes import KubeNode
from tests.support.builders.clustered import as_running, cluster, free_hosts, hosts_of
from tests.support.builders.kubelets import GROUPS, serving_spec, signed_request

BOARD, OTHER_BOARD = "4c4c4544-0042-3010-8056-b4c04f4a3133", "30373237-3132-584d-5136-343230305a4c"
STOCK_BOARD = "03000200-0400-0500-0006-000700080009"
A = MachineIdentity("id-a", "a", BOARD, frozenset({"id-a"}), "metal/bmh-a", frozenset({"192.0.2.1", "2001:db8::1"}))
B = MachineIdentity("id-b", "b", ids=frozenset({"id-b"}), addresses=frozenset({"192.0.2.2"}))


def linked(machines, *nodes):
    return {key: (node.name, sign) for key, (node, sign) in match(machines, nodes).links.items()}


@pytest.mark.parametrize(
    ("node", "sign"),
    [
        (KubeNode("x", system_uuid=BOARD.upper()), "system_uuid"),
        (KubeNode("x", system_uuid=str(UUID(bytes_le=UUID(BOARD).bytes))), "system_uuid"),
        (KubeNode("x", provider_id="metal3://id-a"), "provider_id"),
        (KubeNode("x", provider_id="metal3://metal/bmh-a/machine"), "provider_id"),
        (KubeNode("x", provider_id="baremetalhost:///metal/bmh/id-a"), "provider_id"),
        (KubeNode("x", system_uuid=OTHER_BOARD, labels={"metal3.io/uuid": "id-a"}), "label"),
        (KubeNode("b", system_uuid=BOARD), "system_uuid"),
        (KubeNode("a", addresses=B.addresses), "name"),
        (KubeNode("a.example.com"), "name"),
        (KubeNode("x", addresses=A.addresses), "address"),
    ],
)
def test_the_strongest_sign_links_a_node_to_one_machine(node, sign):
    assert linked([A, B], node) == {"id-a": (node.name, sign)}


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([KubeNode("a", system_uuid=BOARD), KubeNode("old", system_uuid=BOARD)], "The Nodes a, old all match a"),
        ([KubeNode("a", system_uuid=BOARD, labels={"metal3.io/uuid": "id-b"})], "matches the machines a, b"),
        ([KubeNode("x", addresses=A.addresses | B.addresses)], "matches the machines a, b"),
        ([KubeNode("a", system_uuid=OTHER_BOARD)], "another system UUID"),
        ([KubeNode("x", system_uuid=OTHER_BOARD, addresses=A.addresses)], "another system UUID"),
    ],
)
def test_an_ambiguous_match_links_nothing_and_says_why(nodes, words):
    found = match([A, B], nodes)
    assert not found.links
    assert words in found.machine_conflicts["id-a"] and words in found.node_conflicts[nodes[0].name]


def test_a_name_in_two_sites_is_ambiguous_and_a_stock_uuid_is_no_sign():
    assert not linked([replace(B, host_id="twin"), B], KubeNode("b"))
    stock = [replace(each, system_uuid=STOCK_BOARD) for each in (A, B)]
    assert linked(stock, KubeNode("b", system_uuid=STOCK_BOARD)) == {"id-b": ("b", "name")}


def test_a_machine_has_the_addresses_that_our_records_give_it_alone(records):
    free_hosts(records)
    made = as_running(cluster(api_vip="192.0.2.5"))
    first, second, third = hosts_of(made, "control_plane")
    inspected = {
        first: [{"ipv4": "192.0.2.20", "ipv6": "fe80::1%eth0"}, {"ipv4": "192.0.2.5"}, {"ipv4": "192.0.2.9"}],
        second: [{"ipv4": "192.0.2.11", "ipv6": "2001:DB8::0:2"}, {"ipv4": "192.0.2.9"}, {"ipv4": "127.0.0.1"}],
    }
    for host, nics in inspected.items():
        Host.objects.filter(pk=host.pk).update(hardware={"nics": nics})
    openstack = {"networks": [{"ip_address": "192.0.2.11/24", "routes": [{"gateway": "192.0.2.1"}]}, "junk"]}
    nmstate = {"interfaces": [{"ipv4": {"address": [{"ip": "192.0.2.13"}]}, "ipv6": {"enabled": False}}]}
    store_deployment(first, {"config_drive": {"network_data": openstack}})
    store_deployment(third, {"config_drive": {"network_data": nmstate}})

    assert [each.addresses for each in identities(made, topology.hosts_of(made))] == [
        {"192.0.2.11", "192.0.2.20"},
        {"2001:db8::2"},
        {"192.0.2.13"},
    ]


def judged(signed=None, machines=None, **spec):
    spec = serving_spec(signed or signed_request("a", "a")) | {"username": "system:node:a", "groups": GROUPS} | spec
    return why_not_approved({"spec": spec}, {"a": A, "b": B} if machines is None else machines)


def with_broken_signature(signed):
    der = signed.public_bytes(Encoding.DER)
    return x509.load_der_x509_csr(der[:-1] + bytes([der[-1] ^ 1]))


def test_a_kubelets_own_request_is_in_order():
    assert judged(signed_request("a", "A", "192.0.2.1", "2001:db8::1")) == ""
    assert judged(usages=["key encipherment", "digital signature", "server auth"]) == ""


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"signerName": "kubernetes.io/kube-apiserver-client-kubelet"}, "for the signer"),
        ({"username": "alice"}, "not a Node"),
        ({"username": "system:node:"}, "No machine is linked"),
        ({"username": "system:node:b"}, "subject"),
        ({"groups": ["system:authenticated"]}, "group system:nodes"),
        ({"groups": ["system:nodes"]}, "group system:authenticated"),
        ({"usages": ["digital signature", "server auth", "client auth"]}, "usages"),
        ({"usages": ["digital signature"]}, "usages"),
        ({"machines": {"b": B}}, "No machine is linked"),
        ({"machines": {"a": replace(A, running=False)}}, "not provisioned"),
        ({"machines": {"a": B}, "signed": signed_request("a", "b")}, "does not have that host's name"),
        ({"request": "!"}, "can be read"),
        ({"request": "anVuaw=="}, "can be read"),
        ({"signed": with_broken_signature(signed_request("a", "a"))}, "signature"),
        ({"signed": signed_request("a", "a", common_name="system:node:b")}, "subject"),
        ({"signed": signed_request("a", "a", organizations=())}, "subject"),
        ({"signed": signed_request("a", "a", organizations=("system:nodes", "system:masters"))}, "subject"),
        ({"signed": signed_request("a", "a", extension=x509.BasicConstraints(True, None))}, "no other extension"),
        ({"signed": signed_request("a")}, "must have alternative names"),
        ({"signed": signed_request("a", "a", "b")}, "the name b"),
        ({"signed": signed_request("a", "a.example.com")}, "the name a.example.com"),
        ({"signed": signed_request("a", "a", "192.0.2.2")}, "the address 192.0.2.2"),
        ({"signed": signed_request("a", "a", x509.RFC822Name("a@example.com"))}, "other than DNS names"),
        (
            {
                "username": "system:node:kubernetes",
                "machines": {"kubernetes": replace(A, name="kubernetes")},
                "signed": signed_request("kubernetes", "kubernetes"),
            },
            "the name kubernetes",
        ),
    ],
)
def test_a_request_that_breaks_one_rule_is_left(change, words):
    assert words in judged(**change)


def test_a_flood_is_more_than_a_hundred_recent_requests_beyond_the_machines_or_nodes():
    now = datetime.now(UTC)
    recent, old = ({"metadata": {"creationTimestamp": (now - timedelta(minutes=age)).isoformat()}} for age in (59, 61))
    assert not flood([recent] * 105 + [old] * 9, 3, 5, now) and not flood([recent] * 105, 5, 3, now)
    assert "More than 105" in flood([recent] * 106, 3, 5, now)
    assert is_pending({"status": {}}) and not is_pending({"status": {"conditions": [{"type": "Denied"}]}})
