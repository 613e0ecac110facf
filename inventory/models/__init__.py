from inventory.models.accounts import Grant, Role, SignInCode, Token
from inventory.models.batches import Batch, BatchItem
from inventory.models.events import Event
from inventory.models.hosts import BootMode, Host, HostArchive, HostState
from inventory.models.images import Image, ImageFormat, Mirror
from inventory.models.ironics import Auth, Conductor, Fencing, Ironic, IronicStatus
from inventory.models.operations import OPEN_STATES, Operation, OperationState, Step, StepState
from inventory.models.ownership import Drift, DriftKind, Tombstone
from inventory.models.sites import FailureDomain, Site

__all__ = [
    "OPEN_STATES",
    "Auth",
    "Batch",
    "BatchItem",
    "BootMode",
    "Conductor",
    "Drift",
    "DriftKind",
    "Event",
    "FailureDomain",
    "Fencing",
    "Grant",
    "Host",
    "HostArchive",
    "HostState",
    "Image",
    "ImageFormat",
    "Ironic",
    "IronicStatus",
    "Mirror",
    "Operation",
    "OperationState",
    "Role",
    "SignInCode",
    "Site",
    "Step",
    "StepState",
    "Token",
    "Tombstone",
]
