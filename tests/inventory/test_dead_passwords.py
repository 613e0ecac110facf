"""Neither an old file nor an old backup puts a dead BMC password over the one that works."""

import pytest
from django.utils import timezone

from inventory.models import CredentialChange, Host
from inventory.policy.access import SYSTEM
from inventory.services.backup.restores import begin_restore
from inventory.services.hosts import bmc_credentials
from inventory.services.imports.host_import import import_file
from tests.support.builders.files import PASSWORD, row, table


def load(**fields):
    report = import_file(SYSTEM, table(row(1, **fields)), {"site": "ams"})
    return " ".join(problem.message for problem in report.reading.problems)


def credentials():
    host = Host.objects.get()
    return host.bmc_username, host.bmc_password


@pytest.fixture
def rotated(records):
    load()
    change = bmc_credentials.begin_change(Host.objects.get(), records.request("enroll", Host.objects.get()).pk, "iy-1")
    change.password = "marker-generated"
    change.save()
    bmc_credentials.apply_change(CredentialChange.objects.get())
    Host.objects.update(operation=None)


@pytest.mark.parametrize("password", [PASSWORD, "marker-older-still", ""])
def test_an_old_file_changes_the_rest_of_a_host_and_warns_that_its_rotated_credentials_stay(rotated, password):
    said = load(bmc_password=password, failure_domain="rack-2")

    assert "It keeps the BMC credentials" in said and "marker" not in said
    assert (credentials(), Host.objects.get().failure_domain.name) == (("iy-1", "marker-generated"), "rack-2")


def test_a_row_for_another_bmc_brings_its_own_credentials(rotated):
    load(bmc_address="redfish://127.0.0.2:1")

    assert credentials() == ("root", PASSWORD)


def test_after_a_restore_a_file_corrects_a_password_but_not_with_one_known_to_be_dead(rotated):
    Host.objects.update(secret_outdated=True)
    begin_restore(timezone.now())

    assert "It keeps the BMC credentials" in load() and not Host.objects.get().secret_outdated
    load(bmc_password="marker-reset-by-hand")
    assert credentials() == ("root", "marker-reset-by-hand")
