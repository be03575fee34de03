//! Python's command line, and those of the servers that run in it.

use crate::launch::{App, Syntax, Token, is_among, is_dotted_name, script};

const PYTHON: Syntax = Syntax {
    flags: "bBdEiIOPqRsStuvx3",
    with_value: "cmQWX",
    long_with_value: "check-hash-based-pycs jit",
    ..Syntax::NONE
};
/// Each server's names, and its options that have no value. The same option can have one in another
/// server. Their one operand is the application, and any other option is taken to have a value.
static SERVERS: [(&str, Syntax); 6] = [
    (
        "gunicorn gunicorn3 gunicorn.app.wsgiapp",
        server(
            ["DR", "bcegkmnptuw"],
            "capture-output casefold-http-method check-config daemon \
             disable-redirect-access-to-syslog do-handshake-on-connect enable-backlog-metric \
             enable-stdio-inheritance initgroups log-syslog no-* permit-* preload print-config \
             reload reuse-port spew strip-header-spaces suppress-ragged-eofs",
        ),
    ),
    (
        "uvicorn",
        server(
            ["", ""],
            "access-log date-header factory http2 no-* proxy-headers reload reset-contextvars \
             server-header use-colors",
        ),
    ),
    ("hypercorn", server(["D", "bcgkmpuw"], "daemon debug reload")),
    ("daphne", server(["", "bepstuv"], "no-server-name proxy-headers")),
    (
        "granian",
        server(
            ["", ""],
            "access-log factory http1-keep-alive http1-pipeline-flush http2-adaptive-window log \
             metrics no-* reload reload-ignore-worker-failure respawn-failed-workers \
             ssl-client-verify ws",
        ),
    ),
    (
        "waitress waitress-serve",
        server(
            ["", ""],
            "asyncore-use-poll call clear-untrusted-proxy-headers expose-tracebacks ipv4 ipv6 \
             log-socket-errors log-untrusted-proxy-headers no-*",
        ),
    ),
];
/// These have it in `-A` or `--app`: before their command, or after one of their own.
const FRAMEWORKS: &str = "celery flask";
const FRAMEWORK: Syntax = Syntax {
    flags: "Cq",
    with_value: "Abe",
    long_flags: "debug no-* quiet skip-checks",
    long_with_value: "app",
    ..Syntax::NONE
};
const FRAMEWORK_COMMANDS: &str = "beat events flower multi routes run shell worker";

const fn server([flags, with_value]: [&'static str; 2], long_flags: &'static str) -> Syntax {
    Syntax { flags, with_value, long_flags, ..Syntax::NONE }
}

pub fn app(words: &[&str]) -> Option<App> {
    let mut tokens = PYTHON.read(words);
    let program = loop {
        match tokens.next()? {
            Token::Option("c", code) => {
                return code.starts_with("from multiprocessing.").then_some(App::AsParent);
            }
            Token::Option("m", module) if is_dotted_name(module) => {
                break App::Named(module.into());
            }
            Token::Option("m", _) | Token::Doubtful(_) => return None,
            Token::Option(..) => {}
            Token::Operand(path) => break script(path),
        }
    };
    let served = program.name().and_then(|name| served(name, tokens.rest)).and_then(application);
    Some(served.map_or(program, |name| App::Named(name.into())))
}

fn served<'a>(program: &str, words: &'a [&'a str]) -> Option<&'a str> {
    if is_among(program, FRAMEWORKS) {
        return FRAMEWORK.read(words).find_map(|token| match token {
            Token::Option("A" | "app", value) => Some(Some(value)),
            // The options of a command that the application adds are its own.
            Token::Operand(command) if !is_among(command, FRAMEWORK_COMMANDS) => Some(None),
            _ => None,
        })?;
    }
    let (_, syntax) = SERVERS.iter().find(|(names, _)| is_among(program, names))?;
    syntax.read(words).find_map(|it| if let Token::Operand(word) = it { Some(word) } else { None })
}

/// `MODULE` or `MODULE:NAME`, without the arguments that a factory is called with.
fn application(word: &str) -> Option<&str> {
    let name = word.split('(').next()?;
    name.splitn(2, ':').all(is_dotted_name).then_some(name)
}

/// gunicorn's title ends in its application, or in its `--name`, which seldom looks like one.
pub fn app_in_title(title: &str) -> Option<&str> {
    let (_, name) = title.strip_prefix("gunicorn: ")?.trim_end().split_once(" [")?;
    let name = application(name.strip_suffix(']')?)?;
    (name.contains(':') || name.ends_with("wsgi") || name.ends_with("asgi")).then_some(name)
}
