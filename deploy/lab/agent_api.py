"""This API answers the commands that Ironic sends to a simulated agent."""

import time
import uuid
from collections.abc import Mapping
from typing import Any, NoReturn

import flask

from deploy.lab.agent_replies import IMMEDIATE_RESULTS, failed
from deploy.lab.agent_steps import SLOW_STEPS
from deploy.lab.machine import AgentState, Machine
from deploy.lab.manifest import Manifest


def agent_routes(manifest: Manifest, machines: Mapping[str, Machine]) -> flask.Blueprint:
    routes = flask.Blueprint("agents", __name__)

    @routes.route("/agents/<name>/v1/commands/", methods=["GET", "POST"])
    def commands(name: str) -> flask.Response:
        machine = machines.get(name) or _refuse(404, "There is no such machine")
        with machine.changed:
            agent = machine.state.agent
            if agent is None or agent.token is None:
                _refuse(503, "No agent is running on this machine")
            # The oldest Ironic sends the token with commands alone, and the agent of its time asks for no more.
            ironic = manifest.ironics.get(agent.ironic)
            needs_token = flask.request.method != "GET" or ironic is None or ironic.release != "oldest"
            if needs_token and flask.request.args.get("agent_token") != agent.token:
                _refuse(401, "Token invalid")
            if flask.request.method == "GET":
                return flask.jsonify(commands=agent.commands)
            body = flask.request.get_json(force=True)
            return flask.jsonify(_begin(machine, agent, body["name"], body["params"]))

    return routes


def _begin(machine: Machine, agent: AgentState, name: str, params: dict[str, Any]) -> dict[str, Any]:
    if agent.step:
        _refuse(409, f"Agent is busy: executing command {agent.step}")
    step = SLOW_STEPS.get(params.get("step", {}).get("step"))
    if not step and name not in IMMEDIATE_RESULTS:
        _refuse(400, f"The lab's agent does not simulate {params.get('step', {}).get('step') or name}")
    command = {
        "id": str(uuid.uuid4()),
        "command_name": name.partition(".")[2],
        "command_status": "RUNNING" if step else "SUCCEEDED",
        "command_result": IMMEDIATE_RESULTS.get(name),
        "command_error": None,
    }
    with machine.change():
        agent.commands.append(command)
        if step:
            node, raid = params["node"], params["node"].get("target_raid_config")
            hints = {part: {"root_device": node[part].get("root_device")} for part in ("instance_info", "properties")}
            agent.step, agent.step_ends = step, time.time() + machine.pace
            agent.step_params = {"step": params["step"], "node": hints | {"target_raid_config": raid}}
        elif name == "rescue.finalize_rescue":
            _finalize_rescue(machine, command, params["rescue_password"])
    if name == "standby.power_off":
        machine.power_off()
    elif name == "standby.run_image":
        machine.reboot()
    return command


def _finalize_rescue(machine: Machine, command: dict[str, Any], password: str) -> None:
    """Keep the ramdisk running for a user to log in to. As the real agent does, this one then stops answering."""
    if machine.take_failure("rescue"):
        command.update(failed("CommandExecutionError", "The password cannot be written (a fault set in the lab)"))
        return
    machine.state.running, machine.state.agent, machine.state.rescue_password = "rescue", None, password
    machine.record("rescue")


def _refuse(status: int, reason: str) -> NoReturn:
    fault = {"faultcode": "Server" if status >= 500 else "Client", "faultstring": reason}
    flask.abort(flask.make_response(fault, status))
