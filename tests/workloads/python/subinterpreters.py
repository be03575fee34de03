"""Acts out the stories on its command line in subinterpreters, and reports them as burn.c does."""

import sys
import threading

HOT = """
import os, time
def rename_thread(name):
    with open("/proc/thread-self/comm", "wb", buffering=0) as comm:
        comm.write(name.encode())
def hot(story):
    rename_thread(story)
    start = time.thread_time_ns()
    while (burned := time.thread_time_ns() - start) < 200e6:
        sum(range(2000))
    rename_thread("between")
    os.write(1, f"burned {burned} ns as pid {os.getpid()}, ns_pid 0, thread {story}\\n".encode())
"""
MODULE = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
interpreters = __import__(MODULE)


def burning(story: str) -> str:
    return f"{HOT}\ndef in_{story}(): hot({story!r})\nin_{story}()"


def run(interpreter: object, source: str) -> None:
    failure = interpreters.run_string(interpreter, source)
    assert failure is None, failure


def direct() -> None:
    run(interpreters.create(), burning("direct"))


def outer() -> None:
    """The main interpreter runs, beside one that has run before."""
    idle = interpreters.create()
    run(idle, "pass")
    exec(burning("outer"), {})


def nested() -> None:
    """The innermost of the three is neither first nor last in CPython's list."""
    inner, middle = interpreters.create(), interpreters.create()
    call = f"__import__({MODULE!r}).run_string({int(inner)}, {burning('nested')!r})"
    run(middle, f"def relay(): {call}\nrelay()")


def borrowed() -> None:
    """Another thread runs the interpreter, while the one that made it is busy too."""
    other = threading.Thread(target=run, args=(interpreters.create(), burning("borrowed")))
    other.start()
    exec(burning("maker"), {})
    other.join()


def crowded() -> None:
    first, *_others = (interpreters.create() for _ in range(40))
    run(first, burning("crowded"))


def tower() -> None:
    """Forty interpreters run each other, the newest innermost."""
    source = burning("tower")
    for interpreter in reversed([interpreters.create() for _ in range(40)]):
        interpreters.set___main___attrs(interpreter, {"source": source})
        source = f"__import__({MODULE!r}).run_string({interpreter}, 'exec(source)')"
    exec(source)


def public() -> None:
    from concurrent import interpreters

    interpreters.create().exec(burning("public"))


def pool() -> None:
    from concurrent.futures import InterpreterPoolExecutor

    with InterpreterPoolExecutor(2) as executor:
        for job in [executor.submit(exec, burning(f"pool{number}"), {}) for number in (1, 2)]:
            job.result()


for story in sys.argv[1:]:
    globals()[story]()
