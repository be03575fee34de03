"""Spoils what a profiler reads of its callers, burns for 150 ms, and exits without returning.

corrupt.py HOW SEED
"""

import ctypes
import os
import random
import sys
import time

WORD = ctypes.sizeof(ctypes.c_size_t)
# Where a frame object points to the interpreter's own frame.
INTERPRETER_FRAME = 3


def words(address: int, count: int) -> "ctypes.Array[ctypes.c_size_t]":
    return (ctypes.c_size_t * count).from_address(address)


def spoil_and_burn(how: str, noise: random.Random) -> None:
    caller, outer = sys._getframe(1), sys._getframe(2)
    frame, previous = (words(id(it), 4)[INTERPRETER_FRAME] for it in (caller, outer))
    members = words(frame, 9)
    if how == "loop":
        members[list(members).index(previous)] = frame
    elif how == "link":
        members[list(members).index(previous)] = noise.getrandbits(47)
    elif how == "code":
        ctypes.memmove(id(caller.f_code) + WORD, noise.randbytes(160), 160)
    elif how == "name":
        ctypes.memmove(id(caller.f_code.co_qualname) + 2 * WORD, noise.randbytes(24), 24)
    elif how == "lines":
        words(id(caller.f_code.co_linetable), 3)[2] = 2**62
    start = time.thread_time_ns()
    while (burned := time.thread_time_ns() - start) < 150e6:
        sum(range(10000))
    os.write(1, f"burned {burned} ns as pid {os.getpid()}, ns_pid 0, thread victim\n".encode())
    os._exit(0)


def victim() -> None:
    spoil_and_burn(sys.argv[1], random.Random(sys.argv[2]))


with open("/proc/thread-self/comm", "w") as comm:
    comm.write("victim")
victim()
