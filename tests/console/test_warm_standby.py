"""Where a warm standby's copies show: the API, the pages and the metrics."""

import pytest

from inventory.models import CopyState, Host, Ironic
from inventory.policy.access import SYSTEM
from inventory.services.failover.standby_readiness import refresh_assessment
from inventory.services.ironics import ironic_records
from tests.support.builders.troubled_fleet import MARKUP, answering_ironic, host_in
from tests.support.builders.warm import copy_row
from tests.support.web.clients import problem
from tests.support.web.metrics import scrape


@pytest.fixture
def primary(db):
    first, _, _ = (answering_ironic(f"ams-{number}", "ams") for number in (1, 2, 3))
    for name in ("web-1", "web-2", "web-3"):
        host_in(first, name)
    ironic_records.edit_ironic(SYSTEM, "ams-1", {"standby": "ams-2", "standby_mode": "warm"})
    *current, failed = Host.objects.order_by("name")
    for host in current:
        copy_row(host)
    copy_row(failed, CopyState.FAILED, problem=MARKUP)
    refresh_assessment(first)
    return first


def test_the_api_and_the_metrics_count_the_copies_while_the_standby_is_warm(api, primary):
    ironic, report = (api.get(f"/api/v1/ironics/ams-1/{path}").json() for path in ("", "readiness/"))
    assert (ironic["standby_mode"], ironic["standby_readiness"]["warm_copies"]) == ("warm", {"hosts": 3, "current": 2})
    (behind,) = report["warm_copies"]["not_current"]
    assert (behind["name"], behind["problem"]) == ("web-3", f"Its copy could not be built. {MARKUP}")
    seen = scrape(api)
    assert (seen["warm_copies_current ams-1 ams"], seen["warm_copies_wanted ams-1 ams"]) == (2, 3)

    problem(api.patch("/api/v1/ironics/ams-1/", {"standby_mode": "hot"}), 400)
    api.patch("/api/v1/ironics/ams-1/", {"standby_mode": "cold"})
    assert api.get("/api/v1/ironics/ams-1/readiness/").json()["warm_copies"] is None
    assert "warm_copies_current ams-1 ams" not in scrape(api)


def test_the_pages_say_how_many_copies_are_current_and_why_the_rest_are_not(admin_client, primary):
    def page(path):
        return admin_client.get(f"/ironics/{path}").text

    assert "2 of 3 on" in page("ams-1/") and "Its copy could not be built." in page("ams-1/")
    assert MARKUP not in page("ams-1/")
    assert "It holds 2 warm copies" in page("ams-2/") and "It holds 2 warm copies" in page("ams-2/delete/")
    assert "2 of 3 hosts have a current copy on ams-2" in page("ams-1/failover/")
    assert "2 of 3 have a current copy there" in page("ams-1/drain/")
    assert "current copy" not in page("ams-1/failover/?target=ams-3")


def test_the_form_changes_the_mode(admin_client, primary):
    form = {"key": "k", "standby_mode": "cold", "initial-standby_mode": "warm"}

    assert admin_client.post("/ironics/ams-1/edit/", form).status_code in (302, 303)

    assert Ironic.objects.get(name="ams-1").standby_mode == "cold"
