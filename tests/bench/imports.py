"""`ironyard import` against `ironyard validate` of the same file, and a reboot while an import runs."""

import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import psutil

from deploy.lab.plan import LabPlan, MachinePlan
from tests.bench.contention import reboots, reboots_for_a_while
from tests.bench.display import doing
from tests.bench.machines import add_host
from tests.bench.meter import Meter
from tests.bench.results import Result
from tests.bench.stage import quiet_ironic, staged
from tests.support.installation import IRONYARD, user_environment
from tests.support.waiting import wait_for

HOSTS_A_RACK = 40
REBOOTED = 4
VALIDATIONS = 3


def _write_file(stage, site, numbers):
    """Nothing contacts these BMCs, since an import only makes records."""
    stage.api.call("POST", "sites/", {"name": site})
    systems = next(iter(stage.lab.machines.values())).bmc_address.rpartition("/")[0]
    rows = (f"h{n},r{n // HOSTS_A_RACK},{systems}/{n},root,secret-{n},0200{n:08x}\n" for n in numbers)
    file = stage.installation.directory.with_name(f"{site}.csv")
    file.write_text("name,failure_domain,bmc_address,bmc_username,bmc_password,boot_mac\n" + "".join(rows))
    return file


def _last_line(*arguments):
    command = [sys.executable, *IRONYARD, *map(str, arguments)]
    ended = subprocess.run(command, env=user_environment(), capture_output=True, text=True, timeout=900)
    assert ended.returncode == 0, ended.stderr or ended.stdout[-1000:]
    return next(line for line in reversed(ended.stdout.splitlines()) if "--enroll" not in line)


class _Rounds:
    def __init__(self, hosts):
        self.hosts = hosts
        self.imported, self.validated, self.idle, self.meanwhile, self.accounts = [], [], [], [], []
        self.all_created = self.all_read = True

    def run(self, stage):
        api = stage.api
        stage.register("a")
        running = [add_host(api, machine, running=True) for machine in stage.lab.machines.values()]
        for machine in stage.lab.machines.values():
            machine.install()
        stage.wait_until_up()
        api.finish(api.ask_batch("adopt", running))
        first = _write_file(stage, "first", range(self.hosts))
        second = _write_file(stage, "second", range(self.hosts, 2 * self.hosts))
        self.idle += reboots_for_a_while(api, cycle(running))

        for _ in range(VALIDATIONS):
            began = time.monotonic()
            self.all_read &= f"{self.hosts} hosts, 0 errors" in _last_line("validate", first)
            self.validated.append(time.monotonic() - began)
        meter = Meter(stage)
        with api.not_listening():
            with meter.round():
                self._import(stage, first)
            worker = psutil.Process(stage.installation.pid_of("worker"))
            api.get("events/", limit=1)
            wait_for(lambda: worker.cpu_percent(1) < 20, "the worker to pass the import's events", 120)
        self.imported.append(meter.seconds)
        self.accounts.append(f"  Import: {meter.account(self.hosts)}")

        with ThreadPoolExecutor(1) as pool:
            importing = pool.submit(self._import, stage, second)
            self.meanwhile += reboots(api, cycle(running), importing.done)
            importing.result()

    def _import(self, stage, file):
        counts = _last_line("import", file, "--site", file.stem, "--data-dir", stage.installation.directory)
        self.all_created &= counts.startswith(f"{self.hosts:,} created")


def imports(size):
    """Each round has an installation of its own, so that the timed import always finds an almost empty fleet."""
    machines = [MachinePlan(f"m{number}", "ams", "r1") for number in range(REBOOTED)]
    rounds, work = _Rounds(size.imported), f"Import {size.imported:,} hosts"
    for _ in range(size.rounds):
        with staged(LabPlan([quiet_ironic("a", "ams")], machines)) as stage, doing(work):
            rounds.run(stage)
    yield Result(
        f"{work}, against validate",
        statistics.median(rounds.imported),
        statistics.median(rounds.validated),
        "s",
        at_most=5,
        conditions={"every row read": rounds.all_read, "every host created": rounds.all_created},
        remark="\n".join(rounds.accounts),
    )
    yield Result(
        f"A reboot during an import of {size.imported:,}",
        statistics.median(rounds.meanwhile),
        statistics.median(rounds.idle),
        "ms",
        at_most=2,
        remark=f"  {len(rounds.meanwhile)} reboots, the slowest {max(rounds.meanwhile):,.0f} ms",
    )
