import json
from collections import Counter
from dataclasses import asdict

import click

from deploy.cli import options
from deploy.doctor.findings import Finding, Status
from deploy.embedded.paths import DataDir

_COLOURS = {Status.OK: "green", Status.ADVICE: "yellow", Status.FAULT: "red", Status.SKIPPED: None}


@click.command()
@options.data_dir
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(data: DataDir, as_json: bool) -> None:
    """Check the installation and every Ironic, and say how to fix each fault. Exits 1 if there is one."""
    from deploy.doctor.examination import examine

    findings = []
    for finding in examine(data):
        findings.append(finding)
        if not as_json:
            _show(finding)
    counts = Counter(finding.status for finding in findings)
    if as_json:
        click.echo(json.dumps({"ok": not counts[Status.FAULT], "findings": list(map(asdict, findings))}, indent=2))
    else:
        click.echo(f"\nFaults: {counts[Status.FAULT]}. Advice: {counts[Status.ADVICE]}.")
    if counts[Status.FAULT]:
        raise SystemExit(1)


def _show(finding: Finding) -> None:
    click.echo(f"{click.style(finding.status.ljust(8), _COLOURS[finding.status])}{finding.check}: {finding.detail}")
    if finding.remedy:
        click.echo(f"{'':8}-> {finding.remedy}")
