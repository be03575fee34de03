//! Functions chosen by a regular expression, or by their names.

use std::str::FromStr;

use regex::Regex;

use super::Frames;

/// For the frames of one aggregate.
#[derive(Clone)]
pub struct Pattern {
    text: String,
    meaning: Meaning,
    /// By frame.
    matches: Vec<bool>,
    /// Whether some name has the text in it, brackets and all.
    is_in_a_name: bool,
}

#[derive(Clone)]
enum Meaning {
    /// A function that is called just so matches too, whatever the expression makes of it.
    Expression(Regex),
    Part,
    /// As [`Frames::choice`] gives it.
    Choice,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let regex = Regex::new(text).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!(
                "{cause}; it is a regular expression, in which ( ) [ * + ? need a \\ before them"
            )
        })?;
        Ok(Self { meaning: Meaning::Expression(regex), ..Self::choice(text) })
    }
}

impl Pattern {
    pub fn choice(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            meaning: Meaning::Choice,
            matches: Vec::new(),
            is_in_a_name: false,
        }
    }

    /// Tries the frames that are new. A stripped function is found as it is shown: `postgres+0x1a2b30`.
    pub(super) fn update(&mut self, frames: &Frames) {
        let has_brackets = self.text.contains(['[', '(']);
        for frame in self.matches.len() as u32..frames.len() as u32 {
            let name = frames.bare_name(frame);
            self.is_in_a_name |= has_brackets && name.contains(&self.text);
            self.matches.push(match &self.meaning {
                Meaning::Expression(regex) => {
                    regex.is_match(name) || frames.is_called(frame, &self.text)
                }
                Meaning::Part => name.contains(&self.text),
                Meaning::Choice => self.text.split_once(':').is_some_and(|(kind, name)| {
                    kind == <&str>::from(frames.kind(frame)) && frames.is_called(frame, name)
                }),
            });
        }
    }

    /// Readies it for other frames. Says whether it has turned out to be no expression, as
    /// `[unknown]` and `Grid::operator()` are none.
    pub(super) fn reconsider(&mut self) -> bool {
        self.matches.clear();
        let is_mistaken = self.is_in_a_name && matches!(self.meaning, Meaning::Expression(_));
        if is_mistaken {
            self.meaning = Meaning::Part;
        }
        is_mistaken
    }

    #[inline]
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
}
