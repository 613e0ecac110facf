"""A reader of the Prometheus endpoint."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(client):
    answer = client.get("/metrics", headers={"Accept": "application/openmetrics-text", "Host": "127.0.0.2:8000"})
    assert answer.status_code == 200, answer.content
    samples = [sample for family in text_string_to_metric_families(answer.text) for sample in family.samples]
    return {
        " ".join(
            [each.name.removeprefix("ironyard_"), *(each.labels[name] for name in sorted(each.labels))]
        ): each.value
        for each in samples
    }
