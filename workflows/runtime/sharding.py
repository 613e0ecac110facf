"""Divides rows, such as the Ironics, among workers, by advisory locks on a connection outside the pool."""

import math

import psycopg

from inventory.base.connections import direct_connection_params
from inventory.base.locks import Lock

# Every worker holds this key shared, so that they can count each other. No row has it as its id.
_PRESENCE = 0
# Otherwise a worker whose machine vanishes keeps its locks for two hours. The worker itself gives them up sooner.
_FREE_AFTER_A_MINUTE = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3; "
    "SET tcp_user_timeout = 60000"
)


class WorkerShard:
    def __init__(self, lock: Lock = Lock.OBSERVER) -> None:
        self._lock = lock
        self._database: psycopg.Connection | None = None
        self._held: set[int] = set()

    def claim(self, row_ids: set[int], at_work: set[int]) -> set[int]:
        """Lock this worker's even share of the rows, and return their ids. One that is `at_work` is not given up."""
        try:
            return self._claim(row_ids, at_work)
        except psycopg.Error:
            # The locks went with the connection.
            self.close()
            raise

    def _claim(self, row_ids: set[int], at_work: set[int]) -> set[int]:
        if self._database is None:
            params = direct_connection_params()
            params.setdefault("tcp_user_timeout", 25_000)
            self._database = psycopg.connect(**params, autocommit=True)
            self._database.execute(_FREE_AFTER_A_MINUTE)
            self._ask("SELECT pg_advisory_lock_shared(%s, %s)", _PRESENCE)
        workers = self._ask(
            "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = %s AND objid = %s "
            "AND objsubid = 2 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
            _PRESENCE,
        )
        share = math.ceil(len(row_ids) / workers)
        for row_id in sorted(self._held - at_work, key=lambda held: held in row_ids):
            if row_id not in row_ids or len(self._held) > share:
                self._ask("SELECT pg_advisory_unlock(%s, %s)", row_id)
                self._held.remove(row_id)
        for row_id in row_ids - self._held:
            if len(self._held) < share and self._ask("SELECT pg_try_advisory_lock(%s, %s)", row_id):
                self._held.add(row_id)
        return set(self._held)

    def _ask(self, query: str, key: int) -> int:
        assert self._database
        return self._database.execute(query, [int(self._lock), key]).fetchall()[0][0]

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database, self._held = None, set()
