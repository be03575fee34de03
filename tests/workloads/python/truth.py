"""truth.py SEED SECONDS HAZARD...

Code with eraNNNNN in its name runs only under that thread name, and is freed for the next.
"""

import gc
import random
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SOURCE = """
def {0}_step(state):
    return (state * 31 + 7) & 0xFFFF

def {0}_steps(count):
    for state in range(count):
        yield {0}_step(state)

class {0}_class:
    def run(self):
        return sum({0}_steps(999))

def {0}():
    for _ in range(99):
        {0}_class().run()
"""
COMM = Path("/proc/thread-self/comm")


def define(name: str) -> dict[str, Any]:
    names: dict[str, Any] = {}
    exec(compile(SOURCE.format(name), f"{name}.py", "exec"), names)
    return names


def live(name: str, era: Callable[[], None]) -> None:
    COMM.write_text(name)
    era()
    COMM.write_text("between")


def free(name: str) -> None:
    live(name, define(name)[name])


def threads(name: str) -> None:
    thread = threading.Thread(target=free, args=[name])
    thread.start()
    thread.join()


KEPT = define("kept")


def redefine(name: str) -> None:
    """One function object gets each era's code, as under a reloader."""
    names, function = define(name), KEPT["kept"]
    KEPT.update(names)
    function.__code__ = names[name].__code__
    live(name, function)
    for key in [key for key in KEPT if key.startswith(name)]:
        del KEPT[key]


def main(seed: str, seconds: str, *hazards: str) -> None:
    chooser, end = random.Random(seed), time.monotonic() + int(seconds)
    known = {hazard.__name__: hazard for hazard in [free, threads, redefine]}
    era = 0
    while time.monotonic() < end:
        era += 1
        known[chooser.choice(hazards)](f"era{era:05}")
        if chooser.random() < 0.25:
            gc.collect()


main(*sys.argv[1:])
