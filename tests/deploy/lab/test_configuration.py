"""A real Ironic configures, tests, services and rescues the lab's machines."""

from tests.support.raw_ironic import Node


def step(name, **args):
    interface, _, name = name.partition(".")
    return {"interface": interface, "step": name, "args": args}


def bios_step(name, value):
    return step("bios.apply_configuration", settings=[{"name": name, "value": value}])


def flash_step(lab, component, version):
    return step("firmware.update", settings=[{"component": component, "url": lab.firmware_url(component, version)}])


def test_cleaning_builds_raid_changes_the_bios_flashes_and_burns_in(lab, machines):
    machine = machines.take()
    machine.add_drives(2)
    node = Node(lab.ironics["ams-1"], machine, inspect_interface="redfish")
    node.move("manage", "manageable")
    assert node.move("inspect", "manageable")["properties"]["memory_mb"] == machine.hardware.model.memory_gib * 1024
    node.call("PUT", f"{node.path}/states/raid", {"logical_disks": [{"raid_level": "1", "size_gb": 100}]})
    steps = [
        *map(step, ("raid.delete_configuration", "raid.create_configuration")),
        bios_step("LogicalProc", "Disabled"),
        *map(step, ("deploy.burnin_disk", "deploy.erase_devices")),
        flash_step(lab, "nic:NIC1", "23.0"),
    ]

    [volume] = node.move("clean", "manageable", clean_steps=steps)["raid_config"]["logical_disks"]

    assert (volume["raid_level"], volume["size_gb"]) == ("1", 100)
    setting = node.call("GET", f"{node.path}/bios/LogicalProc")["LogicalProc"]
    assert (setting["value"], setting["allowable_values"]) == ("Disabled", ["Enabled", "Disabled"])
    cached = {
        each["component"]: each["current_version"] for each in node.call("GET", f"{node.path}/firmware")["firmware"]
    }
    assert cached == machine.firmware() and cached["nic:NIC1"] == "23.0"
    work = [entry for entry in machines.log(machine) if entry.kind not in ("boot", "bmc_write")]
    assert [entry.kind for entry in work] == ["volume_change", "bios_change", "burn_in", "disk_erase", "flash"]
    assert (set(work[3].detail["disks"]), work[3].detail["method"]) == (set(machine.disks()), "full")


def test_a_host_on_software_raid_is_serviced_and_rescued_and_keeps_its_image(lab, machines):
    machine, ironic, image = machines.take(), lab.ironics["ams-1"], lab.images["debian-12"]
    ramdisk = {f"rescue_{part}": ironic.driver_info[f"deploy_{part}"] for part in ("kernel", "ramdisk")}
    # With virtual media, Ironic powers the machine off as soon as it is rescued.
    interfaces = {"boot_interface": "ipxe", "raid_interface": "agent", "rescue_interface": "agent"}
    node = Node(ironic, machine, ramdisk, automated_clean=False, **interfaces)
    node.move("manage", "manageable")
    mirror = {"raid_level": "1", "size_gb": "MAX", "controller": "software"}
    node.call("PUT", f"{node.path}/states/raid", {"logical_disks": [mirror]})
    node.move("clean", "manageable", clean_steps=[step("raid.create_configuration")])
    node.move("provide", "available")
    node.set_image(image)
    node.move("active", "active")

    node.move("service", "active", service_steps=[bios_step("QuietBoot", False), flash_step(lab, "bios", "2.5.0")])
    assert (machine.bios()["QuietBoot"], machine.firmware()["bios"], machine.running()) == (False, "2.5.0", "disk")

    machine.fail_next("burnin_memory")
    node.move("service", "service failed", service_steps=[step("deploy.burnin_cpu"), step("deploy.burnin_memory")])
    assert [entry.detail["test"] for entry in machines.log(machine, "burn_in")] == ["cpu"]
    node.call("DELETE", f"{node.path}/maintenance")

    node.move("rescue", "rescue", rescue_password="let me in")
    assert machine.running() == "rescue" and machine.rescue_password().startswith("$")
    node.move("unrescue", "active")
    assert (machine.running(), machine.disks()["/dev/md0"]) == ("disk", image.url)
