"""What a moved machine finds when it next boots, on an Ironic with the settings of Metal3's image."""

from deploy.lab.plan import IronicPlan
from tests.support.waiting import wait_for


def by_network(machine):
    return machine.bmc_url("redfish")


def boots_into(machine, ironic):
    machine.boot_from_network(ironic)
    machine.set_power("off")
    machine.set_power("on")
    return machine.running()


def test_rule_1_a_moved_host_boots_what_it_ran_without_its_old_ironic(fleet):
    fleet.ironic()
    moved = [*fleet.running(1, bmc_address=by_network), *fleet.running(1, ipmi=True)]
    fleet.lab.add_ironic(IronicPlan("ams-3", "ams", distribution="ironic-image"))
    fleet.ironic("ams-3")
    (live,) = fleet.hosts_in("available", 1, ironic="ams-3")
    provision = fleet.request("provision", live, image=fleet.image("rescue-live"))

    for operation in [fleet.request("migrate", host, target="ams-3") for host in moved]:
        fleet.finish(operation)

    fleet.finish(provision)
    machines, unknown_machine = [fleet.machine(host) for host in moved], fleet.machines.take()
    assert [fleet.log(machine) for machine in machines] == [[], []]
    assert {
        "booted": [boots_into(machine, "ams-3") for machine in (*machines, unknown_machine)],
        "disc": fleet.machine(live).media(),
    } == {"booted": ["disk", "disk", "agent"], "disc": fleet.lab.images["rescue-live"].url}
    unknown_machine.set_power("off")


def test_a_running_network_boot_machine_is_adopted_without_a_boot_mac(fleet):
    made = [
        fleet.host_in("new", boot_mac=None, bmc_address=by_network),
        fleet.host_in("new", boot_mac=None, ipmi=True),
    ]
    for host in made:
        fleet.machine(host).install()

    ended = [fleet.finish(operation) for operation in [fleet.request("adopt", host) for host in made]]

    assert ["boot MAC" in operation.note for operation in ended] == [True, True]
    assert [fleet.fresh(host).boot_mode_source for host in made] == ["read", "unknown"]
    assert ("capabilities" in fleet.node(made[1])["properties"], fleet.log()) == (False, [])


def test_rule_10_a_live_system_that_boots_from_the_network_is_not_moved(fleet):
    fleet.pair()
    host = fleet.host_in("available", bmc_address=by_network)
    fleet.run("provision", host, image=fleet.image("rescue-live"))

    refused = fleet.run("migrate", host, target="ams-2", ends="failed")

    assert (refused.error_code, "live system" in refused.error_detail) == ("preflight_failed", True)
    wait_for(lambda: "live system" in str(fleet.ironic().assessment))
