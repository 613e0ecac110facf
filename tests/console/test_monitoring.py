"""Metrics, the webhooks' API and pages, and the warning of no worker."""

import re
import uuid
from datetime import timedelta
from pathlib import Path

import yaml
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

import deploy
from inventory.models import Heartbeat, Operation, Restore, Webhook
from inventory.policy.access import SYSTEM
from inventory.services import workers
from inventory.services.webhooks import endpoints
from tests.support.builders import fleet, managed
from tests.support.builders.drilled import ended_drill
from tests.support.web.clients import client_for, problem
from tests.support.web.metrics import scrape

URL = "http://127.0.0.1:1/marker-path"


def busy_fleet():
    ironic, now = fleet.make_ironic(), timezone.now()
    ready = {"standby": {"ready": False, "problems": [], "warm_copies": {"hosts": 3, "current": 1}}, "groups": []}
    fleet.observe_ironic("ams-1", standby=fleet.make_ironic("fra-1", "fra"), standby_mode="warm", assessment=ready)
    fleet.observe_ironic("fra-1", status="down", last_seen=now - timedelta(hours=2))
    first, second = (fleet.make_host(name, state="available", ironic=ironic) for name in "ab")
    fleet.make_host("c", state="provisioned", ironic=ironic, bmc_password="", health="Critical")
    fleet.fail_at(fleet.ask("inspect", first), "inspect")
    done = fleet.run_steps(fleet.ask("inspect", second))
    Operation.objects.filter(pk=done.pk).update(started_at=now - timedelta(seconds=40), finished_at=now)
    Operation.objects.filter(pk=fleet.ask("inspect", first).pk).update(created_at=now - timedelta(minutes=5))
    managed.make_management("hub")
    endpoints.send_test(SYSTEM, endpoints.create_webhook(SYSTEM, {"name": "on-call", "url": URL}).name)
    Restore.objects.create(backup_taken_at=now, closed_operations=0, uncompared=[])
    workers.beat(uuid.uuid4(), "worker")


def test_metrics_count_the_fleet_in_a_few_queries(api, django_assert_max_num_queries):
    busy_fleet()
    with django_assert_max_num_queries(24):
        seen = scrape(api)

    expected = {
        "hosts ams available": 2,
        "hosts fra available": 0,
        "hosts_unhealthy ams": 1,
        "hosts_unrecoverable ams": 1,
        "ironic_status fra-1 fra down": 1,
        "ironic_status fra-1 fra up": 0,
        "ironic_stale fra-1 fra": 1,
        "ironic_standby_ready ams-1 ams": 0,
        "queue_depth": 1,
        "operations_total inspect failed": 1,
        "operations_total clean failed": 0,
        "operations_last_hour inspect succeeded": 1,
        "operation_duration_seconds_bucket inspect 15.0": 0,
        "operation_duration_seconds_bucket inspect 60.0": 1,
        "operation_duration_seconds_sum inspect": 40,
        "workers": 1,
        "paused": 1,
        "webhook_backlog": 1,
    }
    assert {name: seen[name] for name in expected} == expected
    assert 300 <= seen["queue_oldest_age_seconds"] < 400
    assert 7200 <= seen["ironic_data_age_seconds fra-1 fra"] < 7300


def test_metrics_need_a_token_and_show_only_its_sites(db, client):
    busy_fleet()
    problem(client.get("/metrics"), 401)
    problem(client.get("/metrics", headers={"Authorization": "Bearer wrong"}), 401)

    seen = scrape(client_for("vera", "viewer", "fra"))
    assert not [name for name in seen if {"ams", "hub"} & set(name.split()) or "webhook" in name or "duration" in name]
    assert seen["queue_depth"] == seen["operations_total inspect failed"] == 0
    assert seen["ironic_status fra-1 fra down"] == 1


def test_every_alert_rule_uses_metrics_and_labels_that_exist(api):
    busy_fleet()
    ended_drill(fleet.observe_ironic("ams-1"), {})
    samples = [each for family in text_string_to_metric_families(api.get("/metrics").text) for each in family.samples]
    (group,) = yaml.safe_load((Path(deploy.__file__).parent / "alerts.yml").read_text())["groups"]

    for rule in group["rules"][1:]:  # the first is about Prometheus's own `up`
        name, *others = re.findall(r"ironyard_\w+", rule["expr"])
        assert set(others) <= {each.name for each in samples}
        chosen = set(re.findall(r'(\w+)="(\w+)"', rule["expr"]))
        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", rule["expr"]))))
        named = [each.labels for each in samples if each.name == name]
        assert any(chosen <= labels.items() and grouped <= labels.keys() for labels in named), rule["alert"]
        assert set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"]))) <= grouped


def test_a_webhook_shows_its_secret_once_and_never_its_url(api):
    for bad in ({"url": "ftp://127.0.0.1/"}, {"url": URL, "topics": []}, {"url": URL, "topics": ["all"]}, {}):
        problem(api.post("/api/v1/webhooks/", {"name": "on-call", **bad}), 400)
    created = api.post("/api/v1/webhooks/", {"name": "on-call", "url": URL}).json()
    assert created.pop("secret").startswith("whsec_")
    assert api.get("/api/v1/webhooks/on-call/").json() == created
    assert "marker" not in str(created)
    problem(api.post("/api/v1/webhooks/", {"name": "on-call", "url": URL}), 400, "duplicate")

    sent = [api.post("/api/v1/webhooks/on-call/test/").json()["id"] for _ in range(2)]
    first = api.get("/api/v1/webhooks/on-call/deliveries/?limit=1").json()
    assert [page["results"][0]["id"] for page in (api.get(first["next"]).json(), first)] == sent
    assert api.patch("/api/v1/webhooks/on-call/", {"enabled": False}).json()["topics"] == created["topics"]
    problem(api.post("/api/v1/webhooks/on-call/test/"), 409, "webhook_disabled")

    operator = client_for("otto", "operator")
    problem(operator.get("/api/v1/webhooks/"), 403)
    assert "on-call" not in operator.get("/api/v1/events/").text
    assert api.delete("/api/v1/webhooks/on-call/").status_code == 204


def test_the_page_adds_edits_tests_and_deletes_a_webhook(admin_client):
    form = {"key": "k", "name": "on-call", "topics": ["outages"], "enabled": "on"}
    assert admin_client.post("/add/webhook/", form | {"url": "nonsense"}).status_code == 400
    shown = admin_client.post("/add/webhook/", form | {"url": URL}).text
    secret = Webhook.objects.get().secret
    assert secret in shown

    admin_client.post("/webhooks/on-call/edit/", form | {"topics": ["failovers"]})
    assert (Webhook.objects.get().url, Webhook.objects.get().topics) == (URL, ["failovers"])
    pages = admin_client.post("/webhooks/on-call/test/", {"key": "k"}, follow=True).text
    pages += admin_client.get("/webhooks/on-call/edit/").text
    assert "webhook.test" in pages and secret not in pages and "marker" not in pages
    admin_client.post("/webhooks/on-call/delete/", {"key": "k"})
    assert not Webhook.objects.exists()


def test_pages_warn_while_no_worker_has_a_heartbeat(admin_client):
    def warns():
        hidden = "hidden" in re.search(r'id="no-worker"[^>]*', admin_client.get("/sites/").text)[0]
        assert admin_client.get("/worker-status/").json() == {"running": hidden}
        return not hidden

    assert warns()
    workers.beat(uuid.uuid4(), "killed")
    assert not warns()
    Heartbeat.objects.update(seen_at=timezone.now() - workers.SILENT_AFTER - timedelta(seconds=1))
    assert warns()
    workers.beat(successor := uuid.uuid4(), "successor")
    assert not warns() and Heartbeat.objects.count() == 1
    workers.sign_off(successor)
    assert warns()
