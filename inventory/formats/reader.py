"""Tells a file's format from its content, and hands it to that format's reader."""

import csv
import io

from inventory.formats.records import HostRecord, Problem, Reading
from inventory.macs import reported_mac

_TEXT = ("site", "failure_domain", "bmc_address", "bmc_username", "bmc_password", "boot_mode", "conductor_group")


def read_file(content: bytes) -> Reading:
    reading = Reading("csv")
    for number, row in enumerate(csv.DictReader(io.StringIO(content.decode(errors="replace"))), 2):
        host = HostRecord(f"row {number}", row.get("name") or "", boot_mac=reported_mac(row.get("boot_mac")))
        for key in _TEXT:
            setattr(host, key, row.get(key) or None)
        host.running = row["running"] == "true" if row.get("running") else None
        reading.hosts.append(host)
    if not reading.hosts:
        reading.problems.append(Problem("error", "file", "The file has no hosts.", whole_file=True))
    return reading
