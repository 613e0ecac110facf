"""The length of a workflow's history, for a short and a long wait, and for a small and a large drain."""

import asyncio
import time

from temporalio.client import Client

from deploy.lab.plan import LabPlan, MachinePlan
from tests.bench.display import doing
from tests.bench.machines import add_host
from tests.bench.results import Result
from tests.bench.stage import quiet_ironic, staged

FEW, MANY = 2, 20


def _events(stage, operation):
    async def count():
        handle = (await Client.connect(stage.installation.temporal)).get_workflow_handle(operation["id"])
        await handle.result()
        return (await handle.describe()).history_length

    stage.api.finish(operation)
    return asyncio.run(count())


def _after_waiting(stage, host, machine, seconds):
    machine.hold("erase")
    cleaning = stage.api.ask("clean", host=host)
    machine.wait_until_held()
    time.sleep(seconds)
    machine.release()
    return _events(stage, cleaning)


def histories(size):
    plan = LabPlan(
        [quiet_ironic(name, "ams") for name in "ab"], [MachinePlan(f"m{n}", "ams", "r1") for n in range(MANY)]
    )
    with staged(plan) as stage, doing("Histories"):
        api, machines = stage.api, list(stage.lab.machines.values())
        for name in stage.lab.ironics:
            stage.register(name)
        hosts = [add_host(api, machine) for machine in machines]
        for ironic, its_hosts in (("a", hosts[:FEW]), ("b", hosts[FEW:])):
            api.finish(api.ask_batch("enroll", its_hosts, {"ironic": ironic}))
        short, long = (_after_waiting(stage, hosts[0], machines[0], wait) for wait in (0, size.long_wait_seconds))
        yield Result(f"History of a wait of {size.long_wait_seconds} s against none", long, short, "events", at_most=1)
        few, many = (
            _events(stage, api.ask("drain", {"target": target}, ironic=source)) for source, target in ("ab", "ba")
        )
        yield Result(f"History of a drain of {MANY} hosts against {FEW}", many, few, "events", at_most=1)
