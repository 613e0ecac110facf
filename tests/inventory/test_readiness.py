import pytest

from inventory.base.errors import Forbidden, InvalidInput
from inventory.models import Event, Host
from inventory.policy.access import SYSTEM, Actor
from inventory.services.failover.standby_readiness import get_readiness, refresh_assessment
from inventory.services.hosts import host_records
from inventory.services.ironics import ironic_records
from tests.support.builders.by_hand import fresh


def lose_password(host):
    Host.objects.filter(pk=host.pk).update(bmc_password_sealed="", node_has_password=True)


def test_readiness_names_each_host_that_the_standby_could_not_take_and_why(records):
    standby = records.ironic("standby")
    main = records.ironic("main", standby="standby")
    records.host("fine", state="provisioned", ironic=main)
    assert get_readiness(SYSTEM, "main").ready

    lose_password(records.host("masked", state="provisioned", ironic=main))
    records.host("grouped", state="provisioned", ironic=main, conductor_group="r1")
    records.host("namesake", state="provisioned", ironic=main)
    records.host("namesake", state="provisioned", ironic=standby, site="fra")
    Host.objects.filter(pk=records.host("watched", ironic=main).pk).update(managed=False)
    report = get_readiness(SYSTEM, "main")

    assert (report.ready, report.movable, report.watched) == (False, 1, 1)
    causes = {"grouped": "in group r1", "masked": "BMC password", "namesake": "same name"}
    assert [blocked.host.name for blocked in report.blocked] == list(causes)
    for host, problems in report.blocked:
        assert causes[host.name] in problems[0]


@pytest.mark.parametrize(
    ("standby", "cause"),
    [
        (None, "has no standby"),
        ({"status": "down"}, "standby is down"),
        ({"drivers": {"ipmi": {}}}, "redfish driver"),
        (
            {"drivers": {"redfish": {"boot": ["redfish-virtual-media"], "deploy": ["direct"]}}},
            "ramdisk deploy interface",
        ),
    ],
)
def test_an_ironic_says_before_any_outage_why_its_standby_would_not_do(records, standby, cause):
    main = records.ironic("main", standby=standby and records.ironic("standby", **standby).name)
    records.host(state="provisioned", ironic=main, bmc_address="redfish-virtualmedia://127.0.0.1/h")
    refresh_assessment(main)
    refresh_assessment(main)

    assessment = fresh(main).assessment["standby"]
    assert not assessment["ready"] and cause in assessment["problems"][0]
    assert Event.objects.filter(type="ironic.updated").count() == 1


def test_readiness_names_no_host_of_a_site_that_the_user_may_not_see(records):
    main = records.ironic("main", standby=records.ironic("standby").name)
    lose_password(records.host(state="provisioned", ironic=main, site="fra"))
    report = get_readiness(records.operator("olga", "ams"), "main")

    assert not report.ready and report.blocked == []


def test_a_group_with_no_live_conductor_is_reported_and_its_hosts_can_move_to_a_live_one(records):
    main = records.ironic("main", groups=("r1", "r2", "r3"))
    main.conductors.filter(conductor_group="r2").update(alive=True)
    orphan, watched = (records.host(name, ironic=main, conductor_group="r1") for name in "ab")
    Host.objects.filter(pk=watched.pk).update(managed=False)
    refresh_assessment(main)
    assert fresh(main).assessment["groups"] == [{"conductor_group": "r1", "hosts": 1, "live_groups": ["r2"]}]

    with pytest.raises(InvalidInput, match="no live conductor"):
        ironic_records.regroup(SYSTEM, "main", {"conductor_group": "r1", "to": "r3"})
    assert ironic_records.regroup(SYSTEM, "main", {"conductor_group": "R1", "to": "R2"}) == [orphan]
    refresh_assessment(main)
    assert (fresh(orphan).conductor_group, fresh(watched).conductor_group) == ("r2", "r1")
    assert fresh(main).assessment["groups"] == []


def test_a_credential_is_set_on_all_the_hosts_or_on_none(records):
    ours, theirs = records.host("a"), records.host("b", site="fra")
    lose_password(ours)
    olga = records.operator("olga", "ams")
    watcher = Actor("olga", olga.grants | {("viewer", theirs.site_id)})
    request = {"hosts": [str(ours.pk), str(theirs.pk)], "bmc_password": "marker-new"}

    for actor in (olga, watcher):
        with pytest.raises((InvalidInput, Forbidden)):
            host_records.set_credentials(actor, request)
        assert not fresh(ours).recoverable
    host_records.set_credentials(SYSTEM, request)
    assert {(host.bmc_username, host.bmc_password) for host in Host.objects.all()} == {("u", "marker-new")}
    assert "marker-" not in str(list(Event.objects.values()))
