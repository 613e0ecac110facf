"""Tells whether a row has been written since it was read, without reading its columns."""

from django.db.models import Model, TextField
from django.db.models.expressions import RawSQL


def row_version(model: type[Model]) -> RawSQL:
    """Return an expression for a text that changes with every write of the row, whatever code makes it.

    It may also change with no write, as when PostgreSQL rewrites the table. The query must name the table only once.
    """
    # `xmin` is the writing transaction, and `ctid` tells two of its writes apart.
    table = model._meta.db_table
    return RawSQL(f'"{table}".xmin::text || "{table}".ctid::text', [], TextField())
