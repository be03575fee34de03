#!/bin/bash
# node.sh JOB SECONDS NODE FLAG...: real work for Node, with the packages in NODE_PATH, in the current
# folder. Express listens on the loopback of a network namespace.
set -euo pipefail
job=$1 seconds=$2 node=("${@:3}")

case $job in
tsc)
    "${node[@]}" "$NODE_PATH/typescript/bin/tsc" --strict --declaration --skipLibCheck --noEmitOnError false \
        --target es2020 --module nodenext --outDir built "$NODE_PATH/effect/src/index.ts" || test -d built
    ;;
express) exec unshare --net bash "$0" serve "${@:2}" ;;
serve)
    PATH=$PATH:/usr/sbin ip link set lo up
    # V8's profiler counts time on the clock, so the server must not wait for its client's CPU.
    taskset --cpu-list 0 "${node[@]}" "$(dirname "$0")/../node/shop.js" &
    page=http://127.0.0.1:8080/items/30
    curl --silent --fail --retry 60 --retry-connrefused --retry-delay 1 --noproxy '*' "$page"
    taskset --cpu-list 1 wrk --threads 1 --connections 32 --duration "$((seconds * 4))" "$page"
    kill $!
    wait $!
    ;;
esac >/dev/null
