"""The rights that the manual asks for, held against the real Keystone and Ironic's default policy."""

import pytest
import yaml
from keystoneauth1 import session
from keystoneauth1.identity import v3

from deploy.doctor import ironics as doctor
from deploy.lab.loopback import direct_session
from deploy.lab.plan import IronicPlan
from inventory.models import Ironic
from inventory.policy.access import SYSTEM
from inventory.services.ironics import ironic_records
from tests.support.other_client import change
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended


def add_account(real, name, role, *, project=None):
    admin = v3.Password(
        real.keystone_url, username=real.username, password=real.password, user_domain_id="default", system_scope="all"
    )
    keystone = session.Session(admin, session=direct_session())

    def id_of(collection, name):
        return keystone.get(f"{real.keystone_url}/{collection}?name={name}").json()[collection][0]["id"]

    keystone.post(f"{real.keystone_url}/users", json={"user": {"name": name, "password": real.password}})
    if project:
        keystone.post(f"{real.keystone_url}/projects", json={"project": {"name": project, "domain_id": "default"}})
    scope = f"projects/{id_of('projects', project)}" if project else "system"
    keystone.put(f"{real.keystone_url}/{scope}/users/{id_of('users', name)}/roles/{id_of('roles', role)}")


def application_credentials(real, name, project):
    """Return a session of that user, and the address of their application credentials."""
    domains = {"user_domain_id": "default", "project_domain_id": "default"}
    user = v3.Password(real.keystone_url, username=name, password=real.password, project_name=project, **domains)
    keystone = session.Session(user, session=direct_session())
    return keystone, f"{real.keystone_url}/users/{keystone.get_user_id()}/application_credentials"


def entry_for(ironic, keystone_url, credential):
    auth = {f"application_credential_{key}": credential[key] for key in ("id", "secret")} | {"auth_url": keystone_url}
    entry = {"auth_type": "v3applicationcredential", "auth": auth, "baremetal_endpoint_override": ironic.url}
    return {"clouds_yaml": yaml.safe_dump({"clouds": {"openstack": entry}})}


def refusal_of(name, words):
    refusing = Ironic.objects.filter(name=name, status="degraded", access_problem="credentials_refused")
    return wait_for(refusing.filter(status_detail__contains=words).first, f"{name} to say: {words}")


def advice_on_rights():
    return [each.detail for each in doctor.check() if "default policy" in each.detail]


def test_an_admin_on_the_system_can_do_everything_and_lesser_accounts_are_told_what_they_lack(fleet):
    real = fleet.lab.add_ironic(IronicPlan("cloud", "ams", auth="keystone", real_keystone=True))
    add_account(real, "fleet", "admin")
    add_account(real, "robot", "service")
    add_account(real, "tenant", "admin", project="tenants")
    fleet.ironic("cloud", username="fleet")
    fleet.ironic("ams-2", accepts_hosts=False)
    assert advice_on_rights() == []

    running, free = hosts = [fleet.host(), fleet.host()]
    for kind in ("enroll", "inspect", "clean"):
        for operation in [fleet.request(kind, host) for host in hosts]:
            fleet.finish(operation)
    change(fleet, fleet.fresh(running), "cloud", owner="team-a")
    fleet.run("provision", running, image=fleet.image())
    for target in ("ams-2", "cloud"):
        for operation in [fleet.request("migrate", host, target=target) for host in hosts]:
            fleet.finish(operation)
        wait_for(lambda: len(fleet.nodes("cloud") + fleet.nodes("ams-2")) == 2, "the old nodes to go")
        assert len(fleet.nodes(target)) == 2
    assert [fleet.node(host)["provision_state"] for host in hosts] == ["active", "available"]
    assert fleet.node(running)["owner"] == "team-a"
    assert Ironic.objects.get(name="cloud").conductors.count() == 1
    fleet.run("power", running, action="reboot")
    fleet.edit(running, protected=False)
    fleet.run("deprovision", running)

    ironic_records.edit_ironic(SYSTEM, "cloud", {"username": "robot"})
    assert "is service on the system" in advice_on_rights()[0]
    assert "baremetal:node:disable_cleaning" in fleet.run("inspect", free, ends="failed").error_detail

    ironic_records.edit_ironic(SYSTEM, "cloud", {"username": "tenant", "keystone_project": "tenants"})
    assert "on the project tenants" in advice_on_rights()[0]
    refusing = wait_for(Ironic.objects.filter(name="cloud").exclude(status="up").first)
    assert (refusing.status, refusing.access_problem) == ("degraded", "credentials_refused"), refusing.status_detail
    assert "Clear its Keystone project" in refusing.status_detail

    keystone, credentials = application_credentials(real, "tenant", "tenants")
    credential = keystone.post(credentials, json={"application_credential": {"name": "ironyard"}}).json()
    credential = credential["application_credential"]
    ironic_records.edit_ironic(SYSTEM, "cloud", entry_for(real, real.keystone_url, credential))
    advice = next(each for each in doctor.check() if "default policy" in each.detail)
    assert "on the project tenants" in advice.detail
    assert "--user tenant admin` and sign in with that user's password" in advice.remedy

    # Ironic 2023.1 does not enforce scopes, so it takes the application credential.
    shared = {"keystone_authtoken": {"auth_url": real.keystone_url, "www_authenticate_uri": real.keystone_url}}
    old = fleet.lab.add_ironic(IronicPlan("old", "ams", auth="keystone", release="oldest", options=shared))
    fields = {"name": "old", "site": "ams", "poll_seconds": 1, "driver_info": old.driver_info}
    ironic_records.create_ironic(SYSTEM, fields | entry_for(old, real.keystone_url, credential))
    fleet.wait_for_status("old", "up")
    fleet.run("enroll", fleet.host(), ironic="old")

    ironic_records.edit_ironic(SYSTEM, "old", {"application_credential_secret": "wrong"})
    refusal_of("old", "refused our credentials")
    keystone.delete(f"{credentials}/{credential['id']}")
    ironic_records.edit_ironic(SYSTEM, "old", {"application_credential_secret": credential["secret"]})
    refusal_of("old", "no such application credential")
