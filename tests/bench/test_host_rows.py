"""The copies of one site's hosts are what loading the other site itself would give."""

from inventory.models import Host, Reading
from tests.bench import host_rows

COMPARED = ("id", "name", "site", "failure_domain", "node_uuid", "state", "boot_mac", "macs", "serial")


def test_copied_hosts_equal_those_that_are_added_one_by_one(db):
    first, other = (host_rows.add_ironic(site, "http://127.0.0.1:1") for site in (0, 42))
    host_rows.add_empty_readings(host_rows.add_hosts(first, range(30)))

    host_rows.copy_hosts(first, other)

    copies = list(other.hosts.order_by("name").values(*COMPARED))
    assert Reading.objects.filter(host__ironic=other).count() == 30
    assert all(host.hardware["serial"] == host.serial for host in other.hosts.all())
    Host.objects.filter(ironic=other).delete()
    host_rows.add_hosts(other, range(30))
    assert copies == list(other.hosts.order_by("name").values(*COMPARED))
