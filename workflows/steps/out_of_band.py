"""The step that reads a machine's hardware from its BMC. Ironic is not asked, so the node keeps its state."""

from inventory.base.errors import OperationFailed
from inventory.machine.hardware import normal_hardware
from inventory.policy.address_spaces import bmc_call_refusal
from inventory.services.hosts.bmc_credentials import password_in_doubt
from inventory.services.hosts.out_of_band import store_bmc_hardware
from inventory.services.operations import progress
from workflows.bmc.errors import BmcError, NoLink
from workflows.bmc.hardware import HardwareReader
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun


@runs_step("read_bmc_hardware")
def read_bmc_hardware(run: StepRun) -> str:
    if refused := bmc_call_refusal(run.host):
        raise OperationFailed(refused.detail, code=refused.code)
    if password_in_doubt(run.host):
        raise Pending("A change of the BMC's password has yet to be settled.", seconds=run.timings.bmc_retry)
    try:
        with HardwareReader(run.host) as reader:
            report, is_on = reader.read()
    except NoLink as error:
        raise Pending(str(error), seconds=run.timings.bmc_retry) from None
    except BmcError as error:
        raise OperationFailed(f"{error} Nothing was stored. Retry when that is fixed.", code=error.code) from None
    read = normal_hardware(report)
    read["nics"] = [nic for nic in read["nics"] if nic["mac"]]
    progress.update_host(run.id, run.name, lambda host: store_bmc_hardware(host, read, is_on=is_on))
    found = {
        "CPU threads": read["cpu"]["count"],
        "Memory in MiB": read["memory_mb"],
        "Drives": ", ".join(disk["serial"] or disk["name"] or "one with no name" for disk in read["disks"]),
        "NICs": ", ".join(nic["mac"] for nic in read["nics"]),
    }
    lines = [f"{part}: {value or 'not reported'}." for part, value in found.items()]
    return "\n".join(lines + ([] if is_on else ["The machine is not on, so this was compared with nothing."]))
