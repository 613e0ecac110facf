import pytest

from tests.inventory.formats.files import node, read, said


@pytest.mark.parametrize(("root", "warned"), [("/bmc7/redfish/v1/", True), ("/redfish/v1", False), ("", False)])
def test_an_import_says_that_a_gateways_service_root_is_not_kept(root, warned):
    text = node(driver="redfish", driver_info={"redfish_address": f"https://192.0.2.1{root}"})

    assert ("behind a gateway" in str(said(read(text)))) == warned
