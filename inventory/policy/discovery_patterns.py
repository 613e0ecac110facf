"""The patterns of discovery rules: `*` and `?` as in a shell, and `{word}` for a part to keep."""

import ipaddress
import re
from typing import Any

# Matching time grows with the text's length to the power of this.
MAX_WILDCARDS = 4
MAX_TEXT = 100
TEXT_FACTS = ("manufacturer", "product", "serial", "hostname", "mac", "switch", "switch_port", "ironic")
ADDRESS_FACTS = ("ip", "bmc_ip")
FACTS = (*TEXT_FACTS, *ADDRESS_FACTS)
_TOKEN = re.compile(r"(\*|\?|\{[a-z_]+\})")


def facts_of(hardware: dict[str, Any], ironic: str) -> dict[str, list[str]]:
    """Return the values of each fact that a rule can match. A fact of NICs has the boot NIC's value first."""
    nics = sorted(hardware["nics"], key=lambda nic: not nic["boot"])
    facts = {fact: [hardware.get(fact)] for fact in ("manufacturer", "product", "serial", "hostname", "bmc_ip")}
    facts |= {fact: [nic[fact] for nic in nics] for fact in ("mac", "switch", "switch_port")}
    facts |= {"ip": [nic[family] for nic in nics for family in ("ipv4", "ipv6")], "ironic": [ironic]}
    return {fact: [value for value in values if value] for fact, values in facts.items()}


def compiled(pattern: str) -> re.Pattern[str]:
    """Compile a pattern into a regular expression, or raise ValueError with the cause."""
    parts = _TOKEN.split(pattern)
    if any(brace in text for text in parts[::2] for brace in "{}"):
        raise ValueError("Braces must hold one lower-case word, as in {rack}.")
    if sum(token != "?" for token in parts[1::2]) > MAX_WILDCARDS:
        raise ValueError(f"Use at most {MAX_WILDCARDS} of * and {{word}}.")
    wildcards = {"*": ".*", "?": "."}
    expression = "".join(
        wildcards.get(part, f"(?P<{part[1:-1]}>.+?)") if position % 2 else re.escape(part)
        for position, part in enumerate(parts)
    )
    try:
        return re.compile(expression, re.IGNORECASE | re.DOTALL)
    except re.error:
        raise ValueError("Give each {word} once.") from None


def kept_words(match: dict[str, str]) -> list[str]:
    return [word for fact, pattern in match.items() if fact in TEXT_FACTS for word in compiled(pattern).groupindex]


def matches(match: dict[str, str], facts: dict[str, list[str]]) -> dict[str, str] | None:
    """Return the parts that the patterns capture if each fits a value of its fact, or else None."""
    kept: dict[str, str] = {}
    for fact, pattern in match.items():
        if fact in ADDRESS_FACTS:
            if not any(_lies_in(value, pattern) for value in facts[fact]):
                return None
            continue
        fitting = (compiled(pattern).fullmatch(value) for value in facts[fact] if len(value) <= MAX_TEXT)
        if not (found := next(filter(None, fitting), None)):
            return None
        kept |= found.groupdict()
    return kept


def _lies_in(address: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(address) in ipaddress.ip_network(network)
    except ValueError:
        return False
