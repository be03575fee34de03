# shellcheck shell=dash
# The agent in a memory cgroup that is no larger than its budget, under every load at once.
CGROUPS=/sys/fs/cgroup
mount -t cgroup2 none $CGROUPS
echo +memory >$CGROUPS/cgroup.subtree_control
mkdir $CGROUPS/agent $CGROUPS/load /copies
echo 160M >$CGROUPS/agent/memory.max
for number in $(seq 300); do cp /programs/tables "/copies/$number"; done

sh -c "echo 0 >$CGROUPS/agent/cgroup.procs && exec nsprof-static agent -F 97 --max-memory 160MiB \
    --cgroup $CGROUPS/load --interval 5s --dir store" >agent.stdout 2>agent.stderr &
agent=$!
until grep -qs 'nsprof: sampling' agent.stderr || [ ! -e /proc/$agent/exe ]; do sleep 0.2; done

(
    echo 0 >$CGROUPS/load/cgroup.procs
    (for copy in /copies/*; do "$copy" burn 40; done >/dev/null) &
    for _ in 1 2; do runtime emit leaf spread 120 line generated burn 6000 >/dev/null & done
    stacks wander 8000 >/dev/null &
    # Under emulation, its names come too late for the first window.
    run huge huge_debug burn 5000
    wait
)
sleep 3
run usage cat $CGROUPS/load/cpu.stat
kill -TERM $agent
wait $agent
echo $? >agent.status
run events cat $CGROUPS/agent/memory.events
