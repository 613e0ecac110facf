import threading
from uuid import uuid4

from deploy.lab.client import Lab
from deploy.lab.demo import Api, Progress, start_rollout
from deploy.lab.demo_fleet import demo_hosts, demo_networks
from deploy.lab.manifest import Manifest
from deploy.lab.plan import LabPlan, demo_plan
from inventory.models import Rollout
from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import create_host
from inventory.services.networks.network_records import create_network
from tests.support.builders import fleet
from tests.support.web.clients import client_for


class LocalApi(Api):
    """This client calls the API in the test's own process."""

    def __init__(self):
        super().__init__("", "", threading.Event())
        self.client = client_for("demo", "admin")

    def call(self, method, path, body=None, key=None):
        options = {} if body is None else {"data": body, "format": "json"}
        reply = getattr(self.client, method.lower())(f"/api/v1/{path}", **options)
        assert reply.status_code < 300, reply.content
        return reply.json()


def test_the_demo_starts_one_rollout_away_from_the_tours_site_and_leaves_a_visitors_host_out(db, tmp_path):
    Manifest.prepare(tmp_path, LabPlan([], demo_plan().machines))
    hosts = [host for host in demo_hosts(Lab(tmp_path)) if host.for_rollout]
    api, progress = LocalApi(), Progress(tmp_path / "demo.json")
    running = {"state": "provisioned", "power": "on", "ironic": fleet.make_ironic("fra-1", "fra")}
    create_network(SYSTEM, next(each for each in demo_networks(Lab(tmp_path)) if each["site"] == "fra"))
    for host in hosts:
        row = fleet.observe_host(create_host(SYSTEM, host.record), node_uuid=uuid4(), protected=host.protect, **running)
        progress.set(f"hosts/{host.name}", str(row.pk))
        progress.set(f"sent/{host.name}", len(host.operations))
    fleet.observe_host(row, labels={"role": "mine"})

    for _ in range(2):
        start_rollout(api, progress, hosts)

    rollout = Rollout.objects.get()
    assert rollout.approve == "canary"
    assert [wave.name for wave in rollout.waves.all()] == ["Canary", "fra/rack-1", "fra/rack-2", "fra/rack-3"]
    assert {each.subject_name for each in rollout.hosts.all()} == {host.name for host in hosts[:-1]}
