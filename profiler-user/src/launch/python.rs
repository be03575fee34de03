//! Python's command line, and those of the servers that run in it.

use super::options::{Syntax, Token, is_among};
use super::{App, is_dotted_name, script};

const PYTHON: Syntax = Syntax {
    flags: "bBdEiIOPqRsStuvx3",
    with_value: "cmQWX",
    long_with_value: "check-hash-based-pycs jit",
    ..Syntax::NONE
};
/// Their one operand is the application. Any option that is not here is taken to have a value.
const SERVERS: &str = "gunicorn gunicorn3 gunicorn.app.wsgiapp uvicorn hypercorn daphne granian \
                       waitress waitress-serve";
const SERVER: Syntax = Syntax {
    flags: "DR",
    with_value: "abcegkmnptuvw",
    long_flags: "access-log call capture-output check-config daemon date-header debug \
                 disable-redirect-access-to-syslog enable-stdio-inheritance factory initgroups \
                 log-syslog no-* preload print-config proxy-headers reload reuse-port server-header \
                 spew strip-header-spaces suppress-ragged-eofs use-colors",
    ..Syntax::NONE
};
/// These have it in `-A` or `--app`.
const FRAMEWORKS: &str = "celery flask";
const FRAMEWORK: Syntax = Syntax { with_value: "A", long_with_value: "app", ..Syntax::NONE };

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
    let served = match &program {
        App::Named(name) if is_among(name, SERVERS) => SERVER
            .read(tokens.rest)
            .find_map(|it| if let Token::Operand(word) = it { Some(word) } else { None }),
        App::Named(name) if is_among(name, FRAMEWORKS) => {
            FRAMEWORK.read(tokens.rest).find_map(|it| {
                if let Token::Option("A" | "app", value) = it { Some(value) } else { None }
            })
        }
        _ => None,
    };
    Some(served.and_then(application).map_or(program, |name| App::Named(name.into())))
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
