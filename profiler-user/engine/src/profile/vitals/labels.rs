//! The labels by which vitals are kept: all that last.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;

use crate::profile::fields::Fields;
use crate::profile::{Matcher, is_fleeting};

/// They stay encoded, since most readers only add them up. Processes whose labels found no room have none.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServiceLabels(Arc<[u8]>);

#[derive(Message)]
struct Pairs {
    #[prost(btree_map = "string, string", tag = "1")]
    all: BTreeMap<String, String>,
}

impl FromIterator<(String, String)> for ServiceLabels {
    fn from_iter<T: IntoIterator<Item = (String, String)>>(pairs: T) -> Self {
        Pairs { all: pairs.into_iter().collect() }.encode_to_vec().into()
    }
}

impl From<Vec<u8>> for ServiceLabels {
    fn from(encoded: Vec<u8>) -> Self {
        Self(encoded.into())
    }
}

impl From<&ServiceLabels> for Vec<u8> {
    fn from(labels: &ServiceLabels) -> Self {
        labels.0.to_vec()
    }
}

impl ServiceLabels {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.len()
    }

    /// A missing label is empty.
    pub fn get(&self, key: &str) -> &str {
        let value = contents(&self.0).find_map(|pair| {
            let mut texts = contents(pair);
            (texts.next()? == key.as_bytes()).then(|| texts.next())?
        });
        value.and_then(|it| str::from_utf8(it).ok()).unwrap_or_default()
    }

    /// `None` where they cannot tell: a service's figures are not kept by PID or by thread.
    pub fn meet(&self, conditions: &[Matcher]) -> Option<bool> {
        let is_unknown = |it: &Matcher| self.is_empty() || is_fleeting(&it.key);
        let holds = |it: &Matcher| it.accepts(self.get(&it.key));
        (!conditions.iter().any(is_unknown)).then(|| conditions.iter().all(holds))
    }
}

/// Of each field of a message in turn.
fn contents(message: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut fields = Fields(message);
    std::iter::from_fn(move || fields.next().ok()??.1.bytes().ok())
}
