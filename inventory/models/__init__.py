"""The database's tables, as Django models."""

from inventory.models.accounts import Grant, Identity, Role, SignInAttempt, SignInCode, Token
from inventory.models.allocations import Allocation, AllocationSpread, AllocationState
from inventory.models.batches import Batch, BatchItem
from inventory.models.clusters import (
    Cluster,
    ClusterConnection,
    ClusterState,
    ConnectionStatus,
    EarlierTemplates,
    Machine,
    Spread,
)
from inventory.models.credentials import ChangeState, CredentialChange
from inventory.models.discovery import DiscoveryRule, FormerHost, Intake, RuleAction
from inventory.models.drills import DrillCheck, DrillOutcome
from inventory.models.erasures import EraseMethod, Erasure, ErasureState
from inventory.models.events import Event
from inventory.models.host_counts import ChangedHost, CountedHost, HostCount
from inventory.models.hosts import BootMode, BootModeSource, ClusterRole, HealthRecord, Host, HostArchive, HostState
from inventory.models.images import Image, ImageFormat, Mirror
from inventory.models.installation import KeyCheck, Restore
from inventory.models.ironics import Auth, Conductor, Fencing, Ironic, IronicStatus, StandbyMode
from inventory.models.logs import HostLog, LogSource
from inventory.models.metal3 import ManagementCluster, ManagementStatus, Resource
from inventory.models.monitoring import Delivery, DeliveryState, Heartbeat, Topic, Webhook, WebhookCursor
from inventory.models.netbox import OPEN_SYNC_STATES, NetBoxLink, NetBoxSource, NetBoxSync, SyncState, WriteBack
from inventory.models.networks import Address, Network
from inventory.models.operations import OPEN_STATES, DeletedOperations, Operation, OperationState, Step, StepState
from inventory.models.ownership import Drift, DriftKind, Tombstone, drift_of
from inventory.models.profiles import BiosRegistry, Compliance, Profile, Reading
from inventory.models.rollouts import (
    UNAVAILABLE_STAGES,
    Approval,
    HostStage,
    Rollout,
    RolloutHost,
    RolloutHostState,
    WaitsFor,
    Wave,
    WavesBy,
    WaveStage,
)
from inventory.models.saved_views import SavedView
from inventory.models.sites import FailureDomain, Site
from inventory.models.warm_copies import CopyState, WarmCopy

__all__ = [
    "OPEN_STATES",
    "OPEN_SYNC_STATES",
    "UNAVAILABLE_STAGES",
    "Address",
    "Allocation",
    "AllocationSpread",
    "AllocationState",
    "Approval",
    "Auth",
    "Batch",
    "BatchItem",
    "BiosRegistry",
    "BootMode",
    "BootModeSource",
    "ChangeState",
    "ChangedHost",
    "Cluster",
    "ClusterConnection",
    "ClusterRole",
    "ClusterState",
    "Compliance",
    "Conductor",
    "ConnectionStatus",
    "CopyState",
    "CountedHost",
    "CredentialChange",
    "DeletedOperations",
    "Delivery",
    "DeliveryState",
    "DiscoveryRule",
    "Drift",
    "DriftKind",
    "DrillCheck",
    "DrillOutcome",
    "EarlierTemplates",
    "EraseMethod",
    "Erasure",
    "ErasureState",
    "Event",
    "FailureDomain",
    "Fencing",
    "FormerHost",
    "Grant",
    "HealthRecord",
    "Heartbeat",
    "Host",
    "HostArchive",
    "HostCount",
    "HostLog",
    "HostStage",
    "HostState",
    "Identity",
    "Image",
    "ImageFormat",
    "Intake",
    "Ironic",
    "IronicStatus",
    "KeyCheck",
    "LogSource",
    "Machine",
    "ManagementCluster",
    "ManagementStatus",
    "Mirror",
    "NetBoxLink",
    "NetBoxSource",
    "NetBoxSync",
    "Network",
    "Operation",
    "OperationState",
    "Profile",
    "Reading",
    "Resource",
    "Restore",
    "Role",
    "Rollout",
    "RolloutHost",
    "RolloutHostState",
    "RuleAction",
    "SavedView",
    "SignInAttempt",
    "SignInCode",
    "Site",
    "Spread",
    "StandbyMode",
    "Step",
    "StepState",
    "SyncState",
    "Token",
    "Tombstone",
    "Topic",
    "WaitsFor",
    "WarmCopy",
    "Wave",
    "WaveStage",
    "WavesBy",
    "Webhook",
    "WebhookCursor",
    "WriteBack",
    "drift_of",
]
