"""The ASGI application serves HTTP through Django, and the events websocket through Channels."""

import os

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "deploy.settings")
views = get_asgi_application()

# These import models, so they wait until Django is set up.
from console.live.routing import websockets  # noqa: E402
from console.middleware.body_limit import BodyLimit  # noqa: E402
from console.middleware.connections import ReleaseConnection  # noqa: E402
from console.middleware.request_ids import RequestIds  # noqa: E402

application = ProtocolTypeRouter({"http": RequestIds(BodyLimit(ReleaseConnection(views))), "websocket": websockets})
