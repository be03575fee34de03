//! A frame's method, and the name of the class that has it. A doubt leaves the method without one.

use profiler_common::ruby::class_form;
use profiler_common::script::tag;

use super::{Record, fetched, flag, layout, offset, settings, stage, values, walk};
use crate::bpf::memory::{opaque, user};
use crate::bpf::runtimes::objects::read_struct;

/// Links that one step follows.
const SCOPES: usize = 2;
const SHAPES: usize = 8;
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
        class = variable(record, class, &layout(record).class_attached)[1];
        flags = fetch_class(record, class)?;
    }
    (values::is_class_or_module(flags) && flags & singleton == 0).then_some(())?;
    let [key, name] = variable(record, class, &layout(record).class_name);
    match opaque(&layout(record).class_form) {
        class_form::TABLE if key != table_entry(comparable(record))[0] => None,
        class_form::SHAPE => {
            (walk(record).class_name, walk(record).shape) = (name, flags >> 32);
            Some(stage::SHAPE)
        }
        _ => {
            walk(record).class_name = name;
            Some(stage::WRITE)
        }
    }
}

/// Returns its flags.
#[inline(always)]
fn fetch_class(record: &mut Record, class: u64) -> Option<u64> {
    let size = offset(&layout(record).class_name) + 8;
    read_struct(&mut walk(record).fetched, class, size).map(|()| fetched(record, 0))
}

/// Of the class that was fetched. Its key, where it has one, and its value.
#[inline(always)]
fn variable(record: &mut Record, class: u64, member: &u16) -> [u64; 2] {
    match opaque(&layout(record).class_form) {
        class_form::TABLE => table_entry(class),
        class_form::SHAPE => [0, user(user(class + 32))],
        _ => [0, fetched(record, offset(member))],
    }
}

/// `RCLASS(class)->ptr->iv_tbl->entries[0]`, less its hash.
#[inline(always)]
fn table_entry(class: u64) -> [u64; 2] {
    let table: u64 = user(user::<u64>(class + 24) + 8);
    user(user::<u64>(table + 48) + 8)
}

#[inline(always)]
fn comparable(record: &Record) -> u64 {
    user(record.work.attachment.base.wrapping_add_signed(settings(record).comparable.into()))
}

/// A shape's parent lacks its last variable, and has a lower number.
#[inline(always)]
pub fn check_shape(record: &mut Record) -> Option<u64> {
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
    Some(if shape > only_a_name { stage::SHAPE } else { stage::WRITE })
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
