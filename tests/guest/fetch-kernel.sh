#!/bin/sh
# fetch-kernel.sh SUITE RELEASE FLAVOUR CACHE: unpacks Debian's kernel of a release such as 5.10.0-32,
# or the suite's `newest`, unless the cache has it, and prints its folder.
set -eu
suite=$1 release=$2 flavour=$3 cache=$4
# shellcheck source=tests/guest/apt.sh
. "$(dirname "$0")/apt.sh"

finish_if_cached() {
    [ -d "$cache/$package" ] || return 0
    echo "$cache/$package"
    exit 0
}

package=linux-image-$release-$flavour
finish_if_cached

mkdir -p "$cache"
unfinished=$(mktemp -d "$cache/unfinished-XXXXXX")
trap 'rm -rf "$unfinished"' EXIT
cd "$unfinished"

# dependencies PACKAGE PATTERN
dependencies() { apt-cache -c apt.conf depends "$1" | sed -n 's/^ *Depends: //p' | grep -E "$2" || true; }

read_suite "$suite" "$(echo "$flavour" | grep -Eo 'amd64|arm64')"
if [ "$release" = newest ]; then
    package=$(dependencies "linux-image-$flavour" '^linux-image-')
    [ -n "$package" ] || fail "Debian's suite $suite has no linux-image-$flavour"
    finish_if_cached
fi
apt-cache -c apt.conf show "$package" 2>/dev/null | grep -q '^Filename:' ||
    fail "Debian's suite $suite no longer has $package. Set DEBIAN_MIRROR to a snapshot that" \
        "has it, or pin another kernel in tests/src/guest.rs"

# Newer kernels have their image and their modules in packages of their own.
dependencies "$package" '^linux-(binary|modules)-' | xargs apt-get -c apt.conf -qq download "$package" >&2
for archive in ./*.deb; do dpkg-deb --extract "$archive" files; done
mv files "$cache/$package"
finish_if_cached
