"""This emulates as much of Keystone v3 as a client and Ironic's token middleware need."""

import base64
import hmac
import json
import time
from datetime import UTC, datetime
from typing import Any, NoReturn

import flask

from deploy.lab.manifest import IRONIC_PASSWORD, IRONIC_USERNAME, Manifest

DOMAIN = {"id": "default", "name": "Default"}
PROJECTS = {"admin": "0d1c6b5e8f7a4c3b9e2d1f0a8b7c6d5e", "service": "5e6d7c8b0a1f4d2e9b3c4a7f8e5b6c1d"}
ROLES = ("admin", "manager", "member", "reader")
TOKEN_SECONDS = 3600


def keystone_routes(manifest: Manifest) -> flask.Blueprint:
    routes = flask.Blueprint("keystone", __name__, url_prefix="/identity")
    version = {"id": "v3.14", "status": "stable", "links": [{"rel": "self", "href": f"{manifest.keystone_url}/"}]}

    @routes.get("/", strict_slashes=False)
    def versions() -> Any:
        return {"versions": {"values": [version]}}, 300

    @routes.get("/v3/", strict_slashes=False)
    def current_version() -> Any:
        return {"version": version}

    @routes.post("/v3/auth/tokens")
    def issue() -> Any:
        auth = flask.request.get_json().get("auth", {})
        user = auth.get("identity", {}).get("password", {}).get("user", {})
        if (user.get("name") or user.get("id"), user.get("password")) != (IRONIC_USERNAME, IRONIC_PASSWORD):
            _refuse(401, "The request you have made requires authentication.")
        claims = {"scope": _granted_scope(auth.get("scope")), "issued": int(time.time())}
        # Signed and not stored, so tokens outlive a restart of the lab.
        payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode()
        return _describe(manifest, claims), 201, {"X-Subject-Token": f"{payload}.{_sign(manifest, payload)}"}

    @routes.get("/v3/auth/tokens")
    def validate() -> Any:
        if not _verify(manifest, flask.request.headers.get("X-Auth-Token", "")):
            _refuse(401, "The request you have made requires authentication.")
        token = flask.request.headers.get("X-Subject-Token", "")
        claims = _verify(manifest, token) or _refuse(404, "Could not find token.")
        return _describe(manifest, claims), 200, {"X-Subject-Token": token}

    return routes


def _granted_scope(scope: Any) -> dict[str, Any]:
    if not isinstance(scope, dict):
        return {}
    if "system" in scope:
        return {"system": {"all": True}}
    asked = scope.get("project", {})
    for name, project_id in PROJECTS.items():
        if asked.get("name") == name or asked.get("id") == project_id:
            return {"project": {"id": project_id, "name": name, "domain": DOMAIN}}
    _refuse(401, "The user has no role on that scope.")


def _sign(manifest: Manifest, payload: str) -> str:
    return hmac.new(manifest.secret.encode(), payload.encode(), "sha256").hexdigest()


def _verify(manifest: Manifest, token: str) -> dict[str, Any] | None:
    payload, _, signature = token.partition(".")
    if not hmac.compare_digest(signature.encode(), _sign(manifest, payload).encode()):
        return None
    claims = json.loads(base64.urlsafe_b64decode(payload))
    return claims if time.time() < claims["issued"] + TOKEN_SECONDS else None


def _describe(manifest: Manifest, claims: dict[str, Any]) -> dict[str, Any]:
    token: dict[str, Any] = {
        "methods": ["password"],
        "user": {"id": IRONIC_USERNAME, "name": IRONIC_USERNAME, "domain": DOMAIN},
        "audit_ids": [str(claims["issued"])],
        "issued_at": datetime.fromtimestamp(claims["issued"], UTC).isoformat(),
        "expires_at": datetime.fromtimestamp(claims["issued"] + TOKEN_SECONDS, UTC).isoformat(),
    }
    if claims["scope"]:
        ironics = {
            name: manifest.ironic_url(name) for name, plan in manifest.ironics.items() if plan.auth == "keystone"
        }
        catalog = [_service("identity", {"lab": manifest.keystone_url}), _service("baremetal", ironics)]
        token |= {**claims["scope"], "roles": [{"id": role, "name": role} for role in ROLES], "catalog": catalog}
    return {"token": token}


def _service(kind: str, urls_by_region: dict[str, str]) -> dict[str, Any]:
    endpoints = [
        {"id": f"{region}-{interface}", "interface": interface, "region": region, "region_id": region, "url": url}
        for region, url in urls_by_region.items()
        for interface in ("public", "internal")
    ]
    return {"id": kind, "type": kind, "name": kind, "endpoints": endpoints}


def _refuse(status: int, message: str) -> NoReturn:
    flask.abort(flask.make_response({"error": {"code": status, "message": message}}, status))
