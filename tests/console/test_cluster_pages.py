import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from inventory.models import Batch, Cluster, Host, Operation, Site
from inventory.policy.access import SYSTEM
from inventory.services.batches import cluster_phases
from inventory.services.clusters import cluster_records
from tests.support.builders import fleet
from tests.support.builders.clustered import ask
from tests.support.builders.shown_clusters import confirm, free_hosts, host, override_in, reserved, running
from tests.support.web.clients import make_user


@pytest.fixture
def edge(db):
    """Its control plane is the first host of each rack, and its workers the second."""
    free_hosts()
    return running(workers=3)


def tiles(page):
    return {tile.host.name: tile for site in page.context["drawing"] for box in site.domains for tile in box.tiles}


def concerns(client):
    return [concern.title for concern in client.get("/").context["concerns"]]


def test_a_chosen_loss_marks_its_machines_and_says_what_is_left(admin_client, edge):
    fleet.observe_host(host("ams-r2-1"), power="off")

    page = admin_client.get("/clusters/edge/?lose=failure_domain:ams/rack-1")
    assert [name for name, tile in tiles(page).items() if tile.affected] == ["ams-r1-1", "ams-r1-2"]
    assert "Without ams/rack-1, the quorum would be lost." in page.text and "2 of 3 workers with 128 CPUs" in page.text
    assert tiles(page)["ams-r2-1"].condition.words == "Off"
    assert [each.quorum.words for each in page.context["losses"]] == [
        *("Lost", "Lost", "Kept, none to spare", "Lost", "Kept, none to spare")
    ]
    assert "No machine stops." in admin_client.get("/clusters/edge/?lose=ironic:ams-1").text
    assert admin_client.get("/clusters/edge/?lose=nonsense").context["loss"] is None


def test_what_is_stale_or_unknown_never_looks_well_or_lost(admin_client, edge):
    fleet.observe_ironic("ams-1", status="down", failing_since=timezone.now())
    page = admin_client.get("/clusters/edge/")
    assert (
        {tile.condition.tone for tile in tiles(page).values()} == {page.context["summary"].quorum.tone} == {"neutral"}
    )

    Host.objects.update(power=None)
    assert admin_client.get("/clusters/edge/").context["summary"].quorum.words == "Not known"
    assert not any("quorum" in title for title in concerns(admin_client))


def test_no_page_shows_a_template_or_a_token(admin_client):
    free_hosts()
    made = reserved(worker_user_data="marker-template", variables={"key": "marker-variable"})

    for path in ("/clusters/edge/", "/clusters/edge/edit/", "/clusters/edge/provision/", "/audit/"):
        text = admin_client.get(path).text
        assert "marker-" not in text and made.tokens["join_token"] not in text
    assert [title for title, is_set in admin_client.get("/clusters/edge/").context["secrets"] if is_set] == [
        *("Worker user data", "Variables")
    ]


def test_the_queries_grow_with_neither_clusters_nor_machines(admin_client, edge):
    def queries():
        counts = []
        for path in ("/clusters/", "/clusters/edge/", "/hosts/", "/"):
            admin_client.get(path)  # this one numbers the events
            with CaptureQueriesContext(connection) as captured:
                admin_client.get(path)
            counts.append(len(captured))
        return counts

    few = queries()
    free_hosts("fra")
    cluster_records.edit_cluster(SYSTEM, "edge", {"sites": ["ams", "fra"], "workers": 6})
    running("other", sites=["fra"])

    assert queries() == few


def test_a_cluster_is_seen_only_by_those_who_see_each_of_its_sites(client, db):
    free_hosts(), free_hosts("fra")
    member = running(sites=["ams", "fra"]).hosts.filter(site__name="ams").first()
    client.force_login(make_user("vera", "operator", "ams"))

    for path in ("", "edit/", "scale/", "delete/"):
        assert client.get(f"/clusters/edge/{path}").status_code == 404
    for path in ("/clusters/", "/hosts/", f"/hosts/{member.pk}/"):
        assert "/clusters/edge/" not in client.get(path).text


def test_search_and_the_host_list_lead_to_clusters(admin_client, edge):
    assert admin_client.get("/search/?q=edge")["Location"] == "/clusters/edge/"
    assert admin_client.get("/search/?q=edg")["Location"] == "/clusters/?q=edg"
    listed = admin_client.get("/hosts/?cluster=edge&role=worker")
    assert [row.object.name for row in listed.context["listing"].rows] == ["ams-r1-2", "ams-r2-2", "ams-r3-2"]
    assert 'href="/clusters/edge/"' in listed.text

    cluster_records.delete_cluster(SYSTEM, "edge")
    assert "Uncleaned" in admin_client.get("/hosts/").text
    assert 'id="uncleaned"' in admin_client.get(f"/hosts/{host('ams-r1-2').pk}/").text
    audit = admin_client.get("/audit/").text
    assert "As a worker machine of edge" in audit and "Not erased, so marked uncleaned" in audit


def test_the_overview_tells_of_a_quorum_in_danger_unless_it_is_being_stopped(admin_client, edge):
    assert concerns(admin_client) == []
    fleet.observe_host(host("ams-r1-1"), power="off")
    assert concerns(admin_client) == ["Cluster edge is one machine from losing its quorum"]
    fleet.observe_host(host("ams-r2-1"), maintenance=True)
    assert concerns(admin_client) == ["Cluster edge has lost its quorum"]

    operation = ask("stop_cluster", edge)
    assert concerns(admin_client) == []
    fleet.fail_at(operation, "stop_workers")
    assert concerns(admin_client) == ["Cluster edge has lost its quorum", "Stop cluster edge: failed"]


def test_an_operation_its_batches_and_its_cluster_link_to_each_other(admin_client, edge):
    operation = fleet.run_steps(ask("stop_cluster", edge), until="stop_workers")
    batch = cluster_phases.batch_of(operation.pk, "stop_workers")
    of_operation, of_batch, of_cluster = f"/operations/{operation.pk}/", f"/batches/{batch.pk}/", "/clusters/edge/"

    for path, links in {
        of_operation: (of_batch, of_cluster),
        of_batch: (of_operation, of_cluster),
        of_cluster: (of_operation,),
    }.items():
        assert all(f'href="{link}"' in admin_client.get(path).text for link in links), path
    assert "0 of 3 ended" in admin_client.get(of_cluster).text


def test_the_site_form_bars_domains_from_the_control_plane(admin_client, edge):
    shown = admin_client.get("/sites/ams/edit/")
    stored = {name: shown.context["form"][name].value() for name in ("name", "name_template")}
    confirm(admin_client, shown, **stored, worker_only_domains="rack-3, rack-9")

    assert Site.objects.get().worker_only_domains == ["rack-3", "rack-9"]
    assert "Workers only" in admin_client.get("/sites/ams/").text
    assert 'value="rack-3, rack-9"' in admin_client.get("/sites/ams/edit/").text
    assert "ams/rack-3 is barred" in admin_client.get("/clusters/edge/").text


def test_an_override_is_offered_only_where_the_quorum_would_refuse(admin_client, edge):
    address = f"/hosts/{host('ams-r1-1').pk}/power/"
    assert not override_in(admin_client.get(address))
    fleet.observe_host(host("ams-r2-1"), power="off")
    assert not override_in(admin_client.get(f"/hosts/{host('ams-r1-2').pk}/power/"))

    shown = admin_client.get(address)
    assert "ams-r2-1 is off" in shown.text
    assert confirm(admin_client, shown, action="off").status_code == 409
    assert confirm(admin_client, shown, action="off", override_quorum="on").status_code == 400
    confirm(admin_client, shown, action="off", **override_in(shown))

    operation = Operation.objects.get()
    assert operation.params == {"action": "off", "override_quorum": True}
    fleet.fail_at(operation, "power")
    assert "so does the retry" in admin_client.get(f"/operations/{operation.pk}/retry/").text


@pytest.mark.parametrize(("kind", "choice"), [("power", {"action": "on"}), ("maintenance", {"on": "false"})])
def test_an_override_is_dropped_where_nothing_goes_down(admin_client, edge, kind, choice):
    fleet.observe_host(host("ams-r2-1"), power="off")
    shown = admin_client.get(f"/hosts/{host('ams-r1-1').pk}/{kind}/")
    confirm(admin_client, shown, **choice, **override_in(shown))

    assert "override_quorum" not in Operation.objects.get().params


@pytest.mark.parametrize("overrides", [False, True])
def test_the_hosts_of_a_bulk_action_count_against_the_quorum_together(admin_client, edge, overrides):
    shown = admin_client.get("/hosts/bulk/power/?matching=cluster%3Dedge")
    warned = [name for name, _ in shown.context["form"].quorum.refused]
    confirm(admin_client, shown, action="reboot", concurrency=2, **(override_in(shown) if overrides else {}))

    refused = Batch.objects.get().items.filter(error_code="quorum").order_by("pk")
    assert warned == ["ams-r2-1", "ams-r3-1"]
    assert [item.subject_name for item in refused] == ([] if overrides else warned)
    assert Cluster.objects.get().operation is None
