"""The parts of the lab's virtual machines that need no QEMU. `make test-vm` boots them."""

import os
import platform
from contextlib import ExitStack

import pytest

from deploy.lab.certificates import ensure_certificates
from deploy.lab.errors import LabError
from deploy.lab.manifest import Manifest
from deploy.lab.plan import LabPlan, demo_plan
from deploy.lab.vm import cache, prerequisites
from deploy.lab.vm.console import AgentLog, read_console
from deploy.lab.vm.preparation import prepare_guests
from deploy.lab.vm.switch import Switch
from tests.support.installation import run_ironyard


@pytest.fixture
def bare_computer(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(prerequisites, "search_path", lambda: str(tmp_path))
    monkeypatch.setattr(prerequisites, "KVM", tmp_path / "kvm")


def test_all_missing_programs_are_named_in_one_line_with_the_command_that_installs_them(bare_computer):
    with pytest.raises(LabError) as refusal:
        prerequisites.require(build=True, kvm=False)

    lacks, _, command = str(refusal.value).partition(" Run: ")
    assert "qemu-system-x86_64" in lacks and "mcopy" in lacks and "kvm" not in lacks.lower()
    assert command.startswith("sudo apt-get install qemu-system-x86 ") and " mtools " in command
    assert "\n" not in str(refusal.value)


def test_a_cached_build_needs_no_build_tools_and_kvm_is_needed_only_when_asked_for(bare_computer):
    with pytest.raises(LabError, match=r"since KVM was asked for.*modprobe") as refusal:
        prerequisites.require(build=False, kvm=True)
    assert "mmdebstrap" not in str(refusal.value)


def test_a_user_without_subordinate_ids_is_told_how_to_get_them(bare_computer, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setenv("LOGNAME", "no-such-user")
    with pytest.raises(LabError, match=r"uidmap; sudo usermod --add-subuids \S+ --add-subgids \S+ no-such-user"):
        prerequisites.require(build=True, kvm=False)


def test_an_image_is_built_once_and_a_failed_build_is_not_cached(subprocesses, monkeypatch, tmp_path):
    monkeypatch.setenv("IRONYARD_PROGRAMS_DIR", str(tmp_path))
    monkeypatch.setattr(prerequisites, "require", lambda **needs: None)
    scripts = ["echo E: no mirror answers.; echo gave up; false", "true"]

    def recipe(workspace, output):
        (output / "image").touch()
        workspace.run("sh", "-c", scripts.pop(0))

    build = cache.Build("toy", "a toy", recipe)
    with pytest.raises(LabError, match=rf"sh failed: E: no mirror answers\. See {build.log}"):
        cache.prepare([build])
    assert not build.directory.exists()

    cache.prepare([build])
    cache.prepare([build])
    assert (build.directory / "image").exists() and scripts == []


def test_a_failed_build_ends_the_others_and_guest_files_get_fixed_modes(subprocesses, monkeypatch, tmp_path):
    monkeypatch.setenv("IRONYARD_PROGRAMS_DIR", str(tmp_path))
    monkeypatch.setattr(prerequisites, "require", lambda **needs: None)
    modes = []

    def failing(workspace, output):
        workspace.add_guest_files("agent")
        modes.extend((workspace.root / name).stat().st_mode & 0o777 for name in ("etc", "etc/hosts", "init"))
        workspace.run("false")

    endless = cache.Build("endless", "one", lambda workspace, output: workspace.run("sleep", "infinity"))
    with pytest.raises(LabError, match="false failed"):
        cache.prepare([endless, cache.Build("failing", "another", failing)])
    assert modes == [0o755, 0o644, 0o755] and not list(tmp_path.glob("vm/*.work"))


def test_the_switch_gives_a_frame_to_every_other_port():
    switch = Switch()
    with ExitStack() as stack:
        first, second, third = (stack.enter_context(switch.port()) for _ in range(3))
        first.send(b"one")
        assert (second.recv(100), third.recv(100)) == (b"one", b"one")
        second.send(b"two")
        assert first.recv(100) == b"two"


def test_the_console_is_shown_without_the_firmwares_control_codes(tmp_path):
    (tmp_path / "log").write_bytes(b"\x1b[2J\x1b[01;01H\x1b[=3hBdsDxe: \x1b[0;32mOK\x1b[0m\r\nlogin:\x07 ")
    assert "".join(read_console(tmp_path / "log", follow=False)) == "BdsDxe: OK\nlogin: "


def test_an_image_write_is_logged_without_the_credentials_in_its_url():
    log = AgentLog()
    assert log.entry_for("INFO [-] Attempting to download image from http://me:secret@localhost/a.raw\r") is None
    entry = log.entry_for("INFO [-] Image streamed onto device /dev/sdb in 20.1 seconds")
    assert entry == ("image_write", {"disk": "/dev/sdb", "url": "http://localhost/a.raw"})


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"ironics": [{"name": "a", "site": "a", "tls": True, "real_agent": True}]}, "both tls and real_agent"),
        ({"guest_ports": ["80,restrict=off"]}, "list of port numbers"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(plan, words):
    with pytest.raises(LabError, match=words):
        LabPlan.from_json({"ironics": [], "machines": []} | plan)


def test_a_demo_needs_qemu_only_once_it_has_had_virtual_machines(bare_computer, tmp_path):
    Manifest.prepare(tmp_path, demo_plan())
    prepare_guests(tmp_path, demo_plan())

    Manifest.prepare(tmp_path, demo_plan(vms=2))

    with pytest.raises(LabError, match=r"of an earlier start.*qemu-system-x86"):
        prepare_guests(tmp_path, demo_plan())


def test_a_start_that_lacks_qemu_adds_no_virtual_machine_to_the_lab(subprocesses, tmp_path):
    bare = {"PATH": str(tmp_path), "IRONYARD_PROGRAMS_DIR": str(tmp_path)}
    result = run_ironyard("lab", "start", "--vms", "1", "--data-dir", tmp_path, **bare)

    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "irtual machines need" in result.stderr
    assert not (tmp_path / "lab").exists()


def test_a_simulated_machine_has_no_console(subprocesses, tmp_path):
    (tmp_path / "lab").mkdir()
    ensure_certificates(Manifest.prepare(tmp_path / "lab", demo_plan()).certificates)
    result = run_ironyard("lab", "console", "ams-r1-01", "--data-dir", tmp_path)
    assert result.returncode == 1 and "is simulated" in result.stderr and "--vms 1" in result.stderr
