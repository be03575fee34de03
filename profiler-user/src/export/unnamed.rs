//! Frames that have an address but no name.

use serde::Deserialize;

use crate::model::Function;
use crate::profile::{Parsed, unknown_in};

/// What a server is told about them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnnamedFrames {
    /// `[unknown] in MODULE`. Pyroscope gives the time of a frame without a name to its caller.
    Module,
    /// Only the address, for a server that names it by build ID, and would keep a name of ours.
    Address,
}

impl UnnamedFrames {
    pub fn apply(self, window: &mut Parsed) {
        for position in 0..window.locations.len() {
            let location = &window.locations[position];
            if self == Self::Module && window.lines(location).is_empty() {
                let path = window.mapping(location).map_or("", |it| window.string(it.filename));
                let function = Function { name: unknown_in(path), ..Function::default() };
                window.name(position, &[function.into()]);
            }
        }
    }
}
