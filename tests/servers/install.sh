#!/bin/sh
# install.sh NAME: prints the path of a server that the exporters are tested against, built if new.
# Their modules are too heavy for the repository, so each is put together in a temporary folder.
set -eu

name=$1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/nsprof
sources=$(cd "$(dirname "$0")" && pwd)
otel=go.opentelemetry.io/collector
package=.

case $name in
collector)
    set -- $otel/otelcol@v0.165.0 $otel/receiver/otlpreceiver@v0.165.0 \
        $otel/exporter/xexporter@v0.165.0 $otel/confmap/provider/fileprovider@v1.71.0
    ;;
receiver)
    set -- github.com/grafana/pyroscope/api/gen/proto/go/push/v1/pushv1connect@v1.6.0
    ;;
parca)
    package=github.com/parca-dev/parca/cmd/parca
    set -- $package@v0.28.0
    ;;
*)
    echo "no server is called $name" >&2
    exit 2
    ;;
esac

version=$({ echo "$@"; if [ "$package" = . ]; then cat "$sources/$name"/*.go; fi; } | cksum)
output=$cache/$name-${version%% *}
echo "$output"
mkdir -p "$cache"
exec 9>"$cache/$name.lock"
flock 9
if [ -x "$output" ]; then exit; fi

work=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
if [ "$package" = . ]; then cp "$sources/$name"/*.go .; fi
go mod init "$name"
go get "$@"
# Without optimisation, it compiles in about half the time.
CGO_ENABLED=0 go build -mod=mod -gcflags='all=-N -l' -ldflags='-s -w' -o server "$package"
mv server "$output"
