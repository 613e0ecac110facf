from rest_framework.test import APIClient

from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts


def make_user(username, role, site=None, **more):
    return user_accounts.create_user(SYSTEM, {"username": username, "grants": [{"role": role, "site": site}], **more})


def token_for(username, role, site=None):
    make_user(username, role, site)
    return user_accounts.create_token(SYSTEM, {"user": username, "name": "test"})[1]


def client_for(username, role, site=None):
    return APIClient(headers={"Authorization": f"Bearer {token_for(username, role, site)}"})


def problem(response, status, code=None):
    """The body, once it is known to be this problem."""
    __tracebackhide__ = True
    assert (response.status_code, response["Content-Type"]) == (status, "application/problem+json"), response.content
    body = response.json()
    assert body["detail"]
    assert body["code"] == (code or body["code"])
    return body
