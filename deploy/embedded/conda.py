"""Install one package from conda-forge: `python -m deploy.embedded.conda SPEC PREFIX CACHE`.

It is a process of its own because it needs its own umask, and so that Ctrl-C ends it at once.
"""

import asyncio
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


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # rattler's errors share no base class
        print(" ".join(str(error).split()))
        sys.exit(1)
