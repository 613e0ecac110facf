"""Several commands share these options."""

import os
from pathlib import Path

import click

from deploy.embedded.paths import DataDir, default_data_dir
from deploy.embedded.ports import LOOPBACK
from deploy.listener import Listener

# For a command that hands its arguments to another program.
PASS_THROUGH = {"ignore_unknown_options": True, "allow_interspersed_args": False}
MOST_VMS = 32


def _use_data_dir(context: click.Context, parameter: click.Parameter, value: str | None) -> DataDir:
    if value:
        os.environ["IRONYARD_DATA_DIR"] = value  # the settings read it from there
    return DataDir(default_data_dir())


data_dir = click.option(
    "--data-dir",
    "data",
    metavar="DIR",
    callback=_use_data_dir,
    help="Where the installation keeps its state.  [default: $IRONYARD_DATA_DIR, or ~/.local/share/ironyard]",
)
port = click.option(
    "--port", type=click.IntRange(1, 65535), default=8000, show_default=True, envvar="IRONYARD_PORT", metavar="N"
)
listen = click.option(
    "--listen",
    default=LOOPBACK,
    show_default=True,
    envvar="IRONYARD_LISTEN",
    metavar="ADDRESS",
    help="The address to listen on; 0.0.0.0 for all.",
)
public_url = click.option(
    "--public-url", envvar="IRONYARD_PUBLIC_URL", metavar="URL", help="What people type, if not that address and port."
)
tls_cert = click.option(
    "--tls-cert", envvar="IRONYARD_TLS_CERT", metavar="FILE", help="Serve HTTPS with this PEM certificate chain."
)
tls_key = click.option("--tls-key", envvar="IRONYARD_TLS_KEY", metavar="FILE", help="The certificate's PEM key.")
vms = click.option(
    "--vms",
    type=click.IntRange(0, MOST_VMS),
    default=0,
    metavar="N",
    help="Add N virtual machines, which boot the real agent and a real Debian. Each takes 2 GiB of memory.",
)
kvm = click.option(
    "--kvm", is_flag=True, envvar="IRONYARD_LAB_KVM", help="Run virtual machines under KVM, in place of emulation."
)
link_delay = click.option(
    "--link-delay", type=click.IntRange(0, 60_000), metavar="MS", help="Milliseconds for a round trip through a link."
)
bmc_delay = click.option(
    "--bmc-delay", type=click.IntRange(0, 60_000), metavar="MS", help="Milliseconds that a BMC takes for each call."
)


def checked_listener(
    listen: str, port: int, public_url: str | None, tls_cert: str | None = None, tls_key: str | None = None
) -> Listener:
    cert, key = (Path(name).expanduser().absolute() if name else None for name in (tls_cert, tls_key))
    listener = Listener(listen.strip("[]") or LOOPBACK, port, cert, key, public_url)
    listener.check_tls()
    os.environ.update(listener.as_environment())  # the settings read it from there
    return listener
