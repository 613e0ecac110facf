from inventory.models import HostArchive, Ironic
from tests.support.builders import fleet
from tests.support.web.pages import untouched

OFFERING = {"redfish": fleet.REDFISH["redfish"] | {"network": ["flat", "noop"]}}


def test_an_ironics_network_interface_is_chosen_from_what_it_offers(admin_client):
    fleet.make_ironic()
    fleet.observe_ironic("ams-1", drivers=OFFERING)
    edit = "/ironics/ams-1/edit/"
    form = untouched(admin_client, edit)

    assert "Choose flat or noop" in admin_client.post(edit, form | {"network_interface": "neutron"}).text
    admin_client.post(edit, form | {"network_interface": "noop"})
    assert Ironic.objects.get().network_interface == "noop"
    assert 'id="network"' not in admin_client.get("/ironics/ams-1/").text

    fleet.observe_ironic("ams-1", drivers={"redfish": {"network": ["flat"]}})
    assert "does not offer the noop network interface" in admin_client.get("/ironics/ams-1/").text


def test_a_host_says_which_secrets_it_lacks_and_which_vifs_a_deprovision_detaches(admin_client):
    host = fleet.make_host(state="provisioned", ironic=fleet.make_ironic(), missing_secrets=["snmp_auth_key"])
    dialog = f"/hosts/{host.pk}/deprovision/"
    assert 'id="vifs"' not in admin_client.get(dialog).text
    HostArchive.objects.create(host=host, needs={"vifs": ["vif-1"]})

    page = admin_client.get(f"/hosts/{host.pk}/").text
    assert "snmp_auth_key" in page and "lacks its BMC password" not in page
    assert "detaches its Neutron ports (vif-1)" in admin_client.get(dialog).text
