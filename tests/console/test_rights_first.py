"""Every writing route refuses a user who lacks the role before it validates the body or takes a lock."""

import re
from unittest.mock import patch

import pytest
from django.db import connection
from django.forms import BaseForm
from django.test.utils import CaptureQueriesContext
from rest_framework.serializers import Serializer

from console.queries import cluster_plans
from inventory.policy.access import SYSTEM
from inventory.services import idempotency
from inventory.services.accounts import user_accounts
from tests.console.access_cases import CASES, OTHER_SITE, SITE, Need
from tests.console.visitors import TRIED, Visitors, need_of, routes

LOCKING = re.compile(r"pg_advisory|FOR (NO KEY )?UPDATE")
# Everyone may revoke their own token. The other two forms only check that a file came, and do not read it.
PARSED_FOR_ALL = ("token-revoke", "import-new", "cluster-install-config")


def work_done(visitors, who, method, address, body):
    """Return the answer, the validated schemas, the cleaned forms and the locks that were taken."""
    connection.queries_log.clear()
    with (
        patch.object(Serializer, "run_validation", autospec=True, side_effect=Serializer.run_validation) as schemas,
        patch.object(BaseForm, "full_clean", autospec=True, side_effect=BaseForm.full_clean) as forms,
        # This lock is on a key that the caller made up, so only their own repeat waits for it.
        patch.object(idempotency, "hold_until_commit"),
        patch.object(cluster_plans, "hold_until_commit"),
        CaptureQueriesContext(connection) as queries,
    ):
        answer = visitors.send(who, method, address, body)
    validated = [type(call.args[0]).__name__ for call in schemas.call_args_list]
    cleaned = [type(call.args[0]).__name__ for call in forms.call_args_list if call.args[0].is_bound]
    locks = [query["sql"][-60:] for query in queries if LOCKING.search(query["sql"])]
    return answer, validated, cleaned, locks


def faults_of(visitors, route, case, method):
    address, need = visitors.address(route, case), need_of(case, method)
    elsewhere = ["other-site", "viewer-here"] if need in (Need.OPERATOR, Need.ADMIN) else []
    for who in dict.fromkeys(["no-grant", *TRIED[need][1], *elsewhere]):
        answer, validated, cleaned, locks = work_done(visitors, who, method, address, case.body)
        # The page of an import locks its uploader's row, and finds none for anyone else.
        if locks and route.name != "import":
            yield f"{who} took a lock: {locks[0]}"
        if answer.status == 403 and not re.search(r"needs (the \w+|a) role", answer.text):
            yield f"{who} was not told which role is needed"
        # A role in another site is enough to have the body read, since the body may name that site.
        if who in elsewhere:
            continue
        if validated or answer.status not in (403, 404):
            yield f"{who} got {answer.status} after validating {validated}"
        # An operator's form is parsed before its service asks for an admin.
        if cleaned and who in ("no-grant", "viewer-of-all") and route.name not in PARSED_FOR_ALL:
            yield f"{who} had {cleaned} cleaned"


@pytest.mark.slow
def test_every_writing_route_checks_the_role_before_the_body_and_any_lock(db):
    visitors, faults = Visitors(), []
    grants = [{"role": "viewer", "site": SITE}, {"role": "admin", "site": OTHER_SITE}]
    visitors.client.cookies.clear()
    visitors.client.force_login(user_accounts.create_user(SYSTEM, {"username": "viewer-here", "grants": grants}))
    visitors.sessions["viewer-here"] = visitors.client.cookies["sessionid"].value
    for route in routes():
        case = CASES[route.name]
        for method in set(route.methods) - {"GET"}:
            if need_of(case, method) > Need.SIGNED_IN:
                faults += [f"{method} {route.name}: {fault}" for fault in faults_of(visitors, route, case, method)]

    assert not faults, "\n".join(faults)
