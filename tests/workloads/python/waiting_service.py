"""waiting_service.py peer | lock | ask | deadlock | leak

A service with an idle pool and timers, whose workers are held up in one way. `peer` is the slow
server that they ask, on a socket in the working folder.
"""

import contextlib
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable

SOCKET = "peer.socket"
stock, ledger = threading.Lock(), threading.Lock()
sessions: list[bytes] = []


def start(count: int, work: Callable[[], object]) -> None:
    def repeat() -> None:
        while True:
            work()

    for _ in range(count):
        threading.Thread(target=repeat, daemon=True).start()


def answer(server: socket.socket) -> None:
    with server.accept()[0] as client, contextlib.suppress(ConnectionError):
        while client.recv(1):
            time.sleep(0.05)
            client.sendall(b".")


def fetch_price() -> None:
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(SOCKET)
        peer.sendall(b"?")
        peer.recv(1)


def reserve_stock() -> None:
    with stock:
        fetch_price()


def buy() -> None:
    with stock:
        time.sleep(0.1)
        ledger.acquire()


def refund() -> None:
    with ledger:
        time.sleep(0.1)
        stock.acquire()


def remember_session() -> None:
    sessions.append(b"x" * (1 << 20))
    time.sleep(0.02)


def heartbeat() -> None:
    time.sleep(0.2)


def flush_metrics() -> None:
    threading.Event().wait(0.3)


def main(story: str) -> None:
    if story == "peer":
        server = socket.create_server(SOCKET, family=socket.AF_UNIX)
        start(16, lambda: answer(server))
    else:
        start(16, queue.Queue().get)
        start(1, heartbeat)
        start(1, flush_metrics)
        workers = {
            "lock": [reserve_stock] * 4,
            "ask": [fetch_price] * 2,
            "deadlock": [buy, refund],
            "leak": [remember_session],
        }
        for work in workers[story]:
            start(1, work)
    time.sleep(0.3)
    print("paused", flush=True)
    sys.stdin.readline()


main(sys.argv[1])
