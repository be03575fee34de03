"""Recommendations, from FastAPI on one event loop."""

import time

from fastapi import FastAPI
from switches import is_on

# At 5 requests a second, these come to 1 MB a minute.
VISIT_BYTES = 3300

app = FastAPI()
visits: list[bytes] = []
next_reload = 0.0


def reload_model() -> None:
    time.sleep(0.3)


def score_products() -> list[bytes]:
    """This is the churn: it allocates 1 MB, and nothing keeps it."""
    return sorted(bytes([number]) * 4096 for number in range(256))


def remember_visit(scores: bytes) -> None:
    visits.append(scores[:VISIT_BYTES])


@app.get("/similar")
async def similar() -> dict[str, int]:
    global next_reload
    if is_on("blocked-loop") and time.monotonic() >= next_reload:
        next_reload = time.monotonic() + 20
        reload_model()
    best = score_products()[-1]
    if is_on("python-leak"):
        remember_visit(best)
    return {"remembered": len(visits)}
