"""Changes that take a way of their own into the audit log."""

from django.contrib.auth.models import User
from django.db.models.signals import post_save

from deploy.management import audit_saved_user, run_django_command
from inventory.base.reasons import with_reason
from inventory.models import Event
from inventory.policy.access import SYSTEM
from inventory.services import images
from inventory.services.imports import host_import
from tests.support.builders.files import row, table


def test_an_edit_by_import_has_the_requests_reason(records):
    records.ironic("ams-1")
    host_import.import_file(SYSTEM, table(row(1)), {"site": "ams", "dry_run": False})

    with with_reason("CHG-1"):
        host_import.import_file(SYSTEM, table(row(1, labels='{"a": "b"}')), {"site": "ams", "dry_run": False})

    assert Event.objects.get(type="host.edited").reason == "CHG-1"


def test_the_signature_of_an_images_url_is_not_kept(db):
    images.create_image(SYSTEM, {"name": "iso", "url": "http://127.0.0.1/a?s=marker", "format": "live-iso"})
    images.edit_image(SYSTEM, "iso", {"url": "http://127.0.0.1/b?s=marker"})

    kept = str(list(Event.objects.values("data", "changes")))
    assert "marker" not in kept and "http://127.0.0.1/b?" in kept


def test_djangos_own_commands_for_users_are_audited(db, monkeypatch):
    monkeypatch.setenv("IRONYARD_DATABASE_URL", "in use already")
    monkeypatch.setenv("IRONYARD_DATABASE_POOL_SIZE", "0")
    monkeypatch.setattr("getpass.getpass", lambda prompt: "a marker of some length")
    monkeypatch.setattr("django.db.connections.close_all", lambda: None)
    try:
        run_django_command(["manage.py", "createsuperuser", "--noinput", "--username=ada", "--email=", "--skip-checks"])
        run_django_command(["manage.py", "changepassword", "ada"])
    finally:
        post_save.disconnect(audit_saved_user, User)

    assert list(Event.objects.order_by("pk").values_list("type", "object_id")) == [
        ("user.created", "ada"),
        ("user.edited", "ada"),
    ]
