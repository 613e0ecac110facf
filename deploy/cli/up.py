import click

from deploy.cli import options
from deploy.embedded.paths import DataDir


@click.command()
@options.data_dir
@options.port
@options.listen
@options.tls_cert
@options.tls_key
@options.public_url
def up(
    data: DataDir, port: int, listen: str, tls_cert: str | None, tls_key: str | None, public_url: str | None
) -> None:
    """Run everything on this machine: PostgreSQL, Temporal, the worker and the web server."""
    from deploy.embedded.installation import open_installation

    listener = options.checked_listener(listen, port, public_url, tls_cert, tls_key)
    with open_installation(data, listener, "ironyard up") as installation:
        installation.start()
        installation.announce_when_ready()
        installation.run_until_stopped()
