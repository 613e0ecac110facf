"""A new rack goes from NetBox to provisioned hosts with their own addresses, by the command alone."""

import json

import pytest

from tests.support.installation import run_ironyard
from tests.support.netbox import FakeNetBox

pytestmark = pytest.mark.extended
USER_DATA = "#cloud-config\npassword: marker-user-data\n"


def test_a_new_rack_goes_from_netbox_to_provisioned_hosts_with_their_own_addresses(api, machines, tmp_path):
    printed = []

    def ironyard(line, *more, code=0):
        done = run_ironyard(*line.split(), *more, "--data-dir", api.installation.directory)
        printed.append(done.stdout + done.stderr)
        assert done.returncode == code, printed[-1]
        return done

    def file(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    rack = [machines.take("ams") for _ in range(3)]
    # NetBox has no address for the last machine, which gets one from the site's network.
    addresses = ["198.51.100.11", "198.51.100.12", "198.51.100.100"]
    ironyard(
        "network create public --site ams --cidr 198.51.100.0/24 --gateway 198.51.100.1",
        "--range=198.51.100.100-198.51.100.199",
    )
    with FakeNetBox() as netbox:
        for machine, address in zip(rack, [f"{addresses[0]}/24", f"{addresses[1]}/24", None], strict=True):
            netbox.add_server(
                machine.name,
                rack="r12",
                mac=machine.boot_mac,
                address=address,
                bmc=machine.bmc_address,
            )
        ironyard(
            f"netbox-source create new-rack --site ams --url {netbox.url} --filter site=ams --bmc-address {{cf_bmc}}",
            *("--token-file", file("token", netbox.token), "--bmc-username", rack[0].bmc_username),
            *("--bmc-password-file", file("password", rack[0].bmc_password)),
        )
        assert f"to create: {rack[0].name}" in ironyard("netbox-source sync new-rack", code=3).stderr
        assert "3 created" in ironyard("netbox-source sync new-rack --yes").stdout
    for machine in rack[1:]:
        ironyard(f"host edit {machine.name} --bmc-password-file", file("password", machine.bmc_password))
    nic = {"name": "eno1", "type": "ethernet", "mac": rack[2].boot_mac, "addresses": [{"network": "public"}]}
    ironyard(f"host edit {rack[2].name} --interfaces", json.dumps([nic]))

    ironyard("host onboard --selector failure_domain=r12 --yes --wait")
    provision = "host provision --selector failure_domain=r12 --image debian --yes --wait --user-data-file"
    assert "3 succeeded" in ironyard(provision, file("user-data", USER_DATA)).stderr

    hosts = json.loads(ironyard("host list --selector failure_domain=r12 --json").stdout)
    assert [host["state"] for host in hosts] == ["provisioned"] * 3
    for machine, address in zip(rack, addresses, strict=True):
        drive = machine.config_drive()
        [network], links = drive["network_data"]["networks"], drive["network_data"]["links"]
        assert (machine.running(), drive["user_data"], network["ip_address"]) == ("disk", USER_DATA, address)
        assert [link["ethernet_mac_address"] for link in links if link["id"] == network["link"]] == [machine.boot_mac]
    for secret in (netbox.token, rack[0].bmc_password, "marker-user-data"):
        assert secret not in "".join(printed)
