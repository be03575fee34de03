//! One request to one server: TLS, credentials, and the answer.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::{BodyExt, Limited};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Body, Certificate, Identity, Request, Response, Url, redirect};

use super::protocol::grpc;
use super::response::{self, ResponseClass, StuckReason};
use super::{Destination, Protocol, pause};

const CONNECTING: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: Duration = Duration::from_secs(30);
const LONGEST_ANSWER: usize = 64 << 10;
const LONGEST_REASON: usize = 300;

pub struct Client {
    destination: Destination,
    endpoint: Url,
    headers: HeaderMap,
    tls: TlsFiles,
    http: reqwest::Client,
}

pub struct Reply {
    pub class: ResponseClass,
    /// Fit for a log.
    pub reason: String,
    /// The request failed in a way that leaves open whether the server has kept it.
    pub may_be_stored: bool,
    /// The server has said that it takes no profile from before this time.
    pub oldest_taken: Option<SystemTime>,
}

impl Reply {
    pub fn new(class: ResponseClass, reason: String) -> Self {
        Self { class, reason, may_be_stored: class == ResponseClass::Unclear, oldest_taken: None }
    }
}

/// The files' contents.
#[derive(PartialEq)]
struct TlsFiles {
    authorities: Option<Vec<u8>>,
    identity: Option<Vec<u8>>,
}

impl Client {
    pub fn new(destination: &Destination) -> Result<Self> {
        let endpoint = destination.protocol.endpoint(destination.url()?);
        let headers = headers(destination)?;
        check_credentials(destination, &endpoint, &headers)?;
        let tls = TlsFiles::read(destination)?;
        let http = connect(destination.protocol, &endpoint, &tls)?;
        let client = Self { destination: destination.clone(), endpoint, headers, tls, http };
        client.request(Vec::new())?;
        Ok(client)
    }

    /// The future borrows nothing, so that several requests can be on their way.
    pub fn send(&mut self, body: Vec<u8>) -> impl Future<Output = Reply> + use<> {
        let failure = |stuck_reason, error: anyhow::Error| {
            Reply::new(ResponseClass::Later(stuck_reason, Duration::ZERO), format!("{error:#}"))
        };
        let prepared = self.renew_tls().and_then(|()| self.request(body));
        let (http, protocol) = (self.http.clone(), self.destination.protocol);
        let advice = protocol.advice_on_port(&self.endpoint);
        async move {
            let (request, secrets) = match prepared {
                Ok(prepared) => prepared,
                Err(error) => return failure(StuckReason::Local, error),
            };
            match http.execute(request).await {
                Ok(response) => {
                    let reply = classify(protocol, response).await;
                    Reply { reason: redact(reply.reason, secrets), ..reply }
                }
                Err(error) => {
                    let may_be_stored = !error.is_connect();
                    let reply = failure(StuckReason::Connection, error.without_url().into());
                    Reply { reason: reply.reason + advice, may_be_stored, ..reply }
                }
            }
        }
    }

    fn renew_tls(&mut self) -> Result<()> {
        let tls = TlsFiles::read(&self.destination)?;
        if tls != self.tls {
            self.http = connect(self.destination.protocol, &self.endpoint, &tls)?;
            self.tls = tls;
        }
        Ok(())
    }

    /// Also gives the secrets in it. Their files are read each time, so they can be replaced.
    fn request(&self, body: Vec<u8>) -> Result<(Request, Vec<String>)> {
        let Destination { username, password_file, token_file, .. } = &self.destination;
        let mut request = self.http.post(self.endpoint.clone()).headers(self.headers.clone());
        let password = password_file.as_deref().map(read_secret).transpose()?;
        if let Some(username) = username {
            request = request.basic_auth(username, password.as_ref());
        }
        if let Some(path) = token_file {
            request = request.bearer_auth(read_secret(path)?);
        }
        let request = request.body(body).build().map_err(reqwest::Error::without_url);
        let request = request.context("`token_file` holds what no header can carry")?;
        let sensitive = request.headers().values().filter(|value| value.is_sensitive());
        // The last word, since a server may repeat a token without its scheme.
        let words = sensitive.filter_map(|value| value.to_str().ok()?.split_whitespace().last());
        let query = self.endpoint.query_pairs().map(|(_, value)| value.into_owned());
        let secrets = words.map(String::from).chain(password).chain(query).collect();
        Ok((request, secrets))
    }
}

impl TlsFiles {
    fn read(destination: &Destination) -> Result<Self> {
        let optional = |path: &Option<PathBuf>| path.as_deref().map(read).transpose();
        let pair = optional(&destination.cert_file)?.zip(optional(&destination.key_file)?);
        Ok(Self {
            authorities: optional(&destination.ca_file)?,
            identity: pair.map(|(certificate, key)| [certificate, key].join(&b'\n')),
        })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_secret(path: &Path) -> Result<String> {
    let text = String::from_utf8(read(path)?).unwrap_or_default();
    let secret = text.trim_end_matches(['\r', '\n']);
    ensure!(!secret.is_empty(), "{} is empty, or is not text", path.display());
    Ok(secret.to_owned())
}

fn headers(destination: &Destination) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in &destination.headers {
        // A whole header, secret and all, is easily put where its name belongs.
        let name = HeaderName::try_from(name).context("a key in `headers` is no header's name")?;
        let mut value = HeaderValue::try_from(value)
            .with_context(|| format!("the header {name} cannot carry its value"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    for (name, value) in destination.protocol.headers() {
        headers.insert(*name, HeaderValue::from_static(value));
    }
    Ok(headers)
}

fn check_credentials(destination: &Destination, url: &Url, headers: &HeaderMap) -> Result<()> {
    let Destination { username, password_file, token_file, ca_file, cert_file, key_file, .. } =
        destination;
    ensure!(
        username.is_some() == password_file.is_some(),
        "`username` and `password_file` go together"
    );
    ensure!(cert_file.is_some() == key_file.is_some(), "`cert_file` and `key_file` go together");
    let ways = [username.is_some(), token_file.is_some(), headers.contains_key(AUTHORIZATION)];
    ensure!(
        ways.into_iter().filter(|is_used| *is_used).count() <= 1,
        "give only one of `username`, `token_file` and an Authorization header"
    );
    ensure!(
        url.scheme() == "https" || (ca_file.is_none() && cert_file.is_none()),
        "`ca_file` and `cert_file` need a URL that begins with https://"
    );
    Ok(())
}

fn connect(protocol: Protocol, url: &Url, tls: &TlsFiles) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("nsprof/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECTING)
        .timeout(LONGEST_REQUEST)
        .pool_max_idle_per_host(super::most_connections())
        // A redirect would take our headers to a host that the user never named.
        .redirect(redirect::Policy::none());
    if protocol.is_grpc() {
        builder = builder.http2_prior_knowledge();
        if url.scheme() == "http" {
            // A forwarding proxy speaks HTTP/1, which cannot carry gRPC.
            builder = builder.no_proxy();
        }
    }
    if let Some(pem) = &tls.authorities {
        let authorities = Certificate::from_pem_bundle(pem).unwrap_or_default();
        ensure!(!authorities.is_empty(), "`ca_file` holds no certificate in PEM form");
        builder = builder.tls_built_in_root_certs(false);
        builder = authorities.into_iter().fold(builder, |all, one| all.add_root_certificate(one));
    }
    if let Some(pem) = &tls.identity {
        // The parser's error may quote the key.
        let unfit =
            |_| anyhow!("`cert_file` and `key_file` hold no certificate and key in PEM form");
        builder = builder.identity(Identity::from_pem(pem).map_err(unfit)?);
    }
    builder.build().context("cannot set up TLS")
}

async fn classify(protocol: Protocol, response: Response) -> Reply {
    let (status, mut headers) = (response.status(), response.headers().clone());
    // The status stands even if the body is cut short.
    let body = Limited::new(Body::from(response), LONGEST_ANSWER).collect().await;
    let body = body.unwrap_or_default();
    headers.extend(body.trailers().cloned().unwrap_or_default());
    let body = body.to_bytes();
    let grpc_status = grpc::Status::read(&headers).filter(|_| protocol.is_grpc());
    let was_given_up = response::was_given_up(status, grpc_status.as_ref().map(|it| it.code));
    let (class, reason) = match grpc_status {
        Some(grpc::Status { code, message, retry_delay }) => (
            ResponseClass::of_grpc(code, &message, retry_delay),
            format!("gRPC status {code}: {message}"),
        ),
        None => {
            let asked = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
            let asked = asked.and_then(|at| pause::asked_by(at, SystemTime::now()));
            let text = String::from_utf8_lossy(&body);
            match ResponseClass::of_http(status, &text, asked.unwrap_or_default()) {
                // Whatever answered has not looked at the profile.
                ResponseClass::Accepted | ResponseClass::Refused if protocol.is_grpc() => {
                    let class = ResponseClass::Later(StuckReason::Endpoint, Duration::ZERO);
                    (class, format!("{status}, with no gRPC status"))
                }
                class => (class, format!("{status}: {text}")),
            }
        }
    };
    let mut reply = match protocol.rejection_in(&body).filter(|_| class == ResponseClass::Accepted)
    {
        Some(rejection) => Reply::new(ResponseClass::Refused, rejection),
        None => Reply::new(class, reason),
    };
    reply.may_be_stored |= was_given_up;
    reply.oldest_taken = response::oldest_taken(&reply.reason);
    reply
}

/// Servers repeat what they were sent.
fn redact(mut text: String, mut secrets: Vec<String>) -> String {
    // Longest first, or hiding a short one would break up a long one that contains it.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
        text = text.replace(secret, "***");
    }
    text.chars().filter(|character| !character.is_control()).take(LONGEST_REASON).collect()
}
