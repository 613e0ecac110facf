"""This client finds an installation's REST API, and calls it for the commands."""

import json
import os
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click
from click.core import ParameterSource

from deploy.embedded.paths import DataDir
from deploy.errors import SetupError

if TYPE_CHECKING:
    import requests

# To connect, and then for the answer to the largest file.
_TIMEOUTS = (10, 1800)
_GATEWAY_ERRORS = (502, 503, 504)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")

url_option = click.option(
    "--url",
    envvar="IRONYARD_URL",
    metavar="URL",
    help="Another installation than the one in --data-dir. Its token is $IRONYARD_TOKEN.  [default: $IRONYARD_URL]",
)


class Refused(SetupError):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(one_line(problem["detail"]))
        self.problem = problem


class Unanswered(SetupError):
    """No answer came from Ironyard, so the request may or may not have reached it."""


def one_line(text: str) -> str:
    """Escape unprintable characters, so that text from a file cannot send control codes to the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class Api:
    def __init__(self, data: DataDir, url: str | None) -> None:
        source = click.get_current_context().get_parameter_source
        if source("data") == ParameterSource.COMMANDLINE:
            if source("url") == ParameterSource.COMMANDLINE:
                raise SetupError("--data-dir and --url each name an installation. Give one of them.")
            url = None
        # The data directory's token is an administrator's, so it goes to no other address.
        self.url, self.token = _given(url) if url else _announced(data)

    def call(self, method: str, route: str, **options: Any) -> "requests.Response":
        import requests

        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Bearer {self.token}"
            return request

        address = f"{self.url}/api/v1/{route}"
        try:
            host = urlsplit(address).hostname
            options["proxies"] = {"no_proxy": host} if host in _LOOPBACK else {}
            options.setdefault("timeout", _TIMEOUTS)
            answer = requests.request(method, address, auth=sign, allow_redirects=False, **options)
        except requests.exceptions.SSLError:
            raise SetupError(f"TLS with {self.url} failed. Set REQUESTS_CA_BUNDLE to its authority's file.") from None
        except ValueError:
            raise SetupError(f"{self.url} is not a usable URL. Give one such as https://ironyard.example.") from None
        except requests.RequestException:
            raise Unanswered(f"{self.url} did not answer. Check that Ironyard runs there, and try again.") from None
        content_type = answer.headers.get("Content-Type", "")
        if content_type == "application/problem+json":
            raise Refused(answer.json())
        if answer.status_code in _GATEWAY_ERRORS:
            raise Unanswered(f"A proxy at {self.url} answered {answer.status_code}. Check that Ironyard runs there.")
        if answer.status_code >= 300 or content_type.startswith("text/html"):
            raise SetupError(f"{self.url} answered {answer.status_code}, and not as Ironyard does. Check the URL.")
        return answer


def _given(url: str) -> tuple[str, str]:
    token = os.environ.get("IRONYARD_TOKEN", "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise SetupError(f"{url} needs a token. Set IRONYARD_TOKEN to one from its Access page.")
    return url.rstrip("/"), token


def _announced(data: DataDir) -> tuple[str, str]:
    try:
        endpoints = json.loads(data.endpoints.read_text())
        return endpoints["url"], endpoints["token"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise SetupError(
            f"No installation is running in {data.root}. Start `ironyard up`, give its --data-dir, or set IRONYARD_URL."
        ) from None
