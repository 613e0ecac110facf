import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from inventory.models import Cluster, Host
from inventory.serializers.install_config import InstallConfigReportSerializer, SeatedRowSerializer
from tests.support.builders.install_configs import IGNITION, ignition, install_config
from tests.support.builders.records import Records
from tests.support.web.clients import client_for, problem

ROUTE = "/api/v1/install-configs/"


@pytest.fixture(autouse=True)
def site_and_image(db):
    Records()


def upload(content):
    return SimpleUploadedFile("upload", content)


def send(api, content=None, route=ROUTE, **fields):
    form = {"file": upload(content or install_config()), "site": "ams", "image": "os"} | fields
    return api.post(route, form, format="multipart")


def test_ignition_comes_as_a_file_or_as_text_and_no_reply_has_a_secret(api):
    planned = send(api, dry_run="true", name="", worker_user_data="")
    assert (planned.status_code, planned.json()["possible"], Host.objects.count()) == (200, True, 0)

    master = upload(ignition("master").encode("utf-8-sig"))
    made = send(api, control_plane_user_data=master, worker_user_data=ignition("worker"))

    assert made.status_code == 201 and Cluster.objects.get().templates == IGNITION
    assert set(made.json()) == set(InstallConfigReportSerializer().fields)
    assert set(made.json()["rows"][0]) == set(SeatedRowSerializer().fields)
    cluster = api.get(made["Location"])
    assert [each["role"] for each in cluster.json()["machines"]] == ["control_plane", "worker"]
    assert cluster.json()["network_plan"] == made.json()["network_plan"]
    assert "marker" not in planned.text + made.text + cluster.text + api.get("/api/v1/events/").text


def test_a_refusal_carries_the_report(api):
    body = problem(send(api, install_config(apiVIPs=["203.0.113.5"])), 400, "install_config_refused")

    assert body["problems"][0]["where"] == "line 16" and "line 16: apiVIPs" in body["detail"]
    assert (body["possible"], len(body["rows"]), Host.objects.count()) == (False, 2, 0)


def test_a_request_that_is_out_of_shape_says_how_to_send_it(api):
    assert "curl" in problem(api.post(ROUTE, {"site": "ams"}, format="json"), 415)["detail"]
    for field, reply in {
        "file": send(api, file="text"),
        "dry_run": send(api, route=f"{ROUTE}?dry_run=true"),
        "dryrun": send(api, dryrun="true"),
        "name": send(api, name=upload(b"ocp")),
        "worker_user_data": send(api, worker_user_data=[ignition("worker"), upload(b"{}")]),
    }.items():
        assert list(problem(reply, 400)["errors"]) == [field]
    problem(send(client_for("ada", "viewer")), 403)
    assert not Host.objects.exists()
