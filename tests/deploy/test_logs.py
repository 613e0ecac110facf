import asyncio
import json
import logging
import re

import pytest
import requests

from deploy.logs import JsonFormatter, RedactingFormatter, relayed
from inventory.base.context import operation_id
from tests.support.waiting import wait_for
from tests.support.web.server import Server
from workflows.runtime.threads import Threads


def record(message, error=None):
    return logging.LogRecord("x", logging.ERROR, "", 0, "%s", (message,), error and (type(error), error, None))


@pytest.mark.parametrize("formatter", [JsonFormatter(), RedactingFormatter("%(ids)s %(message)s")])
def test_rule_6_neither_format_logs_a_secret(formatter):
    for text in ("/sign-in/s3cr3t/", "/sso/callback/?code=s3cr3t", "Bearer 0123456789s3cr3t0", "whsec_s3cr3t"):
        assert "s3cr3t" not in formatter.format(record(text, ValueError(text)))


def test_up_names_the_process_of_each_line_and_keeps_json_whole():
    assert relayed("web", "Started") == "web: Started"
    line = json.loads(relayed("web", JsonFormatter().format(record("Started"))))
    assert (line["process"], line["message"]) == ("web", "Started")


def test_a_pools_thread_logs_under_the_operation_of_its_job_and_no_other():
    async def line(threads, name):
        operation_id.set(name)
        return await threads.on_ironic(1, RedactingFormatter("%(message)s%(ids)s").format, record("look"))

    threads = Threads()
    lines = [asyncio.run(line(threads, name)) for name in ("first", "", "second")]
    threads.close()
    assert lines == ["look operation_id=first", "look", "look operation_id=second"]


def test_each_request_has_an_id_in_its_answer_and_its_log_lines(subprocesses, transactional_db, tmp_path):
    with Server(tmp_path / "log", LOG_FORMAT="json", ACCESS_LOG="true") as server:

        def answered(given):
            return requests.get(f"{server.url}/metrics", headers={"X-Request-ID": given}).headers["X-Request-ID"]

        assert answered("trace-1") == "trace-1"
        made = [answered(given) for given in (None, None, 'a "b', "a" * 65)]
        assert len(set(made)) == 4 and all(re.fullmatch("[0-9a-f]{32}", each) for each in made)
        wait_for(lambda: made[-1] in server.log.read_text())

    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    loggers = [line["logger"] for line in lines if line.get("request_id") == "trace-1"]
    assert loggers == ["django.request", "uvicorn.access"]
