"""What counts as cleaned, and what becomes of a node's own `automated_clean` and of a retired node."""

from inventory.models import Host
from tests.support.other_client import as_watched, change, change_running
from tests.support.proxy import ironic_error
from tests.support.waiting import wait_for


def cleaning_of(fleet, host):
    node = fleet.node(host)
    assert list(node["extra"]) == ["ironyard"]
    return node["automated_clean"]


def test_rule_9_an_adopted_available_node_is_uncleaned_unless_it_is_known_to_be_cleaned(fleet):
    made = fleet.hosts_in("available", 3)
    change(fleet, made[1], automated_clean=None)
    change_running(fleet, made[2], driver="manual-management", deploy_interface="noop")
    watched = as_watched(fleet, made)

    for operation in [fleet.request("adopt", host) for host in watched]:
        fleet.finish(operation)

    assert [fleet.fresh(host).uncleaned for host in watched] == [False, True, True]


def test_rule_1_cleaning_is_set_for_one_call_and_what_was_there_is_put_back(fleet, proxy):
    inspected, erased = fleet.hosts_in("available", 2)
    (spared,), adopted = fleet.running(1, protected=False), fleet.host_in("new")
    for host, value in [(inspected, None), (erased, False), (spared, None)]:
        change(fleet, host, automated_clean=value)
    fleet.machine(adopted).install()
    losing = [str(host.node_uuid) for host in (inspected, erased, spared)]

    def lose_the_first_reply_about_cleaning(call):
        if "/automated_clean" in str(call.body) and (node := call.path.rpartition("/")[2]) in losing:
            losing.remove(node)
            return "lose_reply"

    proxy.meddle = lose_the_first_reply_about_cleaning
    asked = [fleet.request("inspect", inspected, method="redfish"), fleet.request("clean", erased)]
    for operation in [*asked, fleet.request("deprovision", spared, erase=False), fleet.request("adopt", adopted)]:
        fleet.finish(operation)

    assert [cleaning_of(fleet, host) for host in (inspected, erased, spared, adopted)] == [None, False, None, None]
    assert [entry.machine for entry in fleet.log(kind="disk_erase")] == [erased.name]


def test_rule_1_cleaning_is_put_back_after_a_refusal_and_after_a_cancellation(fleet, proxy):
    (running,), enrolled = fleet.running(1, protected=False), fleet.host_in("enrolled")
    for host in (running, enrolled):
        change(fleet, host, automated_clean=False)

    proxy.spoil(ironic_error(400, "not today"), lambda call: call.verb == "deleted")
    fleet.run("deprovision", running, ends="failed")
    assert cleaning_of(fleet, running) is False

    fleet.machine(enrolled).hold("erase")
    operation = fleet.request("clean", enrolled)
    fleet.machine(enrolled).wait_until_held()
    fleet.cancel(operation)
    fleet.finish(operation, "cancelled")
    fleet.machine(enrolled).release()
    wait_for(lambda: fleet.node(enrolled)["automated_clean"] is False, timeout=20)


def test_rule_1_cleaning_stays_off_while_a_call_that_must_not_clean_may_still_arrive(fleet, proxy):
    host = fleet.host_in("available")
    proxy.meddle = lambda call: "swallow" if call.verb == "provide" else None
    fleet.run("inspect", host, method="redfish", ends="failed")
    assert fleet.node(host)["automated_clean"] is False

    proxy.meddle = lambda call: None
    fleet.run("inspect", host, method="redfish")
    assert (cleaning_of(fleet, host), fleet.log(kind="disk_erase")) == (True, [])


def test_rule_9_a_node_whose_interface_cleans_nothing_is_not_called_cleaned(fleet, proxy):
    host = fleet.host_in("enrolled")
    interfaces = {f"{kind}_interface": "fake" for kind in ("deploy", "power", "boot", "management")}
    change(fleet, host, driver="fake-hardware", **interfaces)
    Host.objects.filter(pk=host.pk).update(bmc_address=None)
    proxy.calls.clear()

    refused = fleet.run("clean", host, ends="failed")

    assert (refused.error_code, proxy.verbs(), fleet.fresh(host).state) == ("preflight_failed", [], "enrolled")
    fleet.run("clean", host, erase=False)
    assert fleet.fresh(host).uncleaned


def test_a_retired_node_is_deprovisioned_to_enrolled_and_then_refuses_to_become_available(fleet):
    erased, spared = made = fleet.running(2, protected=False)
    for host in made:
        change(fleet, host, retired=True, retired_reason="end of lease")

    for operation in [fleet.request("deprovision", erased), fleet.request("deprovision", spared, erase=False)]:
        fleet.finish(operation)

    ends = [(host.state, host.node_state, host.uncleaned) for host in map(fleet.fresh, made)]
    assert ends == [("enrolled", "manageable", False), ("enrolled", "manageable", True)]
    refused = fleet.run("clean", erased, ends="failed")
    assert refused.error_code == "node_retired" and "end of lease" in refused.error_detail
    assert (fleet.fresh(erased).state, [each.machine for each in fleet.log(kind="disk_erase")]) == (
        "enrolled",
        [erased.name],
    )
