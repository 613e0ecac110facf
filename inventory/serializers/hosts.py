"""Serializers for hosts, their hardware and health, and edits of many hosts at once."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from rest_framework import serializers

from inventory.base.encryption import MASK
from inventory.machine.accelerators import KINDS
from inventory.machine.bmc import parse_bmc
from inventory.machine.bmc_from_agent import FIELDS, check_template, proposed_address
from inventory.machine.macs import parse_mac
from inventory.machine.names import name_problem
from inventory.machine.root_device import ironic_hints
from inventory.models import BootMode, BootModeSource, Host, HostState, Profile, Site
from inventory.policy.access import HIDDEN
from inventory.policy.profile_choice import BY_SELECTOR, NAMED, ProfileChoice, choice_of, choices_of
from inventory.serializers.base import ByName, ErrorField, NameField, SecretField, StrictSerializer
from inventory.serializers.host_references import HostReference
from inventory.serializers.management import ResourceNameSerializer
from inventory.serializers.networks import InterfacesField
from inventory.serializers.profiles import ProfileChoiceSerializer, choice_fields

MAX_HOSTS_A_REQUEST = 10_000
MAX_NOTES_LENGTH = 4000
_BOOT_MODE_SPELLINGS = {
    "uefi": BootMode.UEFI,
    "uefisecureboot": BootMode.SECURE,
    "uefisecure": BootMode.SECURE,
    "legacy": BootMode.LEGACY,
    "bios": BootMode.LEGACY,
}


class BootModeField(serializers.ChoiceField):
    """A boot mode, given by Metal3's name for it or by Ironic's."""

    def __init__(self, **options: Any) -> None:
        message = f"Use one of {', '.join(BootMode.values)}."
        super().__init__(BootMode.choices, error_messages={"invalid_choice": message}, **options)

    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(_BOOT_MODE_SPELLINGS.get(re.sub("[-_ ]", "", str(data).lower()), data))


class RootDeviceField(serializers.DictField):
    def to_internal_value(self, data: Any) -> dict[str, Any]:
        hints = super().to_internal_value(data)
        try:
            ironic_hints(hints)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        return hints


class LabelsField(serializers.DictField):
    child = serializers.CharField(max_length=255, allow_blank=True)
    max_length = 100

    def to_internal_value(self, data: Any) -> dict[str, str]:
        labels = super().to_internal_value(data)
        if not all(0 < len(key) <= 317 for key in labels):
            raise serializers.ValidationError("Give each label a key of 1 to 317 characters.")
        return labels


def _reported(field: type[serializers.Field]) -> Any:
    return field(allow_null=True, read_only=True)


class CpuSerializer(serializers.Serializer):
    architecture = _reported(serializers.CharField)
    model = _reported(serializers.CharField)
    count = _reported(serializers.IntegerField)
    mhz = _reported(serializers.IntegerField)


class DiskSerializer(serializers.Serializer):
    name = _reported(serializers.CharField)
    size_bytes = _reported(serializers.IntegerField)
    rotational = _reported(serializers.BooleanField)
    model = _reported(serializers.CharField)
    vendor = _reported(serializers.CharField)
    serial = _reported(serializers.CharField)
    wwn = _reported(serializers.CharField)
    hctl = _reported(serializers.CharField)
    by_path = _reported(serializers.CharField)


class NicSerializer(serializers.Serializer):
    name = _reported(serializers.CharField)
    mac = _reported(serializers.CharField)
    ipv4 = _reported(serializers.CharField)
    ipv6 = _reported(serializers.CharField)
    speed_mbps = _reported(serializers.IntegerField)
    boot = serializers.BooleanField(read_only=True)
    switch = _reported(serializers.CharField)
    switch_port = _reported(serializers.CharField)
    client_id = serializers.CharField(required=False, help_text="Only an InfiniBand NIC has it.")
    infiniband_address = serializers.CharField(required=False, allow_null=True, help_text="All 20 bytes, if reported.")


class AcceleratorSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(KINDS, read_only=True)
    vendor = _reported(serializers.CharField)
    model = _reported(serializers.CharField)
    vendor_id = _reported(serializers.CharField)
    device_id = _reported(serializers.CharField)
    pci_address = _reported(serializers.CharField)


class HardwareSerializer(serializers.Serializer):
    hostname = _reported(serializers.CharField)
    manufacturer = _reported(serializers.CharField)
    product = _reported(serializers.CharField)
    serial = _reported(serializers.CharField)
    system_uuid = _reported(serializers.CharField)
    bmc_ip = _reported(serializers.CharField)
    firmware_version = _reported(serializers.CharField)
    boot_mode = _reported(serializers.CharField)
    cpu = CpuSerializer(read_only=True)
    memory_mb = _reported(serializers.IntegerField)
    disks = DiskSerializer(many=True, read_only=True)
    nics = NicSerializer(many=True, read_only=True)
    accelerators = AcceleratorSerializer(
        many=True, read_only=True, allow_null=True, help_text="Null until an inspection has listed its PCI devices."
    )

    def to_representation(self, hardware: dict[str, Any]) -> dict[str, Any]:
        # It is stored in this form.
        return hardware


class HealthProblemSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(["bmc_health", "bmc_unreachable", "power_fault", "hardware_lost", "split_brain"])
    severity = serializers.ChoiceField(["warning", "critical"])
    detail = serializers.CharField()


class HealthRecordSerializer(serializers.Serializer):
    time = serializers.DateTimeField()
    problems = HealthProblemSerializer(many=True, help_text="From then on. With none, the host had recovered.")


class HardwareChangeSerializer(serializers.Serializer):
    part = serializers.ChoiceField(["memory", "cpu", "disk", "nic"])
    change = serializers.ChoiceField(["lost", "added"])
    detail = serializers.CharField()
    seen_by = serializers.ChoiceField(["agent", "bmc"])


class RescueSerializer(serializers.Serializer):
    state = serializers.CharField(help_text="ready, off, changing, failed, or moved if its node was rebuilt since.")
    user = serializers.CharField(help_text="The account to log in to.")
    address = serializers.CharField(allow_null=True, help_text="The rescue system's IP address, if it is known.")

    def get_attribute(self, host: Host) -> dict[str, Any] | None:
        if not host.in_rescue:
            return None
        states = {"rescue": "ready", "rescue failed": "failed", "unrescue failed": "failed", "active": "moved"}
        state = states.get(host.node_state or "", "changing")
        state = "off" if state == "ready" and host.power == "off" else state
        return {"state": state, "user": "rescue", "address": host.rescue_address or None}


class VisibleClusterName(serializers.CharField):
    def to_representation(self, cluster: Any) -> str:
        actor = self.context.get("actor")
        return HIDDEN if actor and not actor.sees_all(cluster.site_ids) else cluster.name


def _reader_of(field: serializers.Field) -> Callable[[Host], Any]:
    is_plain = type(field).get_attribute is serializers.Field.get_attribute and len(field.source_attrs) == 1
    return attrgetter(field.source_attrs[0]) if is_plain else field.get_attribute


class HostSerializer(ProfileChoiceSerializer):
    null_as = {
        "bmc_username": "",
        "bmc_password": "",
        "conductor_group": "",
        "notes": "",
        "root_device": {},
        "labels": {},
    }
    null_as |= {"interfaces": []}

    id = serializers.UUIDField(read_only=True)
    name = serializers.CharField(max_length=253)
    site = ByName(Site)
    failure_domain = NameField(required=False, allow_null=True, allow_blank=True, help_text="Created on first use.")
    bmc_address = serializers.CharField(
        max_length=500, required=False, allow_null=True, allow_blank=True, help_text="A Metal3 BMC URL."
    )
    bmc_username = serializers.CharField(max_length=255, required=False, allow_blank=True)
    bmc_password = SecretField()
    bmc_verify_tls = serializers.BooleanField(required=False, help_text="Turn it off for a self-signed certificate.")
    boot_mac = serializers.CharField(required=False, allow_null=True, allow_blank=True)
    boot_mode = BootModeField(required=False, help_text="`UEFI` until one is stated, or read by adoption.")
    boot_mode_source = serializers.ChoiceField(
        BootModeSource.choices, read_only=True, help_text="With `unknown`, Ironic is asked for no boot mode."
    )
    root_device = RootDeviceField(required=False, help_text="Root device hints, as Metal3 or Ironic spells them.")
    conductor_group = serializers.RegexField(
        r"^[A-Za-z0-9._-]*$",
        max_length=255,
        required=False,
        allow_blank=True,
        error_messages={"invalid": "Use letters, digits, '-', '_' and '.'."},
    )
    interfaces = InterfacesField(required=False)
    labels = LabelsField(required=False)
    notes = serializers.CharField(
        max_length=MAX_NOTES_LENGTH, required=False, allow_blank=True, help_text="Plain text for people. Not secret."
    )
    protected = serializers.BooleanField(required=False, help_text="Refuses whatever erases disks.")
    running = serializers.BooleanField(
        required=False, help_text="Whether it runs a system. A new host that does can only be adopted."
    )

    state = serializers.ChoiceField(HostState.choices, read_only=True)
    managed = serializers.BooleanField(read_only=True, help_text="False while it is only watched or discovered.")
    ironic = serializers.CharField(read_only=True, allow_null=True)
    routing_reason = serializers.CharField(read_only=True)
    node_uuid = _reported(serializers.UUIDField)
    node_state = serializers.CharField(read_only=True, allow_null=True, help_text="Ironic's provision state.")
    conductor = serializers.CharField(
        read_only=True, allow_null=True, help_text="The one that holds its node. Empty if no live one can take it."
    )
    previous_conductor = serializers.CharField(read_only=True, allow_null=True, help_text="In the same Ironic.")
    conductor_changed_at = _reported(serializers.DateTimeField)
    power = serializers.ChoiceField(["on", "off"], read_only=True, allow_null=True)
    health = _reported(serializers.CharField)
    fault = _reported(serializers.CharField)
    health_problems = HealthProblemSerializer(many=True, read_only=True)
    stale = serializers.BooleanField(read_only=True, help_text="Whether observed values are only last known.")
    last_seen = serializers.DateTimeField(source="ironic.last_seen", read_only=True, allow_null=True)
    maintenance = serializers.BooleanField(read_only=True)
    maintenance_reason = serializers.CharField(read_only=True)
    rescue = RescueSerializer(read_only=True, allow_null=True, help_text="Null unless it is in rescue.")
    booted_once = serializers.CharField(
        read_only=True, help_text="After a one-time boot, its boot device, until it is next started from its disk."
    )
    has_bmc_credentials = serializers.BooleanField(read_only=True)
    agent_only = serializers.BooleanField(
        read_only=True, help_text="It has no BMC credentials, so Ironic reaches it only through its running agent."
    )
    proposed_bmc_address = serializers.SerializerMethodField(help_text="From the address that the agent reported.")
    discovery_note = serializers.CharField(read_only=True, help_text="What the site's rules did with it, or did not.")
    recoverable = serializers.BooleanField(
        read_only=True, help_text="False if it is only watched, or Ironyard lacks a secret that its driver needs."
    )
    image = serializers.CharField(source="image_name", read_only=True, allow_null=True)
    hardware = HardwareSerializer(read_only=True, allow_null=True)
    hardware_changes = HardwareChangeSerializer(many=True, read_only=True, help_text="Against the inspection before.")
    inspected_at = _reported(serializers.DateTimeField)
    operation = serializers.UUIDField(source="operation_id", read_only=True, allow_null=True)
    error = ErrorField()
    cluster = VisibleClusterName(
        read_only=True, allow_null=True, help_text=f"`{HIDDEN}` for those who do not see all of the cluster's sites."
    )
    role = serializers.SerializerMethodField(help_text="In its cluster: control_plane or worker.")
    allocation = serializers.CharField(read_only=True, allow_null=True, help_text="The allocation that holds it.")
    resource = ResourceNameSerializer(read_only=True, allow_null=True, help_text="The BareMetalHost that owns it.")
    uncleaned = serializers.BooleanField(
        read_only=True, help_text="It was released or adopted without being erased, so no cluster gets it."
    )
    version = serializers.IntegerField(read_only=True, help_text="Rises with every change.")

    def get_fields(self) -> dict[str, Any]:
        # Inherited fields would come before the id and the name.
        fields, last = super().get_fields(), choice_fields(ProfileChoice())
        return {name: fields[name] for name in sorted(fields, key=lambda name: name in last)}

    def to_representation(self, host: Host) -> dict[str, Any]:
        return self.represent(host, choice_of(host))

    def represent(self, host: Host, choice: ProfileChoice) -> dict[str, Any]:
        """Do what DRF's `to_representation` does, in half the time. Every list and host event passes through here."""
        shown = {}
        for name, read, field in self._readers:
            try:
                value = read(host)
            except ObjectDoesNotExist:
                value = None
            shown[name] = None if value is None else field.to_representation(value)
        return shown | choice_fields(choice)

    @cached_property
    def _readers(self) -> list[tuple[str, Callable[[Host], Any], serializers.Field]]:
        of_profile = choice_fields(ProfileChoice())
        own = [(name, field) for name, field in self.fields.items() if not field.write_only and name not in of_profile]
        return [(name, _reader_of(field), field) for name, field in own]

    def represent_all(self, hosts: Sequence[Host]) -> list[dict[str, Any]]:
        """Represent the hosts, with no query for each."""
        choices = choices_of(hosts)
        return [self.represent(host, choices[host.pk]) for host in hosts]

    def get_proposed_bmc_address(self, host: Host) -> str | None:
        return None if host.bmc_address else proposed_address(host.hardware)

    def get_role(self, host: Host) -> str | None:
        return host.role or None

    def validate_running(self, running: bool) -> bool:
        if self.instance and self.instance.state != HostState.NEW and running != self.instance.running:
            raise serializers.ValidationError(f"Only a new host can be marked. This one is {self.instance.state}.")
        return running

    def validate_name(self, name: str) -> str:
        # A watched host has its node's name, whatever that is.
        if self.instance and name == self.instance.name:
            return name
        if problem := name_problem(name):
            raise serializers.ValidationError(problem)
        return name

    def validate_bmc_address(self, address: str | None) -> str | None:
        try:
            return address if address and parse_bmc(address) else None
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def validate_bmc_password(self, password: str) -> str:
        if password == MASK:
            raise serializers.ValidationError("This is Ironic's mask. Give the real password.")
        return password

    def validate_boot_mac(self, mac: str | None) -> str | None:
        try:
            return parse_mac(mac or "")
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def validate_conductor_group(self, group: str) -> str:
        # Ironic stores groups in lower case.
        return group.lower()

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        address = self.current(attrs, "bmc_address")
        if address and parse_bmc(address).is_ipmi and self.current(attrs, "boot_mode") == BootMode.SECURE:
            raise serializers.ValidationError({"boot_mode": "IPMI cannot set secure boot. Use a Redfish address."})
        source = attrs.pop("profile_source", None)
        if "profile" in attrs:
            profile = attrs.pop("profile")
            attrs["named_profile"] = None if source == BY_SELECTOR and self._was_matched(profile) else profile
        elif source in (NAMED, BY_SELECTOR):
            raise serializers.ValidationError({"profile": "Give the profile too, or null to let a selector choose."})
        return attrs | ({"boot_mode_source": BootModeSource.STATED} if self._states_boot_mode(attrs) else {})

    def _was_matched(self, profile: Profile | None) -> bool:
        """Return whether the profile is the one that a selector gave the host when the client read it."""
        matches = self.initial_data.get("matching_profiles")
        if matches is None:
            matches = list(choice_of(self.instance).matches) if self.instance else []
        return profile is not None and matches == [profile.name]

    def _states_boot_mode(self, attrs: dict[str, Any]) -> bool:
        """Return whether the input chooses a boot mode. A client that sends a host back as it read it has not."""
        sent = (attrs.get("boot_mode"), self.initial_data.get("boot_mode_source"))
        held = (self.instance.boot_mode, self.instance.boot_mode_source) if self.instance else None
        return "boot_mode" in attrs and sent != held


class HostSummarySerializer(serializers.Serializer):
    id = serializers.UUIDField()
    name = serializers.CharField()
    site = serializers.CharField()
    ironic = serializers.CharField(allow_null=True)
    node_uuid = serializers.UUIDField(allow_null=True)
    state = serializers.ChoiceField(HostState.choices)
    power = serializers.ChoiceField(["on", "off"], allow_null=True)
    stale = serializers.BooleanField(help_text="Whether observed values are only last known.")


class HostIds(serializers.ListField):
    child = HostReference()

    def __init__(self, **options: Any) -> None:
        super().__init__(min_length=1, max_length=MAX_HOSTS_A_REQUEST, help_text="The hosts' ids or names.", **options)


class BmcTemplateField(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        fields = ", ".join(f"{{{field}}}" for field in FIELDS)
        help_text = f"For hosts that have no BMC address. It may hold {fields}. By default, the proposed one."
        super().__init__(max_length=500, required=False, allow_blank=True, help_text=help_text, **options)

    def to_internal_value(self, data: Any) -> str:
        try:
            return check_template(super().to_internal_value(data))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class HostsSerializer(StrictSerializer):
    hosts = HostIds()


class CredentialsSerializer(HostsSerializer):
    bmc_address = BmcTemplateField()
    replace_addresses = serializers.BooleanField(
        required=False,
        help_text="`bmc_address` also replaces the address of a host that is not enrolled, or has `bmc_failed`.",
    )
    bmc_verify_tls = serializers.BooleanField(required=False, help_text="By default, each keeps its own.")
    bmc_username = serializers.CharField(max_length=255, required=False, help_text="By default, each keeps its own.")
    bmc_password = serializers.CharField(max_length=1000, write_only=True, trim_whitespace=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs.get("replace_addresses") and not attrs.get("bmc_address"):
            raise serializers.ValidationError({"bmc_address": "Give the template that is to replace their addresses."})
        return attrs
