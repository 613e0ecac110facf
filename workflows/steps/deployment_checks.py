"""This step refuses a deployment that can be seen to fail. It writes nothing, to the node or to the machine."""

from inventory.base.connections import release_connection
from inventory.base.errors import OperationFailed
from inventory.models import ImageFormat
from inventory.preflight.findings import HOW_TO_OVERRIDE, SKIP_CHECKS, Finding, not_checked
from inventory.preflight.records import Records
from workflows.images.image_checks import ImageCheck
from workflows.links.link import link_to
from workflows.steps.networking import vif_findings
from workflows.steps.prepare import require_expected_node
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

# A slower server is waited for between polls, so that it holds none of the Ironic's threads.
TIMEOUT_SECONDS = 0.1
POLL_SECONDS = 0.5


@runs_step("check_deployment")
def check_deployment(run: StepRun) -> str:
    if run.params.get(SKIP_CHECKS):
        skipped = f"the image, its checksum, the root disk and the network data, because {SKIP_CHECKS} is set."
        return not_checked(skipped).text
    deployment = run.operation.secret_params["deployment"]
    # The agent fetches the image, from the host's own site.
    image_check = run.once(
        "image_check", lambda: ImageCheck(deployment, run.timings.image_timeout, link_to(run.host.site))
    )
    release_connection()
    if not image_check.wait(TIMEOUT_SECONDS):
        raise Pending("Reading the start of the image, and its checksum file if it has one.", seconds=POLL_SECONDS)

    node = require_expected_node(run)
    if outage := image_check.link_outage():
        run.begin_again("image_check")
        raise Pending(f"Waiting to check the image, because {outage}.", seconds=run.timings.unavailable_retry)
    records, of_vifs = Records(run.host, node), vif_findings(run, node)
    if deployment["format"] == ImageFormat.LIVE_ISO:
        return _verdict(run, image_check.findings() + of_vifs)
    root_disk = records.root_disk(deployment["root_device"])
    findings = [*image_check.findings(root_disk.candidates, records.other_deploy_interface), root_disk.finding]
    if root_disk.warning:
        findings.append(Finding(root_disk.warning))
    return _verdict(run, findings + records.network_data(deployment["config_drive"]) + of_vifs)


def _verdict(run: StepRun, findings: list[Finding]) -> str:
    if refusals := [finding for finding in findings if finding.error_code]:
        causes = " ".join(refusal.text for refusal in refusals)
        raise OperationFailed(
            f"{causes} Nothing was changed on {run.host}. {HOW_TO_OVERRIDE}", code=refusals[0].error_code
        )
    return "\n".join(finding.text for finding in findings)
