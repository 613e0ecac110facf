"""schemathesis against the real server: no 500, and no answer that the schema does not describe.

No generated URL is contacted. Only the worker calls out, none runs here, and the routes whose one purpose is to have
a URL called are left out. For a longer search: FUZZ_EXAMPLES=100 FUZZ_SEED=7 pytest --timeout 0 this file.
"""

import os
from contextlib import suppress
from itertools import count

import pytest
import requests
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable

from inventory.machine.hardware import normal_hardware
from inventory.models import FormerHost, Host, SavedView, Site
from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from inventory.services.webhooks import endpoints
from tests.console import access_cases as fleet
from tests.support.web.server import Server

EXAMPLES, SEED = int(os.environ.get("FUZZ_EXAMPLES", 5)), int(os.environ.get("FUZZ_SEED", 1))
CALLS_OUT = ("/api/v1/webhooks/{name}/test/", "/api/v1/webhooks/{name}/retry/")
INVENTORY = {
    "cpu": {"count": 64, "architecture": "x86_64"},
    "memory": {"physical_mb": 262144},
    "disks": [{"name": "/dev/sda", "size": 2**40}],
    "interfaces": [{"name": "eth0", "mac_address": "52:54:00:aa:bb:cc"}],
}
# Edits rename things, and deletions remove them, so those come last.
ORDER = ("get", "post", "patch", "delete")


def seeded_fleet(user):
    """What exists in each collection, and for each field that refers to something."""
    ids = fleet.world(user)
    # The shared rows hold only what placement reads. Ironyard itself stores hardware in its whole form.
    whole = normal_hardware({"inventory": INVENTORY})
    Host.objects.filter(hardware__has_key="cpu").update(hardware=whole)
    endpoints.create_webhook(SYSTEM, {"name": "hook", "url": "http://127.0.0.1:1/"})
    keys = {"sites": fleet.SITE, "ironics": fleet.IRONIC, "images": fleet.IMAGE, "clusters": fleet.CLUSTER}
    keys |= {"discovery-rules": fleet.RULE, "management-clusters": fleet.MANAGEMENT, "users": fleet.USER}
    keys |= {"hosts": ids["host"], "ignored-machines": ids["ignored"], "operations": ids["waiting"]}
    keys |= {"batches": ids["batch"], "restores": ids["restore"], "tokens": ids["token"], "webhooks": "hook"}
    keys["saved-views"] = str(SavedView.objects.create(user=user_accounts.ensure_administrator(), name="mine").pk)
    keys |= {"netbox-sources": fleet.SOURCE, "netbox-syncs": ids["sync"]}
    keys["erasures"] = ids["erasure"]
    keys["rollouts"] = ids["rollout"]
    keys["networks"] = fleet.NETWORK
    keys["profiles"] = fleet.PROFILE
    keys["allocations"] = fleet.ALLOCATION
    keys["bare-metal-hosts"] = ids["resource"]
    keys["former-hosts"] = str(FormerHost.objects.create(name="former", site=Site.objects.get(name=fleet.SITE)).pk)
    references = {"site": fleet.SITE, "sites": [fleet.SITE], "image": fleet.IMAGE, "user": fleet.USER}
    references |= {"host": ids["serving"], "hosts": [ids["host"]], "ironic": fleet.IRONIC, "target": fleet.STANDBY}
    references["profile"] = fleet.PROFILE
    references |= {"source": fleet.SOURCE, "filter": "site=a"}
    return keys, references | {"cluster": fleet.CLUSTER, "url": fleet.URL, "checksum": "a" * 64}


def aim(case, keys, references):
    """Random names would all be turned away at the door."""
    collection = case.path.split("/")[3]
    for name in case.path_parameters or {}:
        assert collection in keys, f"Give seeded_fleet() a row of {collection}."
        case.path_parameters[name] = keys[collection]
    if case.path.endswith("/lookup/"):
        case.query = {"serial": fleet.SERIAL}
    if isinstance(case.body, dict):
        for part in (case.body, case.body.get("params")):
            if isinstance(part, dict):
                part.update({name: references[name] for name in part if name in references})


def cases_of(operation, mode):
    cases = []

    @seed(SEED)
    @settings(
        max_examples=EXAMPLES, database=None, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    @given(operation.as_strategy(generation_mode=mode))
    def gather(case):
        cases.append(case)

    gather()
    return cases


@pytest.mark.extended
def test_no_request_gets_a_500_or_an_answer_that_the_schema_does_not_describe(subprocesses, transactional_db, tmp_path):
    # Only this test pays for these imports.
    import schemathesis
    from schemathesis.checks import not_a_server_error
    from schemathesis.core.control import SkipTest
    from schemathesis.errors import FailureGroup
    from schemathesis.specs.openapi import checks as openapi

    checks = [
        not_a_server_error,
        openapi.status_code_conformance,
        openapi.content_type_conformance,
        openapi.response_schema_conformance,
    ]
    keys, references = seeded_fleet(user_accounts.ensure_administrator())
    faults, succeeded, counter = {}, set(), count(1)
    with Server(tmp_path / "log") as server, requests.Session() as session:
        session.trust_env, headers = False, {"Authorization": f"Bearer {user_accounts.installation_token(None)}"}
        schema = schemathesis.openapi.from_dict(session.get(f"{server.url}/api/v1/schema/", headers=headers).json())
        schema.config.generation.update(with_security_parameters=False)
        operations = [found.ok() for found in schema.get_all_operations() if found.ok().path not in CALLS_OUT]

        def send(case):
            response = case.call(base_url=server.url, session=session, headers=headers, allow_redirects=False)
            if response.status_code < 300:
                succeeded.add(case.operation.label)
            try:
                case.validate_response(response, checks=checks)
                # The schema's `default` would cover any status, and is meant for the server's own troubles.
                assert str(response.status_code) in case.operation.definition.raw["responses"], "Undocumented status"
            except (FailureGroup, AssertionError) as failure:
                said = "\n".join(map(str, getattr(failure, "exceptions", [failure])))[:600]
                sent = f"{response.request.url[:300]} {response.request.body!r:.300}"
                faults.setdefault((case.operation.label, response.status_code), f"{said}\n{sent}")

        for operation in sorted(operations, key=lambda operation: ORDER.index(operation.method.lower())):
            cases = cases_of(operation, schemathesis.GenerationMode.POSITIVE)
            with suppress(Unsatisfiable, SkipTest):
                cases += cases_of(operation, schemathesis.GenerationMode.NEGATIVE)
            for place, case in enumerate(cases):
                if place == 0 or next(counter) % 3:
                    aim(case, keys, references)
                send(case)

        assert not faults, "\n\n".join(f"{label} gave {status}: {said}" for (label, status), said in faults.items())

    # A search that is only ever refused proves little.
    assert not {each.label for each in operations if each.method.lower() == "get"} - succeeded
    assert len(succeeded) > 0.7 * len(operations)
