"""Tells which of Ironyard's tables were written to."""

from django.db import connection


def row_versions(*tables):
    """Return a value for each table that changes with any write, even of the same values, as a row's `xmin` does."""
    with connection.cursor() as cursor:
        query = "SELECT count(*), sum(xmin::text::bigint) FROM {}"
        return {table: cursor.execute(query.format(table)).fetchone() for table in tables}


def all_tables(*, besides):
    return [
        name for name in connection.introspection.table_names() if name.startswith("inventory_") and name != besides
    ]


def written_since(before):
    return [table for table, version in row_versions(*before).items() if version != before[table]]
