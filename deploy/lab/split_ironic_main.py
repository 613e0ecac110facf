"""This module runs either Ironic's API or one conductor, with none of the changes that SQLite calls for.

Ironic's own commands would run each in a spawned child, which imports Ironic again and is not confined to loopback.
"""

import os
import signal
import sys
import threading
import traceback
from pathlib import Path

from deploy.lab import loopback
from deploy.lab.ironic_database import write_lock
from deploy.lab.ironic_main import (
    ensure_schema,
    send_ipmi_commands_at_once,
    shorten_password_hashes,
    sync_power_on_signal,
)

READY = "The lab's process is ready."


def main(role: str) -> None:
    # Ctrl-C reaches the whole process group. The lab then stops its Ironics itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    loopback.confine_process()
    shorten_password_hashes()

    # The order matters: ironic.command picks the threading backend, and the rest reads settings when imported.
    import ironic.command  # noqa: F401
    from ironic.common import service

    service.prepare_service(f"ironic_{role}", sys.argv)
    from ironic.conf import CONF

    if role == "api":
        from ironic.common import wsgi_service

        server = wsgi_service.WSGIService("ironic_api", CONF.api.enable_ssl_api)
        server.server.request_queue_size = 256  # with Ironic's own backlog of 5, a burst of clients gets resets
    else:
        from ironic.conductor import rpc_service

        server = rpc_service.RPCService(CONF.host, "ironic.conductor.manager", "ConductorManager")
        # A conductor registers as host:port but reserves nodes as its host, so nobody would free a dead one's nodes.
        # At a real site, each has a host of its own and the default port, and the two names are the same.
        CONF.set_override("host", f"{CONF.host}:{CONF.json_rpc.port}")
        sync_power_on_signal(server)
        send_ipmi_commands_at_once()
    with write_lock(Path(CONF.state_path)):
        ensure_schema(Path(CONF.state_path))
    server.start()
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    print(READY, flush=True)
    while not stopping.wait(1):  # a signal that lands on another thread does not end the wait
        pass
    server.stop()


if __name__ == "__main__":
    try:
        main(sys.argv.pop(1))
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # Ironic's idle worker threads would keep the process alive
