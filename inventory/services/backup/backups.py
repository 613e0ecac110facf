"""A backup is a zip file: a manifest, and each table in PostgreSQL's COPY format, as of one moment.

It is restored by migrating an empty database to where the backup's was, loading it, and migrating on. So it opens in
any later version, and on any major version of PostgreSQL.
"""

import json
import zipfile
import zlib
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import IO

import psycopg
from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from psycopg import sql

from inventory.base.encryption import seal, unseal
from inventory.base.errors import IronyardError, WrongKey
from inventory.models import Restore
from inventory.services.backup.restores import begin_restore

FORMAT = 1
MANIFEST = "manifest.json"
CHUNK_BYTES = 1024 * 1024
# Migrating fills the first three. The rest are ways to sign in that must not come back to life.
_NOT_RESTORED = (
    "django_migrations",
    "django_content_type",
    "auth_permission",
    "django_session",
    "inventory_signincode",
)
# Loading the hosts marks them as changed, and the worker then counts them again.
_DERIVED = ("inventory_changedhost", "inventory_countedhost", "inventory_hostcount")
_OUR_APPS = ("auth", "inventory")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError)


class BadBackup(IronyardError):
    code = "bad_backup"


@dataclass(frozen=True)
class Manifest:
    format: int
    taken_at: str
    migrations: list[list[str]]
    # The columns of each table.
    tables: dict[str, list[str]]
    key_check: str
    # The highest id of each table. Events keep the ids of deleted sites, so those are not free.
    last_ids: dict[str, int] = field(default_factory=dict)


def _copy(table: str, columns: list[str], direction: str) -> sql.Composed:
    names = sql.SQL(", ").join(map(sql.Identifier, columns))
    return sql.SQL("COPY {} ({}) {}").format(sql.Identifier(table), names, sql.SQL(direction))


def _columns() -> dict[str, list[str]]:
    """Return each table's columns as the database has them, which before an upgrade is not as the models do."""
    with connection.cursor() as cursor:
        ours = [name for name in connection.introspection.table_names(cursor) if name.partition("_")[0] in _OUR_APPS]
        return {
            table: [column.name for column in connection.introspection.get_table_description(cursor, table)]
            for table in ours
            if table not in _NOT_RESTORED + _DERIVED
        }


def _last_ids() -> dict[str, int]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema()")
        used = {name: last for name, last in cursor.fetchall() if last}
        return {
            table: used[sequence["name"]]
            for table in _columns()
            for sequence in connection.introspection.get_sequences(cursor, table)
            if sequence["name"] in used
        }


def write_backup(file: IO[bytes], extras: dict[str, str]) -> Manifest:
    """Write a backup without blocking writers. `extras` are further files to keep in it."""
    with (
        transaction.atomic(durable=True),
        connection.cursor() as cursor,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        cursor.execute("SELECT now()")
        taken_at = cursor.fetchone()[0].isoformat()
        applied = sorted(map(list, MigrationExecutor(connection).loader.applied_migrations))
        manifest = Manifest(FORMAT, taken_at, applied, _columns(), seal("ironyard"), _last_ids())
        archive.writestr(MANIFEST, json.dumps(asdict(manifest), indent=1))
        for table, columns in manifest.tables.items():
            with (
                archive.open(f"tables/{table}", "w", force_zip64=True) as member,
                cursor.copy(_copy(table, columns, "TO STDOUT")) as rows,
            ):
                for chunk in rows:
                    member.write(chunk)
        for name, text in extras.items():
            archive.writestr(name, text)
    return manifest


def _damaged() -> BadBackup:
    return BadBackup("The backup is damaged, or is none of Ironyard's. Nothing was restored. Try another copy.")


def _manifest_of(archive: zipfile.ZipFile) -> Manifest:
    written = json.loads(archive.read(MANIFEST))
    loader = MigrationExecutor(connection).loader
    if written["format"] > FORMAT or any(tuple(each) not in loader.graph.nodes for each in written["migrations"]):
        raise BadBackup("A newer Ironyard made this backup. Upgrade, then restore it.")
    manifest = Manifest(**written)
    try:
        unseal(manifest.key_check)
    except WrongKey:
        raise WrongKey(
            "The backup was made with another encryption key, and its secrets would not open. Nothing was restored. "
            "Give the key that the installation had when the backup was made."
        ) from None
    return manifest


@transaction.atomic
def restore_backup(file: IO[bytes]) -> Restore:
    """Restore a backup in one transaction, so that no worker ever sees the old records without the pause."""
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = _manifest_of(archive)
            taken_at = datetime.fromisoformat(manifest.taken_at)
            _migrate_to(manifest)
            _load(archive, manifest)
    except (*_DAMAGE, psycopg.DataError, psycopg.IntegrityError):
        raise _damaged() from None
    call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    with connection.cursor() as cursor:
        # A backup holds no statistics, and without them the planner takes every table for a small one.
        cursor.execute(f"ANALYZE {', '.join(map(connection.ops.quote_name, _columns()))}")
    return begin_restore(taken_at)


def _migrate_to(manifest: Manifest) -> None:
    with connection.cursor() as cursor:
        for table in _columns().keys() & {"auth_user", "inventory_site", "inventory_event"}:
            cursor.execute(f"SELECT EXISTS (SELECT FROM {table})")
            if cursor.fetchone()[0]:
                raise BadBackup("This database is in use, so nothing was restored. Restore into an empty one.")
    executor, wanted = MigrationExecutor(connection), {(app, name) for app, name in manifest.migrations}
    if executor.loader.applied_migrations.keys() - wanted:
        raise BadBackup("This database has been migrated further than the backup. Restore into one with no tables.")
    latest = {app: (app, name) for app, name in sorted(wanted)}
    executor.migrate(list(latest.values()))


def _load(archive: zipfile.ZipFile, manifest: Manifest) -> None:
    present = _columns()
    if {table: set(columns) for table, columns in manifest.tables.items()} != {t: set(c) for t, c in present.items()}:
        raise _damaged()
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL DEFERRED")
        for table, columns in manifest.tables.items():
            # A process that waited for this database may have left a row of its own.
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(table)}")
            with archive.open(f"tables/{table}") as member, cursor.copy(_copy(table, columns, "FROM STDIN")) as rows:
                while chunk := member.read(CHUNK_BYTES):
                    rows.write(chunk)
        try:
            # A later migration cannot alter a table whose checks are still to come.
            connection.check_constraints()
        except DatabaseError:
            raise _damaged() from None
        models = [model for model in apps.get_models(include_auto_created=True) if model._meta.db_table in present]
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
        for table in present.keys() & manifest.last_ids.keys():
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, manifest.last_ids[table]])
