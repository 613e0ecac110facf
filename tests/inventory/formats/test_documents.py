import json

import pytest
import yaml

from inventory.formats.documents import load_documents, typed
from inventory.formats.records import Unreadable
from tests.inventory.formats.files import MAC, node, only_host, read, said, sample

HOST = (
    "kind: BareMetalHost\nmetadata: {name: a, namespace: one}\nspec:\n  bmc: {address: 192.0.2.1, credentialsName: s}\n"
)


def secret(namespace, body):
    return f"---\nkind: Secret\nmetadata: {{name: s, namespace: {namespace}}}\n{body}\n"


def test_scalars_stay_text_until_typed_and_then_keep_their_digits():
    (document,) = load_documents("a: [0123, 1.10, 12:34, 1e3, '7', !!str 8, 9, 1.5, no, ~]")
    assert document["a"] == ["0123", "1.10", "12:34", "1e3", "7", "8", "9", "1.5", "no", None]
    assert typed(document) == {"a": ["0123", "1.10", "12:34", "1e3", "7", "8", 9, 1.5, False, None]}


@pytest.mark.parametrize(
    "text", ['{"a": "}{\\"",\n "b": [\n{"c": {}}]}', "a: x\nb:\n- c: {}", '{"a": 1,\n"b": [\n{"c": 2},]}']
)
def test_mappings_know_their_lines(text):
    (document,) = load_documents(text)
    assert (document.line, document["b"][0].line) == (1, 3)


def test_a_merge_gives_way_to_the_mappings_own_keys():
    assert load_documents("- &x {a: 1, b: 2}\n- {b: 3, <<: *x}")[0][1] == {"a": "1", "b": "3"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\nb: marker\nb: other", "line 3: The key b is given twice"),
        ('{"b": "marker", "b": 2}', "line 1: The key b is given twice"),
        ("a: 1\nb: !marker", "line 2: A YAML tag"),
        ("a: 1\nb: *marker", "line 2: This alias has no anchor"),
        ("a: &x [*x]", "line 1: This alias has no anchor"),
        ("a: {b: mar,ker}", "line 1: A key in braces has no value"),
        ("a:\n\tb: marker", "line 2: YAML cannot be indented with tabs"),
        ("a: 1\nb: 'marker\n", "starts on line 2"),
        ("a: 1\nb: marker\x07", "line 2: YAML cannot hold"),
        ('{"a": 1,\n/* note */ "b": "marker"}', "line 2: This is not valid JSON"),
    ],
)
def test_what_is_ambiguous_or_malformed_is_refused_with_its_line_and_no_value(text, cause):
    with pytest.raises(Unreadable, match=cause) as refusal:
        load_documents(text)
    assert "marker" not in str(refusal.value)


def test_a_bare_metal_host_gives_ironyards_fields():
    host, plain = read(sample("baremetalhosts.yaml")).hosts

    assert (host.where, host.site, host.failure_domain, host.conductor_group) == ("line 1", "ams", "r1", "hall-a")
    assert (host.labels, host.protected, host.bmc_verify_tls) == ({"tier": "gold", "room": "Zürich 1"}, True, False)
    assert host.root_device == {"serialNumber": "00123", "minSizeGigabytes": 400}
    assert (host.running, plain.running, plain.site, plain.labels) == (True, False, None, None)


def test_annotations_carry_what_metal3_cannot_and_a_missing_secret_is_a_warning():
    annotations = "annotations: {ironyard/bmc-username: root, ironyard/root-device: '{\"size\": 9}'}"
    reading = read(HOST.replace("namespace: one", annotations) + "  rootDeviceHints: {deviceName: /dev/sda}\n")

    assert (reading.hosts[0].bmc_username, reading.hosts[0].root_device) == ("root", {"size": 9})
    assert [(each.severity, each.host) for each in reading.problems] == [("warning", 0)]


@pytest.mark.parametrize(
    ("text", "running"),
    [
        (HOST + "status: {provisioning: {state: provisioned}}", True),
        (HOST + "status: {provisioning: {state: externally provisioned}}", True),
        (HOST + "  externallyProvisioned: false\nstatus: {provisioning: {state: provisioned}}", True),
        (HOST + "status: {provisioning: {state: available}}", False),
        (
            HOST.replace(
                "namespace: one",
                'annotations: {baremetalhost.metal3.io/status: \'{"provisioning": {"state": "provisioned"}}\'}',
            ),
            True,
        ),
        (node(driver="ipmi", provision_state="active"), True),
        ('{"next": null, "results": [{"id": "1", "name": "a", "state": "provisioned", "running": false}]}', True),
    ],
)
def test_any_word_that_a_host_runs_marks_it_running(text, running):
    assert only_host(text).running is running


@pytest.mark.parametrize(
    "text",
    [
        HOST + "  externallyProvisioned: perhaps",
        HOST + "  externalyProvisioned: true",
        HOST + "externallyProvisioned: true",
        HOST + "---\n" + HOST.replace("BareMetalHost", "BareMetalHots"),
    ],
)
def test_a_slip_that_could_hide_a_running_host_is_an_error(text):
    assert read(text).errors


def test_a_host_takes_only_the_secret_of_its_namespace():
    theirs, ours = secret("two", "stringData: {password: theirs}"), secret("one", "stringData: {password: ours}")

    assert only_host(HOST + theirs + ours).bmc_password == "ours"
    assert only_host(HOST + theirs).bmc_password is None
    assert "both fit" in said(read(HOST.replace(", namespace: one", "") + theirs + ours), "error")
    assert "not base64" in said(read(HOST + secret("one", "data: {password: 0123}")), "error")


def test_a_typed_list_in_json_needs_no_kind_on_its_items():
    item = yaml.safe_load(HOST)
    del item["kind"]
    assert only_host(json.dumps({"kind": "BareMetalHostList", "items": [item]})).name == "a"


def test_cluster_files_give_roles_and_typed_network_settings():
    first, second = read(sample("install-config.yaml")).hosts
    node = read(sample("clusterinstance.yaml")).hosts[0]

    assert (first.role, second.role, node.role) == ("control_plane", "worker", "control_plane")
    assert first.network_config == {
        "interfaces": [{"name": "100", "mac-address": MAC, "mtu": 9000, "ipv4": {"dhcp": False}}]
    }
    assert second.network_config == {"interfaces": [{"name": "eno1", "mtu": 1500}]}
    assert node.network_config == {"interfaces": [{"name": "eno1", "mtu": 9000}]}
    assert node.labels == {"infra": "", "fast": "true"}


def test_ironic_nodes_give_boot_mode_hints_and_tls():
    created, tripleo = read(sample("baremetal-create.yaml")).hosts[0], read(sample("instackenv.json")).hosts[0]
    assert (created.boot_mode, created.root_device) == ("UEFI", {"size": 447})
    assert (tripleo.boot_mode, tripleo.bmc_verify_tls) == ("legacy", False)


@pytest.mark.parametrize(
    ("written", "mode"),
    [
        ({"properties": {"capabilities": "secure_boot:true"}}, None),
        ({"instance_info": {"capabilities": {"secure_boot": "true"}}}, "UEFISecureBoot"),
        ({"boot_mode": "uefi", "secure_boot": True}, "UEFISecureBoot"),
        ({"boot_mode": "bios", "properties": {"capabilities": "boot_mode:uefi"}}, "legacy"),
    ],
)
def test_an_ironic_node_has_the_boot_mode_that_its_bmc_reported_or_else_the_one_asked_for(written, mode):
    node = {"name": "a", "driver": "redfish", "driver_info": {"redfish_address": "https://bmc.example"}}

    assert only_host(json.dumps({"nodes": [node | written]})).boot_mode == mode


@pytest.mark.parametrize(
    ("keys", "address", "warning"),
    [
        ({"pm_type": "pxe_drac", "pm_addr": "192.0.2.1"}, "idrac-redfish://192.0.2.1", "answers Redfish"),
        ({"pm_type": "pxe_ssh", "pm_addr": "192.0.2.1"}, None, "no BMC scheme"),
        (
            {
                "driver": "idrac",
                "boot_interface": "idrac-redfish-virtual-media",
                "driver_info": {"redfish_address": "b"},
            },
            "idrac-virtualmedia://b",
            "no BMC credentials",
        ),
        (
            {"driver_info": {"ipmi_address": "2001:db8::1", "ipmi_priv_level": "operator"}},
            "ipmi://[2001:db8::1]?privilegelevel=OPERATOR",
            "no BMC credentials",
        ),
        (
            {"driver_info": {"ipmi_address": "b", "ipmi_username": "u", "ipmi_password": "p", "ipmi_bridging": "dual"}},
            "ipmi://b",
            "bridging",
        ),
    ],
)
def test_a_driver_becomes_a_scheme_and_what_is_uncertain_gets_no_password(keys, address, warning):
    reading = read(node(**keys))
    assert (reading.hosts[0].bmc_address, reading.hosts[0].bmc_password, reading.errors) == (address, None, [])
    assert warning in said(reading)


def test_an_unnamed_node_is_named_after_its_mac():
    host = only_host(node(name=None, pm_addr="192.0.2.1", mac=[MAC]))
    assert (host.name, host.as_json()["name"]) == ("host-525400123456", None)


def test_an_entry_that_is_out_of_shape_spoils_only_itself():
    reading = read(sample("install-config.yaml") + "      - name: third\n        bmc: 192.0.2.3\n")
    assert len(reading.hosts) == 2
    assert [(each.where, each.host, each.whole_file) for each in reading.errors] == [("line 33", None, False)]
