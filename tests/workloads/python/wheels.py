"""Writes wheels into a folder, whose dependencies pip can resolve only by going back many times."""

import pathlib
import sys
import zipfile

PACKAGES = 12
VERSIONS = 120


def write_wheel(folder: pathlib.Path, package: int, version: int) -> None:
    name = f"part{package}-{version}.0"
    # Only the oldest version of each package is content with the last one.
    needs = (
        [f"part{package + 1}>=1.0", f"part{PACKAGES}>={version}.0"] if package < PACKAGES else []
    )
    metadata = ["Metadata-Version: 2.1", f"Name: part{package}", f"Version: {version}.0"]
    metadata += [f"Requires-Dist: {need}" for need in needs]
    with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.dist-info/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")


def main() -> None:
    folder = pathlib.Path(sys.argv[1])
    folder.mkdir()
    write_wheel(folder, PACKAGES, 1)
    for package in range(PACKAGES):
        for version in range(1, VERSIONS + 1):
            write_wheel(folder, package, version)


main()
