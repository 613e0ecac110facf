from datetime import timedelta

import yaml
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from console.queries.failure_domains import Namespace
from inventory.models import Host, ManagementCluster
from tests.support.builders import fleet
from tests.support.builders.managed import TOKEN, make_management, owned_host, set_status, troubled_management
from tests.support.builders.shown_clusters import confirm
from tests.support.metal3.resources import kubeconfig
from tests.support.web.clients import make_user

LIST, PAGE, ADD = "/management-clusters/", "/management-clusters/mgmt/", "/add/management-cluster/"


def rows(page):
    return [row.object.name for row in page.context["listing"].rows]


def concerns(client):
    return [concern.title for concern in client.get("/").context["concerns"]]


def test_the_forms_never_show_a_kubeconfig_and_keep_one_that_is_left_empty(admin_client):
    fleet.make_site()
    assert "No management clusters yet" in admin_client.get(LIST).text
    assert "can provision and erase hosts in any site" in admin_client.get(ADD).text
    given = {"name": "mgmt", "kubeconfig": kubeconfig(), "namespaces": "b, a", "default_site": "ams"}

    refused = admin_client.post(ADD, given | {"namespaces": "a, Not_One"})
    assert list(refused.context["form"].errors) == ["namespaces"] and "Paste the kubeconfig again" in refused.text
    added = admin_client.post(ADD, given, follow=True)
    assert "Connecting…" in added.text

    form = admin_client.get(f"{PAGE}edit/")
    confirm(admin_client, form, **given | {"kubeconfig": "", "namespaces": "a", "default_site": ""})
    saved = ManagementCluster.objects.get()
    assert (saved.namespaces, saved.default_site, TOKEN in saved.kubeconfig) == (["a"], None, True)
    pages = [refused, added, form, admin_client.get(LIST), admin_client.get("/audit/")]
    assert not [page for page in pages if TOKEN in page.text]

    confirm(admin_client, admin_client.get(f"{PAGE}edit/"), name="own", in_cluster="on", namespaces="a")
    saved = ManagementCluster.objects.get()
    assert (saved.name, saved.in_cluster, saved.kubeconfig_sealed) == ("own", True, "")


def test_its_page_and_the_overview_lead_to_what_is_wrong(admin_client):
    troubled_management()

    page = admin_client.get(PAGE)
    for words in ("spec.raid", "&lt;b&gt;401", "rack-1 covers several sites", "Losing ams/rack-1", "2 with an error"):
        assert words in page.text
    assert "last known" not in page.text
    assert rows(admin_client.get(f"{PAGE}?failing=true")) == ["lost-1", "sick-1"]
    assert rows(admin_client.get(f"{PAGE}?namespace=metal3&state=available&q=free")) == ["free-1"]
    assert admin_client.get(f"{PAGE}?failing=perhaps").status_code == 400
    assert concerns(admin_client) == [
        "2 BareMetalHosts in mgmt report an error",
        "The control plane of metal3/prod in mgmt has its quorum in one domain",
    ]


def test_the_snippets_have_each_api_version_s_shape_and_keep_names_as_text():
    snippets = Namespace("ns", [{"name": "07", "control_plane": False}]).snippets

    assert {version: yaml.safe_load(text)["spec"]["failureDomains"] for version, text in snippets.items()} == {
        "v1beta2": [{"name": "07", "controlPlane": False}],
        "v1beta1": {"07": {"controlPlane": False}},
    }


def test_one_that_is_down_held_or_not_asked_is_last_known_and_needs_attention(admin_client):
    owned_host(make_management(), "web-1")
    assert concerns(admin_client) == [] and admin_client.get(PAGE).context["fresh_for"] <= 121

    for status, words in (("down", "is down"), ("held", "is held by a baremetal-operator")):
        set_status("mgmt", status, "The cause.")
        assert concerns(admin_client) == [f"Management cluster mgmt {words}"]
        for text in (admin_client.get(PAGE).text, admin_client.get(LIST).text):
            assert "The cause." in text and "last known" in text

    ManagementCluster.objects.update(status="up", last_seen=timezone.now() - timedelta(minutes=3))
    assert concerns(admin_client) == ["Management cluster mgmt has not been asked lately"]
    assert "last known" in admin_client.get(PAGE).text and ">Up<" not in admin_client.get(LIST).text


def test_deleting_needs_the_name_leaves_the_hosts_and_reads_well_in_the_audit_log(admin_client):
    owned_host(make_management(), "web-1", state="provisioned")
    assert f"{PAGE}?namespace=metal3&amp;q=web-1" in admin_client.get("/audit/").text

    dialog = admin_client.get(f"{PAGE}delete/")
    assert "Its 1 host stays as it is" in dialog.text and "finalizers" in dialog.text
    assert confirm(admin_client, dialog, typed_name="other").status_code == 400
    assert confirm(admin_client, dialog, typed_name="mgmt")["Location"] == LIST

    assert list(Host.objects.values_list("state", "resource", "operation")) == [("provisioned", None, None)]
    log = admin_client.get("/audit/").text
    for words in (
        "By the BareMetalHost metal3/web-1 in mgmt",
        "Provisioned in mgmt",
        "has let it go",
        "all namespaces",
    ):
        assert words in log


def test_an_operator_only_reads_and_a_site_sees_only_its_own_hosts(db, client):
    cluster = make_management()
    host = owned_host(cluster, "web-1", problem="It is ill.")
    owned_host(cluster, "far-1", "fra", problem="It is far.")

    client.force_login(make_user("olga", "operator"))
    assert 'aria-describedby="why-edit"' in client.get(PAGE).text and "<textarea" not in client.get(ADD).text
    assert client.post(ADD, {"name": "other", "in_cluster": "on"}).status_code == 403
    assert confirm(client, client.get(f"{PAGE}delete/"), typed_name="mgmt").status_code == 403

    client.force_login(make_user("anna", "admin", "ams"))
    assert "needs a role for all sites" in client.get(LIST).text
    assert {client.get(PAGE + rest).status_code for rest in ("", "edit/", "delete/")} == {404}
    overview, page = client.get("/").text, client.get(f"/hosts/{host.pk}/").text
    assert "1 BareMetalHost in mgmt reports" in overview and "far" not in overview
    assert "metal3/web-1" in page and PAGE not in page + overview


def test_more_resources_cost_no_more_queries(admin_client):
    def queries():
        with CaptureQueriesContext(connection) as made:
            for path in (LIST, PAGE, "/hosts/", "/"):
                admin_client.get(path)
        return len(made)

    cluster, claim = make_management(), {"problem": "No.", "control_plane": True, "cluster_name": "prod"}
    owned_host(cluster, "web-0", **claim)
    few = queries()
    for number in range(1, 4):
        owned_host(cluster, f"web-{number}", **claim)
    assert queries() == few
