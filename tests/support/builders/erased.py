"""Records of erasures, as rows alone."""

import uuid

from inventory.models import Operation
from inventory.nodes import clean_steps
from inventory.services.hosts import erasures


def erasure_of(host, method="full", **fields):
    operation = Operation(**{"kind": "clean", "actor": "ada"} | fields)
    erasures.begin_erasure(operation, host, {"uuid": uuid.uuid4(), "properties": {}}, method)
    steps = method and clean_steps.as_finished(clean_steps.as_listed(clean_steps.request_for(method)))
    erasures.complete_erasure(operation.pk, steps)
    return erasures.Erasure.objects.get(pk=operation.pk)
