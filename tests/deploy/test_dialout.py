"""The files in deploy/dialout and the chart's `dialout`, run by real sshd and ssh on loopback."""

import socket
import subprocess

import pytest

from tests.support.dialout import (
    CENTRE_UNIT,
    SHIPPED,
    SITE_UNIT,
    Centre,
    command_of,
    make_key,
    require_programs,
    settings_in,
)
from tests.support.helm import CHART, with_dialout

pytestmark = pytest.mark.usefixtures("subprocesses")


@pytest.fixture
def idle_centre():
    with Centre() as centre:
        yield centre


@pytest.fixture
def centre(idle_centre):
    return idle_centre.start()


@pytest.fixture
def server():
    """The port of something at the site."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def last_words(link):
    """Dial, and return what ssh said as it gave up."""
    link.dial()
    assert link.ssh.process.wait(30) == 255
    link.cut()
    return "\n".join(link.ssh.lines)


def test_systemd_accepts_the_units():
    require_programs("systemd-analyze", "/usr/sbin/sshd", "/usr/bin/ssh")
    done = subprocess.run(["systemd-analyze", "verify", SITE_UNIT, CENTRE_UNIT], capture_output=True, text=True)
    # A misspelt setting is only a warning.
    assert (done.returncode, "ironyard" in done.stderr) == (0, False), done.stderr


def test_ssh_reads_every_destination_of_the_example():
    require_programs("/usr/bin/ssh")
    example = settings_in(SHIPPED / "site.env")
    ssh, *arguments = command_of(SITE_UNIT, example)
    # -G prints the settings, and connects to nothing.
    shown = subprocess.run([ssh, "-G", *arguments], capture_output=True, text=True, check=True).stdout.splitlines()
    [allowed] = [line.split()[1:] for line in shown if line.startswith("permitremoteopen ")]
    assert [each for each in allowed if each != "unused.invalid:1"] == example["DESTINATIONS"].split()
    assert {"user ironyard-dialout", "port 2222", "remoteforward 11001 [socks]:0"} <= set(shown)


@pytest.mark.parametrize(
    ("listed", "reached"),
    [
        ("127.0.0.1:{port}", ["127.0.0.1"]),
        ("localhost:*", ["localhost"]),
        ("*:{port}", ["127.0.0.1", "localhost"]),
        ("127.0.0.1:1 LOCALHOST:{port} 127.0.0.*:{port} local*:{port}", []),
    ],
)
def test_a_site_lets_through_only_what_it_lists_letter_for_letter(dial_out, server, listed, reached):
    link = dial_out(listed.format(port=server))
    assert [host for host in ("127.0.0.1", "localhost") if link.reaches(host, server)] == reached


def test_a_site_can_list_thousands_of_bmcs(dial_out, server):
    link = dial_out(*(f"127.1.{n // 250}.{n % 250}:443" for n in range(5000)), f"127.0.0.1:{server}")
    assert (link.reaches("127.0.0.1", server), link.reaches("localhost", server)) == (True, False)


@pytest.mark.parametrize("listed", ["", "127.0.0.0/24:443", "127.0.0.1:440-450"])
def test_a_site_that_lists_nothing_or_a_range_does_not_dial(centre, listed):
    assert "permitremoteopen" in last_words(centre.add_site(listed)).lower()
    assert not centre.sshd.said("Accepted")


def test_a_site_refuses_a_centre_with_another_host_key(centre, tmp_path):
    link = centre.add_site("localhost:1")
    for known in (f"ironyard {make_key(tmp_path / 'other')}\n", ""):
        (link.directory / "known_hosts").write_text(known)
        assert "Host key verification failed" in last_words(link)


def start_as_the_kubelet_would(centre, render):
    sites = [{"name": f"s{link.port}", "port": link.port, "publicKey": link.public_key} for link in centre.links]
    objects = {each["kind"]: each for each in render(with_dialout(*sites)) if "dialout" in each["metadata"]["name"]}
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    [container], [volume] = pod["containers"], pod["volumes"]
    assert [mount["mountPath"] for mount in container["volumeMounts"]] == ["/etc/ironyard-sshd"]
    settings, key = volume["projected"]["sources"]
    assert settings["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    assert [item["path"] for item in key["secret"]["items"]] == ["host_key"]
    for name, text in objects["ConfigMap"]["data"].items():
        (centre.directory / name).write_text(text)
    # The chart's proxies listen on every address of the pod, and a test's must stay on loopback.
    assert "\nGatewayPorts yes\n" in objects["ConfigMap"]["data"]["sshd_config"]
    centre.start([*container["command"], "-o", "GatewayPorts=no"])


@pytest.mark.parametrize("runs_under", ["systemd", "helm"])
def test_a_site_may_listen_on_its_own_port_and_do_nothing_else(idle_centre, server, render, runs_under):
    centre = idle_centre
    link, other = centre.add_site(f"localhost:{server}"), centre.add_site("localhost:1")
    if runs_under == "helm":
        start_as_the_kubelet_would(centre, render)
    else:
        centre.start()

    link.variables["PROXY_PORT"] = other.port
    assert "remote port forwarding failed" in last_words(link)

    def ssh(*arguments):
        options = ["UserKnownHostsFile=known_hosts", "HostKeyAlias=ironyard", "ExitOnForwardFailure=yes"]
        command = ["ssh", "-F", "none", "-i", "site_key", *(f"-o{each}" for each in options), link.variables["CENTRE"]]
        done = subprocess.run(
            [*command, *arguments], cwd=link.directory, input="", capture_output=True, text=True, timeout=30
        )
        assert done.returncode == 255
        return done.stderr

    assert "open failed" in ssh("true")
    assert "administratively prohibited" in ssh("-W", f"127.0.0.1:{server}")
    assert "remote port forwarding failed" in ssh("-N", "-R", f"{centre.directory}/socket:127.0.0.1:{server}")
    assert "remote port forwarding failed" in ssh("-N", "-R", "0")

    link.variables["PROXY_PORT"] = link.port
    assert link.connect().reaches("localhost", server)
    centre.authorized_keys.write_text("")
    assert "Permission denied (publickey)" in last_words(other)


def test_the_chart_has_the_same_settings_but_for_what_a_pod_needs():
    def settings(file):
        return {line for line in file.read_text().splitlines() if line and not line.startswith("#")}

    alone, in_pod = settings(SHIPPED / "sshd_config"), settings(CHART / "files/sshd_config")
    assert (alone - in_pod, in_pod - alone) == ({"GatewayPorts no"}, {"GatewayPorts yes", "StrictModes no"})
