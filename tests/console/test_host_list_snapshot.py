"""The host list finds its page through the counts of hosts, which a worker changes at any moment."""

from concurrent.futures import ThreadPoolExecutor

from console.pages.hosts import host_list
from inventory.base.connections import borrowed_connection
from inventory.services.hosts.counting import count_changed_hosts
from tests.support.builders import fleet


def test_a_host_that_is_counted_while_the_list_is_read_is_listed(transactional_db, admin_client, monkeypatch):
    fleet.make_host("web-1", given={"labels": {"role": "db"}})
    in_order = host_list.in_order

    def after_the_worker(*arguments):
        with ThreadPoolExecutor() as worker:
            assert worker.submit(borrowed_connection()(count_changed_hosts)).result()
        return in_order(*arguments)

    monkeypatch.setattr(host_list, "in_order", after_the_worker)

    assert "web-1" in admin_client.get("/hosts/?label=role=db").text
