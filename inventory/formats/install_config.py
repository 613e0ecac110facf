"""Reads the hosts of an OpenShift install-config, and the cluster that it asks for. The rest is never read."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from inventory.formats import fields
from inventory.formats.collector import Collector, Draft
from inventory.formats.documents import Mapping, find, find_list, find_text
from inventory.formats.findings import Findings, Section
from inventory.formats.kubernetes import DISK_PROFILES, read_machine
from inventory.formats.network_plan import DISABLED, check_network_plan
from inventory.formats.nmstate import set_from_nmstate
from inventory.formats.records import ClusterRecord, HostRecord, Problem, Role, Severity
from inventory.machine.bmc import parse_bmc

# For a pool that gives no count, and for one that is left out.
_DEFAULT_REPLICAS = 3
_ROLE_WORDS: dict[Role, str] = {"control_plane": "master", "worker": "worker"}
_HOST_KEYS = (
    "name",
    "role",
    "bmc",
    "bootMACAddress",
    "bootMode",
    "rootDeviceHints",
    "networkConfig",
    "hardwareProfile",
)
_FOR_A_CLUSTER = "This matters only for making a cluster of the file."


def read_install_config(document: Mapping, collector: Collector) -> None:
    collector.recognise("install-config")
    reading = collector.reading
    entries = find_list(document, "platform", "baremetal", "hosts")
    if not entries:
        collector.refuse(
            document.where,
            "This install-config has no hosts under platform.baremetal.hosts. "
            "List them there, or import a file that has them.",
        )
        return
    first = len(reading.hosts)
    collector.add_entries(entries, document.where, _read_host)
    if reading.cluster:
        return

    checker = _ClusterChecker(document, Findings(collector.text))
    # An entry that gave no host has its error, and would make every count wrong.
    if len(reading.hosts) - first == len(entries):
        spoilt = {problem.host for problem in reading.errors}
        checker.check_hosts(dict(enumerate(zip(entries, reading.hosts[first:], strict=True), first)), spoilt)
    reading.cluster = checker.cluster
    reading.problems += [
        replace(fault, severity="warning", message=f"{fault.message} {_FOR_A_CLUSTER}")
        for fault in checker.network_faults
    ]


def problems_as_a_cluster(problems: list[Problem], cluster: ClusterRecord) -> list[Problem]:
    """Return the file's problems when it is to become a cluster.

    `problems` are those of the file as an inventory, where some of a cluster's errors are only warnings.
    """
    refused = {each.host for each in cluster.problems if each.severity == "error"} - {None}
    return cluster.problems + [
        each
        for each in problems
        if each.severity == "error" or not (each.host in refused or each.message.endswith(_FOR_A_CLUSTER))
    ]


def _read_host(host: Mapping, draft: Draft) -> None:
    read_machine(host, draft)
    draft.set(
        name=find(host, "name"),
        role=find(host, "role"),
        bmc_username=find(host, "bmc", "username"),
        bmc_password=find(host, "bmc", "password"),
        network_config=find(host, "networkConfig"),
    )
    set_from_nmstate(draft, "networkConfig", find(host, "networkConfig"), [])


class _ClusterChecker:
    def __init__(self, document: Mapping, findings: Findings) -> None:
        root = Section(document, findings)
        self.platform = root.section("platform").section("baremetal")
        self.problems = findings.problems
        plan = check_network_plan(root, self.platform)
        self.network_faults = [each for each in self.problems if each.severity == "error"]
        metadata = root.section("metadata")
        name, where = metadata.read("name", fields.text), findings.where(metadata.mapping, "name")
        self.cluster = ClusterRecord(where, name, plan, problems=self.problems)
        self.replicas = _replicas(root)
        self.hosts: dict[int, HostRecord] = {}

    def check_hosts(self, hosts: dict[int, tuple[Mapping, HostRecord]], spoilt: set[int | None]) -> None:
        """Check the hosts as machines of a cluster. Both arguments refer to hosts by their index in the reading."""
        self.hosts = {index: host for index, (_, host) in hosts.items()}
        for index, (entry, host) in hosts.items():
            # A value with an error reads as missing, which need not be said as well.
            for fault in _entry_faults(entry, host, index in spoilt):
                self._note("error", index, fault)
            if self.cluster.network_plan.get("provisioning_network") == DISABLED:
                self._check_driver(index, host)
        self._check_static_addresses()
        self._give_roles()

    def _note(self, severity: Severity, index: int, message: str) -> Problem:
        host = self.hosts[index]
        self.problems.append(Problem(severity, host.where, f"{host.called}: {message}", index))
        return self.problems[-1]

    def _check_driver(self, index: int, host: HostRecord) -> None:
        if host.bmc_address and "ipxe" in (bmc := parse_bmc(host.bmc_address)).needs.boot:
            message = (
                f"The {bmc.scheme} driver boots over the provisioning network, which is Disabled. "
                "Use a virtual media address, such as redfish-virtualmedia://, or give the plan such a network."
            )
            self.network_faults.append(self._note("error", index, message))

    def _check_static_addresses(self) -> None:
        """Warn of a static address that is used twice, since one host's entry is usually a copy of another's.

        The installer does not check this, so it is no error.
        """
        plan = self.cluster.network_plan
        holders = dict.fromkeys(plan["ingress_vips"], "an ingress VIP") | dict.fromkeys(plan["api_vips"], "an API VIP")
        for index, host in self.hosts.items():
            for address in _static_addresses(host.network_config):
                if address in holders:
                    message = f"Its networkConfig has {address}, which is also {holders[address]}. Give it its own."
                    self._note("warning", index, message)
                holders.setdefault(address, f"that of {host.called}")

    def _give_roles(self) -> None:
        """Assign the roles: first to hosts that name one and then to the others, each in the order of the file."""
        roles = self.cluster.roles = dict.fromkeys(self.hosts)
        if self.replicas is None:
            return
        for role, wanted in self.replicas.items():
            fitting = [index for index, host in self.hosts.items() if host.role == role]
            fitting += [index for index, host in self.hosts.items() if not host.role and not roles[index]]
            roles.update(dict.fromkeys(fitting[:wanted], role))
            if len(fitting) < wanted:
                pool = "controlPlane" if role == "control_plane" else "compute"
                self.platform.error(
                    "hosts",
                    f"{pool} needs {wanted} (the default is {_DEFAULT_REPLICAS}), and the hosts cover {len(fitting)}. "
                    f"Add hosts with the role {_ROLE_WORDS[role]}, or set fewer replicas.",
                )
        for index in (index for index, role in roles.items() if not role):
            self._note(
                "warning",
                index,
                "The replicas are covered without it, so it becomes an ordinary host, outside the cluster, and its "
                "networkConfig is kept only as its interfaces. To make it a machine, raise the replicas.",
            )


def _static_addresses(nmstate: dict[str, Any] | None) -> list[str]:
    addresses = set()
    # Whether the nmstate is valid is for the machine to say.
    with suppress(ValueError):
        for interface in find_list(nmstate, "interfaces"):
            for entry in (*find_list(interface, "ipv4", "address"), *find_list(interface, "ipv6", "address")):
                addresses.add(ipaddress.ip_address(find_text(entry, "ip").partition("%")[0]))
    return sorted(str(each) for each in addresses if not each.is_link_local)


def _count(value: Any) -> int:
    if not isinstance(value, str) or not re.fullmatch(r"[0-9]{1,6}", value.strip()):
        raise ValueError("Give a whole number.")
    return int(value)


def _replicas(root: Section) -> dict[Role, int] | None:
    """Return how many machines each role needs, or None if a count has an error."""

    def of(pool: Section, default: int) -> int:
        return (pool.read("replicas", _count) or 0) if pool.has("replicas") else default

    known = len(root.findings.problems)
    control_plane = root.section("controlPlane")
    masters = of(control_plane, _DEFAULT_REPLICAS)
    pools = [of(pool, _DEFAULT_REPLICAS) for pool in root.sections("compute")] or [_DEFAULT_REPLICAS]
    if of(root.section("arbiter"), 0):
        root.error(
            "arbiter", "Ironyard has no arbiter role. Use three control-plane machines, or only import the hosts."
        )
    if len(root.findings.problems) > known:
        return None
    if not masters:
        control_plane.error("replicas", "A cluster needs a control plane. Give 3, or 1 for a single machine.")
        return None
    return {"control_plane": masters, "worker": sum(pools)}


def _entry_faults(entry: Mapping, host: HostRecord, spoilt: bool) -> list[str]:
    required = {
        "bootMACAddress": host.boot_mac,
        "bmc.address": host.bmc_address,
        "bmc.username": host.bmc_username,
        "bmc.password": host.bmc_password,
    }
    faults = []
    if not spoilt and (missing := [key for key, value in required.items() if not value]):
        faults.append(f"Each host of a cluster needs a boot MAC, a BMC and credentials. Add {', '.join(missing)}.")
    if not host.role and find(entry, "role"):
        faults.append("role: Use master or worker, or leave it out.")
    if not find(entry, "rootDeviceHints") and find_text(entry, "hardwareProfile") in DISK_PROFILES:
        faults.append("Its hardwareProfile chooses a root disk, which Ironyard would not use. Give rootDeviceHints.")
    # A misspelt or misplaced hint would send the image to another disk.
    known = {key.lower(): key for key in _HOST_KEYS}
    if stray := next((key for key in entry if key.strip().lower() not in known), None):
        meant = get_close_matches(stray[:63].lower(), known, 1)
        advice = f"Write {known[meant[0]]}." if meant else "Check its indentation, or remove it."
        faults.append(f"{stray if re.fullmatch('[A-Za-z-]{1,40}', stray) else 'A key'} is not a host's field. {advice}")
    return faults
