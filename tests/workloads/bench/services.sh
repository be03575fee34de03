#!/bin/bash
# services.sh NODE GOROOT: servers in four languages and their clients, and gofmt, until they are killed.
# It needs what jvm.sh and node.sh do. Each server listens on the loopback of a network namespace.
set -euo pipefail
node=$1 goroot=$2 here=$(dirname "$0") forever=99999
PATH=$PATH:/usr/sbin:$(echo /usr/lib/postgresql/*/bin)

python() {
    ip link set lo up
    /usr/bin/python3 -m http.server --bind 127.0.0.1 --directory /usr/lib/python3 8080 2>/dev/null &
    sleep 2
    wrk --threads 1 --connections 4 --duration $forever http://127.0.0.1:8080/dist-packages/
}

postgresql() {
    initdb --no-sync data
    pg_ctl start --pgdata data --options "-k '$PWD' -h '' -c fsync=off"
    pgbench --host "$PWD" --initialize --quiet postgres
    pgbench --host "$PWD" --time $forever postgres
}

export -f python postgresql
export forever
mkdir --mode 777 database
chmod o+x .
bash "$here/jvm.sh" prepare tomcat
bash "$here/jvm.sh" run tomcat $forever &
bash "$here/node.sh" express $forever "$node" &
unshare --net bash -ec python >/dev/null &
(cd database && setpriv --reuid=nobody --regid=nogroup --clear-groups bash -ec postgresql >/dev/null) &
while :; do "$goroot/bin/gofmt" -l "$goroot/src/net" "$goroot/src/crypto"; done >/dev/null &
echo paused
wait
