"""This module runs NetBox itself, with a PostgreSQL and a Redis of its own.

`python -m deploy.lab.real_netbox` installs it and migrates its database, once. Each run starts from a copy of that.
"""

import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deploy.embedded.files import write_private
from deploy.embedded.paths import DataDir
from deploy.embedded.postgres import NAME, Postgres
from deploy.embedded.programs import installed_once, redis_program
from deploy.errors import SetupError
from deploy.lab import loopback
from deploy.lab.environments import PinnedEnvironment
from deploy.lab.errors import LabError

ENVIRONMENT = PinnedEnvironment("netbox", "NetBox", python_version="3.12")
# It is small, so that a few devices fill several pages.
PAGE_SIZE = 5
_MAKE_TOKEN = """
from users.models import Token, User
token = Token(user=User.objects.create(username="lab", is_superuser=True))
token.save()
print(f"nbt_{token.key}.{token.token}")
"""


def prepare() -> Path:
    """Install NetBox and migrate a database unless the cache has them, and return the database's directory."""
    environment = ENVIRONMENT.prepare()
    directory = environment.with_name(f"{environment.name}-database")

    def migrate(lock: int) -> None:
        print(f"Migrating NetBox's database in {directory} (once; some minutes)", file=sys.stderr, flush=True)
        shutil.rmtree(directory, ignore_errors=True)
        with _services(directory):
            _manage(directory, "migrate", "--no-input")

    return installed_once("NetBox's database", directory, migrate)


@contextmanager
def running_netbox(directory: Path) -> Iterator[tuple[str, str]]:
    """Run an empty NetBox in the directory, and yield its URL and a superuser's token. Calls wait until it loads."""
    shutil.copytree(DataDir(prepare()).postgres_data, DataDir(directory).postgres_data)
    with _services(directory), loopback.listen(loopback.IPV4, 0) as listener:
        token = _manage(directory, "shell", "--no-imports", "--command", _MAKE_TOKEN).split()[-1]
        command = [ENVIRONMENT.python, "-E", "-P", "-m", "gunicorn", "--bind", f"fd://{listener.fileno()}"]
        command += ["--timeout", "0", "--no-control-socket", "netbox.wsgi"]
        with _process(directory / "netbox.log", command, env=_variables(directory), pass_fds=[listener.fileno()]):
            yield f"http://{loopback.IPV4}:{listener.getsockname()[1]}", token


@contextmanager
def _services(directory: Path) -> Iterator[None]:
    """Run PostgreSQL and Redis, and write the configuration that leads NetBox to them."""
    (directory / "conf").mkdir(parents=True)
    data, port = DataDir(directory), loopback.choose_port(())
    redis = {"HOST": loopback.IPV4, "PORT": port, "PASSWORD": secrets.token_hex(16)}
    settings = {
        "ALLOWED_HOSTS": [loopback.IPV4],
        "DATABASES": {"default": {"NAME": NAME, "USER": NAME, "HOST": str(data.postgres_socket_dir), "PORT": 5432}},
        "REDIS": {"tasks": redis | {"DATABASE": 0}, "caching": redis | {"DATABASE": 1}},
        "SECRET_KEY": secrets.token_hex(32),
        "API_TOKEN_PEPPERS": {1: secrets.token_hex(32)},
        "MAX_PAGE_SIZE": PAGE_SIZE,
        "ISOLATED_DEPLOYMENT": True,
        "CENSUS_REPORTING_ENABLED": False,
    }
    write_private(directory / "conf/configuration.py", "".join(f"{key} = {each!r}\n" for key, each in settings.items()))
    write_private(
        directory / "redis.conf", f'bind {loopback.IPV4}\nport {port}\nrequirepass {redis["PASSWORD"]}\nsave ""\n'
    )
    postgres = Postgres(data, durable=False)
    with _process(directory / "redis.log", [redis_program(), directory / "redis.conf"]):
        postgres.start()
        try:
            postgres.wait_until_ready()
            postgres.create_database()
            yield
        finally:
            postgres.stop()


@contextmanager
def _process(log: Path, command: list[Any], **options: Any) -> Iterator[None]:
    with (
        log.open("ab") as output,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options) as process,
    ):
        try:
            yield
        finally:
            process.terminate()


def _variables(directory: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("NETBOX_", "PG"))}
    return inherited | {"NETBOX_ROOT": str(directory), "DJANGO_SETTINGS_MODULE": "netbox.settings"}


def _manage(directory: Path, *arguments: str) -> str:
    command = [str(ENVIRONMENT.python), "-E", "-P", "-m", "netbox", *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=_variables(directory))
    if done.returncode:
        last_words = "\n".join(done.stderr.strip().splitlines()[-5:])
        raise LabError(f"`netbox {arguments[0]}` failed.\n{last_words}")
    return done.stdout


if __name__ == "__main__":
    try:
        print(f"NetBox's database: {prepare()}")
    except (LabError, SetupError) as problem:
        sys.exit(str(problem))
