"""These are the console's own settings, all of which `deploy.settings` imports."""

from inventory.formats.limits import MAX_BYTES, MIB

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "console.middleware.common.StaticFilesMiddleware",
    "console.middleware.common.BrowserPolicyMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "console.middleware.common.AddressMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "console.middleware.common.SignInMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "console.middleware.reasons.ReasonMiddleware",
    "console.middleware.common.RefusalMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

LOGIN_URL = "/sign-in/"
LOGIN_REDIRECT_URL = "/"
CSRF_FAILURE_VIEW = "console.problems.csrf_failure"
# Room for three config drive parts of 1 MiB each, however they are escaped in practice.
DATA_UPLOAD_MAX_MEMORY_SIZE = 10 * 1024 * 1024
# An inventory file, with its form. It holds passwords, so neither it nor any other body is spooled to disk.
FILE_UPLOAD_MAX_MEMORY_SIZE = MAX_BYTES + MIB
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]
# File names carry no hash, so a browser must ask whether its copy is still current.
SERVESTATIC_MAX_AGE = 0
SERVESTATIC_ALLOW_ALL_ORIGINS = False

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "console.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["console.api.parsing.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["console.api.listing.FilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "console.api.listing.KeysetPagination",
    "DEFAULT_SCHEMA_CLASS": "console.api.openapi.Description",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "console.api.failures.as_problem",
    "URL_FORMAT_OVERRIDE": None,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Ironyard",
    "DESCRIPTION": (
        "Run many OpenStack Ironics as one bare-metal fleet. Creating or editing a record never touches a machine; "
        "only an operation does. Changes stream from the websocket at `/ws/v1/events/?since=SEQ`."
    ),
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "COMPONENT_SPLIT_REQUEST": True,
    "PATH_CONVERTER_OVERRIDES": {"host": str},
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    # Without the default hook, choices stay beside their field: `state` and `kind` mean something else in each object.
    "POSTPROCESSING_HOOKS": ["console.api.openapi.merge_blank_forms"],
}
