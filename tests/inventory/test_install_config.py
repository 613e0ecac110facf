"""Making a cluster from an install-config, as rows alone."""

import pytest
from django.apps import apps

from inventory.base.encryption import Sealed
from inventory.base.errors import Conflict, Forbidden, InvalidInput
from inventory.models import Cluster, Event, Host, Machine, Operation
from inventory.policy.access import SYSTEM
from inventory.services import images
from inventory.services.clusters import cluster_records
from inventory.services.imports.install_config import InstallConfigRefused, create_from_install_config
from tests.support.builders.clustered import ask
from tests.support.builders.install_configs import IGNITION, SECRETS, host, ignition, install_config, nmstate


def create(content=None, actor=SYSTEM, **data):
    return create_from_install_config(actor, content or install_config(), {"site": "ams", "image": "os"} | data)


def existing(records, number, **fields):
    entry = host(number)
    bmc = {f"bmc_{key}": value for key, value in entry["bmc"].items()}
    return records.host(entry["name"], boot_mac=entry["bootMACAddress"], **bmc, **fields)


def everything_kept():
    """Every row of every table, with what is sealed opened."""
    kept = []
    for model in apps.get_models():
        opened = [name for name, value in vars(model).items() if isinstance(value, Sealed)]
        kept += [(vars(row), [getattr(row, name) for name in opened]) for row in model.objects.all()]
    return repr(kept)


def refused(content=None, **data):
    """The errors, once it is known that nothing was changed and that a dry run says the same."""
    before = list(Host.objects.order_by("pk").values()), Event.objects.count(), Cluster.objects.count()
    with pytest.raises(InstallConfigRefused) as refusal:
        create(content, **data)
    assert create(content, **data, dry_run=True).as_json() == refusal.value.report.as_json()
    assert (list(Host.objects.order_by("pk").values()), Event.objects.count(), Cluster.objects.count()) == before
    return refusal.value.errors["file"]


def test_the_cluster_has_the_files_hosts_roles_and_plan_and_a_dry_run_says_so_first(records):
    first = host(1, bootMode="legacy", rootDeviceHints={"deviceName": "/dev/sdb"}, networkConfig=nmstate("192.0.2.21"))
    content = install_config([first, host(2, "worker"), host(3, "worker")])
    events = Event.objects.count()

    planned = create(content, dry_run=True, **IGNITION)
    assert (planned.possible, planned.created, Host.objects.count(), Event.objects.count()) == (True, False, 0, events)
    report = create(content, **IGNITION)

    assert [row | {"id": None} for row in report.rows] == planned.rows and report.problems == planned.problems
    assert list(Host.objects.order_by("name").values_list("name", "role", "state", "cluster__name")) == [
        ("h1", "control_plane", "new", "ocp"),
        ("h2", "worker", "new", "ocp"),
        ("h3", "", "new", None),
    ]
    cluster = Cluster.objects.get()
    assert (cluster.state, cluster.control_plane, cluster.workers, cluster.api_vip) == ("reserved", 1, 1, "192.0.2.5")
    assert cluster.network_plan == report.network_plan and not Operation.objects.exists()
    assert "has not seen what is on 2 of these machines" in report.problems[0].message

    ask("provision_cluster", cluster)
    master, worker = (machine.config_drive for machine in Machine.objects.order_by("host__name"))
    assert (master["user_data"], worker["user_data"]) == tuple(IGNITION.values())
    assert master["network_data"] == nmstate("192.0.2.21") and "network_data" not in worker
    assert master["meta_data"].items() >= {"boot_mode": "legacy", "root_device_hints": first["rootDeviceHints"]}.items()


def test_free_hosts_that_exist_are_matched_and_their_failure_domains_show_the_risk(records):
    ironic = records.ironic("ams-1")
    made = [
        existing(records, number, state="available", ironic=ironic, failure_domain=rack)
        for number, rack in ((1, "rack-1"), (2, "rack-1"), (3, "rack-2"))
    ]

    report = create(install_config([host(1, bootMode="legacy"), host(2), host(3)], masters=3, workers=0), name="other")

    assert [(row["id"], row["outcome"]) for row in report.rows] == [
        (str(each.pk), outcome) for each, outcome in zip(made, ("changed", "unchanged", "unchanged"), strict=True)
    ]
    assert any("ams/rack-1" in risk for risk in report.risks)
    assert (report.cluster.name, report.cluster.spread) == ("other", "best_effort")
    (warning,) = report.problems
    assert "without master.ign" in warning.message


@pytest.mark.parametrize("workers", [1, 0], ids=["seated", "surplus"])
@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"state": "provisioned"}, "runs a system"),
        ({"marked_running": True}, "runs a system"),
        ({"managed": False, "state": "available"}, "someone else's"),
        ({"protected": True}, "protected"),
        ({"state": "failed"}, "failed"),
    ],
)
def test_rule_1_a_host_that_may_hold_a_system_is_refused_and_nothing_is_kept(records, facts, cause, workers):
    ironic = records.ironic("ams-1") if "state" in facts else None
    Host.objects.filter(pk=existing(records, 2, ironic=ironic).pk).update(**facts)

    (error,) = refused(install_config(workers=workers))
    assert error.startswith("line ") and "h2: " in error and cause in error


def test_a_running_host_is_refused_under_another_name_and_in_another_site(records):
    records.host("db", boot_mac=host(1)["bootMACAddress"], running=True, site="fra")
    records.host("web", bmc_address=host(2)["bmc"]["address"], running=True)

    by_mac, by_bmc = refused()
    assert "Host db in fra has this MAC" in by_mac and "Host web in ams has this BMC" in by_bmc


def test_a_host_that_is_busy_or_taken_is_refused(records):
    records.ironic("ams-1")
    create(install_config([host(1)], workers=0))
    records.request("enroll", existing(records, 2))

    name, taken, busy = refused()
    assert "ocp exists already" in name and "in a cluster already" in taken and "busy" in busy


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (install_config(apiVIPs=["203.0.113.5"]), "in no machine network"),
        (install_config(apiVIPs=None), "gives none"),
        (install_config([host(1), host(2, bootMACAddress="x")]), "boot_mac"),
        (install_config([host(1), "h2"]), "not a mapping"),
        (install_config(top={"metadata": None}), "metadata.name: The file gives none"),
        (install_config(top={"metadata": {"name": "o.cp"}}), "line 4: metadata.name: Use lower-case"),
        (install_config() + b"---\n" + install_config([host(3)]), "other documents"),
        (b"name,boot_mac\nh1,52:54:00:00:00:01\n", "not an install-config"),
        (b"platform:\n  none: {}\n", "has no hosts"),
    ],
    ids=range(9),
)
def test_one_error_in_the_file_leaves_nothing(records, content, cause):
    (error,) = refused(content)
    assert cause in error


def test_a_bad_request_is_refused_by_field_and_leaves_nothing(records):
    images.create_image(SYSTEM, {"name": "live", "url": "http://127.0.0.1/live.iso", "format": "live-iso"})
    for field, value in [
        ("name", "O.cp"),
        ("image", "none"),
        ("image", "live"),
        ("worker_user_data", ignition("master")),
        ("worker_user_data", b"\xff\xfe"),
        ("worker_user_data", b" " * 2**21),
        ("dryrun", True),
    ]:
        with pytest.raises(InvalidInput) as refusal:
            create(**{field: value})
        assert list(refusal.value.errors) == [field]
    for dry_run in (True, False):
        with pytest.raises(Forbidden):
            create(actor=records.operator(f"elsewhere-{dry_run}", "fra"), dry_run=dry_run)
    assert not Host.objects.exists()
    assert create(actor=records.operator("here", "ams")).created


def test_rule_1_no_machine_is_provisioned_without_ignition_for_its_role(records):
    cluster = create(control_plane_user_data=IGNITION["control_plane_user_data"]).cluster

    for text, cause in (("", "not set"), ("#cloud-config\n", "not Ignition"), (ignition("master"), "wrong role")):
        cluster_records.edit_cluster(SYSTEM, "ocp", {"worker_user_data": text})
        with pytest.raises(Conflict, match=f"worker_user_data.*{cause}") as refusal:
            ask("provision_cluster", cluster)
        assert refusal.value.code == "no_ignition" and not Operation.objects.exists()

    cluster_records.edit_cluster(SYSTEM, "ocp", {"worker_user_data": ignition("worker")})
    assert ask("provision_cluster", cluster).state == "queued"


def test_rule_6_the_pull_secret_is_kept_nowhere_not_even_sealed(records, caplog):
    caplog.set_level("DEBUG")
    said = refused(install_config(apiVIPs=None)) + refused(install_config().replace(b"}}}'", b"}}}"))
    report = create(**IGNITION)
    ask("provision_cluster", report.cluster)

    kept, shown = everything_kept(), f"{said} {report.as_json()} {caplog.text} {list(Event.objects.values())}"
    assert "marker-password" in kept and "marker-ign" in kept
    assert not [secret for secret in SECRETS if secret in kept] and "marker" not in shown
