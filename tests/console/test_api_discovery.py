import pytest

from inventory.models import DiscoveryRule, Host
from tests.support.builders import fleet
from tests.support.builders.discovered import found, inspect_again, make_rule
from tests.support.web.clients import client_for, problem

RULES, IGNORED, HOSTS = "/api/v1/discovery-rules/", "/api/v1/ignored-machines/", "/api/v1/hosts/"


@pytest.fixture
def host(db):
    return found(fleet.make_ironic(), 1)


@pytest.fixture
def outsider(db):
    """An admin of another site."""
    return client_for("fran", "admin", fleet.make_site("fra").name)


def post(client, address, **body):
    return client.post(address, body, format="json")


def test_a_rule_that_provisions_needs_the_erasure_accepted_each_time_and_shows_no_secret(api, host):
    rule = {"name": "all", "site": "ams", "action": "provision", "image": fleet.make_image().name}
    secrets = {"bmc_username": "root", "bmc_password": "marker-password", "user_data": "marker-data"}
    assert "erases every disk" in problem(post(api, RULES, **rule), 400)["errors"]["erase_disks"][0]

    made = post(api, RULES, **rule, **secrets, erase_disks=True)
    assert (made.status_code, made.json()["armed_by"]) == (201, "root")
    for address in (RULES, f"{RULES}all/", "/api/v1/events/"):
        assert "marker-" not in api.get(address).text

    problem(api.patch(f"{RULES}all/", {"priority": 1}, format="json"), 400)
    assert api.patch(f"{RULES}all/", {"action": "none"}, format="json").json()["armed_at"] is None
    assert api.delete(f"{RULES}all/").status_code == 204 and not DiscoveryRule.objects.exists()


def test_rules_are_read_by_their_site_and_written_by_its_admins(host, outsider):
    make_rule()
    operator = client_for("olga", "operator", "ams")

    assert [rule["name"] for rule in operator.get(RULES).json()["results"]] == ["racks"]
    assert outsider.get(RULES).json()["results"] == []
    for client, status in ((operator, 403), (outsider, 404)):
        problem(post(client, RULES, name="other", site="ams"), 403)
        problem(client.patch(f"{RULES}racks/", {"action": "enroll"}, format="json"), status)
        problem(client.delete(f"{RULES}racks/"), status)
    make_rule("theirs", "fra")
    problem(outsider.patch(f"{RULES}theirs/", {"site": "ams"}, format="json"), 403)


def test_ignoring_takes_all_or_none_and_an_operator_of_the_site(host, outsider):
    operator, viewer, ids = client_for("olga", "operator", "ams"), client_for("vera", "viewer"), [str(host.pk)]
    problem(post(operator, f"{HOSTS}ignore/", hosts=[*ids, str(fleet.make_host().pk)]), 409, "wrong_state")
    problem(post(viewer, f"{HOSTS}ignore/", hosts=ids), 403)
    problem(post(outsider, f"{HOSTS}ignore/", hosts=ids), 400)

    assert post(operator, f"{HOSTS}ignore/", hosts=ids).json() == {"hosts": ids}
    assert [(each["id"], each["ignored_by"]) for each in viewer.get(IGNORED).json()["results"]] == [(ids[0], "olga")]
    assert outsider.get(IGNORED).json()["results"] == []

    problem(viewer.delete(f"{IGNORED}{host.pk}/"), 403)
    problem(outsider.delete(f"{IGNORED}{host.pk}/"), 404)
    assert operator.delete(f"{IGNORED}{host.pk}/").status_code == 204
    assert viewer.get(IGNORED).json()["results"] == []


def test_a_template_fills_in_only_the_addresses_that_are_missing(api, host):
    other, address = fleet.make_host(), f"{HOSTS}credentials/"
    body = {"hosts": [str(host.pk), str(other.pk)], "bmc_username": "u", "bmc_password": "p", "bmc_verify_tls": False}
    for unusable in ("ipmi://192.0.2.1", "ipmi://{nonsense}", "redfish://{bmc_ip}/redfish/v1/Systems/{system_uuid}"):
        assert "bmc_address" in problem(post(api, address, **body, bmc_address=unusable), 400)["errors"]
    problem(post(client_for("vera", "viewer"), address, **body), 403)
    assert not Host.objects.filter(bmc_username="u").exists()

    assert post(api, address, **body, bmc_address="ipmi://{bmc_ip}").status_code == 200

    edited = Host.objects.filter(bmc_username="u", bmc_verify_tls=False, agent_only=False).order_by("name")
    assert [each.bmc_address for each in edited] == ["ipmi://192.0.2.1", other.bmc_address]


def test_a_lost_disk_enters_the_history_and_leaves_when_an_operator_accepts_it(api, host, outsider):
    inspect_again(host, 1, disks=1)
    viewer, history, accept = (
        client_for("vera", "viewer"),
        f"{HOSTS}{host.pk}/health/",
        f"{HOSTS}{host.pk}/accept-hardware/",
    )
    problem(outsider.get(history), 404)
    problem(post(outsider, accept), 404)
    problem(post(viewer, accept), 403)
    assert len(viewer.get(f"{HOSTS}?healthy=false").json()["results"]) == 1

    accepted = post(api, accept).json()

    assert accepted["health_problems"] == accepted["hardware_changes"] == []
    records = viewer.get(history).json()["results"]
    assert [[each["kind"] for each in record["problems"]] for record in records] == [[], ["hardware_lost"]]
