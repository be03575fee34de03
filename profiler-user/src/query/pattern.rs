//! Functions chosen by a regular expression.

use std::str::FromStr;

use regex_lite::Regex;

use super::Frames;
use crate::profile::Parsed;

/// For the frames of one aggregate.
#[derive(Clone)]
pub struct Pattern {
    regex: Regex,
    /// A function with just this name matches, whatever the expression makes of it.
    text: String,
    /// By frame.
    matches: Vec<bool>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let regex = Regex::new(text).map_err(|error| {
            format!(
                "{error}; it is a regular expression, in which ( ) [ * + ? need a \\ before them"
            )
        })?;
        Ok(Self { regex, text: text.to_owned(), matches: Vec::new() })
    }
}

impl Pattern {
    pub fn exact(name: &str) -> Result<Self, String> {
        const NOTHING: &str = "a^";
        Ok(Self { text: name.to_owned(), ..NOTHING.parse()? })
    }

    /// Tries the frames that are new. A stripped function is found as it is shown: `postgres+0x1a2b30`.
    pub(super) fn update(&mut self, frames: &Frames) {
        for frame in self.matches.len() as u32..frames.len() as u32 {
            let names = [frames.bare_name(frame), frames.name_with_file(frame)];
            self.matches.push(self.regex.is_match(names[0]) || names.contains(&&*self.text));
        }
    }

    pub fn has(&self, frame: u32) -> bool {
        self.matches.get(frame as usize) == Some(&true)
    }
}

/// `--focus` and `--ignore`.
#[derive(Clone, Default)]
pub struct StackFilter {
    pub focus: Option<Pattern>,
    pub ignore: Option<Pattern>,
}

impl StackFilter {
    pub fn is_given(&self) -> bool {
        self.focus.is_some() || self.ignore.is_some()
    }

    /// For each sample, whether it is kept. `None` if there is nothing to go by.
    pub(super) fn judge(&mut self, profile: &Parsed, frames: &mut Frames) -> Option<Vec<bool>> {
        self.is_given().then_some(())?;
        let located = frames.locate(profile);
        self.focus.iter_mut().chain(&mut self.ignore).for_each(|pattern| pattern.update(frames));
        let kept = profile.samples.iter().map(|sample| {
            let is_in =
                |it: &Pattern| located.stack(profile.stack(sample)).any(|frame| it.has(frame));
            self.focus.as_ref().is_none_or(is_in) && !self.ignore.as_ref().is_some_and(is_in)
        });
        Some(kept.collect())
    }
}
