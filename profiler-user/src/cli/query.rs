//! `nsprof query`, which an agent runs for each request of its web page. It is hidden, and no part
//! of the interface.

use std::io::BufWriter;
use std::process::ExitCode;

use anyhow::Result;

use crate::agent::{PARAMETERS_VARIABLE, Parameters, QueryConfig, WebQuery};
use crate::kernel::privileges;

#[derive(clap::Args)]
pub struct Arguments {
    web_query: WebQuery,
    #[command(flatten)]
    query_config: QueryConfig,
    #[arg(long)]
    most_heap: u64,
}

pub async fn run(Arguments { web_query, query_config, most_heap }: Arguments) -> Result<ExitCode> {
    privileges::give_way(most_heap)?;
    let parameters = std::env::var(PARAMETERS_VARIABLE).unwrap_or_default();
    let parameters: Parameters = parameters.parse().map_err(anyhow::Error::msg)?;
    web_query.answer(parameters, query_config, BufWriter::new(std::io::stdout().lock())).await?;
    Ok(ExitCode::SUCCESS)
}
