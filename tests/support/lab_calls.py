"""Calls to the lab as a person makes them: with a plain HTTP client, or on the command line."""

from click.testing import CliRunner

from deploy.lab import cli
from deploy.lab.loopback import direct_session


def call(machine, method, path, body=None, auth=None, token=None, **headers):
    auth = None if token else auth or (machine.bmc_username, machine.bmc_password)
    headers = {name.replace("_", "-"): value for name, value in headers.items()} | {"X-Auth-Token": token}
    with direct_session() as session:
        return session.request(method, machine.redfish_address() + path, json=body, auth=auth, headers=headers)


def ironyard_lab(lab, *arguments):
    return CliRunner().invoke(cli.lab, [*arguments, "--data-dir", str(lab.directory.parent)])
