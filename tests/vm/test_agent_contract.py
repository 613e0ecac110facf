"""The simulated agent against the real one. Each takes a machine from discovery to a deployment."""

from dataclasses import dataclass

import pytest

from tests.vm.agents import AgentReport, commands_sent, read_agent
from tests.vm.guests import eventually


@dataclass(frozen=True)
class Run:
    report: AgentReport
    commands: list


@pytest.fixture(scope="module")
def real(lab, real_agent, provisioned):
    return Run(real_agent, commands_sent(lab.ironics["vms-1"], provisioned.host["node_uuid"]))


@pytest.fixture(scope="module")
def simulated(api, lab):
    machine, ironic = lab.machines["simulated-1"], lab.ironics["simulated"]
    machine.boot_agent(ironic.name)
    host = api.enroll_discovered(eventually(lambda: api.discovered(machine), "the inbox"), machine)
    api.run("inspect", [host], method="agent")
    api.run("clean", [host])
    report = read_agent(ironic, host["node_uuid"])
    api.run("provision", [host], image="debian-12")
    return Run(report, commands_sent(ironic, host["node_uuid"]))


def differences(real, simulated, path=""):
    """Compare keys and types. A null stands for any type, since what an agent finds depends on the hardware."""
    if real is None or simulated is None:
        return []
    if type(real) is not type(simulated):
        return [f"{path}: {type(real).__name__} in the real agent, {type(simulated).__name__} in the simulated one"]
    if isinstance(real, list):
        return sorted({each for one in real for other in simulated for each in differences(one, other, f"{path}[]")})
    if isinstance(real, dict):
        lone = [
            f"{path}.{key}: only in the {'real' if key in real else 'simulated'} agent"
            for key in {*real} ^ {*simulated}
        ]
        shared = sorted({*real} & {*simulated})
        return sorted(lone) + [
            each for key in shared for each in differences(real[key], simulated[key], f"{path}.{key}")
        ]
    return []


def steps_of(run, kind):
    """Return the steps whole, but for the prose that describes their arguments."""
    result = run.report.replies[f"{kind} steps"]["body"]["command_result"]
    return result["hardware_manager_version"], {
        (manager, step["step"]): step
        | {"argsinfo": {name: arg["required"] for name, arg in step.get("argsinfo", {}).items()}}
        for manager, steps in result[f"{kind}_steps"].items()
        for step in steps
    }


def test_the_comparison_notices_an_extra_key_and_another_type():
    assert differences({"a": [{"size": 1}], "b": None}, {"a": [{"size": "1", "uuid": ""}], "b": 2}) == [
        ".a[].size: int in the real agent, str in the simulated one",
        ".a[].uuid: only in the simulated agent",
    ]


def test_both_report_the_same_inventory_fields(real, simulated):
    theirs, ours = (run.report.inspection["inventory"] for run in (real, simulated))
    assert theirs["disks"] and theirs["interfaces"]
    assert differences(theirs, ours) == []
    assert ours["hostname"] == theirs["hostname"]
    assert all(nic["ipv6_address"].endswith(f"%{nic['name']}") for nic in theirs["interfaces"] + ours["interfaces"])


def test_both_send_the_same_with_the_inventory(real, simulated):
    # Ironic's hooks derive these from the inventory, and key them by the names of the NICs.
    derived = dict.fromkeys(("all_interfaces", "valid_interfaces", "parsed_lldp"))
    theirs, ours = (run.report.inspection["plugin_data"] | derived for run in (real, simulated))
    assert differences(theirs, ours) == []
    assert ours["configuration"] == theirs["configuration"]


@pytest.mark.parametrize("kind", ["clean", "deploy"])
def test_both_offer_the_same_steps(real, simulated, kind):
    assert steps_of(simulated, kind) == steps_of(real, kind)


def test_both_answer_commands_alike(real, simulated):
    def outcomes(commands):
        return [(each["command_name"], each["command_status"], each["command_result"] is None) for each in commands]

    assert outcomes(simulated.report.history) == outcomes(real.report.history) != []
    for theirs, ours in zip(real.report.history, simulated.report.history, strict=True):
        assert differences(theirs | {"command_result": None}, ours) == []
    assert differences(real.report.history[-1], simulated.report.history[-1]) == []
    for name, theirs in real.report.replies.items():
        ours = simulated.report.replies[name]
        assert (name, ours["status"]) == (name, theirs["status"])
        if not name.endswith(" steps"):
            assert differences(theirs, ours, name) == []


def test_ironic_sends_both_the_same_commands(real, simulated):
    assert "deploy.execute_deploy_step" in real.commands
    assert simulated.commands == real.commands
