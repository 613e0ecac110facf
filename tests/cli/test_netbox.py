"""A sync from the command applies the preview that it showed."""

import pytest

from inventory.models import Host
from inventory.services.netbox import syncs
from tests.support.netbox import FakeNetBox
from workflows.netbox.sync_loop import run_sync


def work():
    for sync in syncs.claim_syncs():
        run_sync(sync, 60)


@pytest.fixture
def netbox(shell, stages):
    stages += [work] * 10
    with FakeNetBox() as netbox:
        netbox.add_server("r1-01", mac="52:54:00:00:00:01", oob_ip="127.0.0.1/8")
        line = f"netbox-source create racks --site ams --url {netbox.url} --filter site=ams --token-file -"
        shell(line, stdin=f"{netbox.token}\n")
        yield netbox


def test_a_sync_is_previewed_and_needs_consent(shell, netbox):
    assert "to create: r1-01" in shell("netbox-source sync racks --dry-run --yes").stdout
    assert "to create: r1-01" in shell("netbox-sync create racks", 3).stderr and not Host.objects.exists()

    assert shell.json("netbox-source sync racks --yes")["report"]["counts"]["created"] == Host.objects.count() == 1


def test_a_sync_that_differs_from_its_preview_changes_nothing(shell, netbox):
    shell.agreeing("netbox-source sync racks", lambda: netbox.add_server("r1-02", oob_ip="127.0.0.2/8"), code=1)

    assert not Host.objects.exists()


def test_a_netbox_that_refuses_gives_the_cause(shell, netbox):
    shell("netbox-source edit racks --token-file -", stdin="wrong")

    assert "token" in shell("netbox-source sync racks --yes", 1).stderr
