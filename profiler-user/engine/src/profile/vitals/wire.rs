//! Vitals as protobuf. Stores keep them so: a field's meaning never changes.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::{Event, Figures, IN_A_SUM, Omitted, Service, ServiceLabels, Vitals};

/// None of ours is as long, and decoding it can take thirty times as much.
const LONGEST_ENTRY: usize = 256 << 10;

/// A sum has each set of labels once, for all of its slices.
pub type LabelTable = IndexSet<ServiceLabels, RandomState>;

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Coded {
    /// Each is an [`Entry`]. They are decoded one by one, so that a file cannot take memory without bound.
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub(super) entries: Vec<Vec<u8>>,
    #[prost(message, optional, tag = "2")]
    pub(super) omitted: Option<Omitted>,
}

#[derive(Message)]
struct Entry {
    #[prost(bytes = "vec", tag = "1")]
    labels: Vec<u8>,
    #[prost(message, required, tag = "2")]
    figures: Figures,
    #[prost(message, repeated, tag = "3")]
    events: Vec<Event>,
    /// In a sum, in place of `labels`: their position in its table.
    #[prost(uint32, optional, tag = "4")]
    position: Option<u32>,
}

impl Vitals {
    pub(in crate::profile) fn encode(&self, mut table: Option<&mut LabelTable>) -> Option<Coded> {
        let entries = self.services().map(|(labels, Service { figures, events })| {
            let position = table.as_mut().map(|it| it.insert_full(labels.clone()).0 as u32);
            let labels = if position.is_none() { labels.into() } else { Vec::new() };
            Entry { labels, figures: *figures, events: events.clone(), position }.encode_to_vec()
        });
        let omitted = Some(self.omitted).filter(|it| *it != Omitted::default());
        Some(Coded { entries: entries.collect(), omitted }).filter(|it| *it != Coded::default())
    }
}

impl Coded {
    /// An entry that cannot be ours counts as a reading that is lacking.
    pub(in crate::profile) fn decode(self, table: &[ServiceLabels]) -> Vitals {
        let mut vitals = Vitals { omitted: self.omitted.unwrap_or_default(), ..Vitals::default() };
        let mut new_events = 0;
        for bytes in self.entries {
            let Some((labels, service)) = decode_entry(&bytes, table) else {
                vitals.omitted.add(Omitted { readings: 1, ..Omitted::default() });
                continue;
            };
            new_events += service.events.len();
            vitals.services.entry(labels).or_default().add(&service);
            if vitals.services.len() > IN_A_SUM.services || new_events > IN_A_SUM.events {
                vitals.fit(IN_A_SUM);
                new_events = 0;
            }
        }
        vitals.fit(IN_A_SUM);
        vitals
    }
}

fn decode_entry(bytes: &[u8], table: &[ServiceLabels]) -> Option<(ServiceLabels, Service)> {
    let bytes = Some(bytes).filter(|it| it.len() <= LONGEST_ENTRY)?;
    let Entry { labels, figures, events, position } = Entry::decode(bytes).ok()?;
    let labels = match position {
        Some(position) => table.get(position as usize)?.clone(),
        None => labels.into(),
    };
    Some((labels, Service { figures, events }))
}
