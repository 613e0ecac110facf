"""The results of reading an inventory file: host records, problems, and the cluster of an install-config."""

from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning"]
Role = Literal["control_plane", "worker"]
# What an asset register says of a machine is kept in these labels, by the record's field.
ASSET_LABELS = {"serial": "serial-number", "asset_tag": "asset-tag", "tenant": "tenant", "device_role": "device-role"}


@dataclass(slots=True)
class HostRecord:
    """One host as its file describes it. None means that the file does not say, or that the value has an error."""

    where: str
    name: str
    site: str | None = None
    failure_domain: str | None = None
    bmc_address: str | None = None
    bmc_username: str | None = None
    bmc_password: str | None = field(default=None, repr=False)
    bmc_verify_tls: bool | None = None
    boot_mac: str | None = None
    boot_mode: str | None = None
    root_device: dict[str, Any] | None = None
    conductor_group: str | None = None
    labels: dict[str, str] | None = None
    protected: bool | None = None
    running: bool | None = None
    role: Role | None = None
    # As the API takes them. See `inventory.machine.interfaces`.
    interfaces: list[dict[str, Any]] | None = None
    # The serial number as it is stated. Only the one that inspection reads identifies a machine.
    serial: str | None = None
    asset_tag: str | None = None
    tenant: str | None = None
    # What the machine is for, in its register's words. `role` is its part in a cluster.
    device_role: str | None = None
    # An nmstate mapping, which can hold 802.1X secrets.
    network_config: dict[str, Any] | None = field(default=None, repr=False)
    # False where the format lets a host go unnamed, and `name` was made from its MAC or its BMC.
    named: bool = True
    # True where the file gives a BMC's address without its scheme, and the reader chose one.
    bmc_scheme_assumed: bool = False
    # Only for an export: the host's state and hardware, by column.
    observed: dict[str, Any] = field(default_factory=dict)

    @property
    def called(self) -> str:
        return self.name if self.name.isprintable() else repr(self.name)

    @property
    def all_labels(self) -> dict[str, str]:
        """Return the labels that its host gets: its own, and those of `ASSET_LABELS`."""
        stated = {label: value for name, label in ASSET_LABELS.items() if (value := getattr(self, name))}
        return (self.labels or {}) | stated

    def as_json(self) -> dict[str, Any]:
        # The user name stays out too: on many BMCs it is also the password.
        return {
            "name": self.name if self.named else None,
            "boot_mac": self.boot_mac,
            "bmc_address": self.bmc_address,
            "failure_domain": self.failure_domain,
            "running": self.running,
            "site": self.site,
            "has_bmc_credentials": bool(self.bmc_username and self.bmc_password),
            "bmc_verify_tls": self.bmc_verify_tls,
            "boot_mode": self.boot_mode,
            "root_device": self.root_device,
            "conductor_group": self.conductor_group,
            "labels": self.labels,
            "protected": self.protected,
            "role": self.role,
            "interfaces": self.interfaces,
            **{name: getattr(self, name) for name in ASSET_LABELS},
            "where": self.where,
        }


@dataclass(frozen=True, slots=True)
class Problem:
    """An error or a warning about the host at index `host`, a row that gave no host, or the `whole_file`."""

    severity: Severity
    where: str
    message: str
    host: int | None = None
    whole_file: bool = False
    # The file lacks the host's BMC address or credentials, which matters only if its record lacks them too.
    lacks_bmc: bool = False

    def as_json(self) -> dict[str, str]:
        return {"severity": self.severity, "where": self.where, "message": self.message}


@dataclass
class ClusterRecord:
    """The cluster that an install-config asks for."""

    # The line of the cluster's name.
    where: str
    name: str | None
    network_plan: dict[str, Any]
    # By the index of each of its hosts. None for a host that the replicas do not need.
    roles: dict[int, Role | None] = field(default_factory=dict)
    # Its errors stop a cluster from being made, and no import.
    problems: list[Problem] = field(default_factory=list)


@dataclass
class Reading:
    format: str | None = None
    hosts: list[HostRecord] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    cluster: ClusterRecord | None = None

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def as_json(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "hosts": [host.as_json() for host in self.hosts],
            "problems": [problem.as_json() for problem in self.problems],
        }


class Unreadable(Exception):
    """Nothing in the file can be used. Neither `where` nor `message` repeats a value from the file."""

    def __init__(self, where: str, message: str) -> None:
        super().__init__(f"{where}: {message}")
        self.where = where
        self.message = message
