"""The large fleet: a site and an Ironic for each tenth of it. This process shares the installation's database."""

from inventory.base.connections import borrowed_connection
from inventory.models import Drift, Host, HostArchive, Ironic
from tests.bench import bulk, host_rows
from tests.bench.baselines.ironic import PlainIronic, in_threads
from tests.bench.display import doing
from workflows.observer.sweep import Sweeper


class Fleet:
    def __init__(self, stage, size):
        self.stage, self.size, self.api = stage, size, stage.api
        self.ironics = list(stage.lab.ironics.values())
        self.plain = [PlainIronic(real.url) for real in self.ironics]
        self.hosts = 0
        for real in self.ironics:
            stage.register(real.name, driver_info={})
        stage.wait_until_up()
        with self.unobserved():
            self._pattern = bulk.pattern_rows(self.ironics[0])

    def grow_to(self, hosts):
        numbers = range(self.hosts // len(self.ironics), hosts // len(self.ironics))
        with self.unobserved(), doing(f"Loading {hosts:,} hosts", len(self.ironics) + 1) as advance:
            for real in self.ironics:
                added = host_rows.add_hosts(Ironic.objects.select_related("site").get(name=real.name), numbers)
                bulk.add_nodes(real, self._pattern, added)
                advance()
            # The first sweep stores each node's snapshot.
            self.sweep({ironic: Sweeper() for ironic in Ironic.objects.select_related("site")})
            bulk.settle_database()
        self.hosts = Host.objects.count()
        assert self.hosts == hosts == HostArchive.objects.count() and not Drift.objects.exists()

    def sweep(self, sweepers):
        in_threads(borrowed_connection()(lambda ironic: sweepers[ironic].sweep(ironic)), sweepers, len(sweepers))

    def ask_all(self, question):
        return in_threads(question, self.plain, len(self.plain))

    def running(self, **where):
        """Their ids, dealt out over the Ironics as a batch across sites would be."""
        return [
            str(pk)
            for pk in Host.objects.filter(state="provisioned", **where).order_by("pk").values_list("pk", flat=True)
        ]

    def unobserved(self):
        return self.stage.unobserved()
