//! Goroutines' pprof labels. A process chooses them, so a window takes only so many.

use std::rc::Rc;

use bytes::Buf;
use foldhash::{HashMap, HashSet};

use crate::abi::GO_LABELS;
use crate::model::{GoLabelBytes, Pid, limits, text};

/// What a key or a value costs beside its bytes.
const ENTRY_BYTES: usize = 48;
/// These link a sample to its trace, so nearly every sample has values of its own.
const TRACING_KEYS: [&str; 2] = ["span_id", "trace_id"];
/// A trace's id has 32 digits, or 36 characters as a UUID.
const LONGEST_ID: usize = 36;

/// One sample's, by key.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct GoLabels {
    pub pairs: Vec<(Rc<str>, Rc<str>)>,
    /// The goroutine had more.
    pub is_partial: bool,
}

/// The values that each process has had for each key.
#[derive(Default)]
pub struct SeenGoLabels {
    by_process: HashMap<Pid, HashMap<Rc<str>, HashSet<Rc<str>>>>,
    bytes: usize,
    /// With their keys.
    tracing_ids: HashSet<Rc<str>>,
}

impl SeenGoLabels {
    /// A key with a value for each request uses up only its own room.
    pub fn admit(&mut self, pid: Pid, copied: &GoLabelBytes) -> GoLabels {
        let (mut pairs, mut empty) = (Vec::new(), 0);
        for (key, value) in split(&copied.bytes).take(GO_LABELS) {
            empty += usize::from(value.is_empty());
            if !key.is_empty() && !value.is_empty() {
                pairs.extend(self.intern(pid, &text::borrowed(key), &text::borrowed(value)));
            }
        }
        pairs.sort();
        pairs.dedup_by(|one, other| one.0 == other.0);
        GoLabels { is_partial: pairs.len() + empty < copied.count as usize, pairs }
    }

    fn intern(&mut self, pid: Pid, key: &str, value: &str) -> Option<(Rc<str>, Rc<str>)> {
        if TRACING_KEYS.contains(&key) && value.len() <= LONGEST_ID {
            return self.intern_id(key).zip(self.intern_id(value));
        }
        let keys = self.by_process.entry(pid).or_default();
        let mut new = |text: &str| {
            let bytes = self.bytes + ENTRY_BYTES + text.len();
            self.bytes = Some(bytes).filter(|&bytes| bytes <= limits::GO_LABEL_WINDOW_BYTES)?;
            Some(Rc::<str>::from(text))
        };
        let key = match keys.get_key_value(key) {
            Some((known, _)) => known.clone(),
            None if keys.len() < limits::GO_LABEL_KEYS => new(key)?,
            None => return None,
        };
        let values = keys.entry(key.clone()).or_default();
        if !values.contains(value) && values.len() < limits::GO_LABEL_VALUES {
            values.insert(new(value)?);
        }
        Some((key, values.get(value)?.clone()))
    }

    fn intern_id(&mut self, id: &str) -> Option<Rc<str>> {
        if !self.tracing_ids.contains(id) && self.tracing_ids.len() < limits::GO_TRACING_IDS {
            self.tracing_ids.insert(id.into());
        }
        self.tracing_ids.get(id).cloned()
    }
}

fn split(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (key, value) = (bytes.try_get_u16_ne().ok()?, bytes.try_get_u16_ne().ok()?);
        Some((bytes.split_off(..usize::from(key))?, bytes.split_off(..usize::from(value))?))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn copied(pairs: &[(&str, &str)]) -> GoLabelBytes {
        let encoded = pairs.iter().flat_map(|(key, value)| {
            let lengths = [key, value].map(|text| (text.len() as u16).to_ne_bytes());
            [lengths.as_flattened(), key.as_bytes(), value.as_bytes()].concat()
        });
        GoLabelBytes { count: pairs.len() as u32, bytes: encoded.collect() }
    }

    #[test]
    fn a_key_with_endless_values_loses_only_itself() {
        let mut seen = SeenGoLabels::default();
        let mut admit = |pid, request: usize| {
            let request = request.to_string();
            seen.admit(Pid(pid), &copied(&[("tenant", "a"), ("none", ""), ("request", &request)]))
        };
        assert!((0..limits::GO_LABEL_VALUES).all(|request| !admit(1, request).is_partial));
        let pairs = vec![("tenant".into(), "a".into())];
        assert_eq!(admit(1, 5000), GoLabels { pairs, is_partial: true });
        assert!(!admit(1, 7).is_partial && !admit(2, 5000).is_partial);
    }

    /// Ids keep their link when there are as many as 256 busy cores give, and crowd out no label.
    #[test]
    fn every_span_keeps_its_ids() {
        let mut seen = SeenGoLabels::default();
        for request in 0..256 * 190 {
            let (span, trace) = (format!("{request:016x}"), format!("{request:032x}"));
            let tenant = (request / 100).to_string();
            let labels = copied(&[("span_id", &span), ("trace_id", &trace), ("tenant", &tenant)]);
            assert_eq!(seen.admit(Pid(1), &labels).pairs.len(), 3, "request {request}");
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn any_bytes_give_few_labels_with_keys_of_their_own(bytes in prop::collection::vec(0..3u8, 0..600)) {
            let copied = GoLabelBytes { count: 3, bytes: bytes.into() };
            let pairs = SeenGoLabels::default().admit(Pid(1), &copied).pairs;
            prop_assert!(pairs.len() <= GO_LABELS && pairs.is_sorted_by(|one, other| one.0 < other.0));
        }
    }
}
