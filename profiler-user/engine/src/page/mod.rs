//! The engine as a page drives it: archives and questions in, what to draw out.
//!
//! A question and its answer are JSON. The JavaScript in `page/` has the types that mirror them.

mod archive;
#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code, reason = "the module's exports have fixed names")]
mod exports;
mod flame;
mod reader;
mod summary;
mod tables;
mod timeline;
mod view;
mod vitals;
mod zone;

use anyhow::{Context, Result};
pub use archive::Archive;
use archive::Opened;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use prost::Message;
use reader::Reader;
use serde::{Deserialize, Serialize};
use view::View;

use crate::profile::Matcher;
use crate::query::parse_time;

/// In a timeline.
pub const MOST_SLICES: usize = 400;
const MILLISECOND: i64 = 1_000_000;

/// What an archive is for. A saved page's is for both.
#[derive(Clone, Copy)]
pub enum Purpose {
    Stacks,
    Timeline,
}

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "camelCase")]
enum Question {
    /// Sets the zone: from when in seconds, how many seconds east, and under what name.
    Zone {
        periods: Vec<(i64, i32, String)>,
    },
    /// Each gives the clean form of what was typed, or refuses it.
    Time {
        text: String,
        now: i64,
    },
    Condition {
        text: String,
    },
    Timeline {
        view: View,
    },
    Values {
        view: View,
        key: String,
    },
    Rate {
        rate: f64,
    },
    HeatMap {
        view: View,
    },
    Vitals {
        view: View,
    },
    Size {
        bytes: u64,
    },
    /// Adds up what the view selects. The questions below are about that.
    Select {
        view: View,
    },
    /// Goes on for a moment, and says whether it has ended.
    Search {
        text: String,
    },
    Matches,
    Tables {
        view: View,
        columns: usize,
        rows: tables::Limits,
    },
    Flame {
        zoom: String,
        columns: f64,
        pixels: f64,
    },
    Box {
        position: usize,
    },
    /// Everything as pprof, which is the one answer that is no JSON.
    Pprof,
}

pub struct Page {
    zone: TimeZone,
    reader: Option<Reader>,
    timeline: Option<Opened>,
    counted: timeline::Cache,
    /// Of the last timeline.
    measure: crate::profile::Measure,
}

impl Default for Page {
    fn default() -> Self {
        Self {
            zone: TimeZone::UTC,
            reader: None,
            timeline: None,
            counted: None,
            measure: Default::default(),
        }
    }
}

impl Page {
    pub fn load(&mut self, archive: &[u8], purpose: Purpose) -> Result<()> {
        let opened = Opened::of(archive).context("the page's data is damaged")?;
        match purpose {
            Purpose::Stacks => self.reader = Some(Reader::new(opened)),
            Purpose::Timeline => self.timeline = Some(opened),
        }
        self.counted = None;
        Ok(())
    }

    pub fn ask(&mut self, question: &[u8]) -> Result<Vec<u8>> {
        const NO_DATA: &str = "no data has been loaded";
        let reader = self.reader.as_mut().context(NO_DATA);
        match serde_json::from_slice(question)? {
            Question::Zone { periods } => {
                self.zone = zone::of_periods(&periods)?;
                json(())
            }
            Question::Time { text, now } => {
                let time = parse_time(&text, Timestamp::from_millisecond(now)?, &self.zone);
                json(time.map_err(anyhow::Error::msg)? / MILLISECOND)
            }
            Question::Condition { text } => {
                json(text.parse::<Matcher>().map_err(anyhow::Error::msg)?.to_string())
            }
            Question::Timeline { view } => {
                let open = self.reader.as_ref().and_then(|reader| reader.open_in(&view));
                let mut cache = self.counted.take();
                let (timeline, measure) =
                    timeline::of(self.timed().context(NO_DATA)?, &view, open, &mut cache)?;
                (self.measure, self.counted) = (measure, cache);
                json(timeline)
            }
            Question::Values { view, key } => {
                json(timeline::values(self.timed().context(NO_DATA)?, &view, &key)?)
            }
            Question::Rate { rate } => json(timeline::figure(rate, &self.measure)),
            Question::HeatMap { view } => json(reader?.heat_map(&view)?),
            Question::Vitals { view } => json(vitals::of(self.timed().context(NO_DATA)?, &view)?),
            Question::Size { bytes } => json(vitals::size(bytes)),
            Question::Select { view } => {
                let reader = reader?;
                reader.select(&view)?;
                json(summary::of(reader, &self.zone))
            }
            Question::Search { text } => json(reader?.search(&text)),
            Question::Matches => json(flame::matches(reader?)),
            Question::Tables { view, columns, rows } => {
                json(tables::of(reader?, &view, columns, &rows, &self.zone))
            }
            Question::Flame { zoom, columns, pixels } => {
                json(flame::lay_out(reader?, &zoom, columns, pixels))
            }
            Question::Box { position } => json(flame::describe(reader?, position)),
            Question::Pprof => Ok(reader?.merged()?.encode_to_vec()),
        }
    }

    fn timed(&self) -> Option<&Opened> {
        self.timeline.as_ref().or(self.reader.as_ref().map(|reader| &reader.archive))
    }
}

fn json(answer: impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&answer)?)
}

/// Times in a page are milliseconds since 1970.
fn span_in_milliseconds(span: &std::ops::Range<i64>) -> [f64; 2] {
    [span.start, span.end].map(|time| (time / 1000) as f64 / 1000.0)
}
