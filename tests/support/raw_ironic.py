"""Drives a node through Ironic's own API, with no Ironyard in between."""

from tests.support.waiting import wait_for


class Node:
    def __init__(self, ironic, machine, driver_info=None, **fields):
        self.ironic = ironic
        body = {
            "driver": "redfish",
            "boot_interface": "redfish-virtual-media",
            "driver_info": ironic.driver_info | machine.driver_info | (driver_info or {}),
            **fields,
        }
        self.uuid = self.call("POST", "nodes", body)["uuid"]
        self.path = f"nodes/{self.uuid}"
        self.call("POST", "ports", {"node_uuid": self.uuid, "address": machine.boot_mac})

    def call(self, method, path, body=None):
        def unless_locked():
            reply = self.ironic.request(method, path, body)
            return reply.status_code != 409 and [reply]

        [reply] = wait_for(unless_locked)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def read(self):
        return self.call("GET", self.path)

    def begin(self, target, **arguments):
        self.call("PUT", f"{self.path}/states/provision", {"target": target, **arguments})

    def settle(self):
        def settled():
            node = self.read()
            idle = not node["target_provision_state"] or node["provision_state"].endswith("failed")
            return idle and not node["reservation"] and node

        return wait_for(settled)

    def move(self, target, ends_in, **arguments):
        self.begin(target, **arguments)
        node = self.settle()
        assert node["provision_state"] == ends_in, node["last_error"]
        return node

    def history(self):
        """A failed deploy powers the machine off, which clears `last_error`. The cause is kept here."""
        return " ".join(event["event"] for event in self.call("GET", f"{self.path}/history")["history"])

    def make_available(self):
        self.move("manage", "manageable")
        self.move("provide", "available")

    def set_instance(self, **instance_info):
        self.call("PATCH", self.path, [{"op": "add", "path": "/instance_info", "value": instance_info}])

    def set_image(self, image, **overrides):
        wanted = {"image_source": image.url, "image_checksum": image.checksum, "image_disk_format": image.format}
        self.set_instance(**wanted | overrides)
