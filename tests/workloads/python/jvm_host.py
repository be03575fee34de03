"""Starts a JVM with JPype, and calls Bilingual.java: jvm_host.py LIBJVM JAR MILLISECONDS

Each story has its own thread name, and is reported as burn.c does.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import guest
import jpype

MILLISECONDS = int(sys.argv[3])
THREAD_NAME = Path("/proc/thread-self/comm")

jpype.startJVM(sys.argv[1], classpath=[sys.argv[2]])
BILINGUAL = jpype.JClass("Bilingual")


def in_python() -> None:
    guest.hot(MILLISECONDS)


RUNNABLE = jpype.JProxy("java.lang.Runnable", {"run": in_python})


def starting() -> None:
    BILINGUAL.hot(MILLISECONDS)


def in_java() -> None:
    BILINGUAL.hot(MILLISECONDS)


def there_and_back() -> None:
    BILINGUAL.relay(RUNNABLE)


def timed(story: Callable[[], None]) -> None:
    THREAD_NAME.write_text(story.__name__)
    start = time.thread_time_ns()
    story()
    burned, pid = time.thread_time_ns() - start, os.getpid()
    THREAD_NAME.write_text("between")
    print(f"burned {burned} ns as pid {pid}, ns_pid {pid}, thread {story.__name__}", flush=True)


# The first use of a proxy generates its class.
BILINGUAL.relay(jpype.JProxy("java.lang.Runnable", {"run": lambda: None}))
for each in (starting, in_java, there_and_back, in_python):
    timed(each)
