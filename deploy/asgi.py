"""The web application: HTTP by Django, and the events websocket by Channels."""

import os

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "deploy.settings")
_django = get_asgi_application()

# These import models, so they wait until Django is set up.
from console.body_limit import BodyLimit  # noqa: E402
from console.live.routing import websockets  # noqa: E402
from console.request_ids import RequestIds  # noqa: E402

application = ProtocolTypeRouter({"http": RequestIds(BodyLimit(_django)), "websocket": websockets})
