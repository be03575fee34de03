# shellcheck shell=dash
# Which file is behind a mapping, on overlays. tests/e2e/matrix/identity.rs judges the results.
# Enough for a dozen samples: the question is only whose names they get.
BRIEF=300
PYTHON="import posix, time
def hot():
    start = time.thread_time_ns()
    while (burned := time.thread_time_ns() - start) < $BRIEF * 10**6: sum(range(999))
    print(f'burned {burned} ns as pid {posix.getpid()}, ns_pid 0, thread python3.11')
hot()"

# overlay MOUNT_POINT LOWER [FOLDER_FOR_UPPER]
overlay() {
    local own="${3:-/disk}/changes$1"
    mkdir -p "$1" "$own/upper" "$own/work"
    mount -t overlay -o "lowerdir=$2,upperdir=$own/upper,workdir=$own/work,xino=off" overlay "$1"
}

# spin opens /proc first, and leaves it open for a workload to read its PID from.
inside() { spin exec /bin/chroot "$@"; }

# hold NAME COMMAND...: starts a command, and returns when it pauses.
hold() {
    mkfifo "/tmp/$1"
    run "$@" 0<>"/tmp/$1" &
    echo $! >"/tmp/$1.job"
    until grep -qs paused "$1.stdout" || [ -e "$1.status" ]; do sleep 0.1; done
}

release() {
    [ -e "$1.status" ] || echo >"/tmp/$1"
    wait "$(cat "/tmp/$1.job")"
}

pid_of() { sed -n 's/.* as pid \([0-9]*\),.*/\1/p' "$1.stdout"; }

make_images() {
    load brd rd_nr=1 rd_size=131072
    load crc32c_generic
    load ext4
    load overlay
    # Smaller inodes would keep times in whole seconds.
    mke2fs -I 256 /dev/ram0 >/dev/null
    mkdir /disk
    mount -t ext4 /dev/ram0 /disk
    mkdir -p /disk/image/bin /disk/image/usr /disk/other/bin
    cp -a /lib* /disk/image
    cp -a /usr/lib /disk/image/usr
    cd /programs || exit
    cp app /disk/image/bin/app
    cp app /disk/image/bin/touched
    cp brief jit python3.11 stripped stripped.debug stunts /disk/image/bin
    cp early /disk/image/lib/library.so
    cp foe /disk/other/bin/app
    cd /out || exit
    mkdir /disk/image/tmp /disk/image/dev
    cp -a /dev/urandom /disk/image/dev
    for name in first second patched opt/tools; do overlay /$name /disk/image; done
    overlay /other /disk/other
    chmod 700 /first/bin/touched

    # Each tmpfs numbers its files alike, so these two programs have one number.
    for name in app foe; do
        mkdir /layer-$name
        mount -t tmpfs tmpfs /layer-$name
        cp /programs/$name /layer-$name/$name
    done
    for name in mixed covered; do overlay /$name /layer-app:/layer-foe; done
    run twins stat -c %i /mixed/app /mixed/foe

    # The host has another program at the path that the containers use.
    cp /programs/foe /bin/app
}

# cases run|hold|release PREFIX STEPS...: the ways to run a program that are tried before and after nsprof starts.
cases() {
    local verb="$1" when="$2"
    shift 2
    "$verb" "$when-first" inside /first /bin/app "$@"
    "$verb" "$when-second" inside /second /bin/app "$@"
    "$verb" "$when-other" inside /other /bin/app "$@"
    "$verb" "$when-copied-up" inside /first /bin/touched "$@"
    "$verb" "$when-mixed-app" inside /mixed /app "$@"
    "$verb" "$when-mixed-foe" inside /mixed /foe "$@"
    "$verb" "$when-mounted" /opt/tools/bin/app "$@"
    "$verb" "$when-subfolder" inside /second/bin /app "$@"
    "$verb" "$when-stripped" /opt/tools/bin/stripped "$@"
}

start_older_processes() {
    cases hold older pause burn $BRIEF
    hold covered inside /covered /app pause burn $BRIEF
    mount --bind /covered/foe /covered/app
    hold rewritten inside /patched /bin/stunts load /lib/library.so early_outer \
        burn 0 pause burn-library $BRIEF
    cat /programs/later >/patched/lib/library.so
    run rewritten-doctor nsprof-static doctor --json -p "$(pid_of rewritten)"
}

replace_while_held() {
    hold replaced inside /mixed /app burn $BRIEF pause
    mv /mixed/foe /mixed/app
    run replacement inside /mixed /app burn $BRIEF
    release replaced
}

repeat() { for _ in $(seq 10); do "$@"; done; }

make_images
run doctor nsprof-static doctor --json
record chroot -- spin exec /bin/chroot /first /bin/app burn 1000
record selected --where exe=/opt/tools/bin/app -- /opt/tools/bin/app burn 1500

start_older_processes
start_recording machine
# The first samples would be cut while nsprof is busy with the older processes.
run settling inside /first /bin/app burn 2000
cases run newer burn $BRIEF
run private unshare -m sh -c "mount -t overlay -o lowerdir=/disk/other:/disk/image overlay /tmp &&
    exec /tmp/bin/app burn $BRIEF"
replace_while_held
run rewritten-newer inside /patched /bin/stunts load /lib/library.so later_outer burn-library $BRIEF
run brief-inside repeat inside /second /bin/brief burn 40
run brief-mounted repeat /opt/tools/bin/brief burn 40
run python inside /first /bin/python3.11 -I -S -c "$PYTHON"
run perf-map inside /first /bin/jit emit leaf line from_map burn $BRIEF
run jitdump inside /first /bin/jit dump monotonic emit leaf load from_dump burn $BRIEF
# Last, because under emulation nsprof takes seconds to get round to older processes.
cases release older
release covered
release rewritten
stop_recording
