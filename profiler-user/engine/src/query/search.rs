//! What is typed into a search box.
//!
//! A name that exists means that name. Otherwise it is a part of names, in either case, and only if
//! it is a part of none is it a regular expression.

use regex::{Regex, RegexBuilder};

/// Of a compiled expression. At worst a match takes as long as this times the name's length.
const LARGEST_EXPRESSION: usize = 256 << 10;

#[derive(Default)]
pub struct Search {
    pub text: String,
    /// For each name that has been tried.
    pub matches: Vec<bool>,
    /// While names are left to try.
    expression: Option<Regex>,
}

impl Search {
    /// Each item has one name or two. It ends with [`Self::advance`], on the same items.
    pub fn begin<'a>(text: &str, items: impl Iterator<Item = [&'a str; 2]> + Clone) -> Self {
        let (wanted, mut search) = (text.trim(), Self { text: text.to_owned(), ..Self::default() });
        search.matches = items.clone().map(|names| names.contains(&wanted)).collect();
        if search.matches.contains(&true) {
            return search;
        }
        let compiled = |expression: &str| {
            let mut builder = RegexBuilder::new(expression);
            builder.case_insensitive(true).size_limit(LARGEST_EXPRESSION).build().ok()
        };
        if let Some(part) = compiled(&regex::escape(wanted)) {
            search.matches = items.map(|[shown, _]| part.is_match(shown)).collect();
        }
        if !search.matches.contains(&true) {
            search.expression = compiled(wanted).inspect(|_| search.matches.clear());
        }
        search
    }

    /// Tries about this many bytes of the names that are left. Says whether all have been tried.
    pub fn advance<'a>(
        &mut self,
        names: impl Fn(usize) -> Option<&'a str>,
        mut bytes: usize,
    ) -> bool {
        while let Some(expression) = self.expression.as_ref().filter(|_| bytes > 0) {
            match names(self.matches.len()) {
                Some(name) => {
                    self.matches.push(expression.is_match(name));
                    bytes = bytes.saturating_sub(name.len() + 1);
                }
                None => self.expression = None,
            }
        }
        self.expression.is_none()
    }

    pub fn has(&self, item: usize) -> bool {
        self.matches.get(item) == Some(&true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_exists_means_that_name() {
        let names = [
            "[unknown]",
            "known",
            "Grid::operator()(int)",
            "Grid::operator[]",
            "parse",
            "parse_body",
        ];
        let found = |text| {
            let mut search = Search::begin(text, names.iter().map(|&it| [it; 2]));
            while !search.advance(|at| names.get(at).copied(), 1) {}
            Vec::from_iter((0..names.len()).filter(|&at| search.has(at)))
        };
        let searches =
            ["[unknown]", "Grid::operator()", "parse", "PARS", "^(known|parse_.*)$", "(("];
        assert_eq!(searches.map(found), [&[0][..], &[2], &[4], &[4, 5], &[1, 5], &[]]);
    }
}
