"""The lab's links and BMCs answer at once, unless they are given delays."""

from dataclasses import dataclass

from deploy.lab.errors import LabError

LONGEST_MS = 60_000


@dataclass
class Delays:
    """A running lab has one instance, which its links and BMCs read at each use."""

    # A round trip through any site's link takes this many milliseconds.
    link_ms: int = 0
    # Every simulated BMC waits this many milliseconds before it acts on a call.
    bmc_ms: int = 0

    def __post_init__(self) -> None:
        for name, value in (("link_ms", self.link_ms), ("bmc_ms", self.bmc_ms)):
            if type(value) is not int or not 0 <= value <= LONGEST_MS:
                raise LabError(f"{name} must be a whole number of milliseconds from 0 to {LONGEST_MS}, not {value!r}.")

    def change(self, link_ms: int | None = None, bmc_ms: int | None = None) -> None:
        """Set the delays that are given, or neither if one is invalid."""
        checked = Delays(self.link_ms if link_ms is None else link_ms, self.bmc_ms if bmc_ms is None else bmc_ms)
        self.link_ms, self.bmc_ms = checked.link_ms, checked.bmc_ms

    def __str__(self) -> str:
        return f"A link takes {self.link_ms} ms a round trip, and a BMC {self.bmc_ms} ms a call."
