"""Ironic's API with nothing in between: kept connections, raw JSON, and only the fields that are needed."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench.plain_http import Http, Refusal

# The fastest of 0.05, 0.15, 0.3 and 0.5. Looking more often takes CPU from the Ironic that is being waited for.
POLL_SECONDS = 0.3
MOST_POLLS = 2000


def in_threads(work, items, threads):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


class PlainIronic(Http):
    def __init__(self, url, proxy=None):
        super().__init__(f"{url}/v1/", {"X-OpenStack-Ironic-API-Version": "latest"}, proxy)

    def write(self, method, path, body=None):
        """Patient with a node that is locked."""
        for _ in range(20):
            try:
                return self.call(method, path, body)
            except Refusal as refusal:
                if refusal.status not in (409, 503):
                    raise
                time.sleep(POLL_SECONDS)
        return self.call(method, path, body)

    def all(self, collection, **query):
        page = self.get(collection, limit=1000, **query)
        items = page[collection]
        while page.get("next"):
            page = self.get(collection, limit=1000, marker=items[-1]["uuid"], **query)
            items += page[collection]
        return items

    def transition(self, uuid, verb, goal):
        self.write("PUT", f"nodes/{uuid}/states/provision", {"target": verb})
        for _ in range(MOST_POLLS):
            time.sleep(POLL_SECONDS)
            node = self.get(f"nodes/{uuid}", fields="provision_state,last_error")
            assert not node["last_error"], node
            if node["provision_state"] == goal:
                return
        raise TimeoutError(f"Node {uuid} is still in {node['provision_state']}.")
