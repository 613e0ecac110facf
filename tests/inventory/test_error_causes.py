"""The plain cause of an error. The texts are made by Ironic's and sushy's own classes, or are the agent's."""

import pytest
import requests
from ironic.common import exception
from sushy import exceptions as sushy

from inventory.base.error_causes import plain_cause

SYSTEM, IMAGE = "https://192.0.2.9/redfish/v1/Systems/1", "http://192.0.2.1/os.raw"
CHECKSUM = "Image failed to verify against checksum. location: /dev/sda; image ID: os; image checksum: 1a"


def said(words):
    return f'ams-1 said: "{words}" The node is in deploy failed. Fix the cause, then retry.'


def bmc_reply(kind, status, url=SYSTEM):
    reply = requests.Response()
    reply.status_code, reply._content = status, b"{}"
    return exception.RedfishError(error=kind("POST", url, reply))


def no_connection(error):
    return exception.RedfishConnectionError(node="n", error=sushy.ConnectionError(url=SYSTEM, error=error))


def no_image(reason):
    return exception.ImageRefValidationFailed(image_href=IMAGE, reason=reason)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"Deploy step deploy.write_image failed on node n. {CHECKSUM}", "The image's checksum does not match."),
        (exception.ImageChecksumError(), "checksum is not valid, or does not match"),
        (f"Download of image {IMAGE} failed: Checksum file does not contain name os.raw", "does not list the image"),
        (f"Download of image os failed: Received status code 404 from {IMAGE}, expected 200.", "does not have the"),
        (f"Download of image os failed: Received status code 503 from {IMAGE}, expected 200.", "not be downloaded"),
        ("Download of image os failed: Unable to write image to /tmp/os. Error: [Errno 28] No space", "out of space"),
        (no_image("Got HTTP code 403 instead of 200 in response to HEAD request."), "server refused access"),
        (no_image("[SSL: CERTIFICATE_VERIFY_FAILED]"), "certificate of the image's server"),
        (exception.ImageDownloadFailed(image_href=IMAGE, reason="reset"), "not be downloaded"),
        (exception.InvalidImage(), "not valid"),
        ("No suitable device was found for deployment using these hints {'name': '/dev/sdq'}", "No disk matches"),
        ("Block device /dev/sda is frozen and cannot be erased", "is frozen"),
        ("Timeout reached while waiting for callback for node n", "did not call back"),
        (bmc_reply(sushy.AccessError, 401), "refused the user name or password"),
        (bmc_reply(sushy.AccessError, 403), "does not allow"),
        (bmc_reply(sushy.ResourceNotFoundError, 404), "no system at that address"),
        (bmc_reply(sushy.BadRequestError, 400, f"{SYSTEM}/Actions/VirtualMedia.InsertMedia"), "virtual media"),
        (no_connection("[SSL: CERTIFICATE_VERIFY_FAILED] self-signed"), "BMC's certificate is not trusted"),
        (no_connection("Failed to establish a new connection: [Errno 111]"), "cannot reach the BMC"),
        (exception.IPMIFailure(cmd="power status"), "over IPMI"),
        (exception.PowerStateFailure(pstate="power on"), "did not reach the power state"),
        (exception.MACAlreadyExists(mac="52:54:00:00:00:01"), "same MAC address"),
    ],
)
def test_a_known_text_has_its_cause(words, cause):
    assert cause in plain_cause(said(words))
    assert cause in plain_cause(f"{said(words)} The undo step failed too: {said('Gremlins.')}")
    assert cause in plain_cause(f'ams-1 answered HTTP 400: "{words}"')


@pytest.mark.parametrize(
    "detail",
    [
        "",
        said("Something about a checksum, a timeout and a 401."),
        said(bmc_reply(sushy.ServerSideError, 500)),
        said(bmc_reply(sushy.ResourceNotFoundError, 404, f"{SYSTEM}/Bios")),
        f"web-1 is in maintenance ({CHECKSUM}).",
        said(CHECKSUM) + said("IPMI call failed: power status."),
        said(CHECKSUM) + said("Something else."),
        f"1 of 3 done. Not done: a, b. The first says: {said(CHECKSUM)}",
        f"It was cancelled. The undo step failed too: {said('IPMI call failed: power off.')}",
    ],
)
def test_no_cause_is_claimed_for_an_unknown_text_for_our_own_words_or_for_several_causes(detail):
    assert plain_cause(detail) is None
