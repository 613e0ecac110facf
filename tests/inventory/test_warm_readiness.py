import pytest
from django.db.models import F

from inventory.base.errors import InvalidInput
from inventory.models import CopyState, Host
from inventory.policy.access import SYSTEM
from inventory.services.failover.standby_readiness import get_readiness, refresh_assessment
from inventory.services.ironics import ironic_records
from tests.support.builders.by_hand import fresh
from tests.support.builders.warm import copy_row


@pytest.fixture
def main(records):
    return records.ironic("main", standby=records.ironic("standby").name, standby_mode="warm")


def test_readiness_counts_the_current_copies_and_says_why_each_other_host_has_none(records, main):
    causes = {
        "building": "being built",
        "changed": "changed since",
        "edited": "latest edit",
        "elsewhere": "not been built",
        "failed": "could not be built. No room.",
        "outdated": "out of date. Its node is gone.",
        "waiting": "not been built",
    }
    hosts = {name: records.host(name, state="provisioned", ironic=main) for name in ("fine", *causes)}
    for name in ("fine", "changed", "edited"):
        copy_row(hosts[name])
    copy_row(hosts["building"], CopyState.BUILDING)
    copy_row(hosts["elsewhere"], ironic=records.ironic("former"))
    copy_row(hosts["failed"], CopyState.FAILED, problem="No room.")
    copy_row(hosts["outdated"], CopyState.OUTDATED, problem="Its node is gone.")
    Host.objects.filter(name="changed").update(state="available")
    Host.objects.filter(name="edited").update(generation=F("generation") + 1)

    report = get_readiness(SYSTEM, "main")
    refresh_assessment(main)

    assert report.ready
    assert fresh(main).assessment["standby"]["warm_copies"] == {"hosts": 8, "current": 1}
    assert [each.name for each in report.warm_copies.without] == list(causes)
    for each in report.warm_copies.without:
        assert causes[each.name] in each.problem


def test_readiness_counts_a_hidden_host_and_does_not_name_it(records, main):
    records.host(state="provisioned", ironic=main, site="fra")

    copies = get_readiness(records.operator("olga", "ams"), "main").warm_copies

    assert (copies.hosts, copies.current, copies.without) == (1, 0, [])


def test_only_the_warm_standby_has_copies_to_count(records, main):
    assert get_readiness(SYSTEM, "main", records.ironic("other").name).warm_copies is None
    with pytest.raises(InvalidInput, match="standby_mode"):
        ironic_records.edit_ironic(SYSTEM, "main", {"standby_mode": "hot"})
    ironic_records.edit_ironic(SYSTEM, "main", {"standby_mode": "cold"})
    assert get_readiness(SYSTEM, "main").warm_copies is None
