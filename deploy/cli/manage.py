import click

from deploy.cli import options
from deploy.embedded.paths import DataDir


@click.command(context_settings=options.PASS_THROUGH)
@options.data_dir
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(data: DataDir, arguments: tuple[str, ...]) -> None:
    """Run one of Django's commands, as manage.py does in a checkout."""
    from deploy.management import run_django_command

    run_django_command(["ironyard manage", *arguments])
