"""These settings come from the IRONYARD_* variables and the data directory.

Importing them creates and starts nothing.
"""

import secrets
from pathlib import Path
from urllib.parse import urlsplit

from console.settings import *  # noqa: F403
from deploy import environment, keys, logs, single_sign_on, temporal_cluster
from deploy.embedded.addresses import Addresses
from deploy.embedded.paths import DataDir, default_data_dir

_data = DataDir(default_data_dir())
_last_run = Addresses.load(_data)

DEBUG = environment.flag("DEBUG")
ROOT_URLCONF = "deploy.urls"
ASGI_APPLICATION = "deploy.asgi.application"
USE_TZ = True
TIME_ZONE = "UTC"

INSTALLED_APPS = [
    "servestatic",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "django.contrib.postgres",
    "inventory",
    "console",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "django_htmx",
    "heroicons",
]

DATABASES = {"default": environment.database(_data)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

ENCRYPTION_KEYS = keys.read_keys(_data)
# With no key yet, only commands that sign nothing can run, such as `check`.
_signing_keys = [keys.signing_key(key) for key in ENCRYPTION_KEYS] or [secrets.token_urlsafe(48)]
SECRET_KEY, *SECRET_KEY_FALLBACKS = environment.words("SECRET_KEY") or _signing_keys

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]

TEMPORAL_ADDRESS = environment.text("TEMPORAL_ADDRESS", _last_run.temporal if _last_run else "127.0.0.1:7233")
TEMPORAL_NAMESPACE = environment.text("TEMPORAL_NAMESPACE", "default")
TEMPORAL_SECURITY = temporal_cluster.security()
TEMPORAL_TASK_QUEUE = environment.text("TEMPORAL_TASK_QUEUE", "ironyard")
_own_temporal_ui = _last_run.temporal_ui_url if _last_run and _last_run.temporal == TEMPORAL_ADDRESS else ""
TEMPORAL_UI_URL = environment.text("TEMPORAL_UI_URL", _own_temporal_ui).rstrip("/")
WORKER_PROBE_ADDRESS = environment.text("LISTEN", "127.0.0.1").strip("[]")
WORKER_PROBE_PORT = environment.number("WORKER_PROBE_PORT", 0, least=0)
AUDIT_RETENTION_DAYS = environment.number("AUDIT_RETENTION_DAYS", 0, least=0)
OPERATION_RETENTION_DAYS = environment.number("OPERATION_RETENTION_DAYS", 0, least=0)
QUEUE_EXPIRY_SECONDS = environment.number("QUEUE_EXPIRY_SECONDS", 3600)

PUBLIC_URL = environment.origin(
    environment.text("PUBLIC_URL", _last_run.public_url if _last_run else "http://127.0.0.1:8000")
)
ALLOWED_HOSTS = [
    environment.bracketed(urlsplit(PUBLIC_URL).hostname or ""),
    environment.bracketed(environment.text("LISTEN", "127.0.0.1").strip("[]")),
    *environment.words("ALLOWED_HOSTS"),
    "localhost",
    "127.0.0.1",
    "[::1]",
]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
# The web server takes the scheme from a trusted proxy's X-Forwarded-Proto, so Django need not believe any header.
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = PUBLIC_URL.startswith("https://")
SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
# Programs reach these past the proxy. A redirect would not unsend a token, and would turn a POST into a GET.
SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz|metrics)$", r"^api/"]
SECURE_HSTS_SECONDS = environment.number("HSTS_SECONDS", 365 * 24 * 3600, least=0) if SECURE_SSL_REDIRECT else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = True
# Entering a domain in the browsers' preload list is for its owner to decide, and is hard to undo.
SILENCED_SYSTEM_CHECKS = ["security.W021"]

OIDC = single_sign_on.provider()

# A wheel keeps the files inside this package, so as not to put a directory called "static" in site-packages.
_package = Path(__file__).resolve().parent
STATICFILES_DIRS = [_package / "static" if (_package / "static").is_dir() else _package.parent / "static"]
STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True
SERVESTATIC_USE_MANIFEST = False

LOGGING = logs.logging_config(
    environment.choice("LOG_LEVEL", "info", ["debug", "info", "warning", "error"]).upper(),
    access_log=environment.flag("ACCESS_LOG"),
    form=environment.choice("LOG_FORMAT", "text", ["text", "json"]),
)
