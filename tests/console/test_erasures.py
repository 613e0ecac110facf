"""The records of erasures in the API and the pages, and what a retired host refuses."""

import csv
import io
import json

import pytest

from console import erasure_export
from inventory.base.errors import Conflict, InvalidInput
from inventory.machine.hardware import normal_hardware
from inventory.models import Site
from inventory.nodes import clean_steps
from inventory.policy.access import SYSTEM
from inventory.policy.actions import HOST_ACTIONS
from inventory.policy.refusals import refusal
from inventory.services.hosts import ownership
from inventory.services.operations import progress
from tests.console.visitors import streamed
from tests.support.builders import fleet
from tests.support.builders.by_hand import dispatch, fresh, run_steps
from tests.support.builders.erased import erasure_of
from tests.support.builders.shown_clusters import free_hosts, running
from tests.support.web.clients import client_for, problem

DISKS = {"inventory": {"disks": [{"name": "/dev/sda", "size": 2**40, "serial": "DISK-1"}]}}


def test_a_record_outlives_its_host_and_its_site_and_is_shown_only_to_those_with_a_role_there(api, records):
    host = records.host("gone", site="fra")
    host.hardware = normal_hardware(DISKS)
    erasure, _ = erasure_of(host), erasure_of(records.host("other"))
    records.request("forget", host)
    of_fra, of_ams = client_for("frank", "viewer", "fra"), client_for("amy", "viewer", "ams")

    (shown,) = of_fra.get("/api/v1/erasures/").json()["results"]
    assert (shown["host_name"], shown["reported_method"], shown["disks"][0]["serial"]) == ("gone", "full", "DISK-1")
    problem(of_ams.get(f"/api/v1/erasures/{erasure.pk}/"), 404)
    problem(api.delete(f"/api/v1/erasures/{erasure.pk}/"), 405)

    Site.objects.filter(name="fra").delete()
    assert [each["site"] for each in api.get("/api/v1/erasures/?q=DISK-1").json()["results"]] == ["fra"]


def test_an_export_has_every_record_and_no_formula(api, records, monkeypatch):
    monkeypatch.setattr(erasure_export, "PART_SIZE", 2)
    assert json.loads(streamed(api.get("/api/v1/erasures/export/?format=json"))) == []
    host = records.host()
    for method in ("full", "metadata", None):
        erasure_of(host, method, reason="=1+1")

    rows = list(csv.DictReader(io.StringIO(streamed(api.get("/api/v1/erasures/export/")).decode())))
    whole = json.loads(streamed(api.get("/api/v1/erasures/export/?format=json")))

    assert whole == api.get("/api/v1/erasures/").json()["results"]
    assert [row["reported_method"] for row in rows] == ["", "metadata", "full"]
    assert all("1+1" in row["reason"] and not row["reason"].startswith("=") for row in rows)
    problem(api.get("/api/v1/erasures/export/?format=xml"), 400)


def test_rule_9_only_a_finished_erasing_step_gives_a_method():
    steps = [{"interface": "deploy", "step": name} for name in ("erase_devices_metadata", "erase_devices")]
    node = {"clean_step": steps[1], "driver_internal_info": {"clean_steps": steps, "clean_step_index": 1}}

    assert clean_steps.method_of(clean_steps.shown_on(node)) == "metadata"
    assert clean_steps.shown_on(node | {"clean_step": {}}) is None
    assert clean_steps.listed_in("Starting automated cleaning with steps=[]") == []
    assert clean_steps.listed_in("Automated Cleaning completed successfully with steps=None") is None
    listed = clean_steps.listed_in(f"Starting automated cleaning with steps={steps}")
    assert (clean_steps.method_of(listed), clean_steps.method_of(clean_steps.as_finished(listed))) == (None, "full")


def test_a_method_that_is_unknown_or_contradicted_is_refused(records):
    host = records.host(state="enrolled", ironic=records.ironic("a"))
    for params in ({"method": "shred"}, {"method": "full", "erase": False}):
        with pytest.raises(InvalidInput) as refused:
            records.request("clean", host, **params)
        assert list(refused.value.errors) == ["params.method"]


def test_rule_1_a_protected_host_and_a_clusters_machine_are_not_retired(db):
    ironic = free_hosts("ams", each=2)[0].ironic
    protected = fleet.make_host("kept", state="provisioned", ironic=ironic, protected=True)
    member = running(sites=["ams"], workers=1).hosts.get(role="worker")

    for host, code in [(protected, "protected"), (member, "in_cluster")]:
        with pytest.raises(Conflict) as refused:
            fleet.ask("retire", host)
        assert refused.value.code == code


def test_a_retired_host_stays_so_if_its_operation_is_cut_short_and_takes_only_a_new_node_or_forgetting(api, records):
    host = records.host(state="available", ironic=records.ironic("a"))
    operation = records.request("retire", host)
    dispatch()
    run_steps(operation, until="erase_disks")
    progress.commit_intent(operation.pk, "erase_disks", "clean", None, erases=True)
    run_steps(operation, until="retire_node")
    progress.pass_point_of_no_return(operation.pk, "retire_node", ownership.retire)

    progress.end_operation(operation.pk, "interrupted", "A failover began.")

    host = fresh(host)
    offered = {kind for kind, action in HOST_ACTIONS.items() if not refusal(SYSTEM, action, host)}
    assert (host.state, host.ironic, offered) == ("retired", None, {"enroll", "onboard", "forget"})
    exported = [api.get(f"/api/v1/exports/{query}").content.decode().count("\n") for query in ("", "?state=retired")]
    assert exported == [1, 2]
    records.request("enroll", host)
    dispatch()
    assert fresh(host).state == "new"
