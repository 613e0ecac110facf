import pytest
from django.utils import timezone

from inventory.models import DrillCheck, Operation
from inventory.policy.access import SYSTEM
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.hosts import host_records

IMAGES = {"deploy_kernel": "http://127.0.0.1/kernel", "deploy_ramdisk": "http://127.0.0.1/ramdisk"}


def drill(records, ironic, problems):
    operation = records.request_of("drill", ironic)
    for host, problem in problems.items():
        outcome = {"outcome": "failed" if problem else "passed", "problem": problem, "checked_at": timezone.now()}
        DrillCheck.objects.create(operation=operation, host_id=host.pk, host_name=host.name, **outcome)
    Operation.objects.filter(pk=operation.pk).update(state="failed", finished_at=timezone.now())


def test_rule_9_readiness_counts_a_drill_until_the_host_is_edited(records):
    main = records.ironic("main", standby=records.ironic("standby").name)
    passed, failed, skipped = (records.host(name, state="provisioned", ironic=main) for name in "abc")
    drill(records, main, {passed: "", failed: "No route to the BMC."})

    report = get_readiness(SYSTEM, "main")
    assert (report.ready, list(report.at_risk), report.unchecked) == (False, [failed], [skipped])
    assert (report.last_drill.passed, report.last_drill.failed) == (1, 1)
    host_records.edit_host(SYSTEM, failed.pk, {"bmc_password": "another"})
    report = get_readiness(SYSTEM, "main")
    assert (report.ready, report.unchecked) == (True, [failed, skipped])


@pytest.mark.parametrize(
    ("scheme", "key", "ready"),
    [
        ("redfish-virtualmedia", "deploy_iso", True),
        ("redfish-virtualmedia", "other", False),
        ("redfish", "other", True),
    ],
)
def test_rule_9_adoption_needs_an_agent_image_for_virtual_media_and_none_for_network_boot(records, scheme, key, ready):
    records.ironic("standby", driver_info={key: "http://127.0.0.1/iso"})
    main = records.ironic("main", standby="standby", driver_info=IMAGES)
    records.host(state="provisioned", ironic=main, bmc_address=f"{scheme}://127.0.0.1/h")

    assert get_readiness(SYSTEM, "main").ready == ready


def test_a_drill_shows_that_a_standby_has_agent_images_of_its_own(records):
    main = records.ironic("main", standby=records.ironic("standby").name, driver_info=IMAGES)
    drilled, _ = (
        records.host(name, state="provisioned", ironic=main, bmc_address=f"redfish-virtualmedia://127.0.0.1/{name}")
        for name in "ab"
    )
    assert not get_readiness(SYSTEM, "main").ready

    drill(records, main, {drilled: ""})

    assert get_readiness(SYSTEM, "main").ready
