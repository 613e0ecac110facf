"""This module says in plain words why an operation failed, from the text of Ironic's that its error quotes.

The phrases are those of Ironic, its agent and sushy. Of an agent's error, Ironic passes on the details and not the
heading. A cause is worked out when an error is shown, so stored errors get one too.
"""

import re

# How `StepRun.quote_ironic` and `error_of_reply` open a quotation.
_QUOTATION = re.compile(r'(?:said|answered HTTP \d{3}): "')
# What follows these is not the operation's own cause: it is that of its rollback, or of one host among many.
_ANOTHERS_ERROR = re.compile(r"The undo step failed too: |The first says: ")
# Only so much of a quotation is read, which bounds the time that matching takes.
_MOST_READ = 2000
_DOWNLOAD = r"(?:Download of image \S+ failed|Failed to download image \S+ reason|image href \S+ failed, reason): "
_IMAGE_STATUS = _DOWNLOAD + r".{0,200}?(?:status|Got HTTP) code "
_BMC_CONNECTION = r"(?:Redfish connection failed for node|Unable to connect to \S+/redfish/\S* Error:)"

# The first that matches holds, so the narrower come before the wider.
_CAUSES = {
    r"failed to verify against checksum|Error verifying image checksum": "The image's checksum does not match.",
    r"supplied image checksum is invalid or does not match": "The image's checksum is not valid, or does not match.",
    r"[Cc]hecksum file does not contain (?:the )?name": "The checksum file does not list the image.",
    r"Unable to write image to \S+ Error: \[Errno 28\]": "The machine ran out of space for the image.",
    _IMAGE_STATUS + r"(?:404|410)\b": "The image's server does not have the file.",
    _IMAGE_STATUS + r"(?:401|403)\b": "The image's server refused access.",
    _DOWNLOAD + r".*CERTIFICATE_VERIFY_FAILED": "The certificate of the image's server is not trusted.",
    r"Download of image \S+ failed|Failed to download image": "The image could not be downloaded.",
    r"The requested image is not valid for use": "The image was refused as not valid.",
    r"Writing image to device \S+ failed": "The image could not be written to the disk.",
    r"No suitable device was found for deployment using these hints": "No disk matches the root device hints.",
    r"all found block devices are smaller than": "The machine has no disk that is large enough.",
    r"Block device \S+ is frozen and cannot be erased": "A disk is frozen, and cannot be erased securely.",
    r"Block device \S+ already has a security password set": "A disk is locked with a password.",
    r"may be a shared block device": "A disk may be shared with other machines, so the cleaning stopped.",
    r"Timeout reached while waiting for (?:rescue ramdisk )?callback": "The agent did not call back in time.",
    r"Timeout reached while cleaning the node": "The cleaning did not finish in time.",
    r"[Tt]imeout reached while inspecting the node": "The inspection did not finish in time.",
    r"Failed to connect to the agent running on node": "Ironic cannot reach the agent on the machine.",
    r"HTTP [A-Z]+ \S+/redfish/\S* returned code 401": "The BMC refused the user name or password.",
    r"HTTP [A-Z]+ \S+/redfish/\S* returned code 403": "The BMC does not allow this to its account.",
    r"VirtualMedia\.InsertMedia returned code": "The BMC could not attach the virtual media.",
    r"Resource \S*/Systems/[^/\s]+/? not found": "The BMC has no system at that address.",
    _BMC_CONNECTION + r".*CERTIFICATE_VERIFY_FAILED": "The BMC's certificate is not trusted.",
    _BMC_CONNECTION + r".*(?:Failed to establish a new connection|timed out|Failed to resolve)": (
        "Ironic cannot reach the BMC."
    ),
    # Ironic does not pass on whether the address or the password was wrong.
    r"IPMI call failed": "The BMC did not answer over IPMI, or refused the call.",
    r"Failed to set node power state to": "The machine did not reach the power state in time.",
    r"A port with MAC address \S+ already exists": "Another node in this Ironic has the same MAC address.",
}
_PATTERNS = [(re.compile(pattern, re.S), cause) for pattern, cause in _CAUSES.items()]


def plain_cause(detail: str) -> str | None:
    """Return the error's cause as one sentence, or None if its quotations are not known or do not agree."""
    own = _ANOTHERS_ERROR.split(detail)[0]
    causes = {_cause_in(quoted[:_MOST_READ]) for quoted in _QUOTATION.split(own)[1:]}
    return causes.pop() if len(causes) == 1 else None


def _cause_in(quoted: str) -> str | None:
    return next((cause for pattern, cause in _PATTERNS if pattern.search(quoted)), None)
