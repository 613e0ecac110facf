import gc
import sys

import click

from deploy.cli import options


@click.command()
@options.port
@options.listen
@options.tls_cert
@options.tls_key
@options.public_url
def web(port: int, listen: str, tls_cert: str | None, tls_key: str | None, public_url: str | None) -> None:
    """Run one web server, configured by the IRONYARD_* variables."""
    import uvicorn

    from deploy import environment
    from deploy.embedded.ports import require_free
    from deploy.startup import set_up_django, wait_for_database

    listener = options.checked_listener(listen, port, public_url, tls_cert, tls_key)
    require_free(listener.address, listener.port)
    set_up_django()
    from deploy.asgi import application

    wait_for_database()
    # What start-up has loaded stays, and a collection that scans it all holds up every request.
    gc.freeze()
    # Beside an import, a request waits this long for the GIL after each of its queries. Python's default is 5 ms.
    sys.setswitchinterval(0.001)
    uvicorn.run(
        application,
        host=listener.address,
        port=listener.port,
        ssl_certfile=listener.tls_cert,
        ssl_keyfile=listener.tls_key,
        forwarded_allow_ips=environment.words("TRUSTED_PROXIES") or ["127.0.0.1", "::1"],
        lifespan="off",
        ws_per_message_deflate=False,  # it doubles the CPU time of each frame
        ws_max_size=4096,  # clients have nothing to say, and a message is held in memory whole
        log_config=None,  # ours hides sign-in codes
        server_header=False,
        timeout_graceful_shutdown=5,
        workers=1,
    )
