#!/usr/bin/env python
"""Django's command line. Unless told otherwise, it uses the data of `make demo` if this checkout has any."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    try:
        from deploy.management import run_django_command
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}. Run `make install`, then use .venv/bin/python manage.py.")

    demo_data = Path(__file__).resolve().parent / ".data"
    if demo_data.is_dir() and not os.environ.get("IRONYARD_DATA_DIR") and not os.environ.get("IRONYARD_DATABASE_URL"):
        os.environ["IRONYARD_DATA_DIR"] = str(demo_data)
    run_django_command(sys.argv)
