# shellcheck shell=dash
# Waits and memory, on every kernel. tests/e2e/matrix/events.rs judges the results.
PYTHON="import posix, time
def stuck(): print('paused', flush=True); posix.read(0, 1)
def nap(): time.sleep(1)
def grow(): return b'x' * (64 << 20)
stuck(); nap(); grow()"

in_group() {
    local group="$1"
    shift
    sh -c 'echo 0 >"$0/cgroup.procs" && exec "$@"' "$group" "$@"
}

# The same process, first blocked for good and then running.
mkfifo /go
/programs/python3.11 -I -S -c "$PYTHON" 0<>/go >python.out &
python=$!
until grep -qs paused python.out; do sleep 0.2; done
record parked -e wait -d 3 -p $python
start_recording python -e wait,memory -p $python
sleep 3
echo >/go
wait $python
stop_recording

record waits -e wait,cpu -- waits once two disk

ip link set lo up
record handoffs -e wait -- /programs/handoffs
nsprof-static report handoffs.pb.gz --wakers -o /tmp/wakers.json
run wakers cat /tmp/wakers.json

echo madvise >/sys/kernel/mm/transparent_hugepage/enabled
record small -e memory -- growth small:128 zeros:32
record huge -e memory -- growth huge:128

groups=/sys/fs/cgroup
mount -t cgroup2 cgroup2 $groups
echo +cpu +memory >$groups/cgroup.subtree_control
mkdir $groups/slow $groups/small
# An emulated kernel has been seen to ignore the limit. Its own count says whether it has throttled.
for _ in 1 2 3; do
    echo max >$groups/slow/cpu.max
    echo 25000 100000 >$groups/slow/cpu.max
    rm -f throttled.*
    start_recording throttled -e wait --cgroup /slow
    run throttled-before cat $groups/slow/cpu.stat
    run throttled-work in_group $groups/slow waits busy
    run throttled-after cat $groups/slow/cpu.stat
    stop_recording
    grep -q '^nr_throttled [1-9][0-9]' $groups/slow/cpu.stat && break
done

echo 64M >$groups/small/memory.max
start_recording killed -e memory --cgroup /small
run killed-work in_group $groups/small growth small:256
stop_recording
