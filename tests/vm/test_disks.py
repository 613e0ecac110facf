"""vm-3 gets a software RAID 1 from its profile, boots from it, and is rescued. The tests share its boots, in order."""

import pytest

from tests.vm import guests
from tests.vm.guests import GREETING, eventually, shell

pytestmark = pytest.mark.long

MIRROR = {"logical_disks": [{"raid_level": "1", "size_gb": "MAX", "controller": "software"}]}
PASSWORD = "it's a $ecret ✓ of 24 or so"
FILE = "/srv/data"


@pytest.fixture(scope="module")
def guest(lab):
    return lab.machines["vm-3"]


@pytest.fixture(scope="module")
def configured(api, guest):
    api.create("profiles", name="mirrored", raid=MIRROR)
    host = api.add_host(guest)
    api.call("PATCH", f"hosts/{host['id']}/", {"profile": "mirrored"})
    api.run("enroll", [host])
    api.run("configure", [host])
    # One boot of the agent serves these and the deployment.
    api.run("inspect", [host], method="agent")
    api.run("clean", [host])
    return api.get(f"hosts/{host['id']}/")


@pytest.fixture(scope="module")
def first_boot(api, guest, configured):
    user_data = guests.cloud_config(write_files=[{"path": FILE, "content": GREETING}])
    api.run("provision", [configured], image="debian-vm-raw", user_data=user_data)
    boot_id = guests.booted(guest)
    shell(guest, "sync")
    return boot_id


def assert_runs_on_the_mirror(guest):
    below_root = shell(guest, 'lsblk --inverse --list --noheadings -o TYPE,SERIAL "$(findmnt -no SOURCE /)"')
    rows = [line.split() for line in below_root.splitlines()]
    assert ["raid1"] in rows
    assert {row[1] for row in rows if row[0] == "disk"} == {disk["serial"] for disk in guest.hardware.disks}
    assert set(shell(guest, "cat /sys/block/md*/md/degraded").split()) == {"0"}


def test_a_root_device_hint_for_a_member_of_the_array_is_refused(api, guest, configured):
    assert configured["compliance"] == "compliant"
    assert sorted(disk["name"] for disk in configured["hardware"]["disks"]) == ["/dev/md0", "/dev/sda", "/dev/sdb"]
    params = {"image": "debian-vm-raw", "root_device": {"serialNumber": guest.hardware.disks[0]["serial"]}}

    refusal = api.call("POST", "operations/", {"kind": "provision", "host": configured["id"], "params": params}, 400)

    assert "over a member of the software RAID" in str(refusal)


def test_the_system_boots_from_a_software_raid_1_of_both_disks(guest, first_boot):
    assert_runs_on_the_mirror(guest)
    assert shell(guest, "hostname") == guest.name


def test_a_rescue_finds_the_systems_data_and_unrescue_brings_both_back(api, lab, guest, configured, first_boot):
    mark = lab.mark()

    api.run("rescue", [configured], password=PASSWORD)

    rescue = api.get(f"hosts/{configured['id']}/")["rescue"]
    assert rescue["state"] == "ready"
    eventually(lambda: shell(guest, "ss --no-header --listening --tcp sport = :22"), "the SSH server")
    assert guests.over_ssh(guest, rescue["user"], f"not {PASSWORD}", "true").status != 0
    # The second partition of the image is its root file system.
    script = f"test ! -e {FILE} && mount /dev/md*p2 /mnt && cat /mnt{FILE} && echo repaired >>/mnt{FILE} && umount /mnt"
    found = guests.over_ssh(guest, rescue["user"], PASSWORD, script)
    assert (found.status, found.stdout) == (0, GREETING), found

    api.run("unrescue", [configured])

    guests.booted(guest, other_than=first_boot)
    assert guest.run(f"cat {FILE}").stdout == f"{GREETING}repaired\n"
    assert_runs_on_the_mirror(guest)
    assert api.get(f"hosts/{configured['id']}/")["rescue"] is None
    assert lab.log(guest, "disk_erase", since=mark) == lab.log(guest, "image_write", since=mark) == []
