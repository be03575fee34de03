#!/bin/sh
# fetch-root.sh FOLDER SUITE ARCHITECTURE PACKAGE...: unpacks these and all that they need.
set -eu
root=$1 suite=$2 architecture=$3
shift 3
# shellcheck source=tests/guest/apt.sh
. "$(dirname "$0")/apt.sh"

mkdir -p "$root/downloads/partial"
cd "$root/downloads"
read_suite "$suite" "$architecture"
apt-get -c apt.conf -qq -o Debug::NoLocking=1 install --download-only --no-install-recommends "$@" >&2
for archive in ./*.deb; do dpkg-deb --extract "$archive" "$root"; done
rm -rf "$root/downloads"
