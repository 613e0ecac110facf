"""The web application: HTTP by Django, and the events websocket by Channels."""

import os

import django
from channels.routing import ProtocolTypeRouter

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "deploy.settings")
django.setup(set_prefix=False)

# These import models, so they wait until Django is set up.
from console.body_limit import BodyLimit  # noqa: E402
from console.handler import Handler  # noqa: E402
from console.live.routing import websockets  # noqa: E402
from console.request_ids import RequestIds  # noqa: E402

application = ProtocolTypeRouter({"http": RequestIds(BodyLimit(Handler())), "websocket": websockets})
