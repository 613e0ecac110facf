"""Running machines that Ironyard and a script each move between two Ironics of their own."""

from inventory.models import Host, Operation, Tombstone
from inventory.policy.moves.bulk_switch import SWITCHED_BY
from inventory.policy.moves.warm_copies import current_copies
from tests.bench import cloning
from tests.bench.baselines import moving
from tests.bench.baselines.ironic import PlainIronic, in_threads
from tests.bench.display import doing
from tests.bench.machines import add_host
from tests.bench.meter import Meter, accounts
from tests.bench.moving_stage import MOVES_AT_ONCE, SIDES, SITE
from tests.bench.results import Result
from tests.support.waiting import wait_for

WARMING_HOSTS = 4
PATIENCE_SECONDS = 1200


def wait_patiently(condition, what):
    """It soon asks only once a second, so that its questions take little CPU from the work."""
    return wait_for(condition, what, PATIENCE_SECONDS, longest_pause=1)


class MovingFleet:
    """Both sides' nodes are in their Ironic numbered `source`. Neither writes to a BMC, so they share the machines."""

    def __init__(self, stage, count, proxy=None):
        self.stage, self.api, self.lab = stage, stage.api, stage.lab
        self.source, self.target = 1, 2
        self.machines = list(self.lab.machines.values())
        self.api.call("POST", "sites/", {"name": SITE})
        self.use_proxy(proxy)
        with doing("Adopting a running machine"):
            for number in (1, 2):
                stage.register(f"ours-{number}", max_operations=MOVES_AT_ONCE)
            for machine in self.machines:
                machine.install()
            self.hosts = [add_host(self.api, self.machines[0], running=True)]
            self.records = [self._record_of(self.machines[0])]
            stage.wait_until_up()
            self.api.finish(self.api.ask("adopt", {"ironic": "ours-1"}, host=self.hosts[0]))
            moving.adopt(self.plain[1], self.records[0])
        self.grow_to(count)
        self.warm_up()

    def use_proxy(self, proxy):
        """Both sides reach their Ironics through it, or with None directly."""
        self.plain = {number: PlainIronic(self.real("script", number).url, proxy) for number in (1, 2)}
        self.api.call("PATCH", f"sites/{SITE}/", {"proxy": proxy or ""})
        wait_patiently(lambda: not any(each["former_urls"] for each in self.api.all("ironics/")), "the new way")
        self.stage.wait_until_up()

    def real(self, side, number):
        return self.lab.ironics[f"{side}-{number}"]

    def _record_of(self, machine):
        return moving.running_node(machine, self.real("script", 1).driver_info)

    def grow_to(self, count):
        pattern, machines = self.machines[0], self.machines[len(self.hosts) : count]
        with doing(f"Loading {count:,} hosts"):
            records = list(map(self._record_of, machines))
            uuids = {machine: record["node"]["uuid"] for machine, record in zip(machines, records, strict=True)}
            cloning.clone_script_node(self.real("script", self.source), pattern, self.records[0]["node"]["uuid"], uuids)
            self.records += records
            self.hosts += cloning.clone_host(self.stage, pattern, machines)

    def warm_up(self):
        """An Ironic loads much of its code at first use, so each side moves a few hosts there and back."""
        with doing("Warming the Ironics up"):
            for source, target in ((self.source, self.target), (self.target, self.source)):
                batch = self.api.ask_batch("migrate", self.hosts[:WARMING_HOSTS], {"target": f"ours-{target}"})
                self._migrate_records(self.records[:WARMING_HOSTS], source, target)
                self.api.finish(batch)

    def _migrate_records(self, records, source, target):
        def migrate(record):
            moving.migrate(self.plain[source], self.plain[target], record["node"]["uuid"])

        in_threads(migrate, records, MOVES_AT_ONCE)

    def migrate(self, ours, script):
        with self.stage.worker_suspended(), script.round():
            self._migrate_records(self.records, self.source, self.target)
        with ours.round():
            params = {"target": f"ours-{self.target}"}
            self.api.finish(self.api.ask_batch("migrate", self.hosts, params, concurrency=MOVES_AT_ONCE))
        self._change_sides()

    def fail_over(self, ours, script):
        with self.stage.worker_suspended(), script.round():
            in_threads(lambda record: moving.adopt(self.plain[self.target], record), self.records, MOVES_AT_ONCE)
        failover = self.failover_at_its_fence()
        with ours.round():
            self.confirm(failover)
            self.api.finish(failover)
        self._change_sides()
        self._bring_back_empty()

    def keep_warm_copies(self):
        """Until the next failover."""
        self.api.call(
            "PATCH", f"ironics/ours-{self.source}/", {"standby": f"ours-{self.target}", "standby_mode": "warm"}
        )
        with doing(f"Waiting for {len(self.hosts):,} current copies"):
            wait_patiently(lambda: current_copies().count() == len(self.hosts), "a current copy of each host")

    def switched_in_bulk(self):
        return Operation.objects.filter(plan__has_key=SWITCHED_BY, state="succeeded").count()

    def wait_until_moved(self, count):
        moved = Host.objects.filter(ironic__name=f"ours-{self.target}", operation=None)
        wait_patiently(lambda: moved.count() >= count, f"{count} hosts to have moved")

    def failover_at_its_fence(self):
        name = f"ours-{self.source}"
        self.lab.ironics[name].kill()
        wait_patiently(lambda: self.api.get(f"ironics/{name}/")["stale"], "the outage to be noticed")
        failover = self.api.ask("failover", {"target": f"ours-{self.target}"}, ironic=name)
        self.api.finish(failover, "waiting")
        return failover

    def confirm(self, failover):
        self.api.call("POST", f"operations/{failover['id']}/confirm/")

    def _change_sides(self):
        self.source, self.target = self.target, self.source
        for side in SIDES:
            fields = "uuid,provision_state,maintenance,driver_info"
            nodes = PlainIronic(self.real(side, self.source).url).all("nodes", fields=fields)
            found = [
                (node["provision_state"], node["maintenance"], "redfish_password" in node["driver_info"])
                for node in nodes
            ]
            assert found == [("active", False, True)] * len(self.hosts), side

    def _bring_back_empty(self):
        """The script's Ironic is restarted too, so that neither side's next target has sessions at the BMCs."""
        delays = self.lab.delays()
        self.lab.set_delays(0, 0)
        self.api.call("PATCH", f"ironics/ours-{self.target}/", {"standby": None, "standby_mode": "cold"})
        with doing("Restarting the Ironics that were left"):
            in_threads(lambda side: self.real(side, self.target).wipe(), SIDES, len(SIDES))
            self.stage.wait_until_up()
            wait_patiently(lambda: not Tombstone.objects.filter(cleared_at=None).exists(), "the tombstones to go")
        self.warm_up()
        self.lab.set_delays(delays.link_ms, delays.bmc_ms)

    def compare(self, work, take_turns, rounds, at_most):
        """`take_turns` is given Ironyard's meter and the script's, and moves every host once on each side."""
        ours, script, began = Meter(self.stage), Meter(self.stage), self.lab.mark()
        with doing(work, rounds) as advance:
            for _ in range(rounds):
                take_turns(ours, script)
                advance()
        untouched = {"no BMC write": not self.lab.log(since=began)}
        remark = accounts(ours, script, len(self.hosts))
        return Result(work, ours.seconds, script.seconds, "s", at_most=at_most, conditions=untouched, remark=remark)
