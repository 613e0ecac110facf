"""Measures queries by the rows that their plans handle, which does not depend on the speed of the machine."""

import json
from contextlib import contextmanager

from django.db import connection

_SETTINGS = {"log_min_duration": 0, "log_analyze": "on", "log_timing": "off", "log_format": "json"}


def analyze():
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")


def _rows(plan):
    each_loop = plan["Actual Rows"] + sum(count for name, count in plan.items() if name.startswith("Rows Removed"))
    return max(each_loop, 1) * plan["Actual Loops"] + sum(map(_rows, plan.get("Plans", [])))


@contextmanager
def rows_handled():
    """Fills a list with each query's count and text. It sees the plan that really ran, even a cached one."""
    found = []

    def note(notice):
        if "plan:" in notice.message_primary:
            explained = json.loads(notice.message_primary.partition("plan:")[2])
            found.append((_rows(explained["Plan"]), explained["Query Text"]))

    with connection.cursor() as cursor:
        cursor.execute("LOAD 'auto_explain'")
        for name, value in (_SETTINGS | {"log_level": "notice"}).items():
            cursor.execute(f"SET auto_explain.{name} = {value}")
        connection.connection.add_notice_handler(note)
        try:
            yield found
        finally:
            connection.connection.remove_notice_handler(note)
            cursor.execute("SET auto_explain.log_min_duration = -1")
