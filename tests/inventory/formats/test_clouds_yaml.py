"""Reading the entries of clouds.yaml that installers and Horizon write, and refusing what cannot be honoured."""

import json
import textwrap

import pytest

from inventory.formats.clouds_yaml import CloudNotChosen, read_cloud

URL, KEYSTONE = "https://ironic.example.net:6385", "https://keystone.example.net:5000"
BASIC = f"auth_type: http_basic\nendpoint: {URL}\nauth:\n  username: admin\n  password: 0123\n"
ACCOUNT = {"auth_url": KEYSTONE, "username": "ironyard", "password": "marker"}


def filled(text, cloud=""):
    return {field: value for field, value in read_cloud(text, cloud).items() if value}


def entry(auth=(), **settings):
    return json.dumps({"auth": ACCOUNT | dict(auth), "baremetal_endpoint_override": URL} | settings)


@pytest.mark.parametrize(
    "text",
    [
        BASIC,
        textwrap.indent(BASIC, "    "),
        f"```yaml\n{BASIC}```",
        "bifrost:\n" + textwrap.indent(BASIC, "  "),
        "cache:\n  path: /var/cache\nclouds:\n  bifrost:\n" + textwrap.indent(BASIC, "    "),
        "\ufeff" + BASIC.replace("auth_type", "auth-type").replace("\n", "\r\n"),
        f"auth_type: http_basic\nusername: admin\npassword: '0123'\nauth:\n  endpoint: {URL}",
    ],
)
def test_a_file_a_named_entry_and_bare_settings_read_alike(text):
    expected = {"auth": "http_basic", "url": URL, "username": "admin", "password": "0123", "keystone_domain": "Default"}
    assert filled(text) == expected


@pytest.mark.parametrize(
    ("auth", "domain", "project"),
    [
        ({"system_scope": "all", "user_domain_name": "ops", "project_domain_name": "other"}, "ops", ""),
        ({"project_name": "infra", "project_id": "1f", "user_domain_name": "ops"}, "ops", "infra"),
        ({"tenant_name": "infra", "user_domain_id": "default", "project_domain_id": "default"}, "Default", "infra"),
        ({"project_name": "infra", "domain_name": "ops"}, "ops", "infra"),
        ({}, "Default", ""),
    ],
)
def test_a_keystone_password_keeps_its_scope(auth, domain, project):
    fields = read_cloud(entry(auth, identity_api_version=3, compute_api_version="2.1", verify=True, api_timeout=5))

    assert (fields["auth"], fields["keystone_url"], fields["password"]) == ("keystone", KEYSTONE, "marker")
    assert (fields["keystone_domain"], fields["keystone_project"]) == (domain, project)


def test_the_chosen_region_gives_the_endpoint_and_the_placeholder():
    regions = ["ams", {"name": "fra", "values": {"baremetal_endpoint_override": "https://{region_name}.example.net"}}]

    assert filled(entry(regions=regions, region_name="fra"))["url"] == "https://fra.example.net"
    assert filled(entry(regions=regions, region_name="ams"))["url"] == URL


def test_of_several_clouds_only_the_named_one_is_read():
    text = f"clouds:\n  other:\n    profile: vendor\n  metal3:\n    auth_type: none\n    endpoint: {URL}\n"

    assert filled(text, "metal3") == {"auth": "none", "url": URL, "keystone_domain": "Default"}
    for cloud in ("", "metal"):
        with pytest.raises(CloudNotChosen, match="other, metal3"):
            read_cloud(text, cloud)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (entry(cacert="marker/ca.pem"), "cacert names a file"),
        (entry(cert="marker/client.pem"), "as the Ironic's client_certificate"),
        (entry({"key": "marker/client.key"}), "as the Ironic's client_key"),
        (entry(regions=[{"name": "ams", "values": {"cacert": "marker/ca.pem"}}]), "cacert names a file"),
        (entry(verify="marker/ca.pem"), "Remove its verify"),
        (entry(verify=False), "always verifies TLS"),
        (entry(insecure=True), "Remove its insecure"),
        (entry(profile="marker"), "vendor file or a URL"),
        (entry(cloud="marker"), "vendor file or a URL"),
        (entry(vendor_hook="marker:run"), "would run code"),
        (entry(auth_type="v3oidcpassword"), "auth_type v3oidcpassword. Use none"),
        (entry({"access_token_file": "marker"}), "cannot honour its access_token_file"),
        (entry({"password:marker": "a"}), "cannot honour its (not shown)"),
        (entry({"password": ["marker"]}), "password must be text"),
        (entry({"username": None, "user_id": "1f"}), "no username"),
        (entry({"project_id": "1f"}), "no project_name"),
        (entry({"user_domain_id": "1f"}), "as user_domain_name"),
        (entry({"project_name": "a", "project_domain_name": "b"}), "different domains"),
        (entry({"project_name": "a", "system_scope": "all"}), "one scope"),
        (entry({"domain_name": "a"}), "scoped to a domain"),
        (entry({"auth_url": None}), "no auth_url"),
        (entry({"application_credential_name": "a"}, auth_type="v3applicationcredential"), "credential list"),
        (entry(identity_api_version="2.0"), "v3 API"),
        (entry(regions=[{"name": "a", "values": {"interface": "admin"}}, "b"]), "region_name to one of: a, b"),
        (
            entry(baremetal_endpoint_override=None, region_name="Region One", endpoint_type="internalURL"),
            "--service baremetal --interface internal --region 'Region One'`",
        ),
        ("~/.config/openstack/clouds.yaml", "not its path"),
        ("clouds:\nams:\n  auth_type: none", "Check its indentation"),
        ("auth:\n  password: !vault marker", "Line 2: A YAML tag"),
        ("auth: " + "[" * 100, "nested more than"),
    ],
)
def test_a_refusal_says_what_to_do_and_quotes_no_secret(text, words):
    with pytest.raises(ValueError) as raised:
        read_cloud(text)

    assert words in str(raised.value)
    assert "marker" not in str(raised.value)
