from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from console.pages.rollouts import starting
from console.queries import wave_drawing
from inventory.models import Batch, Rollout, RolloutHost, Wave
from inventory.policy.actions import ACTIONS
from inventory.serializers.rollouts import rollout_kinds
from inventory.services.rollouts import rollout_requests
from tests.support.builders import fleet
from tests.support.builders.configured import read_host, whole_profile
from tests.support.builders.shown_clusters import free_hosts, running
from tests.support.builders.shown_rollouts import after_canary, racked_hosts, rolling_reboot, set_hosts, wait_at
from tests.support.web.clients import make_user
from tests.support.web.pages import concerns, send, untouched

REBOOT = {"action": "reboot"}


@pytest.fixture
def hosts(db):
    return racked_hosts(racks=2, each=2)


@pytest.fixture
def rollout(hosts):
    return after_canary(rolling_reboot(hosts, approve="canary"))


def dry_run(client, kind, query="selector=site%3Dams", **fields):
    """Return the dry run's page, and what its form sends."""
    address = f"/rollouts/new/{kind}/"
    sent = untouched(client, f"{address}?{query}") | fields
    page = client.post(address, sent | {"preview": "1"})
    return page, sent | ({"shown_waves": page.context["form"].waves_digest})


def test_a_selector_leads_to_a_dry_run_and_then_to_the_rollout(admin_client, hosts):
    fleet.observe_host(hosts[3], maintenance=True)
    step = send(admin_client, "/rollouts/new/", kind="power", selector="site=ams")
    assert step["Location"] == "/rollouts/new/power/?selector=site%3Dams"
    assert "Start the rollout" not in admin_client.get(step["Location"]).text
    window = {"window_start": "22:00", "window_end": "04:00", "window_time_zone": "UTC", "window_days": ["sat"]}
    options = window | {"soak_minutes": 2, "approve": "each_wave", "drain_force": "on"}

    page, sent = dry_run(admin_client, "power", **REBOOT, **options)

    assert "Dry run: 3 hosts in 3 waves" in page.text and "1 would be refused" in page.text
    assert "1 host counts as down already" in page.text and "takes no running host down" in page.text
    assert not Rollout.objects.exists()
    first, second = (admin_client.post("/rollouts/new/power/", sent) for _ in range(2))
    started = Rollout.objects.get()
    assert first["Location"] == second["Location"] == f"/rollouts/{started.pk}/"
    assert (started.selector, started.soak_seconds, started.approve) == ("site=ams", 120, "each_wave")
    assert started.window == {"start": "22:00", "end": "04:00", "time_zone": "UTC", "days": ["sat"]}
    assert started.drain == {"force": True}


@pytest.mark.parametrize("by_query", [False, True])
def test_the_host_lists_selection_is_carried_to_the_rollout(admin_client, hosts, by_query):
    assert "/rollouts/new/" in admin_client.get("/hosts/").text
    query = "matching=failure_domain%3Drack-1" if by_query else f"host={hosts[0].pk}"
    step = admin_client.post("/rollouts/new/", untouched(admin_client, f"/rollouts/new/?{query}") | {"kind": "power"})

    _, sent = dry_run(admin_client, "power", step["Location"].partition("?")[2], **REBOOT)
    admin_client.post("/rollouts/new/power/", sent)

    assert {row.host for row in RolloutHost.objects.all()} == set(hosts[: 2 if by_query else 1])


def test_a_cluster_starts_with_its_control_plane(admin_client, db):
    free_hosts("fra", each=2)
    cluster = running(sites=["fra"], workers=1)

    page, sent = dry_run(admin_client, "power", f"cluster={cluster}", **REBOOT)
    admin_client.post("/rollouts/new/power/", sent)

    assert page.text.count("</span> Control plane: ") == 3 and "Override the quorum" not in page.text
    assert Rollout.objects.get().cluster == cluster


def test_every_kind_that_rolls_out_has_a_form_whose_params_are_not_named_as_options(admin_client, hosts):
    for kind in rollout_kinds():
        page = send(admin_client, f"/rollouts/new/{kind}/", selector="site=ams", preview="1")
        assert not set(page.context["form"].apart) & set(ACTIONS[kind].params().fields)
        assert page.status_code == 200
    assert admin_client.get("/rollouts/new/forget/?selector=site%3Dams").status_code == 404


def test_erasing_needs_the_count_of_the_erased_hosts_typed(admin_client, hosts):
    fleet.observe_host(hosts[0], protected=True)
    page, sent = dry_run(admin_client, "deprovision")
    assert "Type <code>3</code>" in page.text and "3 running systems are stopped" in page.text

    for typed in ("", "4"):
        assert "Type 3 exactly" in admin_client.post("/rollouts/new/deprovision/", sent | {"typed_name": typed}).text
    assert not Rollout.objects.exists()
    assert admin_client.post("/rollouts/new/deprovision/", sent | {"typed_name": "3"}).status_code == 302


def test_a_planned_kind_shows_its_plan_and_is_typed_only_if_that_erases(admin_client):
    read_host("a"), read_host("b"), whole_profile()
    address = "/rollouts/new/configure/"
    page, sent = dry_run(admin_client, "configure")
    assert page.text.count('name="typed_name"') == 1 and "Type 2 exactly" in admin_client.post(address, sent).text
    plan = dry_run(admin_client, "configure", parts=["bios"])[0].context["form"].digest

    page, sent = dry_run(admin_client, "configure", parts=["bios"], shown_plan=plan)
    admin_client.post(address, sent)

    assert "This reboots the machine, and erases nothing." in page.text
    assert Rollout.objects.get().params == {"parts": ["bios"], "erase": False}


def test_nothing_starts_that_the_dry_run_did_not_show(admin_client, hosts):
    _, sent = dry_run(admin_client, "power", **REBOOT)
    changes = [{"shown_waves": ""}, {"action": "off"}, {"max_unavailable": 4}]
    answers = [admin_client.post("/rollouts/new/power/", sent | change) for change in changes]
    fleet.make_host("late", state="provisioned", ironic=hosts[0].ironic, node_uuid=uuid4(), power="on")
    answers.append(admin_client.post("/rollouts/new/power/", sent))

    assert all("nothing was started" in answer.text for answer in answers) and "late" in answers[-1].text
    assert not Rollout.objects.exists()


def test_a_host_that_joins_just_after_the_last_check_starts_nothing(admin_client, hosts, monkeypatch):
    def after_a_host_has_joined(*args, **options):
        fleet.make_host("late", state="provisioned", ironic=hosts[0].ironic, node_uuid=uuid4(), power="on")
        return rollout_requests.request_rollout(*args, **options)

    _, sent = dry_run(admin_client, "power", **REBOOT)
    monkeypatch.setattr(starting, "request_rollout", after_a_host_has_joined)

    assert admin_client.post("/rollouts/new/power/", sent).status_code == 409
    assert not Rollout.objects.exists()


def test_mistakes_are_shown_beside_their_fields(admin_client, hosts):
    for selector in ("rack=r1", "site=nowhere", ""):
        assert (
            "selector" in send(admin_client, "/rollouts/new/", kind="power", selector=selector).context["form"].errors
        )
    wrong = {"window_start": "25:00", "window_end": "04:00", "window_time_zone": "Mars", "max_unavailable": 0}

    form = dry_run(admin_client, "power", **REBOOT, **wrong)[0].context["form"]

    assert set(form.errors) == {"window_start", "window_time_zone", "max_unavailable"}
    assert "No host is selected" in admin_client.get("/rollouts/new/power/").text


def test_no_page_shows_a_password_or_the_checks_url(admin_client, hosts):
    secrets = {"password": "marker-Passw0rd", "http_check_url": "http://127.0.0.1:1/marker-token"}
    page, sent = dry_run(admin_client, "rotate_bmc_password", **secrets)

    shown = admin_client.post("/rollouts/new/rotate_bmc_password/", sent, follow=True).text

    assert "http://127.0.0.1:1 answers 2xx" in shown and "marker-" not in page.text + shown


def test_the_page_shows_the_waves_the_gate_and_the_time_left(admin_client, rollout):
    page = admin_client.get(f"/rollouts/{rollout.pk}/")

    assert [[cell.word for cell in each.cells] for each in page.context["drawing"].waves] == [
        ["succeeded"],
        ["queued"],
        ["queued", "queued"],
    ]
    assert page.context["stages"] == [("running", "succeeded"), ("gate", "succeeded"), ("approval", "waiting")]
    for words in ("Waiting for approval", "Power: passed", "Nodes: not checked", "About 12 min"):
        assert words in page.text
    assert "Awaits approval" in admin_client.get("/rollouts/").text
    assert "Power rollout of 4 hosts: waiting for approval" in concerns(admin_client)


def test_the_hosts_under_way_are_named_with_their_stages(admin_client, rollout):
    rollout.waves.filter(number=1).update(stage="done")
    set_hosts(rollout, 2, "running", stage="draining")

    page = admin_client.get(f"/rollouts/{rollout.pk}/")

    assert [row.subject_name for row in page.context["under_way"]] == ["web-1-2"]
    assert 'aria-label="web-1-2: draining"' in page.text


def test_the_hosts_can_be_listed_by_wave_and_by_name(admin_client, rollout):
    def listed(query):
        rows = admin_client.get(f"/rollouts/{rollout.pk}/?{query}").context["listing"].rows
        return [row.object.subject_name for row in rows]

    assert listed("wave=3") == ["web-2-1", "web-2-2"]
    assert listed("q=1-2&first_wave=99") == ["web-1-2"]
    assert admin_client.get(f"/rollouts/{rollout.pk}/?wave=x&first_wave=x").status_code == 400


def test_it_is_approved_paused_resumed_and_cancelled(admin_client, rollout):
    seen = []
    for verb in ("confirm", "pause", "resume", "cancel"):
        address = f"/rollouts/{rollout.pk}/{verb}/"
        offers = admin_client.get(f"/rollouts/{rollout.pk}/").context["offers"]
        assert verb in [offer["verb"] for offer in offers if not offer["obstacle"]]
        admin_client.post(address, untouched(admin_client, address))
        rollout.refresh_from_db()
        seen.append(rollout.ending or rollout.state)

    assert seen == ["running", "waiting", "running", "cancelled"]
    assert not any("rollout" in title for title in concerns(admin_client))


def test_an_approval_is_only_for_the_wave_that_was_shown(admin_client, rollout):
    address = f"/rollouts/{rollout.pk}/confirm/"
    sent = untouched(admin_client, address)
    rollout.waves.filter(number=1).update(stage="done", approved_by="vera")
    wait_at(rollout, 2, "approval", "approval")

    assert "moved on to wave 2" in admin_client.post(address, sent).text
    assert rollout.waves.get(number=2).approved_by == ""


def test_a_failed_host_is_skipped_or_retried_and_an_erasing_retry_is_typed(admin_client, hosts):
    rollout = rolling_reboot(hosts, kind="deprovision", params={}, canary=2)
    set_hosts(rollout, 1, "failed", error_code="ironic_refused", error_detail="It said <img src=x>.")
    wait_at(rollout, 1, "gate", "gate_failed")
    address = f"/rollouts/{rollout.pk}/"
    page = admin_client.get(address).text
    assert "Paused, because a gate failed" in page and "<img src=x>" not in page
    assert f"{address}skip/{hosts[0].pk}/" in page

    send(admin_client, f"{address}skip/{hosts[0].pk}/")
    assert send(admin_client, f"{address}retry/", typed_name="2").status_code == 400
    send(admin_client, f"{address}retry/", typed_name="1")

    assert [row.state for row in rollout.hosts.order_by("id")[:2]] == ["skipped", "queued"]


def test_a_viewer_is_told_why_the_controls_are_refused(client, rollout):
    client.force_login(make_user("vera", "viewer", "ams"))

    page = client.get(f"/rollouts/{rollout.pk}/")

    assert all("operator" in offer["obstacle"] for offer in page.context["offers"])
    assert "/skip/" not in page.text


def test_a_waves_batch_and_its_operation_lead_to_the_rollout(admin_client, rollout):
    batch, link = Batch.objects.get(), f"/rollouts/{rollout.pk}/?wave=1"

    page = admin_client.get(f"/batches/{batch.pk}/")

    assert link in page.text and all("rollout" in offer[-1] for offer in page.context["offers"])
    assert link in admin_client.get(f"/operations/{batch.items.get().operation_id}/").text
    assert f"/batches/{batch.pk}/" in admin_client.get(link).text


def test_the_page_stays_light_at_ten_thousand_hosts(admin_client, rollout, django_assert_max_num_queries):
    began = timezone.now() - timedelta(hours=1)
    waves = Wave.objects.bulk_create(Wave(rollout=rollout, number=n, name=f"r{n}") for n in range(4, 254))
    rollout.waves.filter(number__lt=100).update(stage="done", state="succeeded", started_at=began)
    rows = (RolloutHost(rollout=rollout, wave=waves[n // 40], subject_id=uuid4(), subject_name=n) for n in range(10000))
    RolloutHost.objects.bulk_create(rows)

    with django_assert_max_num_queries(35):
        page = admin_client.get(f"/rollouts/{rollout.pk}/")

    drawing = page.context["drawing"]
    assert (drawing.earlier, len(drawing.waves), drawing.later) == (96, 24, 133)
    assert drawing.waves[wave_drawing.WAVES_BEFORE].cells
    assert page.text.count('<a class="cell') == wave_drawing.MOST_CELLS and len(page.content) < 250_000
