"""200 threads poll, while the main one sleeps briefly and stalls ten times, each in a new function.

It prints each stall's function and its length in milliseconds.
"""

import threading
import time
import types


def poll() -> None:
    while True:
        time.sleep(0.5)


def stall() -> None:
    time.sleep(0.3)


def main() -> None:
    for _ in range(200):
        threading.Thread(target=poll, daemon=True).start()
    for number in range(10):
        for _ in range(37):
            time.sleep(0.1)
        name = f"stall_{number}"
        code = stall.__code__.replace(co_name=name, co_qualname=name)
        began = time.monotonic()
        types.FunctionType(code, globals())()
        print(name, (time.monotonic() - began) * 1000, flush=True)


main()
