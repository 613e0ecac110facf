import pytest

from console.pages.common.listing import PAGE_SIZE
from inventory.models import Address, Host, Network
from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import set_interfaces
from inventory.services.networks.network_records import edit_network
from tests.support.builders import fleet
from tests.support.builders.bonded import bonded
from tests.support.builders.by_hand import fresh
from tests.support.builders.discovered import inspect_again


@pytest.fixture
def host(db):
    return bonded(fleet.make_host())


def as_shown(client, address):
    """Return what a browser would send for the form if nobody typed in it."""
    sent = {}
    for field in client.get(address).context["form"]:
        sent[field.html_name] = "" if field.value() is None else field.value()
        if field.name.endswith("-type"):
            sent[field.html_name] = field.value() or "ethernet"
        if field.field.show_hidden_initial:
            sent[field.html_initial_name] = sent[field.html_name]
    return sent


def save_interfaces(client, host, typed):
    address = f"/hosts/{host.pk}/interfaces/"
    return client.post(address, as_shown(client, address) | typed)


def test_a_network_is_added_listed_and_deleted(admin_client):
    fleet.make_site("ams")
    typed = {"name": "lan", "site": "ams", "cidr": "192.0.2.0/24", "dns": "192.0.2.53, 192.0.2.54"}
    refused = admin_client.post("/add/network/", typed | {"gateway": "198.51.100.1"})
    added = admin_client.post("/add/network/", typed | {"range": "192.0.2.10-192.0.2.19"})

    assert (refused.status_code, list(refused.context["form"].errors)) == (400, ["gateway"])
    assert (added.url, Network.objects.get().dns) == ("/networks/lan/", ["192.0.2.53", "192.0.2.54"])
    assert [network["free"] for _, network in admin_client.get("/networks/?site=ams").context["rows"]] == [10]
    admin_client.post("/networks/lan/delete/", {"key": "k"})
    assert "No networks yet" in admin_client.get("/networks/").text


def test_saving_a_network_undoes_no_other_edit(admin_client, host):
    shown = as_shown(admin_client, "/networks/servers/edit/")
    edit_network(SYSTEM, "servers", {"dns": ["192.0.2.53"]})
    admin_client.post("/networks/servers/edit/", shown | {"gateway": "192.0.2.254"})

    assert Network.objects.values_list("gateway", "dns").get() == ("192.0.2.254", ["192.0.2.53"])


def test_a_network_in_use_names_its_host_and_is_not_deleted(admin_client, host):
    refused = admin_client.post("/networks/servers/delete/", {"key": "k"})

    assert refused.status_code == 409 and f"Host {host} takes an address" in refused.text


def test_a_networks_addresses_are_paged_in_numeric_order(admin_client, host):
    many = [{"name": f"eno{number}", "addresses": [{"network": "servers"}] * 30} for number in (1, 2)]
    set_interfaces(SYSTEM, host.pk, many)
    first = admin_client.get("/networks/servers/").context["addresses"]
    second = admin_client.get("/networks/servers/", {"cursor": first.next}).context["addresses"]

    assert len(first.rows) == PAGE_SIZE
    assert [row.ip for row in first.rows + second.rows] == [f"192.0.2.{number}" for number in range(2, 62)]


def test_the_hosts_page_shows_its_interfaces(admin_client, host):
    card = admin_client.get(f"/hosts/{host.pk}/").text.partition('id="interfaces"')[2].partition("</section>")[0]

    for words in ("eno1, eno2", "802.3ad", "9000", "VLAN 120", "192.0.2.2/24", "/networks/servers/", "2001:db8::54"):
        assert words in card


def test_saving_the_editor_untouched_changes_nothing(admin_client, host):
    assert save_interfaces(admin_client, host, {}).status_code == 302
    assert fresh(host).interfaces == host.interfaces


def test_an_interface_is_added_another_removed_and_hidden_fields_are_dropped(admin_client, host):
    added = {"6-name": "v7", "6-type": "vlan", "6-parent": "bond0", "6-vlan": "7", "6-members": "left over"}
    save_interfaces(admin_client, host, added | {"6-addresses": "DHCP\r\n", "4-remove": "on", "4-mtu": "wrong"})

    vlan = {"name": "v7", "type": "vlan", "parent": "bond0", "vlan": 7, "addresses": [{"dhcp": True}]}
    assert fresh(host).interfaces == [*host.interfaces[:4], vlan]


@pytest.mark.parametrize(
    ("typed", "field", "words"),
    [
        ({"2-members": "eno1 eno9"}, "2-name", "eno9"),
        ({"3-addresses": "dhcp\n192.0.2.7"}, "3-addresses", "Line 2"),
        ({"3-addresses": "network other"}, "3-name", "no network named other"),
        ({"5-mtu": "1500"}, "5-name", "Give the interface a name"),
        ({"5-name": "eno1"}, "__all__", "given twice"),
        ({"shown": "an earlier list"}, "__all__", "changed since this page was opened"),
    ],
)
def test_a_mistake_is_shown_in_its_place_and_nothing_is_saved(admin_client, host, typed, field, words):
    errors = save_interfaces(admin_client, host, {"0-mtu": "9000"} | typed).context["form"].errors

    assert list(errors) == [field] and words in errors[field][0]
    assert Host.objects.get().interfaces == host.interfaces


@pytest.mark.parametrize("forgotten", [False, True])
def test_held_addresses_are_released_only_as_they_were_shown(admin_client, host, forgotten):
    def hold(ip):
        holder = {"former_host": "gone-1"} if forgotten else {"host": host}
        Address.objects.create(site=host.site, network=Network.objects.get(), ip=ip, **holder)

    page = "/networks/servers/" if forgotten else f"/hosts/{host.pk}/"
    dialog = f"{page}release-addresses/"
    hold("192.0.2.77")
    shown = admin_client.get(dialog).context["digest"]
    hold("192.0.2.78")

    assert all(words in admin_client.get(page).text for words in (dialog, "192.0.2.77"))
    refused = admin_client.post(dialog, {"key": "k", "shown": shown})
    assert (refused.status_code, Address.objects.count()) == (409, 4)
    admin_client.post(dialog, {"key": "k", "shown": refused.context["digest"]})
    assert set(Address.objects.values_list("ip", flat=True)) == {"192.0.2.2", "2001:db8::5"}


def test_the_hosts_page_warns_of_a_nic_that_inspection_did_not_find(admin_client, host):
    inspect_again(host, 3)

    assert "eno2 has no MAC, and no inspected NIC has that name" in admin_client.get(f"/hosts/{host.pk}/").text
