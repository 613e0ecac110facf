import pytest

from inventory.base.errors import Conflict, InvalidInput
from inventory.models import Address, Batch, BatchItem, Event, Host, Operation
from inventory.policy.access import SYSTEM
from inventory.services.batches.batch_requests import request_batch
from inventory.services.batches.plans import dry_run_batch
from inventory.services.hosts.host_records import edit_host
from inventory.services.networks.network_records import create_network
from inventory.services.operations.retry import retry_operation
from inventory.services.rollouts.planning import plan_rollout
from tests.support.builders.by_hand import dispatch, fail, open_operation, open_operations

TEMPLATE = "#cloud-config\npassword: marker\nfqdn: {{ host.name }}.{{ host.site }}\nrole: {{ host.labels.role }}\n"


@pytest.fixture
def hosts(records):
    """The second has no label, and the third's label breaks the YAML."""
    owner = records.ironic("ams-1")
    labels = {"a": {"role": "db"}, "b": {}, "c": {"role": "[oops"}, "d": {"role": "web"}}
    made = [records.host(name, state="provisioned", ironic=owner) for name in labels]
    for host in made:
        Host.objects.filter(pk=host.pk).update(labels=labels[host.name])
    return made


def rebuild(hosts, template=TEMPLATE, **params):
    params = {"image": "os", "user_data_template": template, **params}
    return {"kind": "rebuild", "hosts": [str(host.pk) for host in hosts], "params": params}


def test_each_host_gets_its_own_text_and_one_that_fails_is_refused_at_once(hosts):
    batch = request_batch(SYSTEM, rebuild(hosts))
    refused = dict(batch.items.exclude(error_code="").values_list("subject_name", "error_detail"))
    dispatch()

    assert refused.keys() == {"b", "c"}
    assert "line 4" in refused["b"] and "'role'" in refused["b"] and "not valid YAML" in refused["c"]
    assert {each.subject_name: each.user_data for each in Operation.objects.all()} == {
        "a": "#cloud-config\npassword: marker\nfqdn: a.ams\nrole: db\n",
        "d": "#cloud-config\npassword: marker\nfqdn: d.ams\nrole: web\n",
    }
    stored = [list(model.objects.values()) for model in (Batch, BatchItem, Operation, Event)]
    assert "marker" not in str(stored)


def test_rule_9_the_dry_runs_refuse_the_same_hosts(hosts):
    of_batch = {row["name"]: row["error"].code for row in dry_run_batch(SYSTEM, rebuild(hosts))["refusals"]}
    plan = plan_rollout(SYSTEM, rebuild(hosts))

    assert of_batch == {host.name: error.code for host, error in plan.refused} == dict.fromkeys("bc", "template_failed")
    assert {host.name for wave in plan.waves for host in wave.hosts} == {"a", "d"}


def test_rule_10_a_host_that_loses_its_label_while_it_waits_gets_no_operation(hosts):
    batch = request_batch(SYSTEM, rebuild(hosts[:1]))
    edit_host(SYSTEM, hosts[0].pk, {"labels": {}})
    dispatch()

    assert (batch.items.get().error_code, open_operations()) == ("template_failed", {})


def test_a_template_sees_the_hosts_addresses(records, hosts):
    addresses = [{"dhcp": True}, {"address": "2001:db8::5/64"}]
    nic = {"name": "eno1", "type": "ethernet", "mac": "52:54:00:00:00:01", "addresses": addresses}
    edit_host(SYSTEM, hosts[0].pk, {"interfaces": [nic]})
    template = "{% for each in host.addresses %}{{ each.interface }} {{ each.ip }} {{ each.prefix }}{% endfor %}"

    assert (
        records.request("rebuild", hosts[0], image="os", user_data_template=template).user_data == "eno1 2001:db8::5 64"
    )


def test_hosts_that_have_returned_their_addresses_are_rendered_with_their_new_ones(hosts):
    create_network(SYSTEM, {"name": "lan", "site": "ams", "cidr": "192.0.2.0/24"})
    for number, host in enumerate(hosts[:2]):
        nic = {
            "name": "eno1",
            "type": "ethernet",
            "mac": f"52:54:00:00:00:0{number}",
            "addresses": [{"network": "lan"}],
        }
        Host.objects.filter(pk=host.pk).update(interfaces=[nic])
    request = rebuild(hosts[:2], "{{ host.addresses[0].ip }}")

    assert dry_run_batch(SYSTEM, request)["refusals"] == []
    request_batch(SYSTEM, request)
    dispatch()
    given = dict(Address.objects.values_list("host__name", "ip"))
    assert {name: open_operation(name).user_data for name in "ab"} == given == {"a": "192.0.2.1", "b": "192.0.2.2"}


def test_a_retry_renders_afresh(records, hosts):
    first = records.request("rebuild", hosts[0], image="os", user_data_template="{{ host.labels.role }}")
    dispatch()
    fail("a")
    edit_host(SYSTEM, hosts[0].pk, {"labels": {"role": "cache"}})
    retry_operation(SYSTEM, first.pk)

    assert open_operation("a").user_data == "cache"


def test_a_template_cannot_reach_python(records, hosts):
    with pytest.raises(Conflict, match="template fails for a: line 1"):
        records.request("rebuild", hosts[0], image="os", user_data_template="{{ host.__class__.__name__ }}")


@pytest.mark.parametrize(
    ("template", "params", "words"),
    [
        ("#cloud-config\npassword: {{ a marker }}", {}, "not valid Jinja at line 2"),
        (TEMPLATE, {"user_data": "marker"}, "not both"),
        ({"marker": 1}, {}, "as text"),
        (" ", {}, "as text"),
        ("x" * (1024**2 + 1), {}, "larger than 1 MiB"),
    ],
    ids=["syntax", "both", "object", "blank", "large"],
)
def test_a_fault_that_concerns_every_host_refuses_the_request(hosts, template, params, words):
    for ask in (request_batch, dry_run_batch, plan_rollout):
        with pytest.raises(InvalidInput, match=words) as refused:
            ask(SYSTEM, rebuild(hosts, template, **params))
        assert list(refused.value.errors) == ["params.user_data_template"] and "marker" not in refused.value.detail
    assert not Batch.objects.exists()
