//! Fits long names into few columns, so that the function's own name still shows.

use foldhash::HashMap;

/// How deep in each other template arguments may stay, before they are all folded.
const DEEPEST: usize = 3;
/// What tells two names apart that would else look the same, as in ` #3fa9`.
const MARK_COLUMNS: usize = 6;

/// No two different names become the same text.
pub fn fit_all(names: impl Iterator<Item = String>, columns: usize) -> Vec<String> {
    let pairs: Vec<_> = names.map(|name| (fitted(&name, columns), name)).collect();
    let mut owners = HashMap::<&str, Option<&str>>::default();
    for (text, name) in &pairs {
        owners.entry(text).or_insert(Some(name)).take_if(|owner| owner != name);
    }
    let distinct = pairs.iter().map(|(text, name)| match owners[text.as_str()] {
        Some(_) => text.clone(),
        None => {
            let text = fitted(name, columns.saturating_sub(MARK_COLUMNS));
            format!("{text} #{:04x}", crc32fast::hash(name.as_bytes()) as u16)
        }
    });
    distinct.collect()
}

/// Template arguments go first, the innermost before the others, then parameters, then the middle,
/// and last the end of the function's own name.
pub fn fitted(name: &str, columns: usize) -> String {
    let fits = |text: &str| text.chars().nth(columns).is_none();
    if fits(name) {
        return name.to_owned();
    }
    let shallow = folded(name, "<>", 0);
    if fits(&shallow) {
        let mut deeper = (1..=DEEPEST).rev().map(|depth| folded(name, "<>", depth));
        return deeper.find(|it| fits(it)).unwrap_or(shallow);
    }
    let text = folded(&shallow, "()", 0);
    if fits(&text) {
        return text;
    }
    let (own, letters) = (own_name(&text).chars().count(), Vec::from_iter(text.chars()));
    let Some(spare) = columns.checked_sub(own + 1) else {
        return own_name(&text).chars().take(columns.saturating_sub(1)).chain(['…']).collect();
    };
    let head = (spare / 2).min(spare.saturating_sub("::".len())).min(columns / 4);
    let tail = letters.len() - (columns - head - 1);
    letters[..head].iter().chain(&['…']).chain(&letters[tail..]).collect()
}

/// From after its class or its package to the end.
fn own_name(name: &str) -> &str {
    let called = ["(…", " (", "::operator"].iter().filter_map(|it| name.find(it)).min();
    let path = &name
        [..called.map_or(name.len(), |at| at + if name[at..].starts_with("::") { 2 } else { 0 })];
    // A compiler's suffixes, as in `.constprop.0`, are no names.
    let is_suffix = |at: usize| {
        ["cold", "part.", "isra.", "constprop."].iter().any(|it| path[at..].starts_with(it))
            || path[at..].starts_with(|it: char| it.is_ascii_digit())
    };
    let after = |(at, separator): (usize, &str)| at + separator.len();
    let mut starts = path.rmatch_indices([':', '.', '#', '\\']).map(after);
    &name[starts.find(|&at| !is_suffix(at)).unwrap_or(0)..]
}

/// Puts `…` for what is in more than `depth` pairs of these brackets. Only those count that follow a
/// name: Rust's `<Vec<T> as Drop>::drop` and C++'s `(anonymous namespace)` are the name itself.
fn folded(name: &str, brackets: &str, depth: usize) -> String {
    let (mut text, mut open, mut level) = (String::new(), Vec::new(), 0);
    for (at, letter) in name.char_indices() {
        let (before, was_hidden) = (&name[..at], level > depth);
        let is_operator = || {
            ["operator", "operator<", "operator>", "operator<=", "-"]
                .iter()
                .any(|it| before.ends_with(it))
        };
        if brackets.starts_with(letter) && !is_operator() {
            let follows_name =
                before.ends_with(|it: char| it.is_alphanumeric() || "_]>".contains(it));
            let follows_operator =
                ["operator()", "operator< ", "operator<< "].iter().any(|it| before.ends_with(it));
            let counts =
                follows_name || follows_operator || (letter == '<' && before.ends_with("::"));
            level += usize::from(*open.push_mut(counts));
        } else if brackets.ends_with(letter) && !is_operator() {
            level -= usize::from(open.pop() == Some(true));
        }
        match (was_hidden, level > depth) {
            (false, true) => text.extend([letter, '…']),
            (true, true) => {}
            (_, false) => text.push(letter),
        }
    }
    // Brackets that do not pair up were no arguments.
    if level == 0 { text } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_functions_own_name_shows() {
        let tree = "std::_Rb_tree<int, std::pair<int const, std::vector<long>>, std::less<int>>";
        for (name, columns, expected) in [
            (
                format!("{tree}::find(int)"),
                70,
                "std::_Rb_tree<int, std::pair<…>, std::less<…>>::find(int)",
            ),
            (
                format!("{tree}::operator<<({tree}&)"),
                50,
                "std::_Rb_tree<…>::operator<<(std::_Rb_tree<…>&)",
            ),
            (format!("{tree}::erase({tree}&)"), 30, "std::_Rb_tree<…>::erase(…)"),
            (
                "<alloc::vec::Vec<fn(u8) -> Option<u8>> as Drop>::drop".into(),
                40,
                "<alloc::vec::Vec<…> as Drop>::drop",
            ),
            (
                format!("{tree}::_M_get_insert_unique_pos(int)"),
                31,
                "s…::_M_get_insert_unique_pos(…)",
            ),
            (format!("{tree}::operator()({tree}&) const"), 22, "…::operator()(…) const"),
            (format!("{tree}::lower_bound(int)"), 8, "lower_b…"),
            ("index (billing/api/views.py)".into(), 16, "index (billing/…"),
            ("tcp_sendmsg_locked.constprop.0".into(), 12, "tcp_sendmsg…"),
            (
                "org.apache.catalina.core.StandardHostValve.invoke".into(),
                20,
                "org.a…stValve.invoke",
            ),
        ] {
            assert_eq!(fitted(&name, columns), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn names_fit_and_stay_apart(names in prop::collection::hash_set("(a|é|<|>|\\(|\\)|::|operator){0,30}", 1..4), columns in 8..20usize) {
            let texts = fit_all(names.iter().cloned(), columns);
            prop_assert!(texts.iter().all(|text| text.chars().count() <= columns), "{texts:?}");
            prop_assert_eq!(std::collections::HashSet::<_>::from_iter(&texts).len(), names.len());
        }
    }
}
