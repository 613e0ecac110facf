"""The take-over and the way back, step by step as in tests/conformance, with the baremetal-operator replayed."""

from tests.support.metal3.capm3 import Metal3, image_spec
from tests.support.metal3.management import refused_writes
from tests.support.metal3.replayed_operator import ReplayedOperator
from tests.support.metal3.runbook import Runbook


def test_each_step_of_a_takeover_and_of_the_way_back_changes_only_what_the_docs_say(fleet, kube, lab, tmp_path):
    metal3, image = Metal3(kube), lab.images["debian-12"]
    operator = ReplayedOperator(metal3, lab.ironics["ams-1"])
    runbook = Runbook(fleet, metal3, operator, tmp_path)
    provisioned = runbook.add({"online": True, "image": image_spec(image)}, installed=True)
    external = runbook.add({"online": True, "externallyProvisioned": True}, installed=True)
    free = runbook.add({})
    operator.leave(provisioned, "provisioned", image)
    operator.leave(external, "externally provisioned")
    operator.leave(free, "available")

    runbook.take_over()
    metal3.provision(free.name, image)
    metal3.wait_for_state(free.name, "provisioned", poweredOn=True)
    runbook.wait_for_ironyard()
    runbook.hand_back()

    assert (runbook.surprises, refused_writes(kube)) == ([], [])
