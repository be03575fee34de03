#!/bin/sh
# fetch-kernel.sh SERIES CACHE: unpacks the newest Debian cloud kernel of a series such as 6.1 that
# apt offers, unless the cache has it, and prints its folder.
set -eu
series=$1 cache=$2

package=$(apt-cache pkgnames "linux-image-$series." | grep -- '-cloud-amd64$' | sort -V | tail -n 1)
if [ -z "$package" ]; then
    echo "apt offers no linux-image-$series.*-cloud-amd64: the kernel matrix needs the" \
        "package lists of Debian 12 with its security updates (apt-get update)" >&2
    exit 1
fi
if [ ! -d "$cache/$package" ]; then
    mkdir -p "$cache"
    unfinished=$(mktemp -d "$cache/unfinished-XXXXXX")
    trap 'rm -rf "$unfinished"' EXIT
    (cd "$unfinished" && apt-get download "$package" >&2 && dpkg-deb --extract ./*.deb files)
    mv "$unfinished/files" "$cache/$package"
fi
echo "$cache/$package"
