"""An InfiniBand NIC's client id reaches its port in a real Ironic."""

from tests.support.builders.interfaces import CLIENT_ID
from workflows.ironic.client import IronicClient
from workflows.ironic.node_settings import ensure_boot_port


def test_a_port_gets_the_client_id_whether_it_exists_or_is_new(fleet):
    host = fleet.host_in("enrolled")
    client, node = IronicClient(host.ironic), fleet.node(host)
    host.interfaces = [{"name": "ib0", "type": "infiniband", "mac": host.boot_mac, "client_id": CLIENT_ID}]

    def boot_port():
        ensure_boot_port(client, host, node)
        (port,) = [each for each in client.ports(node) if each["address"] == host.boot_mac]
        return port

    existing = boot_port()
    client.baremetal.delete_port(existing["uuid"])
    assert existing["extra"]["client-id"] == boot_port()["extra"]["client-id"] == CLIENT_ID
