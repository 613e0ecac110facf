from uuid import uuid4

import pytest

from console.pages.common.failure_groups import Failure, by_cause
from inventory.models import Batch, Host, Ironic, Operation
from inventory.policy.actions import HOST_ACTIONS
from inventory.services.failover import evacuation
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders import fleet
from tests.support.web.clients import make_user
from tests.support.web.pages import previewed


@pytest.fixture
def hosts(db):
    ironic = fleet.make_ironic()
    return [fleet.make_host(f"web-{n}", state="available", ironic=ironic, node_uuid=uuid4()) for n in range(3)]


def batch_names():
    return [item.subject_name for item in Batch.objects.latest("created_at").items.order_by("id")]


def failed_cleaning(client):
    """Of the three hosts, the first two fail."""
    address = client.post("/hosts/bulk/clean/", previewed(client, "clean") | {"typed_name": "3"})["Location"]
    feed_batches()
    *failing, last = Operation.objects.order_by("subject_name")
    for operation in failing:
        fleet.fail_at(operation, "erase", f"Node {uuid4()} of {operation.subject_name} says <img src=x>.")
    fleet.run_steps(last)
    feed_batches()
    return address


def test_every_host_action_has_a_bulk_dialog(admin_client, hosts):
    listing = admin_client.get("/hosts/").text

    for kind in [*HOST_ACTIONS, "credentials"]:
        assert f"/hosts/bulk/{kind}/" in listing
        assert "web-2" in admin_client.get(f"/hosts/bulk/{kind}/?host={hosts[2].pk}").text


def test_a_batch_takes_the_hosts_previewed_and_not_those_that_match_later(admin_client, hosts):
    fleet.make_ironic("ams-2")
    fleet.make_host("web-new")
    page = admin_client.get("/hosts/bulk/migrate/?matching=q%3Dweb").text
    form = previewed(admin_client, "migrate", "matching=q%3Dweb") | {"target": "ams-2", "max_failures": 2}
    fleet.make_host("web-late", state="available", ironic=hosts[0].ironic)
    first, again = (admin_client.post("/hosts/bulk/migrate/", form) for _ in range(2))

    assert "Migrate 3 hosts" in page and "web-new is in no Ironic yet" in page
    assert batch_names() == ["web-0", "web-1", "web-2"]
    batch = Batch.objects.get()
    assert (batch.params["target"], batch.concurrency, batch.max_failures) == ("ams-2", 10, 2)
    assert first["Location"] == again["Location"] == f"/batches/{batch.pk}/"


def test_a_host_that_was_shown_as_refused_is_left_out_even_if_it_would_allow_it_now(admin_client, hosts):
    fleet.observe_host(hosts[0], protected=True)
    form = previewed(admin_client, "clean")
    fleet.observe_host(hosts[0], protected=False)
    admin_client.post("/hosts/bulk/clean/", form | {"typed_name": "2"})

    assert batch_names() == ["web-1", "web-2"]


@pytest.mark.parametrize("kind", ["clean", "provision", "forget"])
def test_nothing_is_erased_or_forgotten_until_the_count_is_typed(admin_client, hosts, kind):
    form = previewed(admin_client, kind) | {"image": fleet.make_image().name}

    for typed in ("", "2"):
        page = admin_client.post(f"/hosts/bulk/{kind}/", form | {"typed_name": typed})
        assert list(page.context["form"].errors) == ["typed_name"] and form["hosts"] in page.text
    assert not Batch.objects.exists()
    assert admin_client.post(f"/hosts/bulk/{kind}/", form | {"typed_name": "3"}).status_code == 302


@pytest.mark.slow
def test_ten_thousand_hosts_fit_in_one_form_and_more_are_refused(admin_client):
    site = fleet.make_site()
    Host.objects.bulk_create(Host(name=f"n-{number}", site=site) for number in range(10_000))
    admin_client.post("/hosts/bulk/maintenance/", previewed(admin_client, "maintenance"))
    assert Batch.objects.get().items.count() == 10_000

    fleet.make_host()
    assert "at most 10,000" in admin_client.get("/hosts/bulk/maintenance/?matching=").text


def test_a_viewer_can_start_no_batch_and_control_none(client, admin_client, hosts):
    form = previewed(admin_client, "power") | {"action": "off"}
    address = admin_client.post("/hosts/bulk/power/", form)["Location"]
    client.force_login(make_user("vera", "viewer"))

    assert "needs the operator role" in client.get("/hosts/bulk/power/?matching=").text
    assert client.post("/hosts/bulk/power/", form).status_code == 403
    assert client.post(f"{address}cancel/", {"key": "k"}).status_code == 403


def test_one_credential_is_set_on_the_selected_hosts_alone(admin_client, hosts):
    form = previewed(admin_client, "credentials", f"host={hosts[0].pk}&host={hosts[1].pk}")
    admin_client.post("/hosts/bulk/credentials/", form | {"bmc_password": "new"})

    stored = [(host.bmc_username, host.bmc_password) for host in Host.objects.order_by("name")]
    assert stored == [("root", "new"), ("root", "new"), ("root", fleet.BMC_PASSWORD)]


def test_failures_that_differ_only_in_the_hosts_name_and_ids_are_one_cause():
    causes = by_cause(
        [
            Failure("c", "other", "c failed on ams-1 at 10.0.0.3.", None),
            Failure("a", "bmc", "a failed on ams-1 at 10.0.0.1.", None),
            Failure("b", "bmc", "b failed on ams-1 at 10.0.0.2.", None),
        ]
    )

    assert [(cause.code, len(cause.failures)) for cause in causes] == [("bmc", 2), ("other", 1)]
    assert causes[0].text == "The host failed on ams-1 at …."


def test_a_batch_shows_its_numbers_and_causes_as_text_and_its_operations_link_back(admin_client, hosts):
    address = failed_cleaning(admin_client)
    page = admin_client.get(address)

    assert "3 of 3 hosts ended" in page.text and "2 failed" in page.text and "<img src=x>" not in page.text
    assert [len(cause.failures) for cause in page.context["causes"]] == [2]
    assert len(admin_client.get(f"{address}?state=failed").context["listing"].rows) == 2
    assert address in admin_client.get("/batches/").text
    assert address in admin_client.get(f"/operations/{Operation.objects.first().pk}/").text


def test_retrying_a_failed_erasure_needs_the_count_of_the_failed(admin_client, hosts):
    retry = f"{failed_cleaning(admin_client)}retry/"

    assert admin_client.post(retry, {"key": "k", "typed_name": "3"}).status_code == 400
    assert admin_client.post(retry, {"key": "k", "typed_name": "2"}).status_code == 302
    assert batch_names() == ["web-0", "web-1"]


def test_a_batch_is_paused_resumed_and_cancelled(admin_client, hosts):
    address = admin_client.post("/hosts/bulk/inspect/", previewed(admin_client, "inspect"))["Location"]

    for verb, words in [("pause", "admin paused it"), ("resume", "action-pause"), ("cancel", "admin cancelled it")]:
        assert words in admin_client.post(f"{address}{verb}/", {"key": "k"}, follow=True).text


def test_a_failover_shows_its_progress_and_the_hosts_left_behind(admin_client):
    failover = fleet.waiting_failover()
    fleet.make_host(state="provisioned", ironic=Ironic.objects.get(name="ams-1"), node_uuid=uuid4())
    evacuation.open_batch_of(failover).items.update(state="failed", error_code="bmc", error_detail="No route.")
    feed_batches()

    page = admin_client.get(f"/operations/{failover.pk}/").text
    assert "1 of 1 host ended" in page and "Hosts left behind" in page and "No route." in page
