import pytest

from inventory.models import Cluster, Event, Host, Operation
from inventory.policy.access import SYSTEM
from inventory.services.clusters import cluster_records
from inventory.services.operations.cancel import cancel_operation
from tests.support.builders import fleet
from tests.support.builders.clustered import ask
from tests.support.builders.shown_clusters import confirm, free_hosts, host, override_in, reserved, running
from tests.support.web.clients import make_user


@pytest.fixture
def edge(db):
    """In each rack, the first host is of the control plane, the second a worker, and the third is free."""
    free_hosts(each=3)
    return running(workers=3)


def stages(shown):
    return {stage.title: [each.name for each in stage.hosts] for stage in shown.context["preview"].plan.stages}


def names(ids):
    return sorted(Host.objects.filter(pk__in=ids).values_list("name", flat=True))


def test_provisioning_names_every_host_and_needs_the_name_typed(admin_client):
    free_hosts()
    reserved(workers=1)
    fleet.observe_host(host("ams-r1-2"), state="new")
    shown = admin_client.get("/clusters/edge/provision/")

    assert stages(shown) == {
        "Enroll new hosts": ["ams-r1-2"],
        "Clean hosts that need it": ["ams-r1-2"],
        "Provision the control plane": ["ams-r1-1", "ams-r2-1", "ams-r3-1"],
        "Provision the workers": ["ams-r1-2"],
    }
    assert "Provision, erasing 4 hosts" in shown.text and "No worker user data is set" in shown.text
    assert confirm(admin_client, shown, typed_name="edg").status_code == 400 and not Operation.objects.exists()
    first, again = (confirm(admin_client, shown, typed_name="edge") for _ in range(2))
    assert first["Location"] == again["Location"] == f"/operations/{Operation.objects.get().pk}/"


def test_showing_a_plan_changes_nothing(admin_client, edge):
    events = Event.objects.count()
    shown = admin_client.get("/clusters/edge/scale/?workers=4")

    assert stages(shown) == {"Provision the workers": ["ams-r1-3"]}
    assert (Cluster.objects.get().workers, edge.hosts.count(), Event.objects.count()) == (3, 6, events)
    assert "is short by" in admin_client.get("/clusters/edge/scale/?workers=9").text
    assert "valid integer" in admin_client.get("/clusters/edge/scale/?workers=many").text


def test_scaling_down_sends_exactly_the_hosts_that_were_shown(admin_client, edge):
    shown = admin_client.get("/clusters/edge/scale/?control_plane=3&workers=2&deprovision=true")
    assert stages(shown) == {"Erase the workers that go": ["ams-r3-2"]}
    # A fresh plan would now prefer this one.
    fleet.observe_host(host("ams-r1-2"), state="failed")
    confirm(admin_client, shown, typed_name="edge")

    operation = Operation.objects.get()
    assert names(operation.plan["release"]) == ["ams-r3-2"]
    assert "<dt>Release</dt><dd>ams-r3-2</dd>" in admin_client.get(f"/operations/{operation.pk}/").text


@pytest.mark.parametrize(
    ("path", "sent"),
    [
        ("scale/?control_plane=3&workers=2&deprovision=false", {"deprovision": "true"}),
        ("scale/?control_plane=3&workers=2&deprovision=true", {"workers": "1"}),
        ("scale/?control_plane=3&workers=4&deprovision=true", {"workers": "5"}),
        ("delete/?deprovision=false", {"deprovision": "true"}),
        ("stop/?force=false", {"force": "true"}),
        ("stop/?force=false", {"shown_plan": ""}),
    ],
)
def test_a_choice_that_the_plan_on_screen_was_not_made_for_is_refused(admin_client, edge, path, sent):
    refused = confirm(admin_client, admin_client.get(f"/clusters/edge/{path}"), typed_name="edge", **sent)

    assert refused.status_code == 409 and "not the plan that was shown" in refused.text
    assert (Operation.objects.count(), edge.hosts.count(), Cluster.objects.get().workers) == (0, 6, 3)


def test_another_host_is_never_erased_in_the_place_of_one_that_was_shown(admin_client, edge):
    shown = admin_client.get("/clusters/edge/scale/?control_plane=3&workers=4&deprovision=true")
    fleet.observe_host(host("ams-r1-3"), maintenance=True)
    refused = confirm(admin_client, shown, typed_name="edge")

    assert refused.status_code == 409 and not Operation.objects.exists()
    assert stages(refused) == {"Provision the workers": ["ams-r2-3"]}


def test_shrinking_a_control_plane_below_its_quorum_needs_the_override(admin_client, edge):
    assert not override_in(admin_client.get("/clusters/edge/scale/?workers=0"))
    shown = admin_client.get("/clusters/edge/scale/?control_plane=1&workers=3&deprovision=true")

    assert confirm(admin_client, shown, typed_name="edge").status_code == 409
    confirm(admin_client, shown, typed_name="edge", **override_in(shown))
    assert Operation.objects.get().params["override_quorum"] is True


def test_replacing_shows_the_new_host_and_keeps_the_old_host_by_default(admin_client, edge):
    assert admin_client.get("/clusters/edge/replace/").context["preview"].plan is None
    shown = admin_client.get(f"/clusters/edge/replace/?host={host('ams-r2-2').pk}")

    assert stages(shown) == {"Provision the workers": ["ams-r2-3"], "Release, with no erasing": ["ams-r2-2"]}
    confirm(admin_client, shown, typed_name="edge", deprovision="false")
    assert names(Operation.objects.get().plan["provision"]) == ["ams-r2-3"]


def test_deleting_erases_only_if_asked_and_never_what_a_person_protected(admin_client, edge):
    assert list(stages(admin_client.get("/clusters/edge/delete/"))) == ["Release, with no erasing"]
    assert "Delete, erasing 6 hosts" in admin_client.get("/clusters/edge/delete/?deprovision=true").text

    fleet.observe_host(host("ams-r1-2"), protected=True)
    assert "Protected: ams-r1-2" in admin_client.get("/clusters/edge/delete/?deprovision=true").text


def test_starting_and_adopting_need_no_typing(admin_client, edge):
    assert "managed already" in admin_client.get("/clusters/edge/adopt/").text
    fleet.observe_host(host("ams-r1-2"), managed=False)
    shown = admin_client.get("/clusters/edge/adopt/?take=false")
    assert stages(shown) == {"Adopt the machines": ["ams-r1-2"]}
    confirm(admin_client, shown)
    assert "is busy with adopt_cluster" in admin_client.get("/clusters/edge/start/").context["obstacle"]

    cancel_operation(SYSTEM, Operation.objects.get().pk)
    confirm(admin_client, admin_client.get("/clusters/edge/start/"))
    assert Cluster.objects.get().operation.kind == "start_cluster"


def test_a_retry_leads_to_todays_plan_and_asks_nothing_by_itself(admin_client, edge):
    operation = cancel_operation(SYSTEM, ask("delete_cluster", edge, deprovision=True).pk)
    address = f"/operations/{operation.pk}/retry/"

    assert admin_client.get(f"/operations/{operation.pk}/").context["cannot_retry"] is None
    assert admin_client.post(address, {"key": "k"})["Location"] == "/clusters/edge/delete/?deprovision=true"
    cluster_records.delete_cluster(SYSTEM, "edge")
    assert admin_client.post(address, {"key": "k"}).status_code == 409 and Operation.objects.count() == 1


def test_a_viewer_is_told_why_not(client, edge):
    client.force_login(make_user("vera", "viewer"))

    assert all("operator role" in offer.refusal for offer in client.get("/clusters/edge/").context["offers"].values())
    assert "operator role" in client.get("/clusters/edge/stop/").text
    assert client.post("/clusters/edge/stop/", {"key": "k", "force": "true", "typed_name": "edge"}).status_code == 403
