#!/bin/sh
# dump.sh FOLDER THREAD SECONDS COMMAND...
#
# Runs the command until a thread has had that name for so long, and leaves its core dump in the
# folder. The command gets no environment, so the dump holds nothing but its own.
set -eu
folder=$1 thread=$2 seconds=$3
shift 3
mkdir -p "$folder"
cd "$folder"
# shellcheck disable=SC3045 # dash and BusyBox both have it.
ulimit -c unlimited
# Files' private mappings hold the constants of a runtime.
echo 0x37 >/proc/self/coredump_filter
env -i LANG=C.UTF-8 "$@" >/dev/null &
pid=$!
until comm=$(grep -slx "$thread" /proc/$pid/task/*/comm); do
    [ -e /proc/$pid/exe ] || { echo "dump.sh: the command has ended before $thread" >&2; exit 1; }
    sleep 0.02
done
sleep "$seconds"
basename "$(dirname "$comm")" >tid
cat /proc/$pid/maps >maps
cat /proc/$pid/stat >stat
# No runtime catches this signal.
kill -XCPU $pid
wait $pid 2>/dev/null || true
[ -e core ] || mv core.* core || { echo "dump.sh: kernel.core_pattern has to be 'core'" >&2; exit 1; }
