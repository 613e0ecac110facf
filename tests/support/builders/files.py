"""Small inventory files. Their BMCs are at a loopback port where nothing listens."""

import csv
import io

PASSWORD = "marker-file-password"


def mac(number):
    return f"52:54:00:00:{number // 256:02x}:{number % 256:02x}"


def bmc(name):
    return f"redfish-virtualmedia://127.0.0.1:1/redfish/v1/Systems/{name}"


def row(number, **more):
    name = more.get("name", f"web-{number}")
    credentials = {"bmc_address": bmc(name), "bmc_username": "root", "bmc_password": PASSWORD}
    return {"name": name, "boot_mac": mac(number)} | credentials | more


def table(*rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(column for each in rows for column in each)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()
