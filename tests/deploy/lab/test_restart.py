"""A lab of its own, because these tests end it."""

import psutil

from deploy.lab.client import Lab
from deploy.lab.plan import IronicPlan, LabPlan, MachinePlan
from tests.support.raw_ironic import Node
from tests.support.waiting import wait_for

PLAN = LabPlan([IronicPlan("solo", "ams")], [MachinePlan("server", "ams", "rack-1")], pace=0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_deploy_survives_kill_9_of_the_lab_and_no_ironic_is_left_behind(own_lab, tmp_path):
    with Lab.start(tmp_path, PLAN) as lab:
        machine = lab.machines["server"]
        node = Node(lab.ironics["solo"], machine, automated_clean=False)
        node.make_available()
        node.set_image(lab.images["debian-12"])
        machine.hold("write_image")
        node.begin("active")
        machine.wait_until_held()
        wait_for(lambda: node.read()["provision_state"] == "wait call-back")
        orphan = psutil.Process(lab.status()["ironics"]["solo"]["pid"])
        lab.process.kill()

    with Lab.start(tmp_path, PLAN) as lab:
        assert has_ended(orphan)
        lab.machines["server"].release()
        assert node.settle()["provision_state"] == "active"
        assert len(lab.log("server", "image_write")) == 1
        successor = psutil.Process(lab.status()["ironics"]["solo"]["pid"])
        lab.ironics["solo"].freeze()

    assert has_ended(successor)
