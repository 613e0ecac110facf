from tests.support.builders.managed import TOKEN, troubled_management
from tests.support.metal3.resources import kubeconfig
from tests.support.web.clients import client_for, problem

CLUSTERS, RESOURCES = "/api/v1/management-clusters/", "/api/v1/bare-metal-hosts/"


def names(response):
    return [each["name"] for each in response.json()["results"]]


def test_one_is_added_edited_and_deleted_and_its_kubeconfig_never_comes_back(api):
    added = api.post(CLUSTERS, {"name": "mgmt", "kubeconfig": kubeconfig()}, format="json")
    assert (added.status_code, added.json()["server"], added.json()["status"]) == (
        201,
        "https://127.0.0.1:1",
        "unknown",
    )

    lax = kubeconfig({"insecure-skip-tls-verify": True}, {"token": f"{TOKEN}-2"})
    edited = api.patch(f"{CLUSTERS}mgmt/", {"kubeconfig": lax, "namespaces": ["b", "a"]}, format="json")
    assert edited.json()["namespaces"] == ["a", "b"] and edited.json()["warnings"]

    replies = [added, edited, api.get(CLUSTERS), api.get(f"{CLUSTERS}mgmt/"), api.get("/api/v1/events/")]
    for unusable in (kubeconfig(user={"exec": {"command": "true"}}), f"users: [{TOKEN}"):
        replies.append(api.patch(f"{CLUSTERS}mgmt/", {"kubeconfig": unusable}, format="json"))
        assert "kubeconfig" in problem(replies[-1], 400)["errors"]
    assert not [reply for reply in replies if TOKEN in reply.text]

    assert api.delete(f"{CLUSTERS}mgmt/").status_code == 204
    problem(api.get(f"{CLUSTERS}mgmt/failure-domains/"), 404)


def test_the_domains_and_the_resources_are_listed(api):
    troubled_management()

    report = api.get(f"{CLUSTERS}mgmt/failure-domains/").json()
    offered = [(each["name"], each["sites"], each["hosts"], each["free"]) for each in report["failure_domains"]]
    assert offered == [("rack-1", ["ams", "fra"], 3, 1), ("rack-2", ["ams"], 2, 0)]
    (prod,) = report["clusters"]
    assert prod["control_plane"] == {"ams/rack-1": 2, "ams/rack-2": 1} and prod["risks"]

    failing = api.get(f"{RESOURCES}?failing=true").json()["results"]
    assert [(each["name"], bool(each["host"])) for each in failing] == [("lost-1", False), ("sick-1", True)]
    assert names(api.get(f"{RESOURCES}?management_cluster=mgmt&namespace=metal3&state=available&q=fr")) == ["free-1"]
    (host,) = api.get("/api/v1/hosts/?management_cluster=mgmt&site=fra").json()["results"]
    assert host["resource"] == {
        "management_cluster": "mgmt",
        "namespace": "metal3",
        "name": "free-1",
        "in_charge": True,
    }


def test_only_an_admin_of_all_sites_changes_one_and_a_site_sees_its_own_resources(db):
    troubled_management()
    operator, local = client_for("olga", "operator"), client_for("fran", "admin", "fra")

    assert names(operator.get(CLUSTERS)) == ["mgmt"] and names(local.get(CLUSTERS)) == []
    assert names(local.get(RESOURCES)) == ["free-1"]
    problem(local.get(f"{CLUSTERS}mgmt/failure-domains/"), 404)
    for client, status in ((operator, 403), (local, 404)):
        problem(client.post(CLUSTERS, {"name": "other", "in_cluster": True}, format="json"), 403)
        problem(client.patch(f"{CLUSTERS}mgmt/", {"namespaces": ["a"]}, format="json"), status)
        problem(client.delete(f"{CLUSTERS}mgmt/"), status)
