pytest_plugins = [
    "tests.support.browser",
    "tests.support.postgres",
    "tests.support.temporal",
    "tests.support.lab",
    "tests.support.fleet",
    "tests.support.proxy",
]
