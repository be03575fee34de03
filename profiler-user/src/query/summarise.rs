//! Makes a summary of some of a store's files.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::Frames;
use super::places::judge_activities;
use crate::model::limits;
use crate::profile::{Parsed, Section, Summariser, Summary};
use crate::store::SUMMARY_PREFIX;

const SECTIONS: [Section; 2] = [Section::Timeline, Section::Stacks];

/// `parts` are the names of windows and of smaller summaries.
pub fn summarise(store: &Path, parts: &[String]) -> Result<Vec<u8>> {
    let (mut summariser, mut frames) = (Summariser::default(), Frames::default());
    let mut add = |name: &String| -> Result<()> {
        let contents = fs::read(store.join(name))?;
        if name.starts_with(SUMMARY_PREFIX) {
            return SECTIONS.into_iter().try_for_each(|section| {
                Summary::read(&contents, section, limits::PROFILE_MEMORY)?.for_each_piece(|piece| {
                    summariser.add(piece, section);
                    Ok(())
                })
            });
        }
        let mut window = Parsed::read(&contents, limits::PROFILE_BYTES)?;
        judge_activities(&mut window, &mut frames);
        SECTIONS.into_iter().for_each(|section| summariser.add(&mut window, section));
        Ok(())
    };
    parts.iter().try_for_each(|name| add(name).with_context(|| format!("cannot read {name}")))?;
    summariser.finish()
}
