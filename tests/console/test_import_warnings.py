"""An import warns of what is wrong, and of nothing else."""

import pytest

from inventory.formats import read_file
from inventory.policy.access import SYSTEM
from inventory.services.imports.host_import import import_file
from tests.support.builders import fleet


def warnings_for(content):
    return [problem.message for problem in import_file(SYSTEM, content, {"dry_run": True}).reading.problems]


@pytest.mark.parametrize("kind", ["csv", "json", "bmh"])
def test_an_export_warns_only_of_the_hosts_that_have_no_password(api, kind):
    fleet.make_host("has-one")
    fleet.make_host("lacks-one", given={"bmc_password": ""})

    warnings = warnings_for(api.get(f"/api/v1/exports/?format={kind}").getvalue())

    assert [warning.partition(":")[0] for warning in warnings] == ["lacks-one"]


def test_a_new_user_name_with_no_password_is_still_warned_of(db):
    host = fleet.make_host()

    [warning] = warnings_for(f"name,site,bmc_address,bmc_username\nweb-1,ams,{host.bmc_address},other\n".encode())

    assert "an empty BMC password" in warning


@pytest.mark.parametrize("error", ["#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#WERT!", "Err:502"])
@pytest.mark.parametrize("column", range(3))
def test_a_spreadsheets_error_in_a_csv_file_spoils_its_row(error, column):
    cells = ["web-1", "root", "secret", "redfish://192.0.2.1"]
    cells[column] = error

    reading = read_file(
        f"name,bmc_username,bmc_password,bmc_address\nweb-0,u,p,redfish://192.0.2.9\n{','.join(cells)}\n".encode()
    )

    assert reading.errors and error not in [host.bmc_password for host in reading.hosts]


def test_a_password_may_start_with_a_hash():
    reading = read_file(b"name,bmc_username,bmc_password,bmc_address\nweb-1,root,#SECRET!,redfish://192.0.2.1\n")

    assert (reading.problems, reading.hosts[0].bmc_password) == ([], "#SECRET!")
