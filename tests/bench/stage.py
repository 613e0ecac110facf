"""A lab, and `ironyard up` beside it as a user runs it."""

import os
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from django.db import connection

from deploy.lab.client import Lab
from deploy.lab.plan import IronicPlan
from deploy.startup import set_up_django
from tests.bench.api import Api
from tests.bench.display import doing
from tests.support.installation import Installation
from tests.support.waiting import wait_for

# Ironic's own rounds over its nodes would take the cores from whichever side they happened to meet.
QUIET = {"conductor": {"sync_power_state_interval": 0}}
OPEN_TRANSACTIONS = """
    SELECT 1 FROM pg_stat_activity
    WHERE xact_start IS NOT NULL AND backend_type = 'client backend' AND pid != pg_backend_pid()
"""


def quiet_ironic(name, site, **options):
    return IronicPlan(name, site, options=QUIET | options)


@dataclass
class Stage:
    lab: Lab
    installation: Installation
    api: Api

    def register(self, name, **fields):
        real = self.lab.ironics[name]
        if real.site not in [site["name"] for site in self.api.all("sites/")]:
            self.api.call("POST", "sites/", {"name": real.site})
        known = {"name": name, "site": real.site, "url": real.url, "driver_info": real.driver_info}
        self.api.call("POST", "ironics/", known | fields)

    def wait_until_up(self):
        def all_up():
            return all(each["status"] == "up" and not each["stale"] for each in self.api.all("ironics/"))

        wait_for(all_up, "every Ironic to be up", 300)

    @contextmanager
    def worker_suspended(self):
        """So that the observer's listings take no CPU from a baseline, nor from the Ironics that answer it."""
        worker = psutil.Process(self.installation.pid_of("worker"))
        wait_for(lambda: self._cpu_per_cent() < 25, "a quiet moment", 300)
        worker.suspend()
        try:
            yield
        finally:
            worker.resume()
        self.wait_until_up()

    @contextmanager
    def unobserved(self):
        """With the worker suspended, at a moment when it holds no lock."""
        for _ in range(100):
            with self.worker_suspended():
                with connection.cursor() as cursor:
                    cursor.execute(OPEN_TRANSACTIONS)
                    holds_none = not cursor.fetchall()
                if holds_none:
                    yield
                    return
        raise TimeoutError("The worker always has a transaction open.")

    def share_database(self):
        """Sets up Django in this process, on the installation's database. Models can be imported only afterwards."""
        for name in [name for name in os.environ if name.startswith("IRONYARD_")]:
            del os.environ[name]
        os.environ["IRONYARD_DATA_DIR"] = str(self.installation.directory)
        set_up_django()

    @staticmethod
    def _cpu_per_cent():
        return psutil.cpu_percent(0.3)


@contextmanager
def staged(plan):
    with tempfile.TemporaryDirectory(prefix="ironyard-bench-") as directory:
        with doing(f"Starting {len(plan.ironics)} Ironics"):
            lab = Lab.start(Path(directory, "lab"), plan)
        with lab, Installation(Path(directory, "data")) as installation, Api(installation) as api:
            yield Stage(lab, installation, api)
