//! `nsprof generate`: man pages and shell completions, for packages.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

/// Write man pages and shell completions
#[derive(Args)]
pub struct Arguments {
    /// Where to make the folders `man` and `completions`
    folder: PathBuf,
}

pub fn run(Arguments { folder }: Arguments) -> Result<ExitCode> {
    write(&folder).with_context(|| format!("cannot write into {}", folder.display()))?;
    Ok(ExitCode::SUCCESS)
}

fn write(folder: &Path) -> Result<()> {
    let (man, completions) = (folder.join("man"), folder.join("completions"));
    fs::create_dir_all(&man)?;
    fs::create_dir_all(&completions)?;
    clap_mangen::generate_to(super::Arguments::command(), man)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut public_command(), "nsprof", &completions)?;
    }
    Ok(())
}

/// clap's completions offer hidden subcommands too, and it has no way to remove one.
fn public_command() -> Command {
    let whole = super::Arguments::command();
    Command::new("nsprof")
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments())
        .subcommands(whole.get_subcommands().filter(|action| !action.is_hide_set()))
}
