"""This module opens the installation as far as it can be opened, and runs each check that can then run."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

import django

from deploy import environment
from deploy.doctor.findings import Finding, Status, guarded
from deploy.embedded.on_demand import private_database
from deploy.embedded.paths import DataDir
from deploy.embedded.processes import recorded_processes
from deploy.errors import SetupError
from deploy.startup import LACKS_MIGRATIONS, database_obstacle

NEED_THE_DATABASE = ("key", "worker", "restore", "links", "ironics", "boot modes", "management clusters", "webhooks")


def examine(data: DataDir) -> Iterator[Finding]:
    embedded = not environment.text("DATABASE_URL")
    if embedded and not data.postgres_data.exists():
        remedy = "Give the --data-dir of `ironyard up`, or set IRONYARD_DATABASE_URL."
        yield Finding("database", Status.FAULT, f"There is no installation in {data.root}.", remedy)
        return
    os.environ["IRONYARD_DATABASE_POOL_SIZE"] = "0"  # a pool would hide the cause behind a timeout
    os.environ["DJANGO_SETTINGS_MODULE"] = "deploy.settings"
    try:
        # Not `set_up_django`, since all else can be checked without a key.
        django.setup()
    except SetupError as error:
        yield Finding("settings", Status.FAULT, str(error), "Correct that, then run this again.")
        return
    from deploy.doctor import boot_modes, ironics, links, records, temporal

    start = f"Start `ironyard up --data-dir {data.root}`."
    stopped = embedded and not any(each.is_alive() for each in recorded_processes(data).values())
    with ExitStack() as stack:
        database = guarded("database", lambda: [_open_database(stack, data, embedded)])
        yield from database
        if stopped and not environment.text("TEMPORAL_ADDRESS"):
            # Its last port may be another program's by now.
            yield Finding("temporal", Status.FAULT, "It is not running, since the installation is stopped.", start)
        else:
            yield from guarded("temporal", temporal.check)
        if database[0].status != Status.OK:
            yield from (Finding(name, Status.SKIPPED, "It needs the database.") for name in NEED_THE_DATABASE)
            return
        elsewhere = "Start `ironyard worker`, or read its log."
        start_worker = start if stopped else "Read the output of `ironyard up`." if embedded else elsewhere
        checks: tuple[Callable[[], Iterator[Finding]], ...] = (
            records.key,
            partial(records.worker, start_worker),
            records.restore,
            links.check,
            ironics.check,
            boot_modes.check,
            records.management_clusters,
            records.webhooks,
        )
        for name, check in zip(NEED_THE_DATABASE, checks, strict=True):
            yield from guarded(name, check)


def _open_database(stack: ExitStack, data: DataDir, embedded: bool) -> Finding:
    own = f"See {data.logs / 'postgres.log'}."
    try:
        if embedded:
            stack.enter_context(private_database(data, "ironyard doctor"))
    except SetupError as error:
        return Finding("database", Status.FAULT, str(error), "Correct that, then run this again.")
    except OSError as error:
        detail = f"Cannot use {error.filename or data.root}: {error.strerror}."
        return Finding("database", Status.FAULT, detail, "Check its owner, its mode and the free space.")
    obstacle = database_obstacle()
    if obstacle == LACKS_MIGRATIONS:
        remedy = "Start `ironyard up` again, which migrates it." if embedded else "Run `ironyard manage migrate`."
        return Finding("database", Status.FAULT, "It lacks migrations.", remedy)
    if obstacle:
        remedy = own if embedded else "Check that PostgreSQL runs, and IRONYARD_DATABASE_URL."
        return Finding("database", Status.FAULT, f"It does not answer: {obstacle}", remedy)
    return Finding("database", Status.OK, "It answers, and is migrated.")
