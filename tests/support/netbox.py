"""A small NetBox on loopback. `test_real_netbox.py` checks that its answers have the real one's shapes."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from inventory.machine.hardware import normal_hardware
from inventory.models import Host
from inventory.policy.access import SYSTEM
from inventory.services.netbox import sources, syncs
from workflows.netbox.sync_loop import run_sync

_FILTERS = {
    "site": lambda row: row["site"]["slug"],
    "role": lambda row: row["role"]["slug"],
    "name": lambda row: row["name"],
    "status": lambda row: row["status"]["value"],
    "device_id": lambda row: str(row.get("assigned_object", row)["device"]["id"]),
}


def add_source(url, token, name="racks", site="ams", **values):
    return sources.create_source(
        SYSTEM, {"name": name, "site": site, "url": url, "token": token, "filter": "site=ams"} | values
    )


def run_queued():
    """Do the worker's part on this thread, and return the syncs that it ran."""
    claimed = syncs.claim_syncs()
    for each in claimed:
        run_sync(each, 120)
    return [syncs.get_sync(SYSTEM, each.pk) for each in claimed]


def sync(**options):
    syncs.request_sync(SYSTEM, {"source": "racks"} | options)
    (done,) = run_queued()
    return done


def inspected(name, serial, mac):
    hardware = normal_hardware({"inventory": {"interfaces": [{"name": "eno1", "mac_address": mac}]}})
    Host.objects.filter(name=name).update(serial=serial, macs=[mac], hardware=hardware)


def previewed_rack():
    """Return a preview in the site ams that has something in each part of its report."""
    with FakeNetBox() as netbox:
        add_source(netbox.url, netbox.token, write_back=["serial"], bmc_username="root", bmc_password="secret")
        for n in range(1, 6):
            netbox.add_server(f"nb-{n}", rack="R12", address=f"203.0.113.{n}/24", oob_ip=f"203.0.113.{100 + n}/24")
        last = netbox.devices.pop()
        sync()
        inspected("nb-1", "NB1", "52:54:00:0b:00:01")
        Host.objects.filter(name="nb-2").update(labels={"device-role": "Storage"})
        netbox.devices[2]["serial"], netbox.devices[3] = "NB3", last
        netbox.add_device(None)
        return sync(dry_run=True)


def choice(value):
    return {"value": value, "label": value.title()}


def named(name):
    return name and {"id": 1, "name": name, "slug": name.lower()}


def brief(row):
    return row and {key: row[key] for key in ("id", "name", "address") if key in row}


class FakeNetBox:
    """Serves within a `with` block. Like the real one, it ignores filters that it does not know, and caps a page."""

    token = "nbt_0123456789ab.the-token-of-the-test"

    def __init__(self, page_size=2):
        self.page_size, self.ids = page_size, itertools.count(1)
        self.devices, self.interfaces, self.addresses, self.macs = [], [], [], []
        # Each call's method, path and query.
        self.calls = []
        # It is given each call, and may return a status, a body and headers to answer with.
        self.interfere = lambda method, path, query: None

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.netbox, self.url = self, f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _add(self, rows, **row):
        rows.append({"id": next(self.ids)} | row)
        return rows[-1]

    def add_device(self, name, *, site="ams", rack=None, role="Server", tenant=None, status="planned", **fields):
        empty = {"serial": "", "custom_fields": {}} | dict.fromkeys(("asset_tag", "oob_ip", "primary_ip4"))
        related = {"site": named(site), "role": named(role), "tenant": named(tenant), "rack": brief(named(rack))}
        return self._add(self.devices, name=name, status=choice(status), **related, **empty | fields)

    def add_interface(self, device, name, type="1000base-t", mac=None, lag=None, parent=None, vlan=None, **fields):
        row = {"enabled": True, "mgmt_only": False, "mtu": None, "tags": [], "tagged_vlans": [], "mac_addresses": []}
        row |= {
            "mac_address": mac and mac.upper(),
            "primary_mac_address": mac and {"id": 0, "mac_address": mac.upper()},
        }
        row |= {"lag": brief(lag), "parent": brief(parent), "untagged_vlan": vlan and {"id": vlan, "vid": vlan}}
        return self._add(self.interfaces, device=brief(device), name=name, type=choice(type), **row | fields)

    def add_address(self, interface, address, status="active"):
        owner = {"assigned_object_type": "dcim.interface", "assigned_object_id": interface["id"]}
        owner["assigned_object"] = brief(interface) | {"device": interface["device"]}
        return brief(self._add(self.addresses, address=address, status=choice(status), **owner))

    def add_server(self, name, *, mac=None, address=None, oob_ip=None, bmc=None, nic="eno1", **fields):
        """Add a device with one NIC. `bmc` goes in the custom field of that name."""
        device = self.add_device(name, **fields)
        interface = self.add_interface(device, nic, mac=mac)
        device["primary_ip4"] = address and self.add_address(interface, address)
        device["oob_ip"] = oob_ip and self.add_address(self.add_interface(device, "bmc", mgmt_only=True), oob_ip)
        device["custom_fields"] |= {"bmc": bmc}
        return device

    def answer(self, method, path, query, body):
        tables = {"dcim/devices": self.devices, "dcim/interfaces": self.interfaces, "dcim/mac-addresses": self.macs}
        table, _, key = path.removeprefix("/api/").rstrip("/").rpartition("/")
        rows = (tables | {"ipam/ip-addresses": self.addresses}).get(table if key.isdigit() else f"{table}/{key}")
        if rows is None:
            return 404, {"detail": "Not found."}
        by_id = {row["id"]: row for row in rows}
        if method == "POST":
            return 201, self._add(rows, **body)
        if method == "PATCH":
            return 200, [self._patch(by_id[values["id"]], values) for values in body]
        if key.isdigit():
            return 200, by_id[int(key)]
        found = [row for row in rows if all(_FILTERS[name](row) in query[name] for name in query if name in _FILTERS)]
        start = int(query.get("offset", [0])[0])
        end = start + min(int(query.get("limit", [0])[0]) or self.page_size, self.page_size)
        following = f"{self.url}/never-followed/" if end < len(found) else None
        return 200, {"count": len(found), "next": following, "previous": None, "results": found[start:end]}

    def _patch(self, row, values):
        if "custom_fields" in values:
            values["custom_fields"] = row["custom_fields"] | values["custom_fields"]
        if mac := next((mac for mac in self.macs if mac["id"] == values.get("primary_mac_address")), None):
            values |= {"primary_mac_address": mac, "mac_address": mac["mac_address"].upper()}
        row.update(values)
        return row


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        netbox, url = self.server.netbox, urlsplit(self.path)
        call = (self.command, url.path, parse_qs(url.query))
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        netbox.calls.append(call)
        if self.headers.get("Authorization") == f"Bearer {netbox.token}":
            status, body, *headers = netbox.interfere(*call) or netbox.answer(*call, sent)
        else:
            status, body, headers = 403, {"detail": "Invalid v2 token"}, []
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in [("Content-Type", "application/json"), ("Content-Length", len(content)), *headers]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = _serve

    def log_message(self, *_):
        pass
