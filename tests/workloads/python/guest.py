"""What another language calls in the Python that it embeds. `host` calls a function of that language."""

import time
from collections.abc import Callable

Host = Callable[[str, int], object]


def hot(milliseconds: int) -> None:
    end = time.thread_time_ns() + milliseconds * 1e6
    while time.thread_time_ns() < end:
        count = 5000
        while count := count - 1: pass  # fmt: skip


def briefly(_host: Host, _milliseconds: int) -> None:
    hot(20)


def stay(_host: Host, milliseconds: int) -> None:
    hot(milliseconds)


def call_back(host: Host, milliseconds: int) -> None:
    host("hot", milliseconds)


def park(host: Host, _milliseconds: int) -> None:
    host("stuck", 0)
