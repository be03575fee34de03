//! What a page's URL asks for.

use anyhow::Result;
use serde::Deserialize;

use super::MILLISECOND;
use crate::profile::Matcher;
use crate::query::{Activity, Selection, Sides, TimeRange};

/// An empty text is the default.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct View {
    /// Milliseconds since 1970.
    pub range: Option<[f64; 2]>,
    pub base: Option<[f64; 2]>,
    #[serde(rename = "where")]
    pub conditions: Vec<String>,
    #[serde(rename = "baseWhere")]
    pub base_conditions: Vec<String>,
    pub scale: String,
    /// The label of the timeline's series.
    pub by: String,
    pub event: String,
    /// The waiting threads that were opened, or `all`.
    pub activity: String,
    /// Whether wakers are shown: `true` or `false`.
    pub wakers: String,
    pub chosen: String,
    pub sort: String,
}

pub const ALL_ACTIVITIES: &str = "all";

impl View {
    pub fn sides(&self, are_apart: bool) -> Result<Sides> {
        let selection = |range: Option<[f64; 2]>, conditions: &[String]| -> Result<_> {
            let [since, until] = [(0, f64::floor as fn(f64) -> f64), (1, f64::ceil)]
                .map(|(end, round)| Some((round(range?[end]) as i64).saturating_mul(MILLISECOND)));
            let parse = |text: &String| {
                text.parse::<Matcher>().map_err(|error| anyhow::anyhow!("{text}: {error}"))
            };
            let conditions = conditions.iter().map(parse).collect::<Result<_>>()?;
            Ok(Selection { range: TimeRange { since, until }, conditions })
        };
        let current = selection(self.range, &self.conditions)?;
        Ok(Sides::new(current, selection(self.base, &self.base_conditions)?, are_apart))
    }

    /// As [`crate::query::Options::activities`] has them, if any were opened.
    pub fn opened(&self) -> Option<Vec<Activity>> {
        let all = (self.activity == ALL_ACTIVITIES).then(Vec::new);
        all.or_else(|| Some(vec![self.activity.parse().ok()?]))
    }
}
