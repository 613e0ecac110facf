import pytest
from django.contrib.sessions.models import Session
from django.core.files.uploadedfile import SimpleUploadedFile

from inventory.models import Cluster, Host
from inventory.policy.access import SYSTEM
from inventory.services.clusters import cluster_records
from tests.support.builders import fleet
from tests.support.builders.install_configs import ignition, install_config
from tests.support.builders.shown_clusters import confirm, free_hosts, hidden_in, host, reserved

NEW = "/add/cluster/"
ASKED = {"sites": "ams", "image": "os", "control_plane": 3, "workers": 1, "spread": "strict", "boot_seconds": 300}


@pytest.fixture(autouse=True)
def hosts_and_image(db):
    free_hosts()
    fleet.make_image("os")


def reserve(client, shown, **fields):
    return client.post(NEW, ASKED | {"name": "edge", "shown_plan": hidden_in(shown)["shown_plan"]} | fields)


def test_the_dry_run_explains_and_reserves_nothing(admin_client):
    fleet.observe_host(host("ams-r1-1"), maintenance=True)
    assert "3 hosts would be reserved" in admin_client.get(NEW).text

    def dry_run(**fields):
        return admin_client.post(f"{NEW}?preview", ASKED | fields).text

    assert "It is in maintenance." in dry_run() and "ams/rack-1 gets 1 of the control plane" in dry_run()
    assert "ams/rack-1 is short by 1" in dry_run(workers=3)
    assert "Only 5 hosts would be reserved" in dry_run(workers=3, spread="best_effort")
    assert "has under 128 CPU threads" in dry_run(worker_needs_cpus=128, control_plane_needs_cpus=128)
    assert "Failure domains: There is no failure domain rack-9" in dry_run(failure_domains="rack-9")
    assert "Workers: Enter a whole number." in dry_run(workers="many")
    assert not Cluster.objects.exists()


def test_only_the_hosts_that_were_shown_are_reserved(admin_client):
    shown = admin_client.post(f"{NEW}?preview", ASKED)
    fleet.observe_host(host("ams-r2-1"), maintenance=True)
    refused = reserve(admin_client, shown)
    assert refused.status_code == 409 and not Cluster.objects.exists()

    extras = {"example": "k3s", "api_vip": "192.0.2.5", "variables": '{"vrrp_id": 7}', "render_templates": "on"}
    for number, each in enumerate(Host.objects.all()):
        fleet.observe_host(each, boot_mac=f"52:54:00:00:00:0{number}")
    made = reserve(admin_client, refused, worker_needs_cpus=8, **extras)
    assert made.status_code == 302, made.context["form"].errors
    cluster = Cluster.objects.get()
    assert (cluster.hosts.count(), cluster.worker_needs, cluster.templates["variables"]) == (
        4,
        {"cpus": 8},
        {"vrrp_id": 7},
    )
    assert "k3s" in cluster.templates["worker_user_data"]


def test_a_mistake_is_shown_beside_its_field(admin_client):
    shown = admin_client.post(f"{NEW}?preview", ASKED)
    wrong = reserve(admin_client, shown, name="Not a name", worker_needs_cpus=10**7)
    assert set(wrong.context["form"].errors) == {"name", "worker_needs_cpus"}

    broken = reserve(admin_client, shown, worker_user_data="{{ nothing }}", render_templates="on")
    assert list(broken.context["form"].errors) == ["worker_user_data"] and not Cluster.objects.exists()


def test_an_edit_sends_only_what_was_changed_and_keeps_the_secrets(admin_client):
    needs = {"cpus": 8, "labels": {"a": "b"}}
    reserved(worker_needs=needs, worker_user_data="kept", control_plane_user_data="gone", render_templates=False)
    shown = admin_client.get("/clusters/edge/edit/")
    untouched = {field.name: field.value() for field in shown.context["form"] if field.value()}
    cluster_records.edit_cluster(
        SYSTEM, "edge", {"api_vip": "192.0.2.9", "sites": ["ams", fleet.make_site("fra").name]}
    )
    confirm(admin_client, shown, **untouched | {"worker_needs_cpus": 16, "remove_control_plane_user_data": "on"})

    cluster = Cluster.objects.get()
    assert (cluster.api_vip, len(cluster.site_ids), cluster.render_templates) == ("192.0.2.9", 2, False)
    assert (cluster.templates, cluster.worker_needs) == ({"worker_user_data": "kept"}, needs | {"cpus": 16})


def test_selected_hosts_become_a_running_cluster_with_the_roles_ticked(admin_client):
    first, second = (fleet.observe_host(host(name), state="provisioned") for name in ("ams-r1-1", "ams-r2-1"))
    shown = admin_client.get("/hosts/bulk/cluster/", {"host": [first.pk, second.pk, host("ams-r3-1").pk]})
    assert "ams-r3-1 is available, so it runs no part" in shown.text

    assert list(confirm(admin_client, shown, name="old").context["form"].errors) == ["workers_only"]
    assert confirm(admin_client, shown, name="old", control_plane=first.pk)["Location"] == "/clusters/old/"
    assert set(Cluster.objects.get().hosts.values_list("name", "role", "protected")) == {
        ("ams-r1-1", "control_plane", True),
        ("ams-r2-1", "worker", False),
    }


def test_an_install_config_is_created_only_as_previewed_and_is_never_stored(admin_client):
    def send(content, **fields):
        files = {"file": content, "control_plane_user_data": ignition("master").encode()}
        uploads = {name: SimpleUploadedFile(name, each) for name, each in files.items()}
        return admin_client.post(f"{NEW}install-config/", uploads | {"site": "ams", "image": "os"} | fields)

    faulty = send(install_config(apiVIPs=["203.0.113.5"]))
    assert "1 error to correct first" in faulty.text and 'name="create"' not in faulty.text
    shown = send(install_config())
    assert "marker" not in shown.text and "API VIPs" in shown.text and Session.objects.count() == 1

    digest = shown.context["digest"]
    assert send(install_config(workers=0), create=digest).status_code == 409
    assert send(install_config(), create=digest, name="other").status_code == 409
    assert (Cluster.objects.count(), Host.objects.count()) == (0, 6)
    assert send(install_config(), create=digest)["Location"] == "/clusters/ocp/"
    assert Cluster.objects.get().templates == {"control_plane_user_data": ignition("master")}
    assert "192.0.2.0/24" in admin_client.get("/clusters/ocp/").text
