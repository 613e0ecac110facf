"""A client of a whole installation's REST API."""

from deploy.lab.loopback import direct_session
from tests.support.waiting import wait_for


class Api:
    def __init__(self, installation, operation_seconds=120, longest_pause=0.07):
        self.installation = installation
        self.operation_seconds = operation_seconds
        self.longest_pause = longest_pause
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

        done = wait_for(ended, operation["kind"], self.operation_seconds, longest_pause=self.longest_pause)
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

    def discovered(self, machine):
        """Return the machine's host if it is in the inbox."""
        inbox = self.get("hosts/?state=discovered")["results"]
        return next((host for host in inbox if host["hardware"]["serial"] == machine.serial), None)

    def enroll_discovered(self, host, machine):
        fields = {key: getattr(machine, key) for key in ("name", "bmc_address", "bmc_username", "bmc_password")}
        host = self.call("PATCH", f"hosts/{host['id']}/", fields)
        self.run("enroll", [host])
        return host
