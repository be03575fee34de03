//! Which word of `java`'s command line is its program.

use crate::launch::{App, base_name, is_among, is_dotted_name, script};

const JAVA_WITH_VALUE: &str = "-cp -classpath -d -p --add-exports --add-modules --add-opens \
                               --add-reads --class-path --describe-module --enable-native-access \
                               --limit-modules --module-path --patch-module --upgrade-module-path";
const JAVA_LONG_FLAGS: &str = "--disable-@files --dry-run --enable-preview --show-*";

pub fn app(mut words: &[&str]) -> Option<App> {
    let (mut is_jar, mut is_source, mut is_in_doubt) = (false, false, false);
    let main = loop {
        match *words.split_off_first()? {
            "-jar" => is_jar = true,
            "-m" | "--module" => break base_name(words.first()?).to_owned(),
            word if word.starts_with("--module=") => {
                break base_name(word.split_once('=')?.1).to_owned();
            }
            word if is_among(word, JAVA_WITH_VALUE) => _ = words.split_off_first(),
            "--source" => is_source = words.split_off_first().is_some(),
            // A `#!` line gives it with its value as one word.
            word if word.starts_with("--source ") || word.starts_with("--source=") => {
                is_source = true;
            }
            // A file of arguments may have the main class, and then what follows is the program's.
            word if word.starts_with('@') => is_in_doubt = true,
            word if word.starts_with("--") => {
                is_in_doubt |= !word.contains('=') && !is_among(word, JAVA_LONG_FLAGS);
            }
            word if word.starts_with('-') => {}
            word if is_jar => {
                return (!is_in_doubt || word.ends_with(".jar")).then(|| script(word));
            }
            word if is_source || word.ends_with(".java") => {
                return (!is_in_doubt).then(|| script(word));
            }
            word => break word.replace('/', "."),
        }
    };
    let is_sure = !is_in_doubt || is_class_in_package(&main);
    (is_sure && is_dotted_name(&main)).then_some(App::Named(main))
}

/// As in `com.shop.Main`.
fn is_class_in_package(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(package, class)| {
        class.starts_with(char::is_uppercase)
            && package.contains('.')
            && !package.contains(char::is_uppercase)
    })
}
