# shellcheck shell=dash
# Stacks on arm64. tests/e2e/matrix/arm64.rs judges the results.
BURN=500
PYTHON="import posix, time
def hot(_):
    start = time.thread_time_ns()
    while (burned := time.thread_time_ns() - start) < 2000 * 10**6: sum(range(999))
    print(f'burned {burned} ns as pid {posix.getpid()}, ns_pid 0, thread python3.11')
def descend(depth): return descend(depth - 1) if depth else sorted([0], key=hot)
descend(40)"

run doctor nsprof-static doctor --json
run page-size grep -m 1 KernelPageSize /proc/self/smaps
run features grep -m 1 Features /proc/cpuinfo

start_recording stacks
# The first samples would be cut while nsprof is busy starting.
run settling frameless callback 2000
for build in frameless signed undescribed musl; do
    for way in callback signal_handler signal_stack thread vdso system_calls; do
        run "$build-$way" "$build" "$way" $BURN
    done
done
for way in holes stubs deep; do run "frameless-$way" frameless "$way" $BURN; done
run signed-huge_frame signed huge_frame $BURN
run python /programs/python3.11 -I -S -c "$PYTHON"
for shape in leaf framed bare; do run "map-$shape" jit emit $shape line from_map burn $BURN; done
for clock in monotonic tsc; do run "dump-$clock" jit dump $clock emit bare load from_dump burn $BURN; done
stop_recording

record go -F 199 -- sh -c 'go_stacks && for _ in 1 2 3; do go_switches; done'
# shellcheck disable=SC2046
record threads -F 499 -- stripped $(yes 'burn-thread brief 0' | head -n 600)
record xz -F 97 -- sh -c 'head -c 600000 /programs/perl | /programs/xz -T2 -3 --block-size=200KiB >/dev/null'
# shellcheck disable=SC2016
record perl -F 97 -- perl -e '$h{$_} = join q(,), sort map { $_ * 3 } 1..20 for 1..10000'
record sqlite -F 97 -- sqlite3 :memory: 'create table t as select random() r from generate_series(1, 60000); create index i on t(r)'
for cipher in aes-128-gcm chacha20-poly1305 sha512; do
    record "$cipher" -F 97 -- openssl speed -seconds 2 -bytes 16384 -evp $cipher
done
record rsa -F 97 -- openssl speed -seconds 1 rsa2048

record stripped -- stripped burn 1500
mkdir /symbols
cp /programs/foreign.debug /symbols
run foreign nsprof-static report /programs/foreign.pb.gz --symbols /symbols -o foreign.pb.gz
