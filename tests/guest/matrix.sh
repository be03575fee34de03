# shellcheck shell=dash
# What every kernel of the matrix does. tests/e2e/matrix.rs judges the results.
BURN=2400
PYTHON="import posix, time
def hot(_):
    start = time.thread_time_ns()
    while (burned := time.thread_time_ns() - start) < $BURN * 10**6: sum(range(999))
    print(f'burned {burned} ns as pid {posix.getpid()}, ns_pid 0, thread python3.11')
def descend(depth): return descend(depth - 1) if depth else sorted([0], key=hot)
descend(40)"

set_kernel() { echo "$2" >"/proc/sys/kernel/$1"; }
set_second_cpu() { echo "$1" >/sys/devices/system/cpu/cpu1/online; }
# nsprof looks at the CPUs once a second, and needs two looks to see that a clock has stopped.
await_hotplug() { sleep 3; }

# Mounts a program at /tmp/program, where only it sees it, and runs it.
from_subvolume() {
    unshare -m sh -c "mount -t btrfs -o subvol=$1 /dev/ram0 /tmp && exec /tmp/program burn $BURN"
}

# A module works and goes, and its place is taken before the window closes. Only one of the same size
# is sure to be put there, so the same file is loaded again.
replaced_module() {
    start_recording replaced
    load brd rd_nr=1 rd_size=65536
    for _ in $(seq 8); do dd if=/dev/zero of=/dev/ram0 bs=1M count=32 oflag=direct 2>/dev/null; done
    run unload rmmod brd
    load brd rd_nr=1 rd_size=65536
    stop_recording
    rmmod brd
}

whole_machine() {
    mkfifo /go
    run older spin pause burn $BURN 0<>/go &
    local older=$!
    start_recording machine
    echo >/go
    wait $older
    run namespaces spin new-pid-ns [ empty-root burn $BURN ] wait
    run exec early burn $BURN exec /programs/later burn $BURN
    run unwinding frameless burn $BURN burn-thread worker $BURN

    run python /programs/python3.11 -I -S -c "$PYTHON"

    load brd rd_nr=1 rd_size=65536
    run module timeout 1.5 sh -c 'while dd if=/dev/zero of=/dev/ram0 bs=1M count=32 oflag=direct; do :; done'

    load crc32c_generic
    load btrfs
    mkfs.btrfs --mixed /dev/ram0 >/dev/null
    mkdir /pool
    mount -t btrfs /dev/ram0 /pool
    for name in early later; do
        btrfs --quiet subvolume create /pool/$name
        cp /programs/$name /pool/$name/program
    done
    run btrfs-inodes stat -c %i /pool/early/program /pool/later/program
    run btrfs-early from_subvolume early
    run btrfs-later from_subvolume later

    # Packets that the first CPU sends are received by the second, which has nothing else to do.
    ip link set lo up
    echo 2 >/sys/class/net/lo/queues/rx-0/rps_cpus
    run softirq taskset 1 ping -q -A -s 60000 -w 3 127.0.0.1
    stop_recording
}

hotplug() {
    set_kernel perf_event_paranoid 3
    set_second_cpu 0
    start_recording offline
    # Taking turns with nsprof on one CPU would leave its share of so few samples to chance.
    run offline-first sh -c "renice -20 \$\$ && exec spin burn $BURN"
    # nsprof doubts all that it has not read when a CPU appears, and it has had little time to read.
    sleep 1
    set_second_cpu 1
    await_hotplug
    run offline-second taskset 2 spin burn $BURN
    stop_recording

    set_kernel perf_event_paranoid 2
    start_recording returning
    set_second_cpu 0
    set_second_cpu 1
    await_hotplug
    run returning-second taskset 2 spin burn $BURN
    stop_recording
}

least_privileged() (
    capabilities=+bpf,+perfmon
    # Before 5.11 the maps count as locked memory.
    case $(uname -r) in 5.10.*) ulimit -l unlimited ;; esac
    /programs/setpriv --reuid 1000 --regid 1000 --clear-groups \
        --inh-caps $capabilities --ambient-caps $capabilities nsprof-static "$@"
)

sysctls() {
    set_kernel kptr_restrict 2
    record kptr -- spin burn-kernel $BURN
    set_kernel kptr_restrict 0

    set_kernel perf_event_paranoid 3
    run paranoid-doctor least_privileged doctor --json
    run paranoid least_privileged record -- echo ran
    set_kernel perf_event_paranoid 2
    run least least_privileged record -F "$FREQUENCY" -o least.pb.gz -- spin burn-kernel $BURN

    # The kernel lowers this limit by itself when sampling interrupts are slow.
    start_recording throttled -F 997
    set_kernel perf_event_max_sample_rate 250
    run throttled-burn spin burn 500
    stop_recording
    record too-fast -F 251 -- echo ran
    set_kernel perf_event_max_sample_rate 100000
}

in_group() { sh -c "echo 0 >$1/cgroup.procs && exec spin burn $2"; }

# one_of_two_groups NAME MOUNT
one_of_two_groups() {
    mkdir "$2/$1" "$2/$1-sibling"
    start_recording "$1" --cgroup "/$1"
    run "$1-inside" in_group "$2/$1" $BURN
    run "$1-outside" in_group "$2/$1-sibling" 200
    stop_recording
}

cgroups() {
    local root=/sys/fs/cgroup
    mount -t cgroup2 cgroup2 $root
    one_of_two_groups v2 $root
    umount $root
    mount -t tmpfs tmpfs $root
    mkdir $root/systemd $root/unified
    mount -t cgroup -o none,name=systemd cgroup $root/systemd
    one_of_two_groups v1 $root/systemd
    mount -t cgroup2 cgroup2 $root/unified
    one_of_two_groups hybrid $root/unified
}

fallbacks() {
    for version in 5.10 6.1.20; do
        export NSPROF_ASSUME_KERNEL=$version
        record "as-$version" -- frameless burn $BURN name in-kernel burn-kernel $BURN
    done
    unset NSPROF_ASSUME_KERNEL
}

run mounts cat /proc/mounts
run doctor nsprof-static doctor --json
replaced_module
whole_machine
hotplug
sysctls
cgroups
fallbacks
