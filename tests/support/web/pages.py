"""Helpers that read a page, or send its form as a browser would."""

from html.parser import HTMLParser
from uuid import uuid4


def send(client, address, **fields):
    return client.post(address, {"key": str(uuid4()), **fields})


def concerns(client):
    return [concern.title for concern in client.get("/").context["concerns"]]


def previewed(client, kind, query="matching="):
    """What the dialog's form sends if nothing in it is changed."""
    form = client.get(f"/hosts/bulk/{kind}/?{query}").context["form"]
    return {field.name: field.value() for field in form if field.value() is not None}


def untouched(client, address):
    """What a browser sends if nothing in the form is changed."""
    page = client.get(address)
    sent = {field.name: field.value() for field in page.context["form"] if field.value() not in (None, False)}

    class Hidden(HTMLParser):
        def handle_starttag(self, tag, attrs):
            if (found := dict(attrs)).get("type") == "hidden":
                sent[found["name"]] = found.get("value", "")

    Hidden().feed(page.text)
    return sent
