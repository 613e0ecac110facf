"""Moves the hosts that have changed into the counts that they belong to. It reads hosts, and locks none."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.db import transaction

from inventory.base.locks import Lock, try_hold_until_commit
from inventory.base.query_plans import analyze_after_writing, index_scans_only
from inventory.base.sql import run_sql
from inventory.models import ChangedHost, CountedHost, Host, HostCount
from inventory.policy.host_facts import DIGEST, OLDEST_READING, fact_expressions

BATCH_SIZE = 2000

_TAKE_CHANGES = """
    DELETE FROM inventory_changedhost
    WHERE id = ANY(ARRAY(SELECT id FROM inventory_changedhost ORDER BY id LIMIT %s)) RETURNING host_id
"""
_REMOVE_HOSTS = "DELETE FROM inventory_countedhost WHERE id = ANY(%s::uuid[]) RETURNING count_id"
# The update changes nothing. It makes the statement return the counts that exist already.
_ADD_HOSTS = """
    WITH hosts AS MATERIALIZED (
        SELECT *, {digest} AS digest
        FROM (SELECT * FROM ({hosts}) AS host (id, name, read_at, {facts}) WHERE id = ANY(%s::uuid[]) OFFSET 0) AS host
    ), counts AS (
        INSERT INTO inventory_hostcount (digest, {facts}) SELECT DISTINCT digest, {facts} FROM hosts
        ON CONFLICT (digest) DO UPDATE SET hosts = inventory_hostcount.hosts RETURNING id, digest
    )
    INSERT INTO inventory_countedhost (id, name, read_at, count_id)
    SELECT hosts.id, name, read_at, counts.id FROM hosts JOIN counts USING (digest) RETURNING count_id
"""
_RECOUNT = """
    UPDATE inventory_hostcount AS counts SET
        hosts = (SELECT count(*) FROM inventory_countedhost WHERE count_id = counts.id),
        (example, read_at) = (
            SELECT id, read_at FROM inventory_countedhost WHERE count_id = counts.id ORDER BY read_at LIMIT 1
        )
    WHERE id = ANY(%s::bigint[])
"""
_DROP_EMPTY = "DELETE FROM inventory_hostcount WHERE id = ANY(%s::bigint[]) AND hosts = 0"


def count_changed_hosts() -> int:
    """Count one batch of changed hosts, and return how many changes it held. It is 0 while another worker counts."""
    if not ChangedHost.objects.exists():
        return 0
    with transaction.atomic():
        if not try_hold_until_commit(Lock.HOST_COUNTS):
            return 0
        with index_scans_only():
            # The hosts are read afterwards, so a change that this misses still has its row.
            changed = [host for (host,) in run_sql(_TAKE_CHANGES, [BATCH_SIZE])]
            statement, params = _adding_hosts()
            moved = run_sql(_REMOVE_HOSTS, [changed]) + run_sql(statement, [*params, changed])
            counts = list({count for (count,) in moved})
            run_sql(_RECOUNT, [counts])
            run_sql(_DROP_EMPTY, [counts])
        analyze_after_writing(len(changed), CountedHost, HostCount)
    return len(changed)


@cache
def _adding_hosts() -> tuple[str, Sequence[Any]]:
    facts = fact_expressions()
    hosts, params = Host.objects.values_list("pk", "name", OLDEST_READING, *facts.values()).query.sql_with_params()
    columns = ", ".join(facts)
    digest = DIGEST % {"expressions": f"jsonb_build_array({columns})"}
    return _ADD_HOSTS.format(hosts=hosts, facts=columns, digest=digest), params
