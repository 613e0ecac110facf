"""This file server offers images, firmware, agent images, and whatever each Ironic publishes."""

import flask

from deploy.lab import firmware, images
from deploy.lab.manifest import Manifest
from deploy.lab.vm.cache import AGENT, SYSTEM


def file_routes(manifest: Manifest) -> flask.Blueprint:
    routes = flask.Blueprint("files", __name__)
    names = {images.file_name(name): name for name in images.FORMATS}

    @routes.get("/images/<file>")
    def image(file: str) -> flask.Response:
        if file not in names:
            flask.abort(404)
        return flask.Response(images.image_content(names[file]), mimetype="application/octet-stream")

    @routes.get("/firmware/<component>/<version>.bin")
    def firmware_file(component: str, version: str) -> flask.Response:
        if component not in firmware.FACTORY_VERSIONS:
            flask.abort(404)
        return flask.Response(firmware.file_content(component, version), mimetype="application/octet-stream")

    @routes.get("/agent-images/<ironic>/agent.<any(iso, kernel, initramfs):part>")
    def agent_image(ironic: str, part: str) -> flask.Response:
        return flask.Response(images.agent_image_content(ironic), mimetype="application/octet-stream")

    @routes.get("/vm/<any(agent, system):build>/<file>")
    def built_for_guests(build: str, file: str) -> flask.Response:
        return flask.send_from_directory((AGENT if build == AGENT.name else SYSTEM).directory, file)

    @routes.get("/published/<ironic>/<path:file>")
    def published(ironic: str, file: str) -> flask.Response:
        if ironic not in manifest.ironics:
            flask.abort(404)
        return flask.send_from_directory(manifest.ironic_directory(ironic) / "http", file)

    return routes
