//! `nsprof record --cgroup`.

use nsprof_tests::{Cgroup, Scene, Spin};

/// A v2 group may be given as its folder.
#[test]
fn v2_by_folder() {
    only_the_group_is_profiled(Cgroup::v2, |group| group.folder.display().to_string());
}

/// A v2 group may be given as `/proc/PID/cgroup` prints it.
#[test]
fn v2_by_name() {
    only_the_group_is_profiled(Cgroup::v2, |group| group.name.clone());
}

/// A v1 group may be given as its folder.
#[test]
fn v1_by_folder() {
    only_the_group_is_profiled(Cgroup::v1, |group| group.folder.display().to_string());
}

/// A v1 group may be given as `/proc/PID/cgroup` prints it.
#[test]
fn v1_by_name() {
    only_the_group_is_profiled(Cgroup::v1, |group| group.name.clone());
}

/// Several groups and a PID make a union.
#[test]
fn groups_and_pids_are_a_union() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let (v1, v2) = (Cgroup::v1(&scene), Cgroup::v2(&scene));
    let chosen = scene.start_paused(spin.steps("pause burn 300"));
    let flags = format!("--cgroup {} --cgroup {} -p {}", v1.name, v2.name, chosen.pid());
    let profiler = scene.start_recording(&flags);
    let [in_v1, in_v2] =
        [&v1, &v2].map(|group| scene.run(group.holding(spin.steps("burn 300"))).burn());
    let bystander = scene.run(spin.steps("burn 200")).burn();
    let by_pid = chosen.finish().burn();
    profiler.interrupt();
    [in_v1, in_v2, by_pid].iter().for_each(|burn| scene.profile().assert_named(&spin, burn));
    scene.profile().assert_absent(&bystander);
}

/// An old member, and a new one in a new subgroup, are in the profile; a sibling group is not.
fn only_the_group_is_profiled(make: fn(&Scene) -> Cgroup, spell: fn(&Cgroup) -> String) {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let (group, sibling) = (make(&scene), make(&scene));
    let member = scene.start_paused(group.holding(spin.steps("pause burn 300")));
    let profiler = scene.start_recording(&format!("--cgroup {}", spell(&group)));
    let old = member.finish().burn();
    let new = scene.run(group.child("new").holding(spin.steps("burn 300"))).burn();
    let outside = scene.run(sibling.holding(spin.steps("burn 200"))).burn();
    profiler.interrupt();
    let profile = scene.profile();
    profile.assert_named(&spin, &old);
    profile.assert_named(&spin, &new);
    profile.assert_absent(&outside);
}
