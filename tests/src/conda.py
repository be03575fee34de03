"""Installs packages from conda-forge in a new environment: conda.py PREFIX PACKAGE..."""

import asyncio
import os
import sys

import rattler


async def create(prefix: str, packages: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


asyncio.run(create(sys.argv[1], sys.argv[2:]))
# One of rattler's threads may still call into Python, which aborts an ordinary exit.
os._exit(0)
