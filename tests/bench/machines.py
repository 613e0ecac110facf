"""Moving and provisioning hosts that have Redfish BMCs. The scripts have Ironics and machines of their own."""

import uuid
from contextlib import contextmanager
from itertools import cycle, islice

from deploy.lab.plan import LabPlan, MachinePlan
from tests.bench.baselines import moving, provisioning
from tests.bench.baselines.ironic import PlainIronic, in_threads
from tests.bench.display import doing
from tests.bench.meter import Meter, accounts
from tests.bench.results import Result
from tests.bench.stage import quiet_ironic, staged
from tests.support.waiting import wait_for

MOVES_AT_ONCE = 8
# An Ironic's default limit in Ironyard.
DEPLOYMENTS_AT_ONCE = 20
USER_DATA = "#cloud-config\nssh_pwauth: false\n"


@contextmanager
def _stage(per_side):
    sides = ("ours", "script")
    ironics = [quiet_ironic(f"{side}-{number}", side) for side in sides for number in (1, 2)]
    machines = [MachinePlan(f"{side}-{number:03}", side, "rack-1") for side in sides for number in range(per_side)]
    with staged(LabPlan(ironics, machines)) as stage:
        yield stage


def _machines(stage, side):
    return [machine for machine in stage.lab.machines.values() if machine.site == side]


def add_host(api, machine, **fields):
    known = ("name", "site", "bmc_address", "bmc_username", "bmc_password", "boot_mac")
    return api.call("POST", "hosts/", {key: getattr(machine, key) for key in known} | fields)["id"]


def _running_node(machine, driver_info):
    """As the script would have read it."""
    node = dict.fromkeys(moving.NODE_FIELDS) | {
        "uuid": str(uuid.uuid4()),
        "name": machine.name,
        "driver": "redfish",
        "boot_interface": "redfish-virtual-media",
        "deploy_interface": "direct",
        "driver_info": driver_info | machine.driver_info,
        "properties": {"capabilities": "boot_mode:uefi"},
        "extra": {},
        "instance_info": {},
        "protected": True,
    }
    return {"node": node, "ports": [{"address": machine.boot_mac, "node_uuid": node["uuid"]}], "portgroups": []}


class _Moves:
    """Each side's hosts start in its first Ironic, and change sides with each round."""

    def __init__(self, stage, size):
        self.stage, self.size, self.api = stage, size, stage.api
        self.ways = cycle([(1, 2), (2, 1)])
        self.plain = {number: PlainIronic(stage.lab.ironics[f"script-{number}"].url) for number in (1, 2)}
        with doing(f"Adopting {2 * size.moved} running machines"):
            for machine in stage.lab.machines.values():
                machine.install()
            driver_info = stage.lab.ironics["script-1"].driver_info
            self.records = [_running_node(machine, driver_info) for machine in _machines(stage, "script")]
            in_threads(lambda record: moving.adopt(self.plain[1], record), self.records, MOVES_AT_ONCE)
            for number in (1, 2):
                stage.register(f"ours-{number}", max_operations=MOVES_AT_ONCE)
            self.hosts = [add_host(self.api, machine, running=True) for machine in _machines(stage, "ours")]
            stage.wait_until_up()
            self.api.finish(self.api.ask_batch("adopt", self.hosts, {"ironic": "ours-1"}))

    def compare(self, work, by_script, by_us):
        ours, script, began = Meter(self.stage), Meter(self.stage), self.stage.lab.mark()
        with doing(work, 2 * self.size.rounds) as advance:
            for source, target in islice(self.ways, self.size.rounds):
                with self.stage.worker_suspended():
                    by_script(script, source, target)
                advance()
                by_us(ours, source, target)
                advance()
                for side in ("ours", "script"):
                    nodes = PlainIronic(self.stage.lab.ironics[f"{side}-{target}"].url).all("nodes")
                    assert [(node["provision_state"], node["maintenance"]) for node in nodes] == [
                        ("active", False)
                    ] * self.size.moved
        untouched = {"no BMC write": not self.stage.lab.log(since=began)}
        remark = accounts(ours, script, self.size.moved)
        return Result(work, ours.seconds, script.seconds, "s", at_most=1.1, conditions=untouched, remark=remark)

    def migrate_by_script(self, meter, source, target):
        def migrate(record):
            moving.migrate(self.plain[source], self.plain[target], record["node"]["uuid"])

        with meter.round():
            in_threads(migrate, self.records, MOVES_AT_ONCE)

    def migrate(self, meter, _, target):
        with meter.round():
            params = {"target": f"ours-{target}"}
            self.api.finish(self.api.ask_batch("migrate", self.hosts, params, concurrency=MOVES_AT_ONCE))

    def fail_over_by_script(self, meter, source, target):
        with meter.round():
            in_threads(lambda record: moving.adopt(self.plain[target], record), self.records, MOVES_AT_ONCE)
        with self.stage.lab.ironics[f"script-{source}"].database() as database:
            database.execute("DELETE FROM ports")
            database.execute("DELETE FROM nodes")

    def fail_over(self, meter, source, target):
        dead, name = self.stage.lab.ironics[f"ours-{source}"], f"ours-{source}"
        dead.kill()
        wait_for(lambda: self.api.get(f"ironics/{name}/")["stale"], "the outage to be noticed")
        failover = self.api.ask("failover", {"target": f"ours-{target}"}, ironic=name)
        self.api.finish(failover, "waiting")
        with meter.round():
            self.api.call("POST", f"operations/{failover['id']}/confirm/")
            self.api.finish(failover)
        dead.start()
        self.stage.wait_until_up()
        wait_for(lambda: not PlainIronic(dead.url).get("nodes", limit=1)["nodes"], "the stale copies to go", 300)
        # The script's next target has been running all along, with its caches warm. So must ours have.
        for stop in (source, target):
            self.api.finish(self.api.ask_batch("migrate", self.hosts[:MOVES_AT_ONCE], {"target": f"ours-{stop}"}))


def moves(size):
    with _stage(size.moved) as stage:
        both = _Moves(stage, size)
        yield both.compare(f"Migrate {size.moved} running hosts", both.migrate_by_script, both.migrate)
        yield both.compare(f"Fail over {size.moved} hosts", both.fail_over_by_script, both.fail_over)


def deployments(size):
    work = f"Enroll to provisioned, {size.provisioned} hosts"
    with _stage(size.provisioned * size.rounds) as stage:
        api, image, theirs = stage.api, stage.lab.images["debian-12"], stage.lab.ironics["script-1"]
        stage.register("ours-1")
        api.call(
            "POST", "images/", {"name": "debian", "url": image.url, "checksum": image.checksum, "format": image.format}
        )
        stage.wait_until_up()
        baremetal, ours, script = provisioning.connect(theirs.url), Meter(stage), Meter(stage)

        def by_script(machine):
            provisioning.provision(baremetal, machine, theirs.driver_info, image, USER_DATA)

        def by_us(machine):
            host = add_host(api, machine)
            for kind, params in (
                ("enroll", {}),
                ("clean", {}),
                ("provision", {"image": "debian", "user_data": USER_DATA}),
            ):
                api.finish(api.ask(kind, params, host=host))

        with doing(work, 2 * size.rounds) as advance:
            for round_number in range(size.rounds):
                with stage.worker_suspended(), script.round():
                    in_threads(by_script, _machines(stage, "script")[round_number :: size.rounds], DEPLOYMENTS_AT_ONCE)
                advance()
                with ours.round():
                    in_threads(by_us, _machines(stage, "ours")[round_number :: size.rounds], DEPLOYMENTS_AT_ONCE)
                advance()
        written = sorted(entry.machine for entry in stage.lab.log(kind="image_write"))
        once = {"each image written once": written == sorted(stage.lab.machines)}
        remark = accounts(ours, script, size.provisioned)
        yield Result(work, ours.seconds, script.seconds, "s", at_most=1.2, conditions=once, remark=remark)
