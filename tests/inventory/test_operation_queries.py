"""`read_operation` builds its instances from SQL of its own, so it is compared with the ORM."""

import uuid

import pytest

from inventory import events
from inventory.models import Operation
from inventory.services.operations.operation_queries import read_operation
from tests.support.builders.troubled_fleet import troubled_site


def values(instance):
    return instance and {field.attname: getattr(instance, field.attname) for field in instance._meta.fields}


def everything_of(operation):
    host, ironics = operation.host, [operation.ironic, operation.target]
    rows = [operation, operation.site, *ironics, *(each and each.site for each in ironics), *operation.timeline]
    return [values(row) for row in [*rows, *([host, host.site, host.ironic, host.failure_domain] if host else [])]]


def test_an_operation_is_read_in_two_queries_as_the_orm_reads_it(db, django_assert_num_queries):
    troubled_site()
    stored = list(Operation.objects.all())
    assert {operation.subject_type for operation in stored} == {"host", "ironic"}
    for operation in stored:
        with django_assert_num_queries(2):
            found = everything_of(read := read_operation(operation.pk))
        assert found == everything_of(operation)
        assert events.serialize(read) == events.serialize(operation)


def test_an_unknown_operation_does_not_exist(db):
    with pytest.raises(Operation.DoesNotExist):
        read_operation(uuid.uuid4())
