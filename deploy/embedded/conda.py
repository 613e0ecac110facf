"""Install one package from conda-forge: `python -m deploy.embedded.conda SPEC PREFIX CACHE`.

It is a process of its own because it needs its own umask, and so that Ctrl-C ends it at once.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(spec: str, prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"  downloading {megabytes:.0f} MB (packages: {len(records)})", file=sys.stderr, flush=True)
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=sys.stderr.isatty())


def main(spec: str, prefix: str, cache: str) -> int:
    try:
        asyncio.run(install(spec, Path(prefix), Path(cache)))
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # rattler's errors share no base class
        print(" ".join(str(error).split()))
        return 1
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    # rattler's threads can crash Python as it shuts down, even after a good install.
    os._exit(status)
