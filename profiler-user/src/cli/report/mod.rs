//! `nsprof report`.

mod arguments;
mod next_steps;
mod remarks;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
pub use arguments::Arguments;
use engine::view::{labels, over_time, stalls, tables};
use jiff::tz::TimeZone;

use super::output::{self, Contents, Output};
use super::say;
use super::sudo_user::SudoUser;
use crate::model::EventKind;
use crate::reading::{self, Source};
use crate::view;

const REGRESSED: u8 = 3;

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let query = arguments.query()?;
    let mut aggregate = query.answer().await?;
    remarks::explain(&aggregate, &query)?;
    let is_of_store = query.sources.iter().any(Source::is_folder);
    let (heading, size) = (view::heading(&aggregate), arguments.size(&aggregate, is_of_store));
    if arguments.output.is_empty() {
        aggregate.sources = reading::excerpts(&aggregate, &arguments.source, false);
        let view = match arguments {
            Arguments { labels: true, .. } => labels(&aggregate, size),
            Arguments { over_time: Some(_), .. } => {
                over_time::table(&aggregate, size, &TimeZone::system())
            }
            Arguments { stalls: Some(_), .. } => {
                stalls::tables(&aggregate, size, &TimeZone::system())
            }
            _ => tables(&aggregate, size, &TimeZone::system()),
        };
        print(&format!("{heading}\n{view}"))?;
        view::explain_unnamed(&aggregate).iter().for_each(|line| log::info!("{line}"));
        if size.has_services {
            print(&next_steps::narrowing(&aggregate))?;
        }
    } else {
        let is_for_compiler = arguments.output.iter().any(Output::is_for_compiler);
        ensure!(
            !is_for_compiler || aggregate.choice.events().contains(&EventKind::Cpu.info().flag),
            "a .pgo file needs CPU profiles"
        );
        ensure!(
            !is_for_compiler || aggregate.base.is_none(),
            "a .pgo file cannot hold a comparison"
        );
        say(&heading);
        let profile = aggregate.take_profile()?.unwrap_or_default();
        let contents = Contents::new(&profile, &mut aggregate, size, &arguments.source);
        if !output::write_all(&arguments.output, &contents, SudoUser::from_environment().as_ref()) {
            return Ok(ExitCode::FAILURE);
        }
    }
    let gate = arguments.fail_above.map(|percent| remarks::fails_gate(&aggregate, percent));
    Ok(ExitCode::from(if gate.transpose()? == Some(true) { REGRESSED } else { 0 }))
}

/// A reader such as `head` may leave early.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}
