//! What a process that retitles itself calls itself. Every role is a constant of this file, so no
//! user, client or query gets into one.

/// How a title begins, what else it has, and its role.
const TITLES: [(&str, &str, &str); 21] = [
    ("nginx: master", "", "master"),
    ("nginx: worker", "", "worker"),
    ("nginx: cache manager", "", "cache manager"),
    ("nginx: cache loader", "", "cache loader"),
    ("gunicorn: master", "", "master"),
    ("gunicorn: worker", "", "worker"),
    ("php-fpm: master", "", "master"),
    ("php-fpm: pool ", "", "worker"),
    ("puma: cluster worker", "", "worker"),
    ("unicorn", " master ", "master"),
    ("unicorn", " worker[", "worker"),
    ("[celeryd: ", ":MainProcess]", "master"),
    ("[celeryd: ", "PoolWorker-", "worker"),
    ("[celery beat]", "", "beat"),
    ("uWSGI master", "", "master"),
    ("uWSGI worker", "", "worker"),
    ("redis-rdb-bgsave", "", "rdb-bgsave"),
    ("redis-aof-rewrite", "", "aof-rewrite"),
    ("sshd: ", "[listener]", "listener"),
    ("sshd: ", "", "session"),
    ("sshd-session: ", "", "session"),
];

const POSTGRESQL: [&str; 19] = [
    "archiver",
    "autovacuum launcher",
    "autovacuum worker",
    "background writer",
    "checkpointer",
    "io worker",
    "logger",
    "logical replication apply worker",
    "logical replication launcher",
    "logical replication parallel apply worker",
    "logical replication tablesync worker",
    "logical replication worker",
    "parallel worker",
    "slotsync worker",
    "startup",
    "stats collector",
    "walreceiver",
    "walsummarizer",
    "walwriter",
];

/// Empty for a title that we do not know.
pub fn role(title: &[u8]) -> &'static str {
    if let Some(rest) = title.strip_prefix(b"postgres: ") {
        return postgresql(&String::from_utf8_lossy(rest));
    }
    let fits = |&&(start, part, _): &&(&str, &str, _)| {
        title.starts_with(start.as_bytes()) && String::from_utf8_lossy(title).contains(part)
    };
    TITLES.iter().find(fits).map_or("", |&(.., role)| role)
}

/// Such a session keeps its locks while it waits for its client.
pub fn is_in_transaction(title: &[u8]) -> bool {
    title.starts_with(b"postgres: ") && title.trim_ascii_end().ends_with(b" idle in transaction")
}

/// The cluster's name may come first. A user may have any name, so a client's address decides.
fn postgresql(title: &str) -> &'static str {
    let after_cluster = title.split_once(": ").map_or(title, |(_, rest)| rest);
    let begins_with = |kind: &&str| title.starts_with(kind) || after_cluster.starts_with(kind);
    if title.split(' ').any(is_client) {
        return if begins_with(&"walsender ") { "walsender" } else { "backend" };
    }
    POSTGRESQL.into_iter().find(begins_with).unwrap_or_default()
}

/// `[local]`, or `HOST(PORT)`.
fn is_client(word: &str) -> bool {
    let port = word.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
    word == "[local]" || port.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}
