import json
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest
import yaml

from inventory import templating
from inventory.base.errors import InvalidInput
from inventory.models import Cluster, Event, Machine
from inventory.policy.access import SYSTEM
from inventory.services.operations.cancel import cancel_operation
from tests.support.builders.clustered import as_running, ask, cluster, free_hosts, hosts_of

VARIABLES = {
    "ssh_key": "ssh-ed25519 marker-key",
    "control_plane_subnet": "192.0.2.0/24",
    "subnets": {"ams/rack-1": "198.51.100.0/25", "ams/rack-2": "198.51.100.128/25"},
    "dns": ["192.0.2.53"],
}


def drives(made, role):
    return [host.machine.config_drive for host in hosts_of(made, role)]


def k3s_config(drive):
    return yaml.safe_load(yaml.safe_load(drive["user_data"])["write_files"][0]["content"])


@pytest.fixture
def example(records):
    free_hosts(records)
    made = cluster(workers=3, example="k3s", api_vip="192.0.2.5", variables=VARIABLES)
    made.operation = ask("provision_cluster", made)
    return made


def test_the_example_has_one_founder_and_the_rest_join_behind_the_vip(subprocesses, example):
    founder, *joiners = map(k3s_config, drives(example, "control_plane"))
    workers = list(map(k3s_config, drives(example, "worker")))

    assert founder["cluster-init"] and "server" not in founder
    assert {(each["server"], each["token"], "cluster-init" in each) for each in joiners} == {
        ("https://192.0.2.5:6443", founder["token"], False)
    }
    assert {(each["server"], each["token"]) for each in workers} == {("https://192.0.2.5:6443", founder["agent-token"])}
    assert founder["token"] not in str(drives(example, "worker"))
    script = yaml.safe_load(drives(example, "control_plane")[0]["user_data"])["write_files"][1]["content"]
    subprocess.run(["sh", "-n"], input=script.encode(), check=True)


def test_the_examples_network_data_differs_by_rack_and_fits_ironics_schema(example):
    schema = Path(find_spec("ironic").origin).parent / "api/controllers/v1/network-data-schema.json"
    everyone = [drive["network_data"] for role in ("control_plane", "worker") for drive in drives(example, role)]

    for network_data in everyone:
        jsonschema.validate(network_data, json.loads(schema.read_text()))
    assert [each["networks"][0].get("ip_address") for each in everyone] == [
        *("192.0.2.11", "192.0.2.12", "192.0.2.13"),
        *("198.51.100.12", "198.51.100.140", None),
    ]
    assert everyone[0]["links"][0]["ethernet_mac_address"] == hosts_of(example, "control_plane")[0].boot_mac


@pytest.mark.skipif(
    not os.environ.get("CLOUD_INIT_SCHEMA"), reason="CLOUD_INIT_SCHEMA names no schema; .ci/run sets it"
)
def test_the_examples_user_data_fits_cloud_inits_schema(example):
    schema = json.loads(Path(os.environ["CLOUD_INIT_SCHEMA"]).read_text())
    known = {key for part in schema["$defs"].values() for key in part.get("properties", {})}

    for drive in drives(example, "control_plane") + drives(example, "worker"):
        config = yaml.safe_load(drive["user_data"])
        jsonschema.Draft4Validator(schema).validate(config)
        assert drive["user_data"].startswith("#cloud-config\n") and config.keys() <= known


def test_rule_6_templates_variables_and_tokens_are_stored_and_shown_nowhere_in_the_clear(example):
    rows = str([list(model.objects.values()) for model in (Cluster, Machine, Event)])

    assert not [secret for secret in ("marker-key", "keepalived", *example.tokens.values()) if secret in rows]


def test_rebuilding_the_founder_makes_it_join_and_not_found_a_second_cluster(records, example):
    cancel_operation(SYSTEM, example.operation.pk)
    example.refresh_from_db()
    as_running(example).hosts.update(protected=False)

    rebuild = records.request("rebuild", hosts_of(example, "control_plane")[0], image="os")

    assert "cluster-init" not in k3s_config(rebuild.secret_params["deployment"]["config_drive"])


def test_a_domains_network_data_replaces_the_roles(records):
    free_hosts(records, racks=2)
    by_domain = {"rack-2": {"rack": "{{ host.failure_domain }}"}}
    made = cluster(
        control_plane=0, workers=2, worker_network_data="mac: {{ host.boot_mac }}", domain_network_data=by_domain
    )

    ask("provision_cluster", made)

    assert [drive["network_data"] for drive in drives(made, "worker")] == [
        {"mac": "52:54:00:00:00:00"},
        {"rack": "rack-2"},
    ]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("\n{{ host.nam }}", "line 2: 'dict object' has no attribute 'nam'"),
        ("{% if %}", "line 1: Expected an expression"),
        ("{{ control_plane_token }}", "'control_plane_token' is undefined"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% include 'elsewhere' %}", "cannot be rendered"),
        ("{{ 'a' * 10**10 }}", "too much memory"),
        ("{% for a in range(99999) %}0123456789ab{% endfor %}", "more than 1 MiB"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "s of CPU"),
        ("{{ '192.0.2.0/30' | address(7) }}", "outside its network"),
        ("#cloud-config\n[{{ join_token }}", "not valid YAML"),
        ('{"ignition": {{ host.name }} }', "not valid JSON"),
        ("{{ host[join_token] }}", "names something that is not there"),
        ("{{ refuse(join_token) }}", "names something that is not there"),
    ],
)
def test_a_bad_template_is_refused_with_its_cause_and_reserves_nothing(records, monkeypatch, template, cause):
    monkeypatch.setattr(templating, "CPU_SECONDS", 1)
    free_hosts(records, racks=1, each=1)

    with pytest.raises(InvalidInput, match=cause):
        cluster(control_plane=0, workers=1, worker_user_data=template)

    assert not Machine.objects.exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"api_vip": "api.example"}, "an IP address"),
        ({"api_vip": "192.0.2.11"}, "same IP address as the API"),
        ({"variables": VARIABLES | {"dns": []}}, "needs variables.dns"),
        ({"variables": VARIABLES | {"subnets": {"ams/rack-1": "192.0.2.0/24"}}}, "same IP address as ams-"),
    ],
)
def test_the_example_refuses_what_would_not_boot(records, fields, cause):
    free_hosts(records)

    with pytest.raises(InvalidInput, match=cause):
        cluster(workers=3, example="k3s", **{"api_vip": "192.0.2.5", "variables": VARIABLES} | fields)
