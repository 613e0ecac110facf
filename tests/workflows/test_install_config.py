"""An OpenShift cluster's hosts, from its install-config to the permanent Ironic."""

from inventory.models import Host
from inventory.policy.access import SYSTEM
from inventory.services.imports.install_config import create_from_install_config
from inventory.services.ironics import ironic_records
from tests.support.builders.clustered import ask
from tests.support.builders.install_configs import IGNITION, install_config, nmstate


def entry_for(machine, role, boot_mode, disk, address):
    bmc = {"address": machine.bmc_address, "username": machine.bmc_username, "password": machine.bmc_password}
    entry = {"name": machine.name, "role": role, "bootMACAddress": machine.boot_mac, "bmc": bmc, "bootMode": boot_mode}
    return entry | {"rootDeviceHints": {"serialNumber": disk["serial"]}, "networkConfig": nmstate(address)}


def test_a_bootstrap_ironic_writes_what_the_installer_made_and_hands_the_hosts_over_untouched(fleet):
    permanent, bootstrap = fleet.ironic("ams-2", accepts_hosts=False), fleet.ironic("ams-1")
    master, worker = fleet.machines.take(), fleet.machines.take()
    # Different disks, so that at least one is not the disk that Ironic would choose.
    disks = master.hardware.disks[1], worker.hardware.disks[0]
    entries = [
        entry_for(master, "master", "legacy", disks[0], "192.0.2.21"),
        entry_for(worker, "worker", "UEFI", disks[1], "192.0.2.22"),
    ]
    asked = {"site": "ams", "image": fleet.image("flatcar-stable"), **IGNITION}
    cluster = create_from_install_config(SYSTEM, install_config(entries, provisioningNetwork="Disabled"), asked).cluster
    assert fleet.log() == [] and fleet.nodes("ams-1") == []

    fleet.finish(ask("provision_cluster", cluster))

    assert [entry.machine for entry in fleet.log(kind="image_write")] == [master.name, worker.name]
    expected = zip((master, worker), entries, disks, IGNITION.values(), ("Legacy", "UEFI"), strict=True)
    for machine, entry, disk, ignition, mode in expected:
        drive = machine.config_drive()
        assert (drive["user_data"], drive["network_data"]) == (ignition, entry["networkConfig"])
        assert drive["meta_data"]["boot_mode"] == entry["bootMode"]
        assert drive["meta_data"]["root_device_hints"] == entry["rootDeviceHints"]
        assert [name for name, content in machine.disks().items() if content] == [disk["name"]]
        assert (machine.running(), fleet.log(machine, "boot")[-1].detail["mode"]) == ("disk", mode)
    assert len(fleet.nodes("ams-1")) == 2

    mark = fleet.lab.mark()
    fleet.run("drain", bootstrap, target=permanent.name)
    ironic_records.delete_ironic(SYSTEM, bootstrap.name)

    assert fleet.lab.log(since=mark) == [] and fleet.nodes("ams-1") == []
    assert [node["provision_state"] for node in fleet.nodes("ams-2")] == ["active", "active"]
    standing = Host.objects.order_by("role").values_list("role", "state", "ironic__name", "cluster__state", "protected")
    assert list(standing) == [
        ("control_plane", "provisioned", "ams-2", "running", True),
        ("worker", "provisioned", "ams-2", "running", False),
    ]
