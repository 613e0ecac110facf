"""Makes the HTTP check of a wave's gate. Nothing that it returns holds the URL, or anything that the server wrote."""

from inventory.base.errors import WrongKey
from inventory.models import Site, Wave
from inventory.policy.rollouts.gates import Check, Result, check_of
from workflows.images.remote_files import Download, NoReply, Reply
from workflows.links.link import link_to

NAME = "http"
TIMEOUT_SECONDS = 10.0


def check_http(wave: Wave, timeout: float = TIMEOUT_SECONDS) -> Check:
    """Get the rollout's URL the way that each site of the wave is reached. Call it outside a transaction."""
    try:
        check = wave.rollout.http_check
        if not check:
            return check_of(NAME, Result.NOT_CHECKED, "The rollout has no HTTP check.")
        sites = Site.objects.filter(pk__in=wave.hosts.values("host__site")).order_by("name")
        # The sites that have no proxy share one request.
        links = {site.name if site.proxy else "": link_to(site) for site in sites}
    except WrongKey as error:
        return check_of(NAME, Result.FAILED, error.detail)
    if not links:
        return check_of(NAME, Result.NOT_CHECKED, "Every host of this wave was forgotten.")
    calls = {site: Download(check["url"], 0, timeout, link, status_only=True) for site, link in links.items()}
    checks = []
    for site, call in calls.items():
        call.wait(call.seconds_left)
        checks.append(_judge(call.outcome(), check.get("status"), f" through the proxy of {site}" if site else ""))
    return min(checks, key=lambda each: [Result.FAILED, Result.WAITING, Result.PASSED].index(Result(each["result"])))


def _judge(outcome: Reply | NoReply, wanted: int | None, route: str) -> Check:
    if isinstance(outcome, NoReply):
        # A link that is down says nothing of the service.
        result = Result.WAITING if outcome.link_was_down else Result.FAILED
        return check_of(NAME, result, f"The URL gave no answer{route}: {outcome.cause.rstrip('.')}.")
    answer = f"The URL answered HTTP {outcome.status}{route}"
    if outcome.status == wanted or (wanted is None and 200 <= outcome.status < 300):
        return check_of(NAME, Result.PASSED, f"{answer}.")
    redirect = " Redirects are not followed." if 300 <= outcome.status < 400 else ""
    return check_of(NAME, Result.FAILED, f"{answer}, and the check wants {wanted or '2xx'}.{redirect}")
