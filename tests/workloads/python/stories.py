"""Acts out the stories on its command line: stories.py LIBRARY MILLISECONDS STORY...

Each burns that long under a known stack, and reports it as burn.c does, with its thread named after
the story. LIBRARY is burn.c, built with the prefix `native`.
"""

from __future__ import annotations

import ctypes
import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

LIBRARY = ctypes.CDLL(sys.argv[1])
MILLISECONDS = int(sys.argv[2])


def report(story: str, nanoseconds: int) -> None:
    pid = os.getpid()
    os.write(1, f"burned {nanoseconds} ns as pid {pid}, ns_pid {pid}, thread {story}\n".encode())


def rename_thread(name: bytes) -> bytes:
    """Returns the name that it had."""
    with open("/proc/thread-self/comm", "r+b", buffering=0) as comm:
        earlier = comm.read().rstrip()
        comm.write(name)
    return earlier


def timed(story: str, work: Callable[[], object]) -> None:
    earlier = rename_thread(story.encode())
    start = time.thread_time_ns()
    work()
    report(story, time.thread_time_ns() - start)
    rename_thread(earlier)


def hot(milliseconds: float = MILLISECONDS) -> None:
    end = time.thread_time_ns() + milliseconds * 1e6
    while time.thread_time_ns() < end:
        count = 5000
        while count := count - 1: pass  # fmt: skip


class Shop:
    def __init__(self) -> None:
        self.orders = 0

    def checkout(self) -> None:
        def nested() -> None:
            hot()  # from nested

        self.orders += 1
        nested()  # from checkout


def plain() -> None:
    Shop().checkout()


class Slow:
    def __init__(self) -> None:
        hot(MILLISECONDS / 100)


def constructor() -> None:
    for _ in range(100):
        Slow()


def called_back() -> None:
    hot(0.5)


def through_c() -> None:
    LIBRARY.native_hot(MILLISECONDS, ctypes.CFUNCTYPE(None)(called_back))


def without_gil() -> None:
    LIBRARY.native_hot(MILLISECONDS, None)


def with_gil() -> None:
    hot()


def threads() -> None:
    other = threading.Thread(target=timed, args=("without_gil", without_gil))
    other.start()
    timed("with_gil", with_gil)
    other.join()


def inner_generator() -> Iterator[None]:
    for _ in range(100):
        yield hot(MILLISECONDS / 100)


def outer_generator() -> Iterator[None]:
    yield from inner_generator()


def generators() -> None:
    for _ in outer_generator():
        pass


def coroutines() -> None:
    import asyncio

    async def step() -> None:
        await asyncio.sleep(0)
        hot(MILLISECONDS / 20)

    async def task() -> None:
        for _ in range(20):
            await step()

    loop = asyncio.new_event_loop()
    timed("coroutine", lambda: loop.run_until_complete(task()))


def worker() -> None:
    hot()


def forks() -> None:
    if os.fork() == 0:
        timed("worker", worker)
        os._exit(0)
    os.wait()


def for_even() -> None:
    hot(1)


def for_oddd() -> None:
    hot(1)


def reused() -> None:
    """Each function is freed before the next is made, and only its name and its callee differ."""
    addresses = set()
    gc.freeze()
    for number in range(MILLISECONDS):
        kind = ("even", "oddd")[number % 2]
        scope = {"call": (for_even, for_oddd)[number % 2]}
        exec(compile(f"def {kind}_{number:04}(): call()", f"<{kind}>", "exec"), scope)
        function = scope[f"{kind}_{number:04}"]
        addresses.add(id(function.__code__))
        function()
        del function
        scope.clear()
        # A free-threaded build frees code only here.
        gc.collect()
    assert len(addresses) < MILLISECONDS / 4, "no address was reused"


def alphabets() -> None:
    source = "def größe(): 计算()\ndef 计算(): 𠀀()\ndef 𠀀(): hot()\ngröße()"
    exec(compile(source, "/src/données/файл.py", "exec"), {"hot": hot})


def descend(depth: int, leaf: Callable[[], None]) -> None:
    if depth > 1:
        descend(depth - 1, leaf)
    else:
        leaf()


def eighths() -> Iterator[None]:
    """The ring holds only a part of a deep story's samples, so nsprof gets time to catch up."""
    for _ in range(8):
        # First, since the story before may have left the ring full.
        time.sleep(0.1)
        yield


def deep_leaf() -> None:
    hot(MILLISECONDS / 8)


def deep() -> None:
    for _ in eighths():
        descend(300, deep_leaf)


def too_deep_leaf() -> None:
    LIBRARY.native_hot(MILLISECONDS // 8, None)


def too_deep() -> None:
    for _ in eighths():
        descend(900, too_deep_leaf)


def alternate(depth: int) -> None:
    if depth > 1:
        next(map(alternate, [depth - 1]))
    else:
        hot(MILLISECONDS / 8)


def alternating() -> None:
    for _ in eighths():
        alternate(260)


def among_many() -> None:
    hot()


def crowd() -> None:
    done = threading.Event()
    for _ in range(600):
        threading.Thread(target=done.wait).start()
    timed("among_many", among_many)
    done.set()


def loading() -> None:
    """Loads the libraries that $LIBRARIES lists, between burns."""
    for path in os.environ["LIBRARIES"].split(":"):
        with_gil()
        ctypes.CDLL(path)
    with_gil()


def pause() -> None:
    print("paused", flush=True)
    sys.stdin.readline()


def main() -> None:
    for story in sys.argv[3:]:
        timed(story, globals()[story])


main()
