import json
from collections.abc import Mapping
from typing import IO, Any

from rest_framework.exceptions import ParseError
from rest_framework.parsers import BaseParser


class JsonParser(BaseParser):
    """This parser says where the JSON is broken, but never quotes it, since it may hold a password."""

    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        try:
            return json.loads(stream.read().decode("utf-8-sig"))
        except json.JSONDecodeError as error:
            cause = f"is not valid JSON at line {error.lineno}, column {error.colno} ({error.msg})"
        except UnicodeDecodeError:
            cause = "is not UTF-8"
        except RecursionError:
            cause = "is nested too deeply"
        except ValueError:
            cause = "holds a number that is too long"
        raise ParseError(f"The body {cause}. Nothing was changed.")
