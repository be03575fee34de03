"""An incident is on while a file of its name is in the working folder's `switches`."""

import os


def is_on(incident: str) -> bool:
    return os.path.exists(f"switches/{incident}")
