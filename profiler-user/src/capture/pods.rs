//! Kubernetes names, from the names of the kubelet's log files. No API is asked.

use std::collections::HashMap;
use std::fs;

use crate::model::PodName;

/// A node runs a few hundred pods, and keeps the logs of some that have ended.
const MOST_ENTRIES: usize = 64 << 10;

/// By container id, and by pod UID. Neither a pod's name nor a namespace's can have a `_`.
pub fn pod_names() -> HashMap<String, PodName> {
    let names = |folder| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .take(MOST_ENTRIES)
            .filter_map(|entry| entry.file_name().into_string().ok())
    };
    let named = |namespace: &str, pod: &str, container: &str| PodName {
        namespace: namespace.into(),
        pod: pod.into(),
        container: container.into(),
    };
    let containers = names("/var/log/containers").filter_map(|name| {
        let (rest, id) = name.strip_suffix(".log")?.rsplit_once('-')?;
        let [pod, namespace, container] = rest.split('_').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some((id.to_owned(), named(namespace, pod, container)))
    });
    let pods = names("/var/log/pods").filter_map(|name| {
        let [namespace, pod, uid] = name.split('_').collect::<Vec<_>>()[..] else { return None };
        Some((uid.to_owned(), named(namespace, pod, "")))
    });
    containers.chain(pods).filter(|(key, _)| !key.is_empty()).collect()
}
