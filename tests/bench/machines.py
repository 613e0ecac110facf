"""Provisioning hosts that have Redfish BMCs. The script has an Ironic and machines of its own."""

from contextlib import contextmanager

from deploy.lab.plan import LabPlan, MachinePlan
from tests.bench.baselines import provisioning
from tests.bench.baselines.ironic import in_threads
from tests.bench.display import doing
from tests.bench.meter import Meter, accounts
from tests.bench.results import Result
from tests.bench.stage import quiet_ironic, staged

# An Ironic's default limit in Ironyard.
DEPLOYMENTS_AT_ONCE = 20
USER_DATA = "#cloud-config\nssh_pwauth: false\n"


@contextmanager
def _stage(per_side):
    sides = ("ours", "script")
    ironics = [quiet_ironic(f"{side}-1", side) for side in sides]
    machines = [MachinePlan(f"{side}-{number:03}", side, "rack-1") for side in sides for number in range(per_side)]
    with staged(LabPlan(ironics, machines)) as stage:
        yield stage


def _machines(stage, side):
    return [machine for machine in stage.lab.machines.values() if machine.site == side]


def add_host(api, machine, **fields):
    known = ("name", "site", "bmc_address", "bmc_username", "bmc_password", "boot_mac")
    return api.call("POST", "hosts/", {key: getattr(machine, key) for key in known} | fields)["id"]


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
