"""This module reads one entry of a clouds.yaml as the connection fields of an Ironic.

The entry never reaches openstacksdk, which would open the files and load the plugins that it names.
"""

import re
import shlex
from typing import Any

from inventory.formats.documents import load_documents, typed
from inventory.formats.records import Unreadable
from inventory.formats.text import without_code_block

MAX_CLOUDS_YAML = 1024 * 1024
MAX_NAMES_SHOWN = 10

_AUTH_TYPES = {
    "none": "none",
    "noauth": "none",
    "http_basic": "http_basic",
    "password": "keystone",
    "v3password": "keystone",
    "v3applicationcredential": "application_credential",
}
# The first of these that an entry has is the Ironic's URL.
_ENDPOINT_KEYS = ("baremetal_endpoint_override", "baremetal_endpoint", "endpoint_override", "endpoint")
_PEM_KEYS = {"cacert": "ca_certificate", "cert": "client_certificate", "key": "client_key"}
_ACCOUNT_KEYS = (
    "auth_url",
    "username",
    "user_id",
    "password",
    "system_scope",
    "project_name",
    "project_id",
    "user_domain_name",
    "user_domain_id",
    "project_domain_name",
    "project_domain_id",
    "domain_name",
    "domain_id",
    "default_domain",
    "default_domain_name",
    "default_domain_id",
    "application_credential_id",
    "application_credential_name",
    "application_credential_secret",
)
_TEXT_KEYS = (*_ENDPOINT_KEYS, *_PEM_KEYS, *_ACCOUNT_KEYS, "auth_type", "region_name", "interface")
_ALIASES = {
    "tenant_name": "project_name",
    "tenant_id": "project_id",
    "user_name": "username",
    "endpoint_type": "interface",
}
# These tune a client, or concern other services. Ironyard has its own timeouts, retries and API version.
_IGNORED = re.compile(
    r"\w+_(api_version|default_microversion|endpoint|endpoint_override|endpoint_type|interface|region_name"
    r"|service_name|service_type)|(\w+_)?(connect_retries|status_code_retries)|(api_)?timeout|rate_limit|concurrency"
    r"|networks|image_format|image_api_use_tasks|floating_ip_source|secgroup_source|force_ipv4|timing|description"
)
_NAMES_A_FILE = {
    "profile": "Its profile would be read from a vendor file or a URL. Paste the profile's settings in its place.",
    "cloud": "Its cloud key would be read from a vendor file or a URL. Paste those settings in its place.",
    "vendor_hook": "Its vendor_hook would run code. Remove it.",
}


class CloudNotChosen(ValueError):
    """The file has several clouds and none was named, or it lacks the one that was named."""


def read_cloud(text: str, cloud: str = "", *, has_url: bool = False) -> dict[str, str]:
    """Return the Ironic's fields that the entry sets. It may lack an endpoint only if `has_url` is true.

    A secret or a certificate that the entry lacks is left out. The ValueError that this raises quotes no secret.
    """
    entry = _settings(_entry(text, cloud))
    fields = _credentials(entry) | {field: entry[key] for key, field in _PEM_KEYS.items() if key in entry}
    if key := next((key for key in _ENDPOINT_KEYS if key in entry), None):
        fields["url"] = _url(entry, key)
    elif not has_url:
        raise ValueError(_no_endpoint(entry))
    return fields


def _entry(text: str, cloud: str) -> dict[str, Any]:
    """Choose from a whole file, from the entries under its `clouds`, or from the settings of one entry alone."""
    try:
        documents = load_documents(without_code_block(text))
    except Unreadable as error:
        raise ValueError(f"{error.where.capitalize()}: {error.message}") from None
    if len(documents) > 1:
        raise ValueError("This holds several YAML documents. Paste the one with the Ironic's entry.")
    if not documents or not isinstance(document := documents[0], dict):
        raise ValueError("This is not a clouds.yaml. Paste its text, and not its path.")
    if "clouds" not in document and {"auth", "auth_type", "auth_url", *_ENDPOINT_KEYS} & _normalised(document).keys():
        return document
    clouds = document.get("clouds", document)
    if not clouds or not isinstance(clouds, dict) or not all(isinstance(each, dict) for each in clouds.values()):
        raise ValueError("This has no clouds, each with its settings under its name. Check its indentation.")
    if not cloud and len(clouds) == 1:
        return next(iter(clouds.values()))
    if cloud not in clouds:
        cause = "The file has no cloud of this name" if cloud else "The file has several clouds"
        raise CloudNotChosen(f"{cause}. Name one of these: {_listed(list(clouds))}.")
    return clouds[cloud]


def _settings(entry: dict[str, Any]) -> dict[str, str]:
    """Return the settings that we use, in one flat mapping, and refuse any that we cannot honour."""
    entry = _normalised(entry)
    region = _region_values(entry.pop("regions", []), entry.get("region_name"))
    auth = _mapping(entry.pop("auth", {}), "auth") | _mapping(region.pop("auth", {}), "auth")
    found = entry | region | auth
    found |= {key: found[f"baremetal_{key}"] for key in ("interface", "region_name") if f"baremetal_{key}" in found}
    for key, message in _NAMES_A_FILE.items():
        if key in found:
            raise ValueError(message)
    if not_text := [key for key in _TEXT_KEYS if not isinstance(found.get(key, ""), str)]:
        raise ValueError(f"Its {not_text[0]} must be text. Put it in quotes.")
    if found.get("auth_type", "password").strip().lower() not in _AUTH_TYPES:
        raise ValueError(
            f"Ironyard cannot sign in with the auth_type {_listed([found['auth_type']])}. "
            "Use none, http_basic, password or v3applicationcredential."
        )
    _check_tls(found.pop("verify", True), found.pop("insecure", False), found)
    if unknown := [key for key in found if key not in _TEXT_KEYS and not _IGNORED.fullmatch(key)]:
        raise ValueError(f"Ironyard cannot honour its {_listed(unknown)}. Check the spelling, or remove it.")
    if str(found.get("identity_api_version", "3")).startswith("2"):
        raise ValueError("Its identity_api_version is 2. Ironyard needs Keystone's v3 API.")
    verbatim = ("password", "application_credential_secret", *_PEM_KEYS)
    return {key: str(found[key]) if key in verbatim else found[key].strip() for key in _TEXT_KEYS if key in found}


def _normalised(settings: dict[str, Any]) -> dict[str, Any]:
    """Spell each key as openstacksdk does, and drop those with no value."""
    spelt = {key.replace("-", "_"): value for key, value in settings.items() if value not in (None, "")}
    return {_ALIASES.get(key, key): value for key, value in spelt.items()}


def _mapping(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"Its {key} must be a mapping. Check its indentation.")
    return _normalised(value)


def _region_values(regions: Any, chosen: Any) -> dict[str, Any]:
    """Return the settings of the chosen region, which win over the entry's own."""
    if not isinstance(regions, list):
        raise ValueError("Its regions must be a list. Start each with a dash.")
    listed = [each if isinstance(each, dict) else {"name": each} for each in regions]
    values = {str(each.get("name")): _mapping(each.get("values") or {}, "region's values") for each in listed}
    if chosen is None and len(values) == 1:
        chosen = next(iter(values))
    if str(chosen) in values:
        return values[str(chosen)] | {"region_name": chosen}
    if any(values.values()):
        raise ValueError(f"Its regions have settings of their own. Set region_name to one of: {_listed(list(values))}.")
    return {}


def _check_tls(verify: Any, insecure: Any, found: dict[str, Any]) -> None:
    for key, field in _PEM_KEYS.items():
        if key in found and "-----BEGIN" not in found[key]:
            raise ValueError(
                f"Its {key} names a file, and Ironyard opens none. Paste the file's PEM text under `{key}: |`, or "
                f"remove the line and give the text as the Ironic's {field}."
            )
    if typed(verify) is not True or typed(insecure) is not False:
        key = "insecure" if typed(verify) is True else "verify"
        raise ValueError(
            f"Ironyard always verifies TLS, and opens no file. Remove its {key}, and give the PEM text of the "
            "authority's certificate as the Ironic's ca_certificate."
        )


def _credentials(entry: dict[str, str]) -> dict[str, str]:
    """Return every field of the sign-in, so that an edit leaves nothing of the earlier one."""
    implied = "v3applicationcredential" if "application_credential_secret" in entry else "password"
    auth = _AUTH_TYPES[entry.get("auth_type", implied).lower()]
    fields = {"auth": auth, "keystone_domain": "Default"}
    fields |= dict.fromkeys(("username", "keystone_url", "keystone_project", "application_credential_id"), "")
    if auth in ("keystone", "application_credential"):
        if "auth_url" not in entry:
            raise ValueError(
                "It has no auth_url. Add Keystone's URL under auth, or set auth_type to none or http_basic."
            )
        fields["keystone_url"] = _url(entry, "auth_url")
    if auth == "application_credential":
        hint = "`openstack application credential list` shows it."
        fields["application_credential_id"] = _needed(entry, "application_credential_id", hint)
    elif auth != "none":
        fields["username"] = _needed(entry, "username", "Ironyard signs in by the user's name.")
    if auth == "keystone":
        fields |= _scope(entry)
    used = {"none": "", "application_credential": "application_credential_secret"}.get(auth, "password")
    for secret in ("password", "application_credential_secret"):
        if secret != used:
            fields[secret] = ""
        elif secret in entry:
            fields[secret] = entry[secret]
    return fields


def _needed(entry: dict[str, str], key: str, hint: str) -> str:
    if key not in entry:
        raise ValueError(f"It has no {key}. Add it under auth. {hint}")
    return entry[key]


def _scope(entry: dict[str, str]) -> dict[str, str]:
    has_project = "project_name" in entry or "project_id" in entry
    if entry.get("system_scope", "all") != "all":
        raise ValueError("Its system_scope must be all.")
    if has_project and "system_scope" in entry:
        raise ValueError("It has both a system_scope and a project, and a token has one scope. Remove the project.")
    if not has_project and "system_scope" not in entry and entry.keys() & {"domain_name", "domain_id"}:
        raise ValueError("It asks for a token scoped to a domain, which Ironic refuses. Add `system_scope: all`.")
    domain = _domain(entry, "user_domain", "domain", "default_domain") or "Default"
    if not has_project:
        return {"keystone_domain": domain}
    if (_domain(entry, "project_domain", "domain", "default_domain") or domain).lower() != domain.lower():
        raise ValueError(
            "Its user and its project are in different domains, and Ironyard keeps one domain for both. "
            "Put `system_scope: all` in place of the project."
        )
    return {
        "keystone_domain": domain,
        "keystone_project": _needed(entry, "project_name", "Ironyard chooses a project by its name."),
    }


def _domain(entry: dict[str, str], *prefixes: str) -> str:
    """Return the name of the first of these domains that the entry has. Keystone names the ID `default` Default."""
    for prefix in prefixes:
        if name := entry.get(f"{prefix}_name"):
            return name
        if identifier := entry.get(f"{prefix}_id") or entry.get(prefix):
            if identifier.lower() != "default":
                raise ValueError(f"It gives a domain only by its ID. Add the domain's name as {prefix}_name.")
            return "Default"
    return ""


def _url(entry: dict[str, str], key: str) -> str:
    url = entry[key].replace("{region_name}", entry.get("region_name", "{region_name}"))
    if "{" in url:
        raise ValueError(f"Its {key} has a placeholder in braces. Write the whole URL.")
    return url


def _no_endpoint(entry: dict[str, str]) -> str:
    if "auth_url" not in entry:
        return "It has no endpoint. Add the Ironic's URL as baremetal_endpoint_override."
    command = ["openstack", "endpoint", "list", "--service", "baremetal"]
    command += ["--interface", entry.get("interface", "public").removesuffix("URL")[:63]]
    command += ["--region", entry["region_name"][:63]] if "region_name" in entry else []
    return (
        "It has no baremetal_endpoint_override, and Ironyard takes no URL from Keystone's catalog. "
        f"Add that key, or give the Ironic's url. `{shlex.join(command)}` shows it."
    )


def _listed(names: list[str]) -> str:
    """Join names for a message. One that does not look like a name may be a misplaced secret, and is hidden."""
    shown = [name if re.fullmatch(r"[\w. -]{1,63}", name) else "(not shown)" for name in names[:MAX_NAMES_SHOWN]]
    return ", ".join(shown) + (", …" if len(names) > MAX_NAMES_SHOWN else "")
