"""This module finds MariaDB's programs. It loads without the `lab` extra."""

import os
import shutil

from deploy.lab.errors import LabError

PROGRAMS = ("mariadbd", "mariadb-install-db", "my_print_defaults")


def find_program(name: str) -> str:
    """Find the program on PATH or in /usr/sbin, where Debian puts the server and which only root has on its path."""
    if found := shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}{os.pathsep}/usr/sbin"):
        return found
    raise LabError(
        f"An Ironic with conductors needs MariaDB, and {name} is missing. "
        "On Debian or Ubuntu: apt-get install mariadb-server-core mariadb-client-core"
    )


def require_mariadb() -> None:
    for name in PROGRAMS:
        find_program(name)
