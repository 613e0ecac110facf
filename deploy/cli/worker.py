import click


@click.command()
def worker() -> None:
    """Run one worker, configured by the IRONYARD_* variables."""
    from deploy.startup import set_up_django, wait_for_database

    set_up_django()
    from workflows.worker import run_worker

    wait_for_database()
    run_worker()
