"""The observer sees every change of an Ironic or its site, and loads no other row."""

from inventory.models import Ironic, Site
from workflows.observer.ironic_rows import IronicRows


def test_only_an_ironic_that_changed_or_whose_site_did_is_loaded_again(records, django_assert_num_queries):
    one, other = records.ironic("ams-1").pk, records.ironic("ams-2").pk
    rows = IronicRows()
    first = rows.current()
    with django_assert_num_queries(1):
        assert rows.current() == first

    Ironic.objects.filter(pk=one).update(poll_seconds=77)
    assert (rows.current()[one].poll_seconds, rows.current()[other] is first[other]) == (77, True)

    Site.objects.update(proxy_url="http://127.0.0.1:1")
    assert rows.current()[other].site.proxy_url == "http://127.0.0.1:1"

    Ironic.objects.filter(pk=one).delete()
    assert rows.current().keys() == {other}
