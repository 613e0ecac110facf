"""Finding hosts by their errors and labels, and by a selector."""

import pytest

from tests.support.builders import fleet
from tests.support.web.clients import problem


@pytest.fixture(autouse=True)
def hosts(db):
    fleet.make_host("db-1", labels={"role": "db", "tier": "a=b"}, error_code="bmc_failed", error_detail="401")
    fleet.make_host("db-2", labels={"role": "db", "gpu": ""})
    fleet.make_host("web-1", labels={"role": "dbx"})


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("error=true", ["db-1"]),
        ("error=false", ["db-2", "web-1"]),
        ("label=role%3Ddb", ["db-1", "db-2"]),
        ("label=role%3Ddb&label=tier%3Da%3Db", ["db-1"]),
        ("label=role%3Ddb&label=role%3Ddbx", []),
        ("label=gpu%3D", ["db-2"]),
        ("q=role%3Ddb", ["db-1", "db-2"]),
        ("q=role+%3D+db&error=false", ["db-2"]),
        ("selector=labels.role!%3Ddbx,error%3Dfalse", ["db-2"]),
        ("selector=labels.role%3Ddb&selector=error%3Dfalse", ["db-2"]),
    ],
)
def test_the_page_and_the_api_find_the_same_hosts(admin_client, api, query, names):
    assert [host["name"] for host in api.get(f"/api/v1/hosts/?{query}").json()["results"]] == names
    assert [row.object.name for row in admin_client.get(f"/hosts/?{query}").context["listing"].rows] == names


@pytest.mark.parametrize(
    "query",
    [
        "label=role",
        "label=%3Ddb",
        "label=a%3D%00",
        "error=perhaps",
        "selector=",
        "selector=+",
        "selector=colour!%3Dred",
    ],
)
def test_a_malformed_filter_is_refused_by_name(api, query):
    assert list(problem(api.get(f"/api/v1/hosts/?{query}"), 400)["errors"]) == [query.partition("=")[0]]
