#!/bin/busybox sh
# shellcheck shell=dash
# The guest's PID 1: runs /cases, and sends what they leave in /out over the second serial port.
export PATH=/programs:/bin

# A sandbox cannot pivot away from the initramfs, so move to a real mount.
if [ ! -e /moved ]; then
    busybox mkdir /moved
    busybox mount -t tmpfs -o mode=755 root /moved
    for entry in /*; do [ "$entry" = /moved ] || busybox cp -a "$entry" /moved; done
    busybox touch /moved/moved
    exec busybox switch_root /moved /init
fi
busybox mkdir -p /proc /sys /dev /tmp /out
busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
chmod 777 /out
cd /out || exit

# run NAME COMMAND...: keeps the command's output and exit status.
run() {
    local name="$1"
    shift
    echo "$(cut -d ' ' -f 1 /proc/uptime) $name"
    "$@" >"$name.stdout" 2>"$name.stderr"
    echo $? >"$name.status"
}

# Emulation delays interrupts by milliseconds, and a long period loses no tick to that.
FREQUENCY=43

# record NAME ARGUMENTS...
record() {
    local name="$1"
    shift
    run "$name" nsprof-static record -F "$FREQUENCY" -o "$name.pb.gz" "$@"
}

# start_recording NAME FLAGS...: returns once nsprof samples, or has given up.
start_recording() {
    recording=$1
    shift
    nsprof-static record -F "$FREQUENCY" -o "$recording.pb.gz" "$@" \
        >"$recording.stdout" 2>"$recording.stderr" &
    profiler=$!
    until grep -qs 'nsprof: sampling' "$recording.stderr" || [ ! -e /proc/$profiler/exe ]; do
        sleep 0.2
    done
}

stop_recording() {
    kill -TERM "$profiler"
    wait "$profiler"
    echo $? >"$recording.status"
}

# load MODULE PARAMETERS...
load() {
    local wanted="$1" module
    shift
    while read -r module; do
        if [ "$module" = "$wanted" ]; then
            insmod "/modules/$module.ko" "$@"
        else
            insmod "/modules/$module.ko"
        fi
    done <"/modules/$wanted.order"
}

run version uname -rv
# shellcheck source=/dev/null
. /cases
run dmesg dmesg
stty -F "/dev/${results:?}" raw 115200
tar -c . >"/dev/$results"
poweroff -f
