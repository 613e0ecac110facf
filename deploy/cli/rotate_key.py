import contextlib
import os

import click

from deploy import keys
from deploy.cli import options
from deploy.embedded.files import write_private
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError


@click.command("rotate-key")
@options.data_dir
def rotate_key(data: DataDir) -> None:
    """Encrypt every stored secret anew: with a new key of the data directory, which must be stopped; or, if
    IRONYARD_ENCRYPTION_KEYS is set, with the first key there."""
    from deploy import environment
    from deploy.embedded.lock import exclusive_use
    from deploy.embedded.on_demand import existing_database, running_postgres

    own_key = not os.environ.get(keys.VARIABLE, "").strip()
    with contextlib.ExitStack() as stack:
        if own_key:
            if not (old := keys.read_keys(data)) or environment.text("DATABASE_URL") or not data.postgres_data.exists():
                raise SetupError(
                    f"There is no installation in {data.root}. Give its --data-dir, or set {keys.VARIABLE}."
                )
            stack.enter_context(exclusive_use(data, "ironyard rotate-key"))
            stack.enter_context(running_postgres(data))
            new = keys.new_key()
            # Both are kept until the end, so that an interruption loses nothing.
            write_private(data.encryption_keys, "\n".join([new, *old, ""]))
        stack.enter_context(existing_database(data, "ironyard rotate-key"))
        from inventory.services.backup.keys import move_to_first_key

        moved, unreadable = move_to_first_key()
        if own_key:
            retired = data.retired_keys.read_text() if data.retired_keys.exists() else ""
            write_private(data.retired_keys, "\n".join([*old, retired]))
            write_private(data.encryption_keys, f"{new}\n")
    click.echo(f"Secrets encrypted anew: {moved}.")
    if own_key:
        click.echo(f"Keep a copy of {data.encryption_keys}. Older backups without a key need {data.retired_keys}.")
    elif not moved and not unreadable:
        click.echo(f"The other keys of {keys.VARIABLE} are no longer needed, except for older backups.")
    elif moved:
        click.echo("Run this again until it says 0, then drop the older keys.")
    if unreadable:
        raise SetupError(
            f"No key opens {len(unreadable)} secrets, in {', '.join(sorted(set(unreadable)))}. Set those again."
        )
