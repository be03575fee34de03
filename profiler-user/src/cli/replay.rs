//! `nsprof replay`, for `cargo xtask bench` alone: it is hidden, and no part of the interface.

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

use crate::session::replay::{Recording, Scale};

#[derive(clap::Args)]
pub struct Arguments {
    /// SAMPLES,PROCESSES,STACKS: a replay for each, and a line of JSON for each replay
    #[arg(long, required = true, value_parser = scale)]
    scale: Vec<Scale>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn scale(text: &str) -> Result<Scale> {
    let factors = text
        .split(',')
        .map(|factor| factor.parse::<u8>().map(u32::from))
        .collect::<Result<Vec<_>, _>>()?;
    let &[samples, processes, stacks] = factors.first_chunk().context("expected three numbers")?;
    Ok(Scale { samples, processes, stacks })
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let (program, rest) = arguments.command.split_first().context("no command")?;
    let mut command = Command::new(program);
    command.args(rest);
    let mut recording = Recording::of(command)?;
    for scale in arguments.scale {
        println!("{}", serde_json::to_string(&recording.replay(scale).await?)?);
    }
    Ok(ExitCode::SUCCESS)
}
