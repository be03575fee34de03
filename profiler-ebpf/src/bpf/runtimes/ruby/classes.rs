//! A frame's method, and the name of the class that has it. A doubt leaves the method without one.

use profiler_common::ruby::class_form;
use profiler_common::script::tag;

use super::{Record, fetched, flag, layout, offset, settings, stage, values, walk};
use crate::bpf::memory::{opaque, user};
use crate::bpf::runtimes::objects::read_struct;

/// Links that one step follows.
const SCOPES: usize = 2;
const SHAPES: usize = 8;
const ENTRIES: usize = 4;
const ENTRY_BYTES: u64 = 24;
/// A class that got more variables than this before its name goes without one.
const MOST_ENTRIES: u64 = 64;
/// The hash of an entry that has been deleted.
const DELETED: u64 = u64::MAX;
const SHAPE_BYTES: u64 = 32;
const SHAPE_PARENT: u64 = 28;

/// Goes on to the scope around this one, unless it is a method's own. Returns its flags.
#[inline(always)]
pub fn enter_scope(record: &mut Record, scope: u64) -> Option<u64> {
    let [method, outer, flags]: [u64; 3] = user(scope - 16);
    walk(record).method = method;
    walk(record).scope = if flags & flag::LOCAL != 0 { 0 } else { outer & !3 };
    // The flags are a tagged integer.
    (flags & 1 != 0).then_some(flags)
}

#[inline(always)]
pub fn find_method(record: &mut Record) -> Option<u64> {
    for _ in 0..SCOPES {
        match opaque(&walk(record).scope) {
            0 => break,
            scope => enter_scope(record, scope)?,
        };
    }
    if opaque(&walk(record).scope) != 0 {
        return Some(stage::SCOPE);
    }
    let method = opaque(&walk(record).method);
    let mut entry: [u64; 5] = user(method);
    // A method that has used `$~` has that in its entry's place.
    if values::is_internal(entry[0], values::SPECIAL_VARIABLES) {
        entry = user(entry[1]);
    }
    let [flags, _, definition, _, owner] = entry;
    if !values::is_internal(flags, values::METHOD) {
        (walk(record).owner, walk(record).owner_tags) = (opaque(&0), opaque(&0));
        return Some(stage::WRITE);
    }
    if opaque(&walk(record).name) == 0 {
        let id = user(definition + offset(&layout(record).definition_name));
        walk(record).name = values::symbol_name(record, id);
    }
    if owner == opaque(&walk(record).owner) {
        return Some(stage::WRITE);
    }
    (walk(record).owner, walk(record).owner_tags) = (owner, 0);
    Some(find_class_name(record, owner).unwrap_or(stage::WRITE))
}

#[inline(always)]
fn find_class_name(record: &mut Record, mut class: u64) -> Option<u64> {
    let (mut flags, singleton) =
        (fetch_class(record, class)?, offset(&layout(record).singleton_flag));
    if flags & singleton != 0 {
        walk(record).owner_tags = tag::SINGLETON.into();
        class = variable(record, class, &layout(record).class_attached);
        flags = fetch_class(record, class)?;
    }
    (values::is_class_or_module(flags) && flags & singleton == 0).then_some(())?;
    if opaque(&layout(record).class_form) == class_form::TABLE {
        (walk(record).entry, walk(record).entries_end) = table_entries(class);
        return Some(stage::VARIABLES);
    }
    walk(record).class_name = variable(record, class, &layout(record).class_name);
    walk(record).shape = flags >> 32;
    let has_shape = opaque(&layout(record).class_form) == class_form::SHAPE;
    Some(if has_shape { stage::VARIABLES } else { stage::WRITE })
}

/// Returns its flags.
#[inline(always)]
fn fetch_class(record: &mut Record, class: u64) -> Option<u64> {
    let size = offset(&layout(record).class_name) + 8;
    read_struct(&mut walk(record).fetched, class, size).map(|()| fetched(record, 0))
}

/// Of the class that was fetched: a member, or in the older forms its first variable.
#[inline(always)]
fn variable(record: &mut Record, class: u64, member: &u16) -> u64 {
    match opaque(&layout(record).class_form) {
        class_form::TABLE => user(table_entries(class).0 + 16),
        class_form::SHAPE => user(user(class + 32)),
        _ => fetched(record, offset(member)),
    }
}

/// The start and the end of `RCLASS(class)->ptr->iv_tbl->entries`. Each is a hash, a key and a value.
#[inline(always)]
fn table_entries(class: u64) -> (u64, u64) {
    let table: u64 = user(user::<u64>(class + 24) + 8);
    let [count, entries]: [u64; 2] = user(table + 40);
    (entries, entries + count.min(MOST_ENTRIES) * ENTRY_BYTES)
}

#[inline(always)]
pub fn search_variables(record: &mut Record) -> Option<u64> {
    let has_table = opaque(&layout(record).class_form) == class_form::TABLE;
    Some(if has_table { search_table(record) } else { check_shape(record) })
}

/// A copy of a class begins with the original's name, in an entry that is marked as deleted.
#[inline(always)]
fn search_table(record: &mut Record) -> u64 {
    let key_of_names: u64 = user(table_entries(comparable(record)).0 + 8);
    for _ in 0..ENTRIES {
        let entry = opaque(&walk(record).entry);
        if entry >= opaque(&walk(record).entries_end) {
            return stage::WRITE;
        }
        walk(record).entry = entry + ENTRY_BYTES;
        let [hash, key, value]: [u64; 3] = user(entry);
        if key == key_of_names && hash != DELETED {
            walk(record).class_name = value;
            return stage::WRITE;
        }
    }
    stage::VARIABLES
}

#[inline(always)]
fn comparable(record: &Record) -> u64 {
    user(record.work.attachment.base.wrapping_add_signed(settings(record).comparable.into()))
}

/// A shape's parent lacks its last variable, and has a lower number.
#[inline(always)]
fn check_shape(record: &mut Record) -> u64 {
    let only_a_name = user::<u64>(comparable(record)) >> 32;
    let mut shape = opaque(&walk(record).shape);
    if shape > only_a_name {
        let thread: u64 = user(walk(record).context + offset(&layout(record).context_thread));
        let vm: u64 = user(thread + offset(&layout(record).thread_vm));
        let shapes: u64 = user(vm + offset(&layout(record).vm_shapes));
        for _ in 0..SHAPES {
            shape = user::<u32>(shapes + shape * SHAPE_BYTES + SHAPE_PARENT).into();
            if shape <= only_a_name {
                break;
            }
        }
    }
    walk(record).shape = shape;
    if shape < only_a_name {
        walk(record).class_name = 0;
    }
    if shape > only_a_name { stage::VARIABLES } else { stage::WRITE }
}

/// Sends the name that has just been found, if any.
#[inline(always)]
pub fn add_owner(record: &mut Record) -> Option<()> {
    let name = Some(opaque(&walk(record).class_name)).filter(|&name| name != 0)?;
    walk(record).class_name = 0;
    values::add_string(record, (tag::OWNER, [0; 2]), name)?;
    walk(record).owner_tags |= u64::from(tag::HAS_OWNER);
    Some(())
}
