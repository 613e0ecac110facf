"""The worker keeps the counts of hosts up with their changes."""

import pytest

from inventory.models import ChangedHost, HostCount
from tests.support.builders import fleet
from tests.support.waiting import wait_for


@pytest.mark.timings(host_count=0.05)
def test_the_worker_counts_new_hosts(scripted):
    for name in ("one", "two"):
        fleet.make_host(name)

    wait_for(lambda: not ChangedHost.objects.exists(), "the changes to be counted")

    assert list(HostCount.objects.filter(state="new").values_list("hosts", flat=True)) == [2]
