import pytest
from django.utils import timezone
from django.utils.html import escape

from inventory.models import Host
from tests.support.builders import fleet
from tests.support.builders.discovered import inspect_again
from tests.support.builders.troubled_fleet import MARKUP, answering_ironic, host_in
from tests.support.web.clients import make_user
from tests.support.web.pages import concerns, send


@pytest.fixture
def host(db):
    return inspect_again(host_in(answering_ironic("ams-1", "ams"), "web-1", health="OK"), 1, disks=3)


def test_a_lost_disk_shows_everywhere_though_the_bmc_says_ok(admin_client, host):
    inspect_again(host, 1, disks=2)

    assert concerns(admin_client) == ["1 unhealthy host"]
    for address in (f"/hosts/{host.pk}/", "/hosts/?healthy=false", "/sites/ams/"):
        assert "Hardware lost" in admin_client.get(address).text, address


def test_a_watched_host_has_its_problems_and_their_history_and_they_become_last_known(admin_client, host):
    fleet.observe_host(host, managed=False, health="Warning")
    fleet.observe_host(host, health="OK")
    fleet.observe_host(host, fault="power failure", fault_detail=f"It failed. Error: {MARKUP}")

    page = admin_client.get(f"/hosts/{host.pk}/").text
    assert "BMC unreachable" in page and MARKUP not in page
    history = page.partition('id="health-history"')[2]
    assert history.index(escape(MARKUP)) < history.index("Cleared") < history.index("the health Warning")

    fleet.observe_ironic("ams-1", status="down", failing_since=timezone.now(), down_after_seconds=0)
    card = admin_client.get(f"/hosts/{host.pk}/").text.partition('id="health"')[2].partition('id="health-history"')[0]
    assert "last known" in card and "tone-bad" not in card


def test_only_an_operator_accepts_and_only_the_changes_that_were_shown(admin_client, client, host):
    address = f"/hosts/{host.pk}/accept-hardware/"
    assert "no change to accept" in admin_client.get(address).text
    inspect_again(host, 1, disks=2)
    shown = admin_client.get(address).context["digest"]
    inspect_again(host, 1, disks=1)

    refused = send(admin_client, address, shown_changes=shown)
    assert refused.status_code == 409 and "Accept 2 changes" in refused.text
    client.force_login(make_user("vera", "viewer"))
    assert send(client, address, shown_changes=refused.context["digest"]).status_code == 403
    assert Host.objects.get().health_problems

    send(admin_client, address, shown_changes=refused.context["digest"])
    assert Host.objects.filter(health_problems=[], hardware_changes=[]).exists()
