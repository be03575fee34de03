//! The web page, as one piece of HTML that loads nothing.

use std::io::{self, Write};

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use engine::page::Archive;

/// With trusted types required and no policy, the browser refuses to take any string as markup.
pub const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' 'wasm-unsafe-eval'; \
    style-src 'unsafe-inline'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
/// The engine as WebAssembly, which `cargo xtask build-engine` makes.
pub const ENGINE: &[u8] = include_bytes!("../../page/engine.wasm.gz");

const MARKUP: &str = include_str!("../../page/page.html");
const STYLE: &str = include_str!("../../page/page.css");
pub(super) const ENGINE_MODULE: &str = include_str!("../../page/engine.js");
/// Each after those that it imports.
const MODULES: [&str; 17] = [
    ENGINE_MODULE,
    include_str!("../../page/dom.js"),
    include_str!("../../page/colours.js"),
    include_str!("../../page/clock.js"),
    include_str!("../../page/state.js"),
    include_str!("../../page/agent.js"),
    include_str!("../../page/source.js"),
    include_str!("../../page/controls.js"),
    include_str!("../../page/summary.js"),
    include_str!("../../page/series.js"),
    include_str!("../../page/timeline.js"),
    include_str!("../../page/heat.js"),
    include_str!("../../page/flame.js"),
    include_str!("../../page/tables.js"),
    include_str!("../../page/resident.js"),
    include_str!("../../page/vitals.js"),
    include_str!("../../page/main.js"),
];

/// Tells this engine from that of another build, whose archives it cannot read.
pub fn engine_version() -> String {
    // A gzip file ends in its content's checksum and length.
    hex::encode(ENGINE.last_chunk::<8>().unwrap_or(&[0; 8]))
}

/// One script has one scope, so what a module imports is already there.
pub(super) fn joined(modules: &[&str]) -> String {
    let lines = modules.iter().flat_map(|module| module.split_inclusive('\n'));
    let mut is_import = false;
    let lines = lines.filter(|line| {
        let is_dropped = is_import || line.starts_with("import ");
        is_import = is_dropped && !line.ends_with(";\n");
        !is_dropped
    });
    lines.map(|line| line.strip_prefix("export ").unwrap_or(line)).collect()
}

/// The page for an agent to serve. It asks that agent for its engine and its data.
pub fn served() -> String {
    let policy = format!(r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#);
    let script =
        format!(r#"<script type="module" id="script" data-engine="{}">"#, engine_version());
    MARKUP
        .replace("<!-- policy -->", &policy)
        .replace("<!-- style -->", &format!("<style>\n{STYLE}</style>"))
        .replace("<!-- script -->", &format!("{script}\n{}</script>", joined(&MODULES)))
}

pub fn write(archive: &Archive, mut output: impl Write) -> io::Result<()> {
    let page = served();
    let (before, after) = page.split_once("<!-- data -->").ok_or(io::ErrorKind::InvalidData)?;
    output.write_all(before.as_bytes())?;
    embed(archive, &mut output)?;
    output.write_all(after.as_bytes())
}

/// The engine and its data. As base64, nothing in them can be taken for markup.
pub(super) fn embed(archive: &Archive, output: &mut impl Write) -> io::Result<()> {
    let mut block = |id: &str, fill: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
        write!(output, r#"<script type="text/plain" id="{id}">"#)?;
        let mut encoder = EncoderWriter::new(&mut *output, &STANDARD);
        fill(&mut encoder)?;
        writeln!(encoder.finish()?, "</script>")
    };
    block("engine", &|block| block.write_all(ENGINE))?;
    block("archive", &|block| archive.write_gzipped(block))
}
