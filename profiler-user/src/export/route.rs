//! A destination that has been checked, with all that sending to it takes.

use anyhow::Result;

use super::client::Client;
use super::selection::Selection;
use super::unnamed::UnnamedFrames;
use super::{Destination, Protocol, SharedStats, Stats};

pub struct Route {
    pub name: String,
    pub cursor_id: String,
    pub protocol: Protocol,
    pub selection: Selection,
    pub unnamed: UnnamedFrames,
    pub client: Client,
    pub stats: SharedStats,
}

impl Route {
    /// Destinations that look like `earlier` ones are told apart by their order.
    pub fn new(
        destination: &Destination,
        earlier: &[Destination],
        extra_label_keys: &[String],
    ) -> Result<Self> {
        let unique = |describe: fn(&Destination) -> Result<String>, mark: &str| -> Result<String> {
            let own = describe(destination)?;
            let twins = earlier.iter().flat_map(describe).filter(|other| *other == own).count();
            Ok(if twins == 0 { own } else { format!("{own}{mark}{}", twins + 1) })
        };
        let name = unique(Destination::name, " #")?;
        Ok(Self {
            cursor_id: unique(Destination::account, "-")?,
            protocol: destination.protocol,
            selection: Selection::new(destination, extra_label_keys)?,
            unnamed: destination.unnamed.unwrap_or(destination.protocol.usual_unnamed()),
            client: Client::new(destination)?,
            stats: SharedStats::new(Stats { destination: name.clone(), ..Stats::default() }.into()),
            name,
        })
    }
}
