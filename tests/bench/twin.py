"""A second web server on a copy of the database as it is now, so that two sizes of fleet can be asked in turn."""

import subprocess
import sys
from contextlib import contextmanager

from django.db import connection
from psycopg.conninfo import make_conninfo

from deploy.embedded.ports import accepts_connections, free_port
from deploy.embedded.programs import postgres_bin_dir
from inventory.base.connections import direct_connection_params
from inventory.services.hosts.counting import count_changed_hosts
from tests.support.installation import IRONYARD, user_environment
from tests.support.waiting import wait_for

NAME = "twin"


def database_url(**changed):
    known = direct_connection_params()
    return make_conninfo(**{key: known[key] for key in ("host", "port", "user", "dbname")} | changed)


def count_hosts():
    """Do what the worker and autovacuum do after a load. Until then, pages read every host."""
    while count_changed_hosts():
        pass
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE inventory_changedhost, inventory_countedhost, inventory_hostcount")


def copy_database():
    count_hosts()
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {NAME}")
    programs = postgres_bin_dir()
    dump = subprocess.check_output([programs / "pg_dump", database_url()])
    loading = [programs / "psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", database_url(dbname=NAME)]
    subprocess.run(loading, input=dump + b"VACUUM ANALYZE;", stdout=subprocess.DEVNULL, check=True)


@contextmanager
def serving_the_copy(installation):
    """Yields its URL."""
    port = free_port()
    settings = {"IRONYARD_DATA_DIR": str(installation.directory), "IRONYARD_DATABASE_URL": database_url(dbname=NAME)}
    server = subprocess.Popen(
        [sys.executable, *IRONYARD, "web", "--port", str(port)],
        env=user_environment(**settings, IRONYARD_LOG_LEVEL="warning"),
    )
    try:
        wait_for(lambda: accepts_connections(port), "the second web server")
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()
