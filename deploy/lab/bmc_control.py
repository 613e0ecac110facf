"""A test sets up a machine's BMC with these orders, which are not logged."""

import time
from dataclasses import fields, replace
from typing import Any

from deploy.lab.bmc_state import ROLES, Account, BmcOptions, BmcState, Fault
from deploy.lab.errors import LabError
from deploy.lab.manifest import BMC_USERNAME


def apply_bmc_order(bmc: BmcState, order: dict[str, Any], redfish_machines: set[str]) -> None:
    match order:
        case {"options": dict(options)}:
            known = [each.name for each in fields(BmcOptions)]
            if unknown := options.keys() - set(known):
                raise LabError(f"A BMC has no option {', '.join(sorted(unknown))}. It has: {', '.join(known)}.")
            if unknown := set(options.get("also_manages", ())) - redfish_machines:
                raise LabError(f"The lab has no Redfish machine named {', '.join(sorted(unknown))}.")
            if options.get("event_log", "none") not in ("system", "manager", "none"):
                raise LabError("The option event_log must be system, manager or none.")
            bmc.options = replace(bmc.options, **options)
        case {"account": str(username), "values": dict(values)} if values.get("role", ROLES[0]) in ROLES:
            _put_account(bmc, username, values)
        case {"password": str(password)}:
            _put_account(bmc, BMC_USERNAME, {"password": password, "failed_logins": 0, "locked_until": 0})
            bmc.end_sessions(BMC_USERNAME)
        case {"fault": "lose_reply" | "swallow" | int() as effect, "method": method, "path": path, "times": int(times)}:
            bmc.faults += [Fault(effect, method, path, times)] if times > 0 else []
        case {"silent": int() | float() as seconds}:
            bmc.silent_until = time.time() + seconds
        case _:
            raise LabError(f"A BMC cannot do this: {order}")


def _put_account(bmc: BmcState, username: str, values: dict[str, Any]) -> None:
    if account := bmc.account(username):
        bmc.edit(account, **values)
    elif "password" in values and (empty := bmc.empty_slots()):
        bmc.accounts.append(Account(empty[0], username, **values))
    else:
        raise LabError(f"The new account {username} needs a password, and room on the BMC.")
