"""Query filters that match `Host.recoverable`."""

from django.db.models import Q

LACKS_PASSWORD = Q(node_has_password=True, bmc_password_sealed="") | Q(agent_only=True)
LACKS_SECRET = LACKS_PASSWORD | ~Q(missing_secrets=[])
# Its node could not be rebuilt in another Ironic.
UNRECOVERABLE = Q(managed=True, ironic__isnull=False) & LACKS_SECRET
