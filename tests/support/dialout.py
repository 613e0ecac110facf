"""Real sshd and ssh, run from the files in deploy/dialout."""

import os
import pwd
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from deploy.embedded.ports import free_port
from deploy.lab.tethered import TetheredServer
from tests.support.prerequisites import fail_or_skip
from tests.support.waiting import wait_for

SHIPPED = Path(__file__).parents[2] / "deploy/dialout"
SITE_UNIT, CENTRE_UNIT = SHIPPED / "ironyard-dialout.service", SHIPPED / "ironyard-sshd.service"


def require_programs(*programs):
    for program in programs:
        if not shutil.which(program):
            fail_or_skip(f"There is no {program}. .ci/run lists the packages that the tests need.")


def settings_in(file):
    """The NAME=VALUE lines of a unit or of an environment file."""
    text = file.read_text().replace("\\\n", " ")
    return {name: value.strip('"') for name, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)}


def command_of(unit, variables=None):
    """The unit's ExecStart. As in systemd, ${NAME} never splits a word, and is empty if NAME is not set."""
    words = shlex.split(settings_in(unit)["ExecStart"])
    return [re.sub(r"\$\{(\w+)\}", lambda found: str(variables.get(found[1], "")), word) for word in words]


def make_key(file):
    """Returns the public key."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", file], check=True)
    return Path(f"{file}.pub").read_text().strip()


def speaks_socks(port, timeout=2):
    """The site's ssh answers the greeting, so this shows that the whole link works."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout) as connection:
        connection.sendall(b"\x05\x01\x00")
        return connection.recv(2) == b"\x05\x00"
    return False


class Program(TetheredServer):
    def __init__(self, name, command):
        super().__init__(name, list(map(str, command)), [], {"PATH": os.environ["PATH"]})
        self.lines = []
        self.on_line = self.lines.append

    def said(self, words):
        return any(words in line for line in self.lines)


class Centre:
    """The centre's sshd, as a context manager. Like the real one, it is not root."""

    def __init__(self, address="127.0.0.1"):
        require_programs("/usr/sbin/sshd", "/usr/bin/ssh")
        self.address, self.port, self.links = address, free_port(), []
        # systemd reports the account of nobody as locked, and sshd would refuse it.
        self.account = pwd.getpwnam("daemon") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self.sshd = None

    def __enter__(self):
        with ExitStack() as stack:
            # Only its owner may enter pytest's own directory.
            self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ironyard-sshd-")))
            self.host_key = make_key(self.directory / "host_key")
            self.authorized_keys = self.directory / "authorized_keys"
            self.authorized_keys.touch()
            shutil.copy(SHIPPED / "sshd_config", self.directory)
            for path in (self.directory, *self.directory.iterdir()):
                os.chown(path, self.account.pw_uid, -1)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error):
        with self._cleanup:
            for link in self.links:
                link.cut()
            if self.sshd and self.sshd.is_running():
                # Each connection has a process group of its own, and that of a dead link would stay a while.
                for child in psutil.Process(self.sshd.process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
            if self.sshd:
                self.sshd.kill()

    def start(self, command=None):
        """Only the paths, the user and the address differ from what is shipped. The default command is the unit's."""
        config = self.directory / "sshd_config"
        config.write_text(config.read_text().replace("/etc/ironyard-sshd", str(self.directory)))
        command = [
            word.replace("/etc/ironyard-sshd", str(self.directory)) for word in command or command_of(CENTRE_UNIT)
        ]
        command += ["-o", f"ListenAddress={self.address}:{self.port}", "-o", f"AllowUsers={self.account.pw_name}"]
        # Anyone may write to the directory above ours.
        command += ["-o", "StrictModes=no"]
        if os.geteuid() == 0:
            ids = [f"--reuid={self.account.pw_uid}", f"--regid={self.account.pw_gid}", "--clear-groups"]
            command = ["setpriv", *ids, *command]
        self.sshd = Program("sshd", command)
        self.sshd.start()
        wait_for(lambda: self.sshd.said("Server listening") or not self.sshd.is_running(), "sshd", hurry=False)
        assert self.sshd.is_running(), self.sshd.cause_of_exit()
        return self

    def add_site(self, *destinations):
        """A site with a key and a port of its own. It has not dialled yet."""
        port = free_port(avoid=[self.port, *(link.port for link in self.links)])
        link = Link(self, self.directory / f"site-{port}", port, destinations)
        self.links.append(link)
        [example] = re.findall(r"^# +(restrict\S+) ", (SHIPPED / "sshd_config").read_text(), re.MULTILINE)
        with self.authorized_keys.open("a") as file:
            file.write(f"{example.replace('11001', str(port))} {link.public_key}\n")
        return link


class Link:
    """A site's ssh. `url` is the site's proxy, and `variables` stands for its site.env."""

    def __init__(self, centre, directory, port, destinations):
        self.directory, self.port, self.url, self.ssh = directory, port, f"socks5h://127.0.0.1:{port}", None
        directory.mkdir()
        self.public_key = make_key(directory / "site_key")
        (directory / "known_hosts").write_text(f"ironyard {centre.host_key}\n")
        self.variables = {
            "CENTRE": f"ssh://{centre.account.pw_name}@{centre.address}:{centre.port}",
            "PROXY_PORT": port,
            "DESTINATIONS": " ".join(destinations),
        }

    def dial(self, *, restarts=False):
        """Start the unit's command, and do not wait. With `restarts`, a shell loop does what systemd would."""
        self.cut()
        command, unit = command_of(SITE_UNIT, self.variables), settings_in(SITE_UNIT)
        if restarts:
            assert unit["Restart"] == "always"
            command = ["sh", "-c", f'while :; do "$@"; sleep {unit["RestartSec"]}; done', "sh", *command]
        self.ssh = Program("ssh", ["env", "--chdir", self.directory, *command])
        self.ssh.start()

    def connect(self):
        self.dial()
        wait_for(lambda: speaks_socks(self.port) or not self.ssh.is_running(), "the link", hurry=False)
        assert self.ssh.is_running(), self.ssh.cause_of_exit()
        return self

    def reaches(self, host, port):
        with socket.create_connection(("127.0.0.1", self.port), 30) as proxy:
            proxy.sendall(b"\x05\x01\x00")
            assert proxy.recv(2) == b"\x05\x00"
            proxy.sendall(b"\x05\x01\x00\x03" + bytes([len(host)]) + host.encode() + port.to_bytes(2))
            return proxy.recv(10).startswith(b"\x05\x00")

    def cut(self):
        """Kill ssh. sshd closes the proxy's port a moment later."""
        if self.ssh:
            self.ssh.kill()


@pytest.fixture
def dial_out(subprocesses):
    """`dial_out("127.0.0.1:8000", "localhost:*")` gives a connected `Link` that reaches those destinations alone."""
    with Centre() as centre:
        centre.start()
        yield lambda *destinations: centre.add_site(*destinations).connect()
