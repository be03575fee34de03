//! The web page, as one piece of HTML that loads nothing.

use std::io::{self, Write};
use std::path::PathBuf;

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::write_dataset;
use crate::profile::Profile;
use crate::query::{Aggregate, name_of};

/// With trusted types required and no policy, the browser refuses to take any string as markup.
pub const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const MARKUP: &str = include_str!("../../page/page.html");
const STYLE: &str = include_str!("../../page/page.css");
/// Each after those that it imports.
const MODULES: [&str; 19] = [
    include_str!("../../page/dom.js"),
    include_str!("../../page/format.js"),
    include_str!("../../page/state.js"),
    include_str!("../../page/filters.js"),
    include_str!("../../page/dataset.js"),
    include_str!("../../page/graph.js"),
    include_str!("../../page/agent.js"),
    include_str!("../../page/source.js"),
    include_str!("../../page/controls.js"),
    include_str!("../../page/sides.js"),
    include_str!("../../page/series.js"),
    include_str!("../../page/timeline.js"),
    include_str!("../../page/flame.js"),
    include_str!("../../page/table.js"),
    include_str!("../../page/chosen.js"),
    include_str!("../../page/events.js"),
    include_str!("../../page/places.js"),
    include_str!("../../page/resident.js"),
    include_str!("../../page/main.js"),
];

/// The page for an agent to serve. It asks that agent for its data.
pub fn served() -> String {
    // One script has one scope, so what a module imports is already there.
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    let policy = format!(r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#);
    MARKUP
        .replace("<!-- policy -->", &policy)
        .replace("<!-- style -->", &format!("<style>\n{STYLE}</style>"))
        .replace("<!-- script -->", &format!("<script type=\"module\">\n{script}</script>"))
}

/// The page with its data inside. As base64, nothing in the data can be taken for markup.
pub fn write(
    (aggregate, sources): (&Aggregate, &[PathBuf]),
    profile: &Profile,
    mut output: impl Write,
) -> io::Result<()> {
    let page = served();
    let (before, after) = page.split_once("<!-- data -->").ok_or(io::ErrorKind::InvalidData)?;
    output.write_all(before.as_bytes())?;
    let others =
        aggregate.other_events().map(|it| (format!("dataset-{}", name_of(&it.measure())), it));
    for (id, aggregate) in [("dataset".to_owned(), aggregate)].into_iter().chain(others) {
        embed(&id, &mut output, |block| {
            let mut packer = io::BufWriter::new(GzEncoder::new(block, Compression::default()));
            write_dataset(aggregate, sources, &mut packer)?;
            packer.into_inner()?.try_finish()
        })?;
    }
    embed("pprof", &mut output, |block| profile.write_gzipped(block))?;
    output.write_all(after.as_bytes())
}

fn embed(
    id: &str,
    output: &mut impl Write,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    write!(output, r#"<script type="text/plain" id="{id}">"#)?;
    let mut encoder = EncoderWriter::new(output, &STANDARD);
    fill(&mut encoder)?;
    writeln!(encoder.finish()?, "</script>")
}
