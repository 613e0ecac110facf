import pytest
from cryptography.fernet import Fernet

from inventory import events
from inventory.base.errors import Conflict, Forbidden, InvalidInput, NotFound, WrongKey
from inventory.models import Event, FailureDomain, Host, Ironic, Operation, Role, Site
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS
from inventory.services import images, sites
from inventory.services.hosts import host_records, ownership
from inventory.services.ironics import ironic_records
from inventory.services.observing.observations import begin_listing, record_listing
from inventory.services.operations import operation_requests

HOST = {"name": "h", "site": "ams", "failure_domain": "rack-9"}
IRONIC = {"name": "i", "site": "ams", "url": "http://127.0.0.1:1"}
IMAGE = {"name": "new", "url": "http://127.0.0.1/new", "checksum": "b" * 64, "format": "qcow2"}


@pytest.mark.parametrize(
    ("create", "data", "field", "cause"),
    [
        (host_records.create_host, HOST | {"name": "Web01"}, "name", "RFC 1123"),
        (host_records.create_host, HOST | {"name": "a" * 32}, "name", "UUID"),
        (host_records.create_host, HOST | {"site": "lon"}, "site", "no site named lon"),
        (host_records.create_host, HOST | {"protcted": True}, "protcted", "not known"),
        (host_records.create_host, HOST | {"bmc_password": "******"}, "bmc_password", "mask"),
        (host_records.create_host, HOST | {"labels": {"a": "\0"}}, "labels", "NUL"),
        (
            host_records.create_host,
            HOST | {"bmc_address": "192.0.2.1", "boot_mode": "UEFISecureBoot"},
            "boot_mode",
            "IPMI",
        ),
        (ironic_records.create_ironic, IRONIC | {"url": "127.0.0.1:6385"}, "url", "http://"),
        (ironic_records.create_ironic, IRONIC | {"url": "http://u:p@127.0.0.1"}, "url", "password out"),
        (ironic_records.create_ironic, IRONIC | {"url": "http://::1:6385"}, "url", "brackets"),
        (ironic_records.create_ironic, IRONIC | {"auth": "http_basic", "username": "u"}, "password", "needed"),
        (ironic_records.create_ironic, IRONIC | {"ca_certificate": "/etc/ca.pem"}, "ca_certificate", "PEM"),
        (ironic_records.create_ironic, IRONIC | {"max_operations": 0}, "max_operations", "1"),
        (images.create_image, IMAGE | {"checksum": ""}, "checksum", "needs a checksum"),
        (images.create_image, IMAGE | {"checksum": "md5:" + "b" * 64}, "checksum", "hexadecimal"),
        (images.create_image, IMAGE | {"mirrors": {"lon": "http://127.0.0.1/x"}}, "mirrors", "no site named lon"),
        (images.create_image, IMAGE | {"name": "os"}, "name", "exists already"),
        (sites.create_site, {"name": "lon", "name_template": "{site.__class__}"}, "name_template", "{serial}"),
    ],
)
def test_bad_input_names_its_field_and_changes_nothing(records, create, data, field, cause):
    recorded = Event.objects.count()

    with pytest.raises(InvalidInput) as refusal:
        create(SYSTEM, data)

    assert cause in refusal.value.errors[field][0]
    assert (Event.objects.count(), FailureDomain.objects.count()) == (recorded, 0)


def test_a_duplicate_mac_is_refused_in_any_case_and_site_naming_the_holder(records):
    records.host("first", boot_mac="52:54:00:ab:cd:01")
    Host.objects.update(macs=["52:54:00:ab:cd:02"])

    for mac in ("52-54-00-AB-CD-01", "52:54:00:ab:cd:02"):
        with pytest.raises(InvalidInput, match="boot_mac: Host first in ams"):
            records.host("second", site="fra", boot_mac=mac)


def test_a_duplicate_bmc_is_refused_in_its_site_only(records):
    records.host("first", bmc_address="redfish://[2001:db8::1]/Systems/1")
    same = "redfish-virtualmedia://[2001:0db8:0:0:0:0:0:1]:443/Systems/1/"

    with pytest.raises(InvalidInput, match="bmc_address: Host first in ams"):
        host_records.edit_host(SYSTEM, records.host("second").pk, {"bmc_address": same})
    assert records.host("elsewhere", site="fra", bmc_address=same).bmc_address == same


def test_hosts_with_no_mac_and_no_bmc_do_not_clash(records):
    for name in ("a", "b"):
        records.host(name, boot_mac="00:00:00:00:00:00", bmc_address="")
    assert list(Host.objects.values_list("boot_mac", "bmc_address")) == [(None, None)] * 2


def test_an_accepted_request_cannot_be_pointed_at_another_machine_or_image(records):
    host = records.host(state="available", ironic=records.ironic("a"))
    operation = records.request("provision", host, image="os")

    with pytest.raises(Conflict, match=str(operation.pk)):
        host_records.edit_host(SYSTEM, host.pk, {"bmc_address": "redfish://127.0.0.1/other"})
    images.edit_image(SYSTEM, "os", {"url": "http://127.0.0.1/other"})

    assert Operation.objects.get().secret_params["deployment"]["url"] == "http://127.0.0.1/os"


def test_an_edit_records_before_and_after_without_the_secret(records):
    host = records.host()

    host_records.edit_host(SYSTEM, host.pk, {"bmc_password": "other-marker", "protected": True, "name": "h"})

    assert Event.objects.last().changes == {
        "bmc_password": {"before": "******", "after": "******"},
        "protected": {"before": False, "after": True},
    }
    assert "marker" not in str(list(Host.objects.values())) + str(list(Event.objects.values()))


def test_sending_back_what_was_read_keeps_an_ironics_secrets(records):
    info = {"image_server_password": "marker", "snmp_auth_key": "marker", "image_http_proxy": "http://u:marker@proxy"}
    info["deploy_iso"] = "http://127.0.0.1/agent.iso?signature=marker"
    ironic = records.ironic("a", driver_info=info, fencing_url="http://127.0.0.1/marker?t=marker")
    shown = events.serialize(ironic)

    ironic_records.edit_ironic(SYSTEM, "a", shown)

    assert "marker" not in str(shown)
    stored = Ironic.objects.get()
    assert (stored.driver_info, stored.fencing_url) == (info, "http://127.0.0.1/marker?t=marker")
    with pytest.raises(InvalidInput, match="holds a mask"):
        ironic_records.edit_ironic(SYSTEM, "a", {"fencing_url": shown["fencing_url"].replace("127.0.0.1", "127.0.0.2")})


def test_an_older_key_still_opens_secrets_and_a_wrong_one_says_so(records, settings):
    host, new_key = records.host(), Fernet.generate_key().decode()

    settings.ENCRYPTION_KEYS = [new_key, *settings.ENCRYPTION_KEYS]
    assert host.bmc_password == "marker-password"
    settings.ENCRYPTION_KEYS = [new_key]
    with pytest.raises(WrongKey):
        assert host.bmc_password


def test_what_is_in_use_cannot_be_deleted(records):
    records.host(state="enrolled", ironic=records.ironic("a"))

    for delete, name in [(ironic_records.delete_ironic, "a"), (sites.delete_site, "ams")]:
        with pytest.raises(Conflict, match="still"):
            delete(SYSTEM, name)


def test_grants_limit_what_an_actor_sees_and_does(records):
    ams, fra = (Site.objects.get(name=name).pk for name in ("ams", "fra"))
    host = records.host(boot_mac="52:54:00:ab:cd:01")
    outsider, viewer = Actor("s", frozenset({(Role.ADMIN, fra)})), Actor("v", frozenset({(Role.VIEWER, ams)}))

    with pytest.raises(NotFound):
        host_records.edit_host(outsider, host.pk, {"protected": True})
    with pytest.raises(Forbidden):
        records.request("enroll", host, actor=viewer)
    with pytest.raises(InvalidInput, match="site that you cannot see"):
        host_records.create_host(outsider, {"name": "x", "site": "fra", "boot_mac": host.boot_mac})
    events.number_events()
    for actor in (outsider, viewer, SYSTEM):
        assert list(events.visible_events(actor)) == [
            e for e in Event.objects.order_by("seq") if events.may_see(actor, e)
        ]
    assert {event.object for event in events.visible_events(outsider)} == {"site", "image"}


def test_an_observation_older_than_the_host_is_dropped(records):
    ironic = records.ironic("a")
    changed, untouched = (records.host(name, state="enrolled", ironic=ironic) for name in ("changed", "untouched"))
    listing = begin_listing(ironic)
    host_records.edit_host(SYSTEM, changed.pk, {"protected": True})
    listing.nodes = {uuid: {"provision_state": "manageable", "power_state": "power on"} for uuid in listing.known}

    record_listing(listing)

    assert dict(Host.objects.values_list("pk", "power")) == {changed.pk: None, untouched.pk: "on"}


def test_a_node_that_a_recovery_is_building_or_gave_up_is_not_taken_for_the_hosts(records):
    ironic = records.ironic("a")
    building, given_up = (records.host(name, state="available", ironic=ironic) for name in ("building", "given-up"))
    operation_requests.accept_for_host(SYSTEM, ACTIONS["restore_node"], building, {"target": ironic})
    ownership.create_tombstone(given_up, ironic, given_up.epoch + 1, abandoned=True)
    Host.objects.update(node_state="available")
    listing = begin_listing(ironic)
    listing.nodes = {uuid: {"provision_state": "enroll"} for uuid in listing.known}

    record_listing(listing)

    assert set(Host.objects.values_list("node_state", flat=True)) == {"available"}
    assert list(ironic.drift.values_list("host", "kind")) == [(given_up.pk, "missing")]


def test_long_and_short_spellings_of_an_ironics_ipv6_address_are_one(records):
    records.ironic("short", url="http://[::1]:6385")

    with pytest.raises(InvalidInput, match="short has this URL"):
        records.ironic("long", url="http://[0:0:0:0:0:0:0:1]:6385/")
