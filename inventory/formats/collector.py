"""Collects the hosts that any format's reader finds, and validates each alone and then against the others."""

from collections.abc import Callable, Container, Iterable
from typing import Any

from inventory.formats import fields, limits, marks
from inventory.formats.documents import Mapping
from inventory.formats.infiniband_nics import add_infiniband_nics
from inventory.formats.records import HostRecord, Problem, Reading, Severity
from inventory.formats.templates import RENDER_IT, variable_in
from inventory.formats.text import line_at, trim
from inventory.machine.bmc import Bmc, parse_bmc
from inventory.machine.identity import TELL_APART, BmcIndex
from inventory.machine.infiniband import infiniband_address, port_mac
from inventory.machine.interfaces import address_entries, ip_of
from inventory.machine.names import as_label, name_problem

_VARIABLES_SHOWN = 10
_REMARKS_SHOWN = 1000
# A placeholder is an error in these: "unknown" must not pass for "not running".
_SWITCHES = ("running", "protected")


class Draft:
    """One host's values as its file wrote them, under the names of `HostRecord`'s fields."""

    def __init__(self, where: str) -> None:
        self.where = where
        self.values: dict[str, Any] = {}
        self.notes: list[tuple[Severity, str]] = []
        self.lacking_bmc: set[str] = set()
        self.name_is_optional = False
        self.bmc_scheme_assumed = False
        # The key of another tool's settings that its interfaces came from. A fault in those is only a warning.
        self.translated_from = ""
        # The DHCP client ids of its InfiniBand NICs, by the address as written. A NIC may have None.
        self.infiniband: dict[str, Any] = {}

    def set(self, **values: Any) -> None:
        self.values.update(values)

    def take_marks(self, entry: dict[str, Any]) -> None:
        """Apply the entry's `running` and `protected` marks, wherever it has them.

        Call this after the format's own reader, which may miss them. A mark that is set outweighs other values.
        """
        for field, value in marks.marks_in(entry):
            self.values[field] = value

    def keep_verbatim(self, listed: Any) -> None:
        """Keep the listed fields from being read as placeholders. `listed` is an export's comma-separated names."""
        for field in listed.split(",") if isinstance(listed, str) else ():
            if isinstance(self.values.get(field), str):
                self.values[field] = fields.Verbatim(self.values[field])

    def error(self, message: str) -> None:
        self.notes.append(("error", message))

    def warn(self, message: str) -> None:
        self.notes.append(("warning", message))

    def warn_of_lacking_bmc(self, message: str) -> None:
        self.warn(message)
        self.lacking_bmc.add(message)


class Collector:
    def __init__(self, text: str = "", encoding_guessed: bool = False) -> None:
        self.reading = Reading()
        self.text = text
        self._encoding_guessed = encoding_guessed
        self._said: set[str] = set()
        self._entries = 0
        self._unread = 0
        self._variables = 0
        self._holders: dict[tuple[str, str | None, str], int] = {}
        self._contested: set[tuple[str, str | None, str]] = set()
        self._bmcs = BmcIndex[int]()

    def recognise(self, name: str) -> None:
        self.reading.format = self.reading.format or name

    def error(self, where: str, message: str) -> None:
        """Report a row or a document that gives no host."""
        self._unread += 1
        if self._unread > limits.MAX_HOSTS:
            raise limits.too_many(limits.MAX_HOSTS, "entries that are not hosts")
        self.reading.problems.append(Problem("error", where, message))

    def refuse(self, where: str, message: str) -> None:
        self.reading.problems.append(Problem("error", where, message, whole_file=True))

    def warn(self, where: str, message: str) -> None:
        self.reading.problems.append(Problem("warning", where, message))

    def warn_once(self, where: str, message: str) -> None:
        if message not in self._said and len(self._said) < _REMARKS_SHOWN:
            self._said.add(message)
            self.warn(where, message)

    def expect(self, count: int) -> None:
        """Count hosts that are about to be read, and refuse the file before reading them if there are too many."""
        self._entries += count
        if self._entries > limits.MAX_HOSTS:
            raise limits.too_many(limits.MAX_HOSTS, "hosts")

    def add_entries(self, entries: list[Any], where: str, read: Callable[[Mapping, Draft], None]) -> None:
        """Add a host for each entry. `read` fills a draft from one entry, or raises ValueError if it is malformed."""
        self.expect(len(entries))
        for number, entry in enumerate(entries, 1):
            if not isinstance(entry, Mapping):
                self.error(where, f"Entry {number} of the list is not a mapping of a host's fields. Correct it.")
                continue
            draft = Draft(entry.where)
            try:
                read(entry, draft)
                draft.take_marks(entry)
            except ValueError as error:
                self.error(draft.where, str(error))
            else:
                self.add(draft)

    def add(self, draft: Draft) -> None:
        if self._is_template(draft):
            return
        host = HostRecord(draft.where, "", bmc_scheme_assumed=draft.bmc_scheme_assumed)
        self._drop_placeholders(draft)
        if address := infiniband_address(draft.values.get("boot_mac")):
            draft.infiniband.setdefault(address, None)
            draft.set(boot_mac=port_mac(address))
        for field, value in draft.values.items():
            if field != "name" and not _blank(value):
                try:
                    setattr(host, field, fields.READERS[field](value))
                except ValueError as error:
                    if field == "interfaces" and draft.translated_from:
                        draft.warn(f"Its {draft.translated_from} is not kept as interfaces. {error}")
                    else:
                        draft.error(f"{field}: {error}")
        add_infiniband_nics(host, draft.infiniband, draft.warn)
        try:
            _name(host, draft)
        except ValueError as error:
            self.error(draft.where, f"name: {error}")
            return
        bmc = _check_bmc(host, draft)
        if not host.role and not _blank(draft.values.get("role")):
            self.warn_once(draft.where, "Roles other than master, control_plane and worker are ignored.")
        if self._encoding_guessed and not f"{host.bmc_username}{host.bmc_password}{host.labels}".isascii():
            draft.warn(
                "The file is not UTF-8, and this host's credentials or labels are not ASCII. "
                "They were read as Windows-1252; if that is wrong, save the file as UTF-8."
            )
        index = len(self.reading.hosts)
        addresses = self._addresses_to_claim(host, draft)
        self.reading.hosts.append(host)
        self._report(index, draft.notes, draft.lacking_bmc)
        # A MAC is one machine's anywhere. Names and BMC addresses belong to a site.
        self._claim(index, "name", host.site, host.name)
        self._claim(index, "boot MAC", None, host.boot_mac)
        self._claim(index, "BMC", host.site, bmc.identity if bmc else None)
        for ip in addresses:
            self._claim(index, "address", host.site, ip)
        if bmc:
            self._warn_of_duplicate_bmc(index, bmc)

    def _addresses_to_claim(self, host: HostRecord, draft: Draft) -> list[str]:
        """Return the host's static addresses. Translated settings that repeat another host's are left out whole."""
        ips = [ip for _, entry in address_entries(host.interfaces or []) if (ip := ip_of(entry))]
        taken = next((ip for ip in ips if ("address", host.site, ip) in self._holders), None)
        if not (taken and draft.translated_from):
            return ips
        other, host.interfaces = self.reading.hosts[self._holders["address", host.site, taken]], None
        draft.warn(f"Its {draft.translated_from} is not kept as interfaces. {other.called} has {taken} too.")
        return []

    def _drop_placeholders(self, draft: Draft) -> None:
        for field, value in draft.values.items():
            if field in ("name", *_SWITCHES) or _blank(value) or not fields.says_nothing(value):
                continue
            draft.values[field] = None
            if field == "bmc_password":
                draft.warn("bmc_password: It is a placeholder, and was left out. If it is real, set it on the host.")
            elif field == "site":
                self.warn_once(draft.where, "A site that reads like a placeholder, such as n/a or na, is left out.")

    def _warn_of_duplicate_bmc(self, index: int, bmc: Bmc) -> None:
        site = self.reading.hosts[index].site
        if ("BMC", site, bmc.identity) in self._contested:
            return
        if (other := next(self._bmcs.alike(site, bmc), None)) is not None:
            there = self.reading.hosts[other]
            message = (
                f"Its BMC may be that of {there.called} ({there.where}), and only one of them can have a node. "
                f"If they are one machine, remove one. {TELL_APART}"
            )
            self._report(index, [("warning", message)])
        self._bmcs.add(site, bmc, index)

    def _report(self, index: int, notes: Iterable[tuple[Severity, str]], lacking_bmc: Container[str] = ()) -> None:
        host = self.reading.hosts[index]
        for severity, message in notes:
            self.reading.problems.append(
                Problem(severity, host.where, f"{host.called}: {message}", index, lacks_bmc=message in lacking_bmc)
            )

    def _claim(self, index: int, what: str, site: str | None, value: str | None) -> None:
        if not value:
            return
        key = (what, site, value)
        first = self._holders.setdefault(key, index)
        if first == index:
            return
        # Nothing says which of the two is right, so skipping bad rows must leave out both.
        pairs = [(index, first)] if key in self._contested else [(first, index), (index, first)]
        self._contested.add(key)
        for one, other in pairs:
            here, there = self.reading.hosts[one], self.reading.hosts[other]
            message = (
                f"Duplicate {what}{'' if what == 'name' else f' {value}'}: {here.where} and {there.where} "
                f"({there.called}) both have it. Correct or remove one of them."
            )
            self._report(one, [("error", message)])

    def _is_template(self, draft: Draft) -> bool:
        variables = {field: found for field, value in draft.values.items() if (found := variable_in(field, value))}
        for field, variable in variables.items():
            self._variables += 1
            if self._variables <= _VARIABLES_SHOWN:
                position = self.text.find(variable) if draft.where.startswith("line") else -1
                where = f"line {line_at(self.text, position)}" if position >= 0 else draft.where
                self.refuse(where, f"{field} is an unrendered template variable. {RENDER_IT}")
        return bool(variables)


def _blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not trim(value))


def _name(host: HostRecord, draft: Draft) -> None:
    if not _blank(draft.values.get("name")):
        host.name = fields.text(draft.values["name"], 1000)
    elif draft.name_is_optional and (host.boot_mac or host.bmc_address):
        source = host.boot_mac.replace(":", "") if host.boot_mac else parse_bmc(host.bmc_address or "").identity
        host.name, host.named = as_label(f"host-{source}"), False
        draft.warn("The file gives no name, so this one was made from an address. Add a name to choose another.")
    else:
        raise ValueError("This host has no name. Give it one.")
    if problem := name_problem(host.name):
        draft.error(f"name: {problem}")


def _check_bmc(host: HostRecord, draft: Draft) -> Bmc | None:
    if host.bmc_password and not host.bmc_password.strip("*"):
        host.bmc_password = None
        draft.warn_of_lacking_bmc(
            "The BMC credentials are masked with asterisks, and were left out. Add them after the import."
        )
    bmc = parse_bmc(host.bmc_address) if host.bmc_address else None
    if bmc and bmc.is_ipmi and host.boot_mode == "UEFISecureBoot":
        draft.error("boot_mode: IPMI cannot set secure boot. Use a Redfish address.")
    # One remark on a host's BMC is enough.
    explained = any("bmc" in message.lower() for _, message in draft.notes)
    if not explained and not bmc:
        draft.warn_of_lacking_bmc(
            "The file gives no BMC address and credentials to reach it by. Add them before enrolling it."
        )
    elif not explained and not (host.bmc_username and host.bmc_password):
        lacking = "an empty BMC password" if host.bmc_username else "no BMC credentials"
        lacking = "no BMC user name" if host.bmc_password else lacking
        draft.warn_of_lacking_bmc(
            f"The file gives {lacking}. A new host needs credentials before it is enrolled or adopted."
        )
    return bmc
