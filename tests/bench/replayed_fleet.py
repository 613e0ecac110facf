"""A fleet of more Ironics than fit on one machine: every tenth is real, and the rest replay the first."""

from contextlib import nullcontext

from django.utils import timezone

from inventory.base.connections import borrowed_connection
from inventory.models import Drift, Host, HostArchive, Ironic
from tests.bench import bulk, host_rows, pages, twin
from tests.bench.baselines.ironic import in_threads
from tests.bench.display import doing
from tests.bench.site_names import site_name
from workflows.observer.schedule import WHOLE_READINGS_AT_ONCE
from workflows.observer.sweep import Sweeper


class ReplayedFleet:
    """The worker must be suspended for as long as this is loaded or swept."""

    def __init__(self, stage, size, replay_url):
        self.stage, self.size, self.api = stage, size, stage.api
        self._replay_url = replay_url
        self.first = self._add_ironic(0)
        real = stage.lab.ironics[self.first.name]
        self._pattern = bulk.pattern_rows(real)
        hosts = host_rows.add_hosts(self.first, range(size.hosts_an_ironic))
        bulk.add_nodes(real, self._pattern, hosts)
        host_rows.add_empty_readings(hosts)
        pages.prepare_site(hosts)
        # The first sweep stores each node's snapshot.
        with doing(f"Loading {len(hosts):,} hosts"):
            self.sweep(self.new_sweepers())
        self._settle(1)

    def grow_to(self, ironics):
        sites, added = range(Ironic.objects.count(), ironics), []
        with doing(f"Loading {ironics * self.size.hosts_an_ironic:,} hosts", len(sites) + 1) as advance:
            for site in sites:
                added.append(ironic := self._add_ironic(site))
                host_rows.copy_hosts(self.first, ironic)
                if real := self.stage.lab.ironics.get(ironic.name):
                    bulk.add_nodes(real, self._pattern, ironic.hosts.select_related("ironic").order_by("name"))
                advance()
            host_rows.copy_snapshots(self.first, added)
            self._settle(ironics)

    def new_sweepers(self):
        """Return a sweeper for each Ironic. Its first sweep reads whole records."""
        return {ironic: Sweeper() for ironic in Ironic.objects.select_related("site").order_by("pk")}

    def sweep(self, sweepers):
        began = timezone.now()
        sweep_one = borrowed_connection()(lambda ironic: sweepers[ironic].sweep(ironic))
        in_threads(sweep_one, sweepers, WHOLE_READINGS_AT_ONCE)
        failed = list(Ironic.objects.exclude(status="up", last_seen__gt=began).values_list("name", "status_detail"))
        assert not failed and not Drift.objects.exists(), (failed, Drift.objects.values("detail")[:3])

    def unobserved(self):
        return nullcontext()

    def _add_ironic(self, site):
        real = self.stage.lab.ironics.get(f"{site_name(site)}-1")
        return host_rows.add_ironic(site, real.url if real else self._replay_url(site))

    def _settle(self, ironics):
        twin.count_hosts()
        bulk.settle_database()
        self.hosts = Host.objects.count()
        assert self.hosts == ironics * self.size.hosts_an_ironic == HostArchive.objects.count()
