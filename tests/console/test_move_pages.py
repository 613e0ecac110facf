from uuid import uuid4

import pytest

from inventory.models import Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.services.failover import evacuation
from inventory.services.operations.cancel import cancel_operation
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders import fleet
from tests.support.web.clients import make_user


@pytest.mark.parametrize(
    ("watched", "form", "params"),
    [
        (False, {"ironic": "ams-1", "protect": "false"}, {"ironic": "ams-1", "protect": False}),
        (True, {"take": "true", "protect": "true"}, {"take": True, "protect": True}),
    ],
)
def test_the_adopt_form_asks_only_what_applies_to_the_host(admin_client, watched, form, params):
    ironic = fleet.make_ironic()
    host = fleet.make_host(**({"managed": False, "ironic": ironic, "state": "provisioned"} if watched else {}))
    address = f"/hosts/{host.pk}/adopt/"

    assert [field.name for field in admin_client.get(address).context["form"].main_fields] == list(form)
    admin_client.post(address, form | {"key": "k"})
    assert Operation.objects.get().params == params


def test_the_migrate_form_offers_the_other_ironics_and_a_dry_run(admin_client):
    host = fleet.make_host(state="provisioned", ironic=fleet.make_ironic(), node_uuid=uuid4())
    fleet.make_ironic("ams-2")
    address = f"/hosts/{host.pk}/migrate/"
    refused = admin_client.post(address, {"key": "k"}).context["form"]
    assert refused.errors == {"target": ["Choose an Ironic."]}
    assert [name for name, _ in refused.fields["target"].widget.choices] == ["", "ams-2"]

    page = admin_client.post(address, {"key": "k", "target": "ams-2", "dry_run": "true"}, follow=True).text
    assert "Migrate: dry run" in page and "<dt>Target</dt><dd>ams-2</dd>" in page


def test_a_waiting_operation_is_confirmed_in_a_dialog_that_shows_its_note(admin_client):
    address = f"/operations/{fleet.waiting_failover().pk}/"
    assert 'id="action-confirm"' in admin_client.get(address).text
    assert "Confirm that ams-1 is stopped." in admin_client.get(f"{address}confirm/").text

    page = admin_client.post(f"{address}confirm/", {"key": "k", "override": "on"}, follow=True).text
    assert "<dt>Confirmed by</dt><dd>admin</dd>" in page and 'id="action-confirm"' not in page
    assert admin_client.post(f"{address}confirm/", {"key": "k"}).status_code == 409


def test_a_viewer_cannot_confirm(client, db):
    address = f"/operations/{fleet.waiting_failover().pk}/"
    client.force_login(make_user("vera", "viewer"))

    assert "needs the operator role" in client.get(f"{address}confirm/").text
    assert client.post(f"{address}confirm/", {"key": "k"}).status_code == 403


def test_retrying_a_failover_leads_to_todays_plan_and_asks_nothing_by_itself(admin_client):
    cancelled = cancel_operation(SYSTEM, fleet.waiting_failover().pk)

    answer = admin_client.post(f"/operations/{cancelled.pk}/retry/", {"key": "k", "typed_name": "ams-1"})

    assert answer.url == f"/ironics/ams-1/failover/?target={cancelled.target}"
    assert list(Operation.objects.filter(kind="failover")) == [cancelled]


def test_a_failover_and_its_hosts_moves_are_shown_by_their_title(admin_client):
    failover = fleet.waiting_failover()
    host = fleet.make_host(state="provisioned", ironic=Ironic.objects.get(name="ams-1"), node_uuid=uuid4())
    evacuation.open_batch_of(failover)
    feed_batches()
    move = Operation.objects.get(kind="rehome")

    for address in ("/operations/", f"/operations/{failover.pk}/", f"/operations/{move.pk}/", f"/hosts/{host.pk}/"):
        page = admin_client.get(address).text
        assert "Fail over" in page and "Rehome" not in page


def test_a_finished_operation_shows_its_note(admin_client):
    operation = fleet.waiting_failover()
    Operation.objects.update(state="succeeded", note="Not moved: web-1.")

    assert "Not moved: web-1." in admin_client.get(f"/operations/{operation.pk}/").text


@pytest.mark.parametrize("managed", [True, False])
def test_the_page_of_a_managed_host_says_when_it_could_not_be_recovered(admin_client, managed):
    host = fleet.make_host(managed=managed, bmc_password="", node_has_password=True)

    assert ('id="unrecoverable"' in admin_client.get(f"/hosts/{host.pk}/").text) == managed
