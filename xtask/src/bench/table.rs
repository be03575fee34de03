//! A benchmark's figures and their targets, as a Markdown table.

use std::fmt;

use super::rounds::Series;

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    notes: Vec<String>,
}

pub struct Row {
    what: String,
    figure: f64,
    unit: &'static str,
    /// The least and the greatest of the rounds.
    spread: Option<[f64; 2]>,
    /// The figure over another, and whose that is.
    ratio: Option<(f64, String)>,
    target: Option<Target>,
}

impl Table {
    pub fn row(&mut self, what: impl Into<String>, figure: f64, unit: &'static str) -> &mut Row {
        let (spread, ratio, target) = Default::default();
        self.rows.push_mut(Row { what: what.into(), figure, unit, spread, ratio, target })
    }

    /// With the spread beside it.
    pub fn median<T>(
        &mut self,
        what: impl Into<String>,
        rounds: &Series<T>,
        figure: impl Fn(&T) -> f64,
        unit: &'static str,
    ) -> &mut Row {
        let row = self.row(what, rounds.median(&figure), unit);
        row.spread = Some(rounds.spread(figure));
        row
    }

    /// A line to print below the table.
    pub fn note(&mut self, line: impl Into<String>) {
        self.notes.push(line.into());
    }
}

impl Row {
    pub fn against(&mut self, whose: &str, theirs: f64) -> &mut Self {
        // Noise can leave a difference below zero, and a ratio to that must not pass for a win.
        let ratio = if theirs > 0.0 && self.figure > 0.0 { self.figure / theirs } else { f64::NAN };
        self.ratio = Some((ratio, whose.to_owned()));
        self
    }

    /// It applies to the ratio if there is one, and otherwise to the figure.
    pub fn target(&mut self, target: Target) {
        self.target = Some(target);
    }

    fn cells(&self) -> [String; 5] {
        let (judged, unit) = self.ratio.as_ref().map_or((self.figure, self.unit), |it| (it.0, "×"));
        let (target, verdict) = self.target.map_or_else(Default::default, |target| {
            let (sign, bound, is_met) = match target {
                Target::AtMost(bound) => ("≤", bound, judged <= bound),
                Target::Below(bound) => ("<", bound, judged < bound),
                Target::AtLeast(bound) => ("≥", bound, judged >= bound),
            };
            (format!("{sign} {bound} {unit}"), if is_met { "met" } else { "MISSED" })
        });
        let decimals = match self.unit {
            "" => 0,
            "%" => 3,
            _ => 1,
        };
        let spread =
            self.spread.map(|[low, high]| format!(" ({low:.decimals$} to {high:.decimals$})"));
        let figure =
            format!("{:.decimals$} {}{}", self.figure, self.unit, spread.unwrap_or_default());
        let ratio = self.ratio.as_ref().map(|(ratio, whose)| format!("{ratio:.2} × {whose}"));
        [self.what.clone(), figure, ratio.unwrap_or_default(), target, verdict.to_owned()]
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut lines = vec![["", "figure", "ratio", "target", ""].map(String::from)];
        lines.extend(self.rows.iter().map(Row::cells));
        let widths: [usize; 5] = std::array::from_fn(|column| {
            lines.iter().map(|line| line[column].chars().count()).fold(3, usize::max)
        });
        lines.insert(1, widths.map(|width| "-".repeat(width)));
        for line in lines {
            for (cell, width) in line.iter().zip(widths) {
                write!(formatter, "| {cell:width$} ")?;
            }
            writeln!(formatter, "|")?;
        }
        self.notes.iter().try_for_each(|note| write!(formatter, "\n{note}"))
    }
}
