//! Finds the text of a profile's source files, in the folders that the user gave.
//!
//! A folder may hold any tail of a path, but many files are called `main.py`. So the profile's paths
//! vote on which prefix each folder stands for, and where they leave a doubt there is no text.

use std::fs;
use std::path::{Path, PathBuf};

use engine::query::{Aggregate, Sources};
use engine::view::source::excerpt;
use foldhash::{HashMap, HashSet};

const LARGEST_FILE: u64 = 16 << 20;
const LONGEST_TAIL: usize = 64;
/// Every package has one, so only its folder's name says which it is.
const IN_EVERY_PACKAGE: [&str; 2] = ["__init__.py", "mod.rs"];
const LIBRARY_FOLDERS: [&str; 7] =
    ["site-packages", "dist-packages", "node_modules", "gems", ".cargo", "rustc", "include"];
/// The weight at which a prefix is no accident: that of one file with which two folders' names agree.
const CONVINCING: usize = 900;

struct SourceFiles {
    /// Without links.
    folders: Vec<PathBuf>,
    /// Whether only the folders are read, and neither the path that the profile gives nor where a link leads.
    is_confined: bool,
    /// By a path's names, joined: the files that fit it best.
    files: HashMap<String, Vec<PathBuf>>,
}

/// A file in a folder that has the tail of a path.
struct Fit<'a> {
    folder: usize,
    path: &'a [&'a str],
    /// The part of the path that the folder would stand for.
    prefix: &'a [&'a str],
    file: PathBuf,
    /// How many of their last names the path and the file share, with those of the folder itself.
    shared: usize,
}

/// What speaks for one folder standing for one prefix.
#[derive(Default)]
struct Votes<'a> {
    files: usize,
    points: usize,
    /// The directories of the paths that voted.
    directories: HashSet<&'a [&'a str]>,
    weight: usize,
}

/// The text around the lines that an aggregate has. Others will see a page, and a path is the profiled
/// process's own word, so a page's text is confined to the folders.
pub fn excerpts(aggregate: &Aggregate, folders: &[PathBuf], is_confined: bool) -> Sources {
    let lines = aggregate.lines();
    let files = SourceFiles::new(folders, is_confined, lines.keys().map(|&path| path.to_owned()));
    let sampled = lines.iter().filter(|(_, lines)| !lines.is_empty());
    sampled
        .filter_map(|(&path, lines)| Some((path.to_owned(), excerpt(&files.read(path)?, lines))))
        .collect()
}

impl SourceFiles {
    /// `paths` are all that the profile has, since each is evidence for the others.
    fn new(
        folders: &[PathBuf],
        is_confined: bool,
        paths: impl IntoIterator<Item = String>,
    ) -> Self {
        let folders = folders.iter().filter_map(|it| Some((it, fs::canonicalize(it).ok()?)));
        let (given, folders): (Vec<_>, Vec<_>) = folders.unzip();
        let paths: Vec<_> = paths.into_iter().take_while(|_| !folders.is_empty()).collect();
        let paths: HashSet<_> = paths.iter().map(|path| names(path)).collect();
        let mut fits = Vec::new();
        for (folder, (given, real)) in given.into_iter().zip(&folders).enumerate() {
            fits.extend(fits_in(folder, [given, real], &paths));
        }
        let mut files = HashMap::<_, Vec<_>>::default();
        for fit in chosen(fits, &paths) {
            files.entry(fit.path.join("/")).or_default().push(fit.file);
        }
        Self { folders, is_confined, files }
    }

    /// The text of one of those paths, from a folder or else from the path itself.
    fn read(&self, path: &str) -> Option<String> {
        let own = || (!self.is_confined).then(|| self.text(Path::new(path)))?;
        let files = self.files.get(&names(path).join("/"));
        let mut texts = files.into_iter().flatten().map(|file| self.text(file));
        let Some(first) = texts.next() else { return own() };
        match texts.all(|other| other == first) {
            true => first.or_else(own),
            // The present directory is no better than the folders that disagree.
            false => path.starts_with('/').then(own)?,
        }
    }

    /// A path is the profiled process's own word, so only a plain file of a source's size is opened.
    fn text(&self, file: &Path) -> Option<String> {
        let file = fs::canonicalize(file).ok()?;
        let status = fs::metadata(&file).ok()?;
        let is_allowed = !self.is_confined || self.folders.iter().any(|it| file.starts_with(it));
        (is_allowed && status.is_file() && (1..=LARGEST_FILE).contains(&status.len()))
            .then_some(())?;
        Some(encoding_rs::UTF_8.decode(&fs::read(file).ok()?).0.into_owned())
    }
}

/// None of them is `..`, so no tail leads out of a folder.
fn names(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            name => names.push(name),
        }
    }
    names
}

/// A folder's name counts both as it was given and with its links followed.
fn fits_in<'a>(
    folder: usize,
    spellings @ [_, real]: [&PathBuf; 2],
    paths: &'a HashSet<Vec<&'a str>>,
) -> Vec<Fit<'a>> {
    let (mut fits, mut has) = (Vec::new(), HashMap::default());
    for path in paths {
        for (start, &first) in path.iter().enumerate().rev().take(LONGEST_TAIL) {
            if !*has.entry(first).or_insert_with(|| real.join(first).exists()) {
                continue;
            }
            let (prefix, tail) = path.split_at(start);
            let file = real.join(tail.join("/"));
            let agreeing = |folder: &PathBuf| {
                let pairs = folder.iter().rev().zip(prefix.iter().rev());
                pairs.take_while(|(own, name)| own == *name).count()
            };
            let shared = tail.len() + spellings.map(agreeing).into_iter().max().unwrap_or(0);
            fits.extend(file.is_file().then_some(Fit { folder, path, prefix, file, shared }));
        }
    }
    fits
}

/// For each path, the best of the fits that can be trusted. Several folders may tie.
fn chosen<'a>(mut fits: Vec<Fit<'a>>, paths: &HashSet<Vec<&str>>) -> Vec<Fit<'a>> {
    // A file that another path fits better is not this one's.
    keep_best(&mut fits, |fit| fit.file.clone(), |fit| fit.shared);
    let votes = votes(&fits, paths);
    let of = |fit: &Fit<'a>| {
        votes.get(&(fit.folder, fit.prefix)).map_or((0, 0), |it| (it.weight, it.files))
    };
    let weight = |fit: &Fit<'a>| of(fit).0;
    fits.retain(|fit| weight(fit) > 0);
    // A folder stands for its heaviest prefix, and for any other that is convincing.
    keep_best(&mut fits, |fit| fit.folder, |fit| weight(fit).min(CONVINCING));
    keep_best(&mut fits, |fit| (fit.folder, fit.path), |fit| (weight(fit), fit.shared));
    keep_best(&mut fits, |fit| fit.path, |fit| fit.shared);

    // Two paths share a file only as two copies of a whole tree do.
    let mut claims = HashMap::<_, Vec<_>>::default();
    for fit in &fits {
        claims.entry(fit.file.clone()).or_default().push((weight(fit), fit.path));
    }
    claims.values_mut().for_each(|claims| claims.sort_unstable());
    fits.retain(|fit| {
        let (weight, files) = of(fit);
        let rival = claims.get(&fit.file).and_then(|it| it.iter().rfind(|it| it.1 != fit.path));
        rival.is_none_or(|rival| rival.0 < weight) || (weight >= CONVINCING && files >= 3)
    });
    fits
}

/// Keeps the fits that have the highest rank in their group.
fn keep_best<'a, Group: std::hash::Hash + Eq, Rank: Ord + Copy>(
    fits: &mut Vec<Fit<'a>>,
    group: impl Fn(&Fit<'a>) -> Group,
    rank: impl Fn(&Fit<'a>) -> Rank,
) {
    let mut best = HashMap::default();
    for fit in fits.iter() {
        let best = best.entry(group(fit)).or_insert(rank(fit));
        *best = rank(fit).max(*best);
    }
    fits.retain(|fit| best.get(&group(fit)) == Some(&rank(fit)));
}

/// By folder and prefix. A file with which only its own name agrees weighs 100.
fn votes<'a>(
    fits: &[Fit<'a>],
    paths: &HashSet<Vec<&str>>,
) -> HashMap<(usize, &'a [&'a str]), Votes<'a>> {
    let mut sizes = HashMap::<_, usize>::default();
    for (_, directory) in paths.iter().filter_map(|path| path.split_last()) {
        *sizes.entry(directory).or_default() += 1;
    }
    let mut all = HashMap::<_, Votes>::default();
    for fit in fits {
        let Some((name, directory)) = fit.path.split_last() else { continue };
        let votes = all.entry((fit.folder, fit.prefix)).or_default();
        votes.files += 1;
        votes.directories.insert(directory);
        if fit.shared > 1 || !IN_EVERY_PACKAGE.contains(name) {
            votes.points += fit.shared.pow(2);
        }
    }
    for ((_, prefix), votes) in &mut all {
        // The voters' neighbours that the folder lacks speak against it.
        let expected: usize = votes.directories.iter().filter_map(|it| sizes.get(it)).sum();
        let weight = (100 * votes.points * votes.files).div_ceil(expected.max(1));
        // Libraries have so many files that one or two have the name of any other by chance.
        votes.weight = match prefix.iter().any(|name| holds_libraries(name)) {
            true if weight < 300 => 0,
            true => weight / 5,
            false => weight,
        };
    }
    all
}

/// Go's modules have their version after an `@`.
fn holds_libraries(name: &str) -> bool {
    LIBRARY_FOLDERS.contains(&name) || name.starts_with("python3") || name.contains("@v")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each file's text is its own path, and each first name is a folder. `-` stands for no text.
    fn found(files: &str, paths: &str) -> String {
        let (root, mut folders) = (tempfile::tempdir().unwrap(), Vec::new());
        for file in files.split_whitespace() {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), file).unwrap();
            folders.push(root.path().join(names(file)[0]));
        }
        folders.dedup();
        let sources = SourceFiles::new(&folders, true, paths.split_whitespace().map(String::from));
        let texts = paths.split_whitespace().map(|path| sources.read(path).unwrap_or("-".into()));
        texts.collect::<Vec<_>>().join(" ")
    }

    /// Namesakes are told apart by their folders' names or by their neighbours, or else not shown.
    #[test]
    fn each_folder_gives_its_own_main() {
        let both = "a/main.py b/main.py";
        assert_eq!(found(both, "/srv/a/main.py /srv/b/main.py"), both);
        assert_eq!(found(both, "/srv/b/main.py"), "b/main.py");
        assert_eq!(found(both, "/app/main.py"), "-");
        assert_eq!(found("a/main.py", "/srv/a/main.py /srv/b/main.py"), "a/main.py -");
        assert_eq!(found("x/main.py", "/srv/a/main.py /srv/b/main.py"), "- -");
        let files = "x/main.py x/cart.py y/main.py y/bill.py";
        assert_eq!(found(files, "/a/main.py /a/cart.py /b/main.py /b/bill.py"), files);
    }

    /// A library's file never gets the text of the program's file of that name.
    #[test]
    fn libraries_are_not_the_program() {
        let libraries = "/usr/lib/python3.11/json/__init__.py /v/site-packages/flask/views.py";
        let files = "x/__init__.py x/views.py";
        assert_eq!(found(files, libraries), "- -");
        let all = format!("{libraries} /app/shop/__init__.py /app/shop/views.py");
        assert_eq!(found(files, &all), format!("- - {files}"));
        assert_eq!(found("shop/__init__.py", "/app/billing/__init__.py"), "-");
        assert_eq!(found("flask/views.py", libraries), "- flask/views.py");
        let crates = "/build/src/main.rs /root/.cargo/registry/serde-1.0/src/lib.rs";
        assert_eq!(found("x/src/main.rs x/src/lib.rs", crates), "x/src/main.rs -");
    }

    /// A folder may be the source of two releases, or of two programs that were built apart.
    #[test]
    fn a_folder_may_stand_for_several_prefixes() {
        let tree = |root| ["a", "b", "c"].map(|name| format!("{root}/app/{name}.rb")).join(" ");
        let releases = [tree("/releases/1"), tree("/releases/2")].join(" ");
        assert_eq!(found(&tree("x"), &releases), [tree("x"), tree("x")].join(" "));
        let files = "x/cmd/a/main.go x/cmd/a/db.go x/cmd/b/main.go";
        let paths = "/one/cmd/a/main.go /one/out/../cmd/a/db.go /two/cmd/b/main.go";
        assert_eq!(found(files, paths), files);
    }

    /// Others see a page, so neither a link in a folder nor a path leads it to a file outside.
    #[test]
    fn a_page_stays_in_its_folders() {
        let root = tempfile::tempdir().unwrap();
        let folders = [root.path().join("source")];
        fs::create_dir(&folders[0]).unwrap();
        fs::write(root.path().join("secret"), "outside").unwrap();
        fs::write(folders[0].join("real.c"), "inside").unwrap();
        for (link, target) in [("out.c", "../secret"), ("in.c", "real.c")] {
            std::os::unix::fs::symlink(target, folders[0].join(link)).unwrap();
        }
        let read = |path: &str, is_confined| {
            SourceFiles::new(&folders, is_confined, [path.to_owned()]).read(path)
        };
        assert_eq!([read("/a/in.c", true), read("/a/out.c", true)], [Some("inside".into()), None]);
        assert_eq!(read("/a/out.c", false), Some("outside".into()));
        let secret = root.path().join("secret").display().to_string();
        assert_eq!([read("../secret", true), read(&secret, true)], [None, None]);
        assert_eq!(read(&secret, false), Some("outside".into()));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Of services with like files, each gets its own or none, whichever folders are given.
        #[test]
        fn no_service_gets_anothers_text(
            sampled in prop::collection::btree_set("[abc]/(api/)?(main|db|__init__)\\.py", 1..12),
        ) {
            let is_given = |file: &&String| !file.starts_with('c');
            let files: Vec<_> = sampled.iter().filter(is_given).cloned().collect();
            let paths: Vec<_> = sampled.iter().map(|file| format!("/srv/{file}")).collect();
            let own = sampled.iter().map(|file| if is_given(&file) { file.as_str() } else { "-" });
            prop_assert_eq!(found(&files.join(" "), &paths.join(" ")), own.collect::<Vec<_>>().join(" "));
        }
    }
}
