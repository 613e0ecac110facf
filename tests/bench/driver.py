"""Runs the benchmark's parts, so that one that crashes loses no other's results."""

import multiprocessing
import signal
from contextlib import closing, suppress

from tests.bench.display import progress, show_result
from tests.bench.results import Crash, surviving


def in_own_process(name, measure, *arguments):
    """Yields what `measure` yields. Each gets a process, since Django can be set up for one installation only."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_measure, args=(writer, name, measure, arguments))
    child.start()
    writer.close()
    try:
        with reader, suppress(EOFError):
            while True:
                yield reader.recv()
    except BaseException:
        child.terminate()
        raise
    finally:
        child.join()
    if child.exitcode:
        yield Crash(name, f"Its process ended with {child.exitcode}.")


def _measure(writer, name, measure, arguments):
    # The parent passes Ctrl-C on as SIGTERM. A second interruption would cut short the stopping of the lab.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), progress, closing(surviving(name, measure(*arguments))) as results:
        for result in results:
            show_result(result)
            writer.send(result)
        return
    raise SystemExit(128 + signal.SIGTERM)
