"""Reads what an agent, real or simulated, tells its Ironic."""

import json
import re
import warnings
from dataclasses import dataclass

from urllib3.exceptions import InsecureRequestWarning

from deploy.lab.loopback import direct_session

LOG_AGENT_COMMANDS = {"DEFAULT": {"default_log_levels": "=WARNING,ironic.drivers.modules.agent_client=DEBUG"}}


@dataclass(frozen=True)
class AgentReport:
    inspection: dict
    history: list
    replies: dict


def read_agent(ironic, node_uuid):
    """The agent must be running and idle. None of these commands changes the machine."""
    with ironic.database() as database:
        (row,) = database.execute("SELECT driver_internal_info FROM nodes WHERE uuid = ?", [node_uuid]).fetchall()
    known, node = json.loads(row[0]), ironic.request("GET", f"nodes/{node_uuid}").json()
    url, query = f"{known['agent_url']}/v1/commands/", {"agent_token": known["agent_secret_token"], "wait": "true"}
    with direct_session() as session, warnings.catch_warnings():
        # The real agent signs its own certificate.
        warnings.simplefilter("ignore", InsecureRequestWarning)
        session.verify = False

        def send(name, token=query["agent_token"], **params):
            body = {"name": name, "params": params}
            reply = session.post(url, params=query | {"agent_token": token}, json=body, timeout=300)
            return {"status": reply.status_code, "body": reply.json()}

        history = session.get(url, params=query, timeout=300).json()["commands"]
        replies = {
            "clean steps": send("clean.get_clean_steps", node=node, ports=[]),
            "deploy steps": send("deploy.get_deploy_steps", node=node, ports=[]),
            "sync": send("standby.sync"),
            "logs": send("log.collect_system_logs"),
            "unknown command": send("standby.no_such_command"),
            "wrong token": send("standby.sync", token="wrong"),
        }
    return AgentReport(ironic.request("GET", f"nodes/{node_uuid}/inventory").json(), history, replies)


def commands_sent(ironic, node_uuid):
    """Return the commands that the Ironic has sent to the node's agents, in order."""
    return re.findall(rf"Executing agent command (\S+) for node {node_uuid}", ironic.log_file.read_text())
