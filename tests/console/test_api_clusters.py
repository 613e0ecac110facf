import pytest

from inventory.models import Cluster, Host
from tests.support.builders import fleet
from tests.support.builders.shown_clusters import free_hosts, running
from tests.support.web.clients import client_for, problem

CLUSTERS, PLACEMENTS, EDGE = "/api/v1/clusters/", "/api/v1/placements/", "/api/v1/clusters/edge/"
ASKED = {"name": "edge", "sites": ["ams"], "image": "os", "control_plane": 3, "workers": 3}


@pytest.fixture(autouse=True)
def hosts_and_image(db):
    free_hosts()
    fleet.make_image("os")


def post(client, address, body, **headers):
    return client.post(address, body, format="json", headers=headers)


def test_a_cluster_gets_the_hosts_of_its_dry_run_once_for_a_key(api):
    planned = post(api, PLACEMENTS, ASKED).json()
    assert planned["possible"] and not Cluster.objects.exists()

    asked = ASKED | {"worker_user_data": "marker-template", "render_templates": False}
    made, again = (post(api, CLUSTERS, asked, **{"Idempotency-Key": "k"}) for _ in range(2))
    assert made.status_code == 201 and made.json() == again.json() == api.get(made["Location"]).json()
    assert {(m["host"], m["role"]) for m in made.json()["machines"]} == {
        (m["host"], m["role"]) for m in planned["machines"]
    }
    assert made.json()["templates"] == ["worker_user_data"] and "marker" not in made.text

    assert api.patch(EDGE, {"workers": 2}, format="json").json()["workers"] == 2
    assert api.delete(EDGE).status_code == 204 and not Host.objects.exclude(cluster=None).exists()


def test_a_shortage_is_explained_by_the_dry_run_and_refused_by_the_request(api):
    planned = post(api, PLACEMENTS, ASKED | {"workers": 6}).json()

    assert (planned["possible"], planned["machines"]) == (False, [])
    assert [(each["domains"], each["by"]) for each in planned["shortages"]] == [([f"ams/rack-{n}"], 1) for n in "123"]
    problem(post(api, CLUSTERS, ASKED | {"workers": 6}), 409, "placement_refused")
    assert list(problem(post(api, PLACEMENTS, ASKED | {"workers": -1}), 400)["errors"]) == ["workers"]


def test_the_plan_and_the_what_if_change_nothing(api):
    running(workers=3)

    assert [each["name"] for each in post(api, f"{EDGE}plan/", {"workers": 2}).json()["release"]] == ["ams-r3-2"]
    assert list(problem(post(api, f"{EDGE}plan/", {"worker": 2}), 400)["errors"]) == ["worker"]
    assert Cluster.objects.get().workers == 3
    left = {each["name"]: each["left"] for each in api.get(f"{EDGE}what-if/").json()["results"]}
    assert [(left[name]["keeps_quorum"], left[name]["cpus"]) for name in ("ams", "ams/rack-1", "ams-1")] == [
        *((False, 0), (True, 128), (True, 192))
    ]


def test_a_viewer_reads_and_an_operator_of_one_site_sees_nothing_of_a_cluster_in_two():
    free_hosts("fra")
    both = ASKED | {"name": "other", "sites": ["ams", "fra"]}
    running(sites=both["sites"])
    viewer, local = client_for("vera", "viewer"), client_for("otto", "operator", "ams")

    def reads(client):
        answers = client.get(EDGE), client.get(f"{EDGE}what-if/"), post(client, f"{EDGE}plan/", {})
        return [each.status_code for each in (*answers, post(client, PLACEMENTS, both))]

    def writes(client):
        answers = client.patch(EDGE, {"workers": 1}, format="json"), client.delete(EDGE), post(client, CLUSTERS, both)
        return [each.status_code for each in answers]

    assert (reads(viewer), writes(viewer)) == ([200] * 4, [403] * 3)
    assert (reads(local), writes(local)) == ([404, 404, 404, 403], [404, 404, 403])
    assert local.get(CLUSTERS).json()["results"] == [] and Cluster.objects.count() == 1
