//! `nsprof report`.

mod arguments;
mod explain;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
pub use arguments::Arguments;

use super::output::{self, Contents, Output};
use super::say;
use super::sudo_user::SudoUser;
use crate::model::EventKind;
use crate::view;

const REGRESSED: u8 = 3;

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let query = arguments.query()?;
    let mut aggregate = query.answer().await?;
    explain::explain(&aggregate, &query)?;
    let (heading, size) = (view::heading(&aggregate), arguments.size(&aggregate));
    if arguments.output.is_empty() {
        let view = if arguments.labels { view::labels } else { view::tables };
        print(&format!("{heading}\n{}", view(&aggregate, size)))?;
        view::explain_unnamed(&aggregate).iter().for_each(|line| log::info!("{line}"));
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
        let contents = Contents { profile: &profile, aggregate: &aggregate, size };
        if !output::write_all(&arguments.output, &contents, SudoUser::from_environment().as_ref()) {
            return Ok(ExitCode::FAILURE);
        }
    }
    let gate = arguments.fail_above.map(|percent| explain::fails_gate(&aggregate, percent));
    Ok(ExitCode::from(if gate.transpose()? == Some(true) { REGRESSED } else { 0 }))
}

/// A reader such as `head` may leave early.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}
