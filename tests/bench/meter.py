"""Times a piece of work, and says which processes spent the CPU."""

import os
import statistics
import time
from collections import Counter
from contextlib import contextmanager, suppress

import psutil


def cpu_seconds(pid, *, with_children=True):
    total, process = 0.0, psutil.Process(pid)
    for each in [process, *(process.children(recursive=True) if with_children else [])]:
        with suppress(psutil.NoSuchProcess):
            spent = each.cpu_times()
            total += spent.user + spent.system + (spent.children_user + spent.children_system) * with_children
    return total


class Meter:
    """One side of a comparison, over all its rounds."""

    def __init__(self, stage):
        self.samples = []
        self._stage = stage
        self._cpu = Counter()

    @contextmanager
    def round(self):
        before, began = self._read(), time.monotonic()
        yield
        self.samples.append(time.monotonic() - began)
        self._cpu.update({name: spent - before[name] for name, spent in self._read().items()})

    @property
    def seconds(self):
        return statistics.median(self.samples)

    def account(self, items):
        rounds = ", ".join(f"{sample:.1f}" for sample in self.samples)
        each = {name: 1000 * spent / items / len(self.samples) for name, spent in self._cpu.most_common()}
        shares = ", ".join(
            f"{name} {spent:.{0 if spent >= 10 else 2}f}"
            for name, spent in each.items()
            if spent > sum(each.values()) / 100
        )
        return f"rounds {rounds} s; CPU-ms for each: {shares}"

    def _read(self):
        installation, lab = self._stage.installation, self._stage.lab.process.pid
        spent = {name: cpu_seconds(installation.pid_of(name)) for name in ("web", "worker", "postgres", "temporal")}
        machines = cpu_seconds(lab, with_children=False)
        client = cpu_seconds(os.getpid(), with_children=False)
        return spent | {"Ironic": cpu_seconds(lab) - machines, "machines": machines, "client": client}


def accounts(ours, baseline, items):
    return f"  Ironyard: {ours.account(items)}\n  Baseline: {baseline.account(items)}"
