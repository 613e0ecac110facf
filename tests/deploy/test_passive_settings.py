"""The settings that the runbook gives for `passive` fencing, held against the timers of the real Ironic."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("subprocesses")
RUNBOOK = Path(__file__).parents[2] / "docs" / "failover.md"
LIST_TIMERS = """
import inspect, sys
import ironic.command
from futurist import periodics
from ironic.common import service
service.prepare_service("ironic", sys.argv)
from ironic.conductor.manager import ConductorManager
from ironic.conf import CONF
from ironic.drivers.modules.ipxe import iPXEBoot
assert not CONF.conductor.force_power_state_during_sync
for owner in (ConductorManager, iPXEBoot):
    for name, task in inspect.getmembers(owner, periodics.is_periodic):
        if len(periodics.PeriodicWorker([(task, (), {})])):  # It drops a task that is turned off.
            print(name)
"""
# These change only Ironic's records and files, or read BMCs.
HARMLESS = {
    "_check_orphan_allocations",
    "_clean_up_caches",
    "_power_failure_recovery",
    "_sync_power_states",
    "cleanup_stale_conductors",
    "manage_node_history",
}
# It fails the work that a dead conductor had begun, and `passive` makes no promise about work under way.
ENDS_WORK = {"_check_orphan_nodes"}


def test_rule_2_the_passive_settings_stop_every_timer_that_acts_on_a_machine(tmp_path):
    (passive,) = re.findall(r"```ini\n(.*?)```", RUNBOOK.read_text().partition("**`passive`**")[2], re.DOTALL)[:1]
    # The one timer that ironic-image starts, and a stock Ironic does not.
    (tmp_path / "site.conf").write_text("[pxe]\nboot_retry_timeout = 1200\n")
    (tmp_path / "passive.conf").write_text(passive)
    files = [f"--config-file={tmp_path / name}" for name in ("site.conf", "passive.conf")]

    listed = subprocess.run([sys.executable, "-c", LIST_TIMERS, *files], capture_output=True, text=True, check=False)

    assert listed.returncode == 0, listed.stderr
    assert set(listed.stdout.split()) == HARMLESS | ENDS_WORK
