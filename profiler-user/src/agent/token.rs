//! The secret that `--web` asks for. Whoever may read the store has it.

use std::fs::{self, OpenOptions};
use std::io::{self, IsTerminal, Read, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use super::web::refusal;

const FILE: &str = "nsprof-token";
const RANDOM_BYTES: usize = 24;
const REFUSAL: &str = "this needs the token from the file nsprof-token in the agent's store: \
                       add ?token=TOKEN to the URL, or send `Authorization: Bearer TOKEN`";

pub struct Token {
    secret: String,
    path: PathBuf,
}

impl Token {
    /// It outlasts a restart, and so do open pages and scripts.
    pub fn of_store(store: &Path) -> io::Result<Self> {
        let (path, mut random) = (std::path::absolute(store)?.join(FILE), [0; RANDOM_BYTES]);
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let token = Self { secret: read(&path).unwrap_or_else(|| hex::encode(random)), path };
        if let Err(error) = token.save() {
            let path = token.path.display();
            log::warn!("cannot write {path}: {error}; each window that is stored tries again");
        }
        Ok(token)
    }

    /// Writes the file, unless it is as it should be.
    pub fn save(&self) -> io::Result<()> {
        if read(&self.path).as_ref() == Some(&self.secret) {
            return Ok(());
        }
        fs::remove_file(&self.path).ok();
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(&self.path)?;
        file.write_all(self.secret.as_bytes())
    }

    /// A log has more readers than the store, so only a terminal gets the token.
    pub fn announce(&self, address: SocketAddr) {
        match io::stderr().is_terminal() {
            true => log::info!("profiles at http://{address}/?token={}", self.secret),
            false => {
                log::info!(
                    "profiles at http://{address}/ with the token in {}",
                    self.path.display()
                )
            }
        }
    }

    fn is(&self, given: &str) -> bool {
        self.secret.as_bytes().ct_eq(given.as_bytes()).into()
    }

    /// A host's ports share their cookies, and several agents may be behind them.
    fn cookie_name(&self) -> String {
        format!("nsprof-{:08x}", crc32fast::hash(self.secret.as_bytes()))
    }

    fn is_in(&self, headers: &HeaderMap) -> bool {
        let texts = |name| headers.get_all(name).into_iter().map(|it| it.as_bytes());
        let is_bearer = |text: &str| {
            let (scheme, given) = text.split_once(' ').unwrap_or_default();
            scheme.eq_ignore_ascii_case("bearer") && self.is(given.trim())
        };
        let start = format!("{}=", self.cookie_name());
        let is_ours =
            |cookie: &str| cookie.trim().strip_prefix(&start).is_some_and(|it| self.is(it));
        texts(header::AUTHORIZATION).any(|it| is_bearer(&String::from_utf8_lossy(it)))
            || texts(header::COOKIE).any(|it| String::from_utf8_lossy(it).split(';').any(is_ours))
    }
}

/// A file that another user could have read or written holds no secret.
fn read(path: &Path) -> Option<String> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path).ok()?;
    let (status, mut text) = (file.metadata().ok()?, String::new());
    file.take(4 * RANDOM_BYTES as u64).read_to_string(&mut text).ok()?;
    let is_private =
        status.uid() == rustix::process::geteuid().as_raw() && status.mode() & 0o77 == 0;
    let is_whole = hex::decode(&text).is_ok_and(|bytes| bytes.len() == RANDOM_BYTES);
    (is_private && is_whole).then_some(text)
}

/// The routes behind it never see the token. The page gets a cookie for the one in its URL.
pub async fn require(
    State(token): State<Arc<Token>>,
    mut request: Request,
    next: Next,
) -> Response {
    let uri = request.uri().clone();
    let pairs = uri.query().unwrap_or_default().split('&');
    let (given, others): (Vec<_>, Vec<_>) = pairs.partition(|pair| pair.starts_with("token="));
    let is_in_url = given.iter().filter_map(|it| it.strip_prefix("token=")).any(|it| token.is(it));
    if !is_in_url && !token.is_in(request.headers()) {
        let mut response = refusal(StatusCode::UNAUTHORIZED, REFUSAL);
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        return response;
    }
    let Ok(without) = format!("{}?{}", uri.path(), others.join("&")).parse::<Uri>() else {
        return refusal(StatusCode::BAD_REQUEST, "the URL is not valid");
    };
    *request.uri_mut() = without;
    let mut response = next.run(request).await;
    if is_in_url && uri.path() == "/" {
        // Lax, so that a link in a chat opens. Another site's queries are refused all the same.
        let cookie = format!("{}={}; HttpOnly; SameSite=Lax", token.cookie_name(), token.secret);
        response.headers_mut().extend(cookie.parse().ok().map(|it| (header::SET_COOKIE, it)));
    }
    response
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// A token is kept from one start to the next, unless it was cut short or others could read it.
    #[test]
    fn only_a_private_and_whole_token_is_kept() {
        let store = tempfile::tempdir().unwrap();
        let (start, file) = (|| Token::of_store(store.path()).unwrap(), store.path().join(FILE));
        let first = start().secret;
        assert_eq!(start().secret, first);
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        assert_ne!(start().secret, first);
        fs::write(&file, "").unwrap();
        let last = start();
        assert!(!last.is("") && last.is(&fs::read_to_string(&file).unwrap()));
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    }
}
