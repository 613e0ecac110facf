"""A fence that was confirmed wrongly, between two real Ironics that both force power states."""

from deploy.lab.plan import IronicPlan
from tests.support.proxy import HTML, Proxy
from tests.support.waiting import wait_for

ON_DEMAND = {"conductor": {"sync_power_state_interval": 3600}}


def test_rule_2_two_ironics_that_flip_a_machine_are_seen_until_the_old_one_is_reached(fleet):
    for name in ("old", "new"):
        fleet.lab.add_ironic(IronicPlan(name, "ams", stock_power_sync=True, options=ON_DEMAND))
    old, new, link = fleet.lab.ironics["old"], fleet.lab.ironics["new"], Proxy(fleet.lab.ironics["old"].url)
    try:
        fleet.ironic("new", accepts_hosts=False)
        primary = fleet.ironic("old", url=link.url, standby="new", fencing="passive")
        flipped, untouched = fleet.running(2)
        machine = fleet.machine(flipped)

        def problems(host):
            return [problem["kind"] for problem in fleet.fresh(host).health_problems]

        def flip():
            for ironic, power in ((old, "on"), (new, "off")):
                wait_for(lambda ironic=ironic, power=power: machine.power() == power or ironic.sync_power(), power)
            return problems(flipped)

        link.meddle = lambda call: (502, HTML)
        fleet.run("failover", primary)
        fleet.run("power", flipped, action="off")
        assert problems(flipped) == []

        assert wait_for(flip, "the fight to be noticed") == ["split_brain"]
        assert (fleet.fresh(flipped).power, problems(untouched)) == ("off", [])

        link.meddle = lambda call: None
        wait_for(lambda: not problems(flipped), "the old node to be fenced")
    finally:
        link.close()
