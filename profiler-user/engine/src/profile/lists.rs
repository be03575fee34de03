//! Advice on a glob that was written as a list, of values or of conditions.

use std::ops::Range;

use super::Matcher;
use super::labels::classes;

/// The longer ones come first.
const SEPARATORS: [&str; 8] = [" and ", " or ", "&&", "||", ",", ";", "|", "&"];

pub fn advice(key: &str, operator: &str, glob: &str) -> Option<String> {
    let items = items(glob)?;
    let condition = |(at, item): (usize, &String)| {
        let own = as_condition(item).filter(|_| at > 0);
        own.or_else(|| format!("{key}{operator}{item}").parse().ok())
    };
    let conditions: Vec<_> = items.iter().enumerate().map(condition).collect::<Option<_>>()?;
    let shown: Vec<_> = conditions.iter().map(|it| format!("`{it}`")).collect();
    let has_one_key = conditions.iter().all(|it| it.key == key);
    let is_choice = match has_one_key {
        true => conditions.iter().all(|it| !it.is_negated()),
        false => glob.contains('|') || glob.to_ascii_lowercase().contains(" or "),
    };
    let meant = match is_choice {
        true => format!("ask for {} in turn, since all conditions must hold", shown.join(" and ")),
        false => format!("give {} as conditions of their own", shown.join(" and ")),
    };
    let wider = if is_choice && has_one_key { ", or fit them all with * or [a-z]" } else { "" };
    let itself = match outside_classes(glob).contains([',', ';', '|', '&', ' ']) {
        true => format!(". For that very value, write `{key}{operator}{}`", escaped(glob)),
        false => String::new(),
    };
    Some(format!("the glob is one value, not a list: {meant}{wider}{itself}"))
}

/// The two or more things that a glob seems to list.
fn items(glob: &str) -> Option<Vec<String>> {
    let outside = outside_classes(glob);
    let group = |(open, close)| {
        let start = outside.find(open)?;
        let inside = start + 1..start + outside.get(start..)?.find(close)?;
        Some(inside.clone()).filter(|_| outside[inside].contains([',', '|']))
    };
    let (before, list, after) = match [('{', '}'), ('(', ')')].into_iter().find_map(group) {
        Some(Range { start, end }) => (&glob[..start - 1], &glob[start..end], &glob[end + 1..]),
        None => ("", bracketed_words(glob).unwrap_or(glob), ""),
    };
    let mut items = split(list, &SEPARATORS);
    if items.len() == 1 {
        items = split(list, &[" "]);
        items.iter().skip(1).all(|word| as_condition(word).is_some()).then_some(())?;
    }
    let whole = |item: &&str| format!("{before}{}{after}", unquoted(item));
    (items.len() > 1).then(|| items.iter().map(whole).collect())
}

/// The inside of `[java,node]`, which as a glob is one character.
fn bracketed_words(glob: &str) -> Option<&str> {
    let inside = glob.strip_prefix('[')?.strip_suffix(']')?;
    let is_word = |item: &str| item.chars().count() > 1 && !item.contains('-');
    (!inside.contains(']') && inside.contains(',') && inside.split(',').any(is_word))
        .then_some(inside)
}

fn as_condition(text: &str) -> Option<Matcher> {
    text.parse().ok().filter(|_| text.starts_with(|first: char| first.is_ascii_alphabetic()))
}

/// The quotes at the ends of a whole list are gone already, so an item's may have no partner.
fn unquoted(item: &str) -> String {
    item.replace(['"', '\''], "")
}

/// The glob in lower case and with each class blanked out, byte for byte.
fn outside_classes(glob: &str) -> String {
    let mut outside = glob.to_ascii_lowercase();
    for class in classes(glob) {
        outside.replace_range(class.clone(), &"_".repeat(class.len()));
    }
    outside
}

fn split<'a>(list: &'a str, separators: &[&str]) -> Vec<&'a str> {
    let (outside, mut items, mut start) = (outside_classes(list), Vec::new(), 0);
    for (at, _) in outside.char_indices() {
        let separator = separators.iter().find(|it| outside[at..].starts_with(**it));
        if let Some(separator) = separator.filter(|_| at >= start) {
            items.push(list[start..at].trim());
            start = at + separator.len();
        }
    }
    items.push(list[start..].trim());
    items.retain(|item| !item.is_empty());
    items
}

/// The same glob, with nothing left that could separate items.
fn escaped(glob: &str) -> String {
    let outside = outside_classes(glob);
    let escaped = |(at, character): (usize, char)| match outside[at..]
        .starts_with([',', ';', '|', '&', ' '])
    {
        true => format!("[{character}]"),
        false => character.into(),
    };
    glob.char_indices().map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(condition: &str) -> String {
        condition.parse::<Matcher>().unwrap().advice().unwrap_or_default()
    }

    /// However a list is spelled, the advice has the conditions that were meant.
    #[test]
    fn a_list_gets_advice() {
        for list in ["ab,c", "ab, c", "ab|c", "{ab,c}", "(ab|c)", "[ab,c]", "'ab','c'", "ab OR c"] {
            assert!(advice(&format!("k!={list}")).contains("give `k!=ab` and `k!=c` as"), "{list}");
            assert!(
                advice(&format!("k={list}")).contains("for `k=ab` and `k=c` in turn"),
                "{list}"
            );
        }
        for both in ["k=a,j!=b", "k=a and j!=b", "k=a && j != b", "k=a j!=b", r#"k="a",j!="b""#] {
            assert!(advice(both).contains("give `k=a` and `j!=b` as"), "{both}");
        }
        assert!(advice("k=a or j=b").contains("for `k=a` and `j=b` in turn"));
        assert!(advice("k!=é-{a,[bc]}-*").contains("`k!=é-a-*` and `k!=é-[bc]-*`"));
        assert!(advice("k!=a*,b").ends_with("write `k!=a*[,]b`"));
    }

    #[test]
    fn a_value_gets_none() {
        for glob in
            ["a", "", "a[,]b", "[a,b]", "[a-c,x]", "Web Content", "(sd-pam)", "a=b", "a -D=b"]
        {
            assert_eq!(advice(&format!("k={glob}")), "", "{glob}");
        }
    }
}
