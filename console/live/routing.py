from channels.routing import URLRouter
from django.urls import path, re_path

from console.live.consumer import EventsConsumer, RefusingConsumer

websockets = URLRouter([path("ws/v1/events/", EventsConsumer.as_asgi()), re_path("", RefusingConsumer.as_asgi())])
