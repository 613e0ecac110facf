#!/usr/bin/env python
"""Django's command line, on the database of IRONYARD_DATABASE_URL or IRONYARD_DATA_DIR."""

import os
import sys

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "deploy.settings")
    from django.core.management import execute_from_command_line

    execute_from_command_line(sys.argv)
