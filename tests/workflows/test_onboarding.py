"""Onboarding on a real Ironic: the choice of a profile, and a retry."""

import pytest

from inventory.models import Profile
from inventory.policy.access import SYSTEM
from inventory.policy.profile_choice import choice_of
from inventory.services.operations.retry import retry_operation


@pytest.mark.extended
def test_two_matching_profiles_stop_it_and_retries_go_on_without_repeating_a_flash(fleet):
    host = fleet.host_in("new")
    machine = fleet.machine(host)
    firmware = [{"component": "bios", "version": "2.5.0", "url": fleet.lab.firmware_url("bios", "2.5.0")}]
    for name in ("first", "second"):
        Profile.objects.create(name=name, selector="memory_gb>=1", firmware=firmware)

    undecided = fleet.run("onboard", host, inspect_method="redfish", ends="failed")
    assert (undecided.error_code, "first and second" in undecided.error_detail) == ("profile_conflict", True)
    assert (fleet.fresh(host).state, fleet.node(host)["provision_state"]) == ("enrolled", "manageable")
    assert fleet.log(machine, "flash") == fleet.log(machine, "disk_erase") == []

    Profile.objects.filter(name="second").delete()
    machine.fail_next("erase")
    unerased = fleet.finish(retry_operation(SYSTEM, undecided.pk), "failed")
    assert (unerased.error_code, fleet.fresh(host).state) == ("erase_failed", "failed")

    fleet.finish(retry_operation(SYSTEM, unerased.pk))
    now = fleet.fresh(host)
    assert (now.state, choice_of(now).compliance, len(fleet.log(machine, "flash"))) == ("available", "compliant", 1)
