//! Which function, and which calls inlined into it, each address of a unit is in.

use gimli::{Abbreviation, AttributeValue, UnitOffset, UnitRef};

use super::lines::Place;
use super::{Reader, covered};
use crate::model::limits;

#[derive(Clone)]
pub struct Scope {
    pub entry: UnitOffset,
    depth: isize,
    pub called_from: Option<Place>,
}

/// The scopes of each of the sorted `addresses`, outermost first.
pub fn at(unit: UnitRef<Reader>, addresses: &[u64]) -> gimli::Result<Vec<Vec<Scope>>> {
    let mut scopes: Vec<Vec<Scope>> = vec![Vec::new(); addresses.len()];
    // The functions that enclose the entry and have an address of ours, with their depths.
    let mut enclosing: Vec<(isize, UnitOffset)> = Vec::new();
    let mut entries = unit.entries_raw(None)?;
    let mut ranges = Vec::new();
    let mut unfound = addresses.len();
    while !entries.is_empty() && (unfound > 0 || !enclosing.is_empty()) {
        let (depth, entry) = (entries.next_depth(), entries.next_offset());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        while enclosing.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        let is_function = abbreviation.tag() == gimli::DW_TAG_subprogram;
        let is_inlined = abbreviation.tag() == gimli::DW_TAG_inlined_subroutine;
        if !((is_function || (is_inlined && !enclosing.is_empty())) && has_code(abbreviation)) {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }
        let (mut begin, mut end, mut size, mut file, mut line) = (None, None, None, None, 0);
        ranges.clear();
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            match attribute.name() {
                gimli::DW_AT_low_pc => begin = unit.attr_address(attribute.value())?,
                gimli::DW_AT_high_pc => {
                    (end, size) = (unit.attr_address(attribute.value())?, attribute.udata_value())
                }
                gimli::DW_AT_call_line => {
                    line =
                        attribute.udata_value().and_then(|line| line.try_into().ok()).unwrap_or(0)
                }
                gimli::DW_AT_call_file => {
                    file = if let AttributeValue::FileIndex(file) = attribute.value() {
                        Some(file)
                    } else {
                        None
                    }
                }
                gimli::DW_AT_ranges => {
                    let mut list = unit.attr_ranges(attribute.value())?;
                    while let Some(range) =
                        list.as_mut().map(gimli::RngListIter::next).transpose()?.flatten()
                    {
                        ranges.push(range);
                    }
                }
                _ => {}
            }
        }
        let end = end.or_else(|| begin?.checked_add(size?));
        ranges.extend(begin.zip(end).map(|(begin, end)| gimli::Range { begin, end }));
        let scope = Scope { entry, depth, called_from: file.map(|file| Place { file, line }) };
        for index in ranges.iter().flat_map(|&range| covered(addresses, range)) {
            let found = &mut scopes[index];
            if is_function {
                unfound -= usize::from(found.is_empty());
                *found = vec![scope.clone()];
                enclosing
                    .extend(Some((depth, entry)).filter(|this| enclosing.last() != Some(this)));
            } else if found.len() <= limits::INLINE_DEPTH
                && found.first().map(|function| function.entry)
                    == enclosing.last().map(|&(_, function)| function)
                && found.last().is_some_and(|outer| outer.depth < depth)
            {
                found.push(scope.clone());
            }
        }
    }
    Ok(scopes)
}

/// Most functions in a unit are only declared, or only ever inlined.
fn has_code(abbreviation: &Abbreviation) -> bool {
    let mut names = abbreviation.attributes().iter().map(|it| it.name());
    names.any(|name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
}
