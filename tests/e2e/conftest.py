"""`ironyard up` as a user runs it, driven through its API alone."""

import pytest

from deploy.lab.loopback import direct_session
from tests.support.installation import Installation
from tests.support.waiting import wait_for


class Api:
    def __init__(self, installation):
        self.installation = installation
        self.replies = []

    def call(self, method, path, body=None, expect=200):
        headers = {"Authorization": f"Bearer {self.installation.token}"}
        with direct_session() as session:
            reply = session.request(
                method, f"{self.installation.url}/api/v1/{path}", json=body, headers=headers, timeout=30
            )
        self.replies.append(reply.text)
        assert reply.status_code == expect, reply.text
        return reply.json() if reply.text else None

    def is_ready(self):
        with direct_session() as session:
            return session.get(f"{self.installation.url}/readyz", timeout=30).ok

    def get(self, path):
        return self.call("GET", path)

    def create(self, collection, **fields):
        return self.call("POST", f"{collection}/", fields, 201)

    def request(self, kind, host, **params):
        return self.call("POST", "operations/", {"kind": kind, "host": host["id"], "params": params}, 202)

    def finish(self, operation):
        def ended():
            now = self.get(f"operations/{operation['id']}/")
            return now if now["state"] not in ("queued", "running") else None

        done = wait_for(ended, operation["kind"], 120)
        assert done["state"] == "succeeded", done
        return done

    def run(self, kind, hosts, **params):
        return [self.finish(operation) for operation in [self.request(kind, host, **params) for host in hosts]]

    def add_host(self, machine):
        fields = {
            key: getattr(machine, key)
            for key in ("name", "site", "bmc_address", "bmc_username", "bmc_password", "boot_mac")
        }
        return self.create("hosts", failure_domain=machine.rack, **fields)


@pytest.fixture(scope="package")
def api(lab, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("e2e") / "data") as installation:
        client = Api(installation)
        for name in ("ams-1", "fra-1"):
            real = lab.ironics[name]
            client.create("sites", name=real.site)
            fields = {
                key: getattr(real, key)
                for key in ("name", "site", "url", "auth", "username", "password", "driver_info")
            }
            client.create("ironics", poll_seconds=1, **fields)
        image = lab.images["debian-12"]
        client.create("images", name="debian", url=image.url, checksum=image.checksum, format=image.format)
        yield client


@pytest.fixture(autouse=True)
def no_hosts_left(api, machines):
    yield
    api.run("forget", api.get("hosts/")["results"])
    # Otherwise the next test's record of the same machine would be taken to run what this one installed.
    for former in api.get("former-hosts/")["results"]:
        api.call("DELETE", f"former-hosts/{former['id']}/", expect=204)
