"""Runs command lines in this process, against a real web server."""

import json
import shlex
from unittest.mock import patch

from click.testing import CliRunner

from deploy.cli import main


class Shell:
    def __init__(self, url, token):
        self.env = {"IRONYARD_URL": url, "IRONYARD_TOKEN": token, "IRONYARD_DATA_DIR": "/nonexistent"}

    def __call__(self, line, code=0, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), input=stdin, env=self.env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, line, code=0, stdin=None):
        return json.loads(self(f"{line} --json", code, stdin).stdout)

    def agreeing(self, line, meanwhile, code=0):
        """Run it as a person who says yes, after `meanwhile` has happened with the question open."""

        def answer(*_, **__):
            meanwhile()
            return True

        with patch("deploy.cli.client.fields.at_terminal", lambda: True), patch("click.confirm", answer):
            return self(line, code)
