"""This module holds the commands `ironyard backup` and `ironyard restore`."""

import contextlib
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import click

from deploy import keys
from deploy.cli import options
from deploy.embedded.files import sync_directory, write_private
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError

MAX_SMALL_FILE = 64 * 1024


@click.command()
@options.data_dir
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--without-key", is_flag=True, help="Leave out the data directory's encryption key and API token.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def backup(data: DataDir, file: Path, without_key: bool, force: bool) -> None:
    """Write everything that Ironyard knows to FILE. It works while Ironyard runs."""
    from deploy.embedded.on_demand import existing_database

    if file.exists() and not force:
        raise SetupError(f"{file} exists already. Choose another name, or give --force.")
    with existing_database(data, "ironyard backup", migrated=False):
        from inventory.services.backup.backups import write_backup

        with_key = not without_key and not os.environ.get(keys.VARIABLE, "").strip()
        small = [path for path in (data.encryption_keys, data.token) if with_key and path.exists()]
        draft = file.with_name(f".{file.name}.{os.getpid()}")
        try:
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as output:
                manifest = write_backup(output, {path.name: path.read_text() for path in small})
                output.flush()
                os.fsync(output.fileno())
            draft.replace(file)
        except OSError as error:
            raise SetupError(f"Cannot write {file}: {error.strerror}. No backup was made.") from error
        finally:
            draft.unlink(missing_ok=True)
        sync_directory(file.absolute().parent)
    click.echo(f"Backed up to {file}, as of {manifest.taken_at[:19].replace('T', ' ')} UTC.")
    if with_key:
        click.echo("Warning: it holds the encryption key, so whoever reads it has every BMC password.", err=True)
    else:
        click.echo("It does not hold the encryption key, and cannot be restored without it.", err=True)


@click.command()
@options.data_dir
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(data: DataDir, file: Path) -> None:
    """Load a backup into an empty data directory, or into the empty database of IRONYARD_DATABASE_URL."""
    from django.db import OperationalError

    from deploy import environment
    from deploy.startup import set_up_django
    from inventory.base.errors import IronyardError

    os.environ["IRONYARD_DATABASE_POOL_SIZE"] = "0"
    small = _small_files(file, data)
    if not small.get(data.encryption_keys) and not keys.read_keys(data):
        raise SetupError(
            f"{file} does not hold its encryption key. Set {keys.VARIABLE}, or put {data.encryption_keys} back."
        )
    external = bool(environment.text("DATABASE_URL"))
    if external and not keys.read_keys(data):
        raise SetupError(f"Set {keys.VARIABLE} first. The key is the file encryption.keys inside {file}, a zip file.")
    with contextlib.nullcontext() if external else _new_installation(data, small), file.open("rb") as source:
        set_up_django()
        from inventory.serializers.restores import DEAD_PASSWORDS
        from inventory.services.backup.backups import restore_backup

        try:
            done = restore_backup(source)
        except IronyardError as error:
            raise SetupError(error.detail) from None
        except OperationalError as error:
            raise SetupError(f"The database failed, and nothing was restored: {' '.join(str(error).split())}") from None
    click.echo(
        f"Restored the backup of {done.backup_taken_at:%Y-%m-%d %H:%M:%S} UTC. Open operations that have failed: "
        f"{done.closed_operations}.\nMake sure that the old installation is stopped, then start this one. It is paused "
        "until an administrator accepts the report at /restore/."
    )
    click.echo(f"Warning: {DEAD_PASSWORDS}")


def _small_files(file: Path, data: DataDir) -> dict[Path, str]:
    try:
        with zipfile.ZipFile(file) as archive:
            archive.getinfo("manifest.json")
            kept = [path for path in (data.encryption_keys, data.token) if path.name in archive.namelist()]
            return {path: archive.open(path.name).read(MAX_SMALL_FILE).decode() for path in kept}
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, NotImplementedError, RuntimeError):
        raise SetupError(f"{file} is not a backup of Ironyard's, or is damaged. Nothing was restored.") from None


@contextlib.contextmanager
def _new_installation(data: DataDir, small: dict[Path, str]) -> Iterator[None]:
    """Create an installation to restore into, and remove what was created if the restore fails."""
    from deploy.embedded.lock import exclusive_use
    from deploy.embedded.on_demand import running_postgres

    with exclusive_use(data, "ironyard restore"):
        if data.postgres_data.exists() and not data.restoring.exists():
            raise SetupError(
                f"{data.root} holds an installation, and a restore overwrites none. Give an empty --data-dir."
            )
        made = [path for path in small if not path.exists()]
        data.restoring.touch()
        try:
            for path in made:
                write_private(path, small[path])
            with running_postgres(data):
                yield
        except BaseException:
            shutil.rmtree(data.postgres, ignore_errors=True)
            for path in made:
                path.unlink(missing_ok=True)
            raise
        finally:
            data.restoring.unlink()
