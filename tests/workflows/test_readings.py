"""Hosts' firmware, BIOS settings and RAID, as real Ironics give them."""

import pytest

from deploy.lab.plan import IronicPlan
from inventory.models import Reading
from inventory.policy.profile_choice import choice_of
from inventory.services.hosts.readings import READ_AGAIN_AFTER, Found, reading_of, store_reading
from tests.support.builders.profiled import profile
from tests.support.waiting import wait_for


def test_enrollment_inspection_and_adoption_read_the_host(fleet):
    fleet.ironic()
    host, running = fleet.host(), fleet.host()
    fleet.machine(host).set_firmware("bios", "2.0.0")
    fleet.machine(running).install()
    wanted = {"LogicalProc": True, "AcPwrRcvryUserDelay": 60, "QuietBoot": True, "AssetTag": ""}
    firmware = [{"component": "bios", "version": "2.4.1", "url": fleet.lab.firmware_url("bios", "2.4.1")}]
    profile(selector="site=ams", bios=wanted, firmware=firmware, raid=None)

    adoption = fleet.request("adopt", running)
    fleet.run("enroll", host)
    fleet.finish(adoption)

    assert (choice_of(host).compliance, choice_of(running).compliance) == ("differs", "compliant")
    delay = reading_of(host).bios_types["AcPwrRcvryUserDelay"]
    assert (delay["attribute_type"], delay["lower_bound"], delay["upper_bound"]) == ("Integer", 60, 600)

    Reading.objects.all().delete()
    fleet.run("inspect", host, method="redfish")

    assert reading_of(host).fresh_parts == ["firmware", "bios"]


@pytest.mark.extended
def test_ironic_2023_1_gives_bios_settings_and_leaves_the_firmware_as_last_known(fleet):
    fleet.lab.add_ironic(IronicPlan("old", "ams", release="oldest"))
    fleet.ironic("old")
    host = fleet.host()
    before = store_reading(host, Found(firmware={"bios": {"current_version": "2.4.1"}}))

    fleet.run("enroll", host)

    after = reading_of(host)
    assert (after.fresh_parts, after.firmware, after.bios["LogicalProc"]) == (["bios"], before.firmware, "Enabled")


@pytest.mark.timings(reading_round=0.5, readings_per_round=1)
def test_the_observer_reads_hosts_that_are_due_and_a_move_loses_nothing(fleet, proxy):
    fleet.pair()
    host = fleet.host_in("enrolled")
    wait_for(lambda: reading_of(host))
    volumes = [{"raid_level": "1", "size_gb": 447}]
    before = store_reading(host, Found(raid=volumes))
    proxy.calls.clear()

    fleet.run("migrate", host, target="ams-2")
    assert reading_of(host).checked_at == before.checked_at
    assert not [call for call in proxy.calls if "/bios" in call.path or "/firmware" in call.path]
    Reading.objects.update(checked_at=before.checked_at - READ_AGAIN_AFTER)

    after = wait_for(lambda: Reading.objects.filter(checked_at__gt=before.checked_at).first())
    assert (after.raid, after.raid_read_at, after.fresh_parts) == (volumes, before.raid_read_at, ["firmware", "bios"])
    assert after.bios["LogicalProc"] == "Enabled"
