//! What a process's cgroups say about it.

use crate::model::text;

/// A cgroup's path from the host's root, in one hierarchy. 0 is cgroup v2.
pub type Membership = (u32, String);

#[derive(Debug, Default, PartialEq)]
pub struct CgroupLabels {
    pub cgroup: String,
    pub unit: String,
    pub container_id: String,
    pub pod_uid: String,
}

/// Reads the BPF program's text. A path that it could not finish is left out.
pub fn memberships(mut bytes: &[u8]) -> Vec<Membership> {
    let mut all = Vec::new();
    while let Some((&hierarchy, rest)) = bytes.split_first() {
        let end = if rest.starts_with(&[0]) {
            Some(0)
        } else {
            rest.windows(2).position(|pair| pair == [0, 0]).map(|at| at + 1)
        };
        let Some((names, [_, rest @ ..])) = end.map(|end| rest.split_at(end)) else { break };
        let names: Vec<_> = names.rsplit(|&byte| byte == 0).skip(1).map(text::from_bytes).collect();
        all.push((hierarchy.into(), format!("/{}", names.join("/"))));
        bytes = rest;
    }
    all
}

impl CgroupLabels {
    /// Unless cgroup v2 is all there is, a process has several paths, and whoever made its
    /// container may have moved it in only some. `own` are the profiler's: a path that the two
    /// share tells the least.
    pub fn of(memberships: &[Membership], own: &[Membership]) -> Self {
        let is_systemds =
            |path: &str| [".service", ".scope", ".slice"].iter().any(|end| path.ends_with(end));
        let telling = |membership: &&Membership| {
            let (hierarchy, path) = membership;
            (
                container(path).is_some(),
                path != "/",
                !own.contains(membership),
                !is_systemds(path),
                path.matches('/').count(),
                *hierarchy == 0,
            )
        };
        let Some((_, cgroup)) = memberships.iter().max_by_key(telling) else {
            return Self::default();
        };
        let container = container(cgroup);
        // Above a container, a unit is its runtime's.
        let unit = match container {
            Some((from, _)) => unit(&cgroup[from..]),
            None => unit(cgroup)
                .or_else(|| memberships.iter().filter_map(|(_, path)| unit(path)).next()),
        };
        let owned = |text: Option<&str>| text.unwrap_or_default().to_owned();
        Self {
            cgroup: cgroup.clone(),
            unit: owned(unit),
            container_id: owned(container.map(|(_, id)| id)),
            pod_uid: pod_uid(cgroup).unwrap_or_default(),
        }
    }

    /// The unit's name without instance or suffix, if it is a service's and no mere id.
    pub fn service(&self) -> Option<&str> {
        let name = self.unit.strip_suffix(".service")?.split('@').next()?;
        // `systemd-run` makes up names such as run-u12 and run-p34-i56.
        let is_made_up = name.strip_prefix("run-").is_some_and(|rest| {
            rest.starts_with(['u', 'r', 'p']) && rest.contains(|c: char| c.is_ascii_digit())
        });
        (name != "user" && !is_made_up).then_some(name)
    }
}

fn unit(path: &str) -> Option<&str> {
    path.rsplit('/').find(|name| name.ends_with(".service") || name.ends_with(".scope"))
}

/// The innermost container: where its part of the path begins, and its id. Docker, containerd,
/// CRI-O and Podman write `ID`, `RUNTIME-ID`, `RUNTIME-ID.scope` or `SLICE:RUNTIME:ID`.
fn container(path: &str) -> Option<(usize, &str)> {
    path.rmatch_indices('/').find_map(|(from, _)| {
        let name = path[from + 1..].split('/').next()?;
        let id = name.strip_suffix(".scope").unwrap_or(name).rsplit(['-', ':']).next()?;
        // conmon watches a container from outside.
        (id.len() == 64
            && id.bytes().all(|byte| byte.is_ascii_hexdigit())
            && !name.contains("conmon"))
        .then_some((from, id))
    })
}

/// systemd's names have `_` for the UID's `-`. A static pod's UID has neither.
fn pod_uid(path: &str) -> Option<String> {
    let below = &path[path.find("kubepods")?..];
    below.rmatch_indices("pod").find_map(|(at, _)| {
        let uid = below[at + 3..].split(['/', '.', ':']).next()?.replace('_', "-");
        ([32, 36].contains(&uid.len()) && uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-'))
            .then_some(uid)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const UID: &str = "0f3a5c7e-1b2d-4e6f-8a9b-c0d1e2f3a4b5";

    fn labels(paths: &[&str]) -> CgroupLabels {
        let id = "ab".repeat(32);
        let spelled = |path: &str| {
            path.replace("U_ID", &UID.replace('-', "_")).replace("UID", UID).replace("ID", &id)
        };
        CgroupLabels::of(
            &(0..).zip(paths.iter().map(|path| spelled(path))).collect::<Vec<_>>(),
            &[(1, "/shell".into())],
        )
    }

    /// Each runtime's layout gives the container, and the pod where there is one.
    #[test]
    fn containers_and_pods_are_recognised() {
        let plain = [
            "/docker/ID",
            "/system.slice/docker-ID.scope",
            "/machine.slice/libpod-ID.scope/container",
            "/libpod_parent/libpod-ID",
            "/default/ID",
        ];
        let in_pods = [
            "/kubepods/burstable/podUID/ID",
            "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_ID.slice/cri-containerd-ID.scope",
            "/kubepods.slice/kubepods-podU_ID.slice/crio-ID.scope",
            "/system.slice/containerd.service/kubepods-burstable-podU_ID.slice:cri-containerd:ID",
        ];
        for (paths, uid) in [(&plain[..], ""), (&in_pods, UID)] {
            for path in paths {
                let found = labels(&[path]);
                assert_eq!(
                    (found.container_id.as_str(), found.pod_uid.as_str(), found.service()),
                    ("ab".repeat(32).as_str(), uid, None),
                    "{path}"
                );
            }
        }
        assert_eq!(labels(&["/machine.slice/libpod-conmon-ID.scope"]).container_id, "");
    }

    /// A service goes by its name alone, and never by a user's manager or a made-up name.
    #[test]
    fn services_are_named() {
        let cases = [
            ("/system.slice/nginx.service", Some("nginx")),
            (
                "/system.slice/system-postgresql.slice/postgresql@15-main.service/worker",
                Some("postgresql"),
            ),
            (
                "/user.slice/user-1000.slice/user@1000.service/app.slice/syncthing.service",
                Some("syncthing"),
            ),
            ("/user.slice/user-1000.slice/user@1000.service", None),
            ("/user.slice/user-1000.slice/session-3.scope", None),
            ("/system.slice/run-u42.service", None),
        ];
        for (path, service) in cases {
            assert_eq!(labels(&[path]).service(), service, "{path}");
        }
    }

    /// With several hierarchies, the label is the path that sets the process apart.
    #[test]
    fn the_most_telling_hierarchy_gives_the_path() {
        assert!(
            labels(&["/system.slice/docker.service", "/docker/ID"]).cgroup.starts_with("/docker/")
        );
        assert_eq!(labels(&["/jail", "/shell", "/"]).cgroup, "/jail");
        assert_eq!(labels(&["/user.slice/session-1.scope", "/shell", "/jail"]).cgroup, "/jail");
        assert_eq!(
            labels(&["/system.slice/a.service", "/system.slice", "/"]).cgroup,
            "/system.slice/a.service"
        );
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Paths come back as the BPF program wrote them, and one that is cut short is left out.
        #[test]
        fn only_whole_paths_are_read(paths in prop::collection::vec((0u8..4, prop::collection::vec("[a-zé.:-]{1,6}(pod|kubepods)?", 0..4)), 1..5)) {
            let encode = |(hierarchy, names): &(u8, Vec<String>)| [vec![*hierarchy], names.iter().rev().flat_map(|name| name.bytes().chain([0])).collect(), vec![0]].concat();
            let bytes: Vec<u8> = paths.iter().flat_map(encode).collect();
            let expected: Vec<_> = paths.iter().map(|(hierarchy, names)| (u32::from(*hierarchy), format!("/{}", names.join("/")))).collect();
            prop_assert_eq!(&memberships(&bytes), &expected);
            prop_assert_eq!(&memberships(&bytes[..bytes.len() - 1]), &expected[..expected.len() - 1]);
            let chosen = CgroupLabels::of(&expected, &[]).cgroup;
            prop_assert!(expected.iter().any(|(_, path)| *path == chosen));
        }
    }
}
