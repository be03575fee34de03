"""Burns in greenlets that begin at many depths of one stack, and reports it as burn.c does."""

import os
import time

import gevent

spent = {"in_greenlets": 0, "in_main": 0}
comm = os.open("/proc/thread-self/comm", os.O_WRONLY)


def hot(story: str) -> None:
    os.write(comm, story.encode())
    start = time.thread_time_ns()
    while (burned := time.thread_time_ns() - start) < 2e6:
        sum(range(2000))
    os.write(comm, b"between")
    spent[story] += burned


def work() -> None:
    for _ in range(20):
        hot("in_greenlets")
        gevent.sleep(0)


def start_at(depth: int) -> gevent.Greenlet:
    """Goes down through C, and starts a greenlet there, which outlives these callers."""
    if depth:
        return next(map(start_at, [depth - 1]))
    started = gevent.spawn(work)
    gevent.sleep(0)
    return started


def main() -> None:
    greenlets = [start_at(depth) for depth in range(10, 0, -1)]
    for _ in range(100):
        hot("in_main")
        gevent.sleep(0)
    gevent.joinall(greenlets, raise_error=True)
    for story, burned in spent.items():
        print(f"burned {burned} ns as pid {os.getpid()}, ns_pid 0, thread {story}")


main()
