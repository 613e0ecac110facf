"""A parameter that was meant to narrow a list of hosts is refused, because ignoring it would list them all."""

from urllib.parse import urlencode

import pytest
from django.http import QueryDict

from console.filters import HostFilters, filtered
from inventory.base.errors import InvalidInput
from inventory.models import Host
from inventory.policy.access import SYSTEM
from inventory.policy.selectors import KEYS
from inventory.serializers.hosts import HostSerializer
from inventory.services.batches.batch_requests import request_batch
from inventory.services.rollouts.rollout_requests import request_rollout
from tests.support.builders import fleet
from tests.support.web.clients import problem


def refusal_of(query):
    with pytest.raises(InvalidInput) as refused:
        filtered(HostFilters, QueryDict(query), Host.objects.none())
    [[message]] = refused.value.errors.values()
    return message


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("labels=role=db", "Use label, as in label=role=db."),
        ("labels.role=db", "Use label, as in"),
        ("lable=role=db", "Use label, as in"),
        ("rack=r1", "Use failure_domain."),
        ("failureDomain=r1", "Use failure_domain."),
        ("failure-domain=r1", "Use failure_domain."),
        ("stat=available", "Use state."),
        ("stat=", "Use state."),
        ("status=available", "Use state."),
        ("State=available", "Use state."),
        ("state[]=available", "Use state."),
        ("state__in=available", "Use state."),
        ("state!=provisioned", "Use state."),
        ("?site=ams", "Use site."),
        ("stie=ams", "Use site."),
        ("site_name=ams", "Use site."),
        ("hosts=web-1", "Use name."),
        ("selectors=site=ams", "Use selector, as in"),
        ("boot_mac=52:54:00:00:00:01", "Use q."),
        ("memory_gb>256", "Use selector, as in selector=memory_gb>=2."),
        ("model=R650", "Use selector, as in selector=model=VALUE."),
        ("boot_mode=legacy", "The filters here are q, name, site,"),
        ("id=1", "The filters here are"),
    ],
)
def test_the_refusal_names_the_right_filter(query, advice):
    assert advice in refusal_of(query)


def test_each_field_of_a_host_and_each_key_of_a_selector_is_a_filter_or_is_refused():
    for name in {*HostSerializer().fields, *KEYS} - set(HostFilters.base_filters):
        assert "not a filter" in refusal_of(f"{name}=x")


def test_any_other_parameter_is_ignored(api):
    fleet.make_host()
    others = ["_", "", "foo", "colour", "page", "page_size", "offset", "ordering", "fields", "utm_source", "x" * 5000]

    answer = api.get(f"/api/v1/hosts/?{urlencode(dict.fromkeys(others, '1'))}")

    assert [host["name"] for host in answer.json()["results"]] == ["web-1"]


def test_a_common_word_that_only_resembles_a_filter_is_ignored(api):
    assert api.get("/api/v1/hosts/?size=50&start=0&owner=me").status_code == 200
    assert "Use site." in refusal_of("size=ams")


def test_other_lists_ignore_a_hosts_field(api):
    assert api.get("/api/v1/operations/?rack=r1&stat=failed").status_code == 200


def test_every_list_and_export_of_hosts_refuses(api, admin_client):
    batch = request_batch(SYSTEM, {"kind": "enroll", "hosts": [fleet.make_host().name]})
    rollout = request_rollout(SYSTEM, {"kind": "verify_bmc_password", "hosts": ["web-1"]})
    parts = (f"batches/{batch.pk}/hosts", f"rollouts/{rollout.pk}/hosts")

    for route in ("hosts", "hosts/summaries", "hosts/lookup", "exports", "compliance", *parts):
        assert list(problem(api.get(f"/api/v1/{route}/?stat=failed"), 400, "invalid")["errors"]) == ["stat"], route
    for page in ("hosts/?", "inbox/?", "compliance/?", f"batches/{batch.pk}/?", "hosts/bulk/clean/?matching="):
        answer = admin_client.get(f"/{page}stat=failed")
        assert (answer.status_code, "Use state." in answer.text) == (400, True), page
    assert "The filters here are state." in problem(api.get(f"/api/v1/batches/{batch.pk}/hosts/?site=a"), 400)["detail"]
