//! A frame's method, and the name of the class that has it. A doubt leaves the method without one.

use super::abi::class_form;
use super::{Settings, UserMemory, Walk, Walker, flag, offset, opaque, stage, tag, values};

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

impl<M: UserMemory> Walker<'_, M, Settings, Walk> {
    /// Goes on to the scope around this one, unless it is a method's own. Returns its flags.
    #[inline(always)]
    pub(super) fn enter_scope(&mut self, scope: u64) -> Option<u64> {
        let [method, outer, flags]: [u64; 3] = self.memory.get(scope.wrapping_sub(16));
        self.state.method = method;
        self.state.scope = if flags & flag::LOCAL != 0 { 0 } else { outer & !3 };
        // The flags are a tagged integer.
        (flags & 1 != 0).then_some(flags)
    }

    #[inline(always)]
    pub(super) fn find_method(&mut self) -> Option<u64> {
        for _ in 0..SCOPES {
            match opaque(&self.state.scope) {
                0 => break,
                scope => self.enter_scope(scope)?,
            };
        }
        if opaque(&self.state.scope) != 0 {
            return Some(stage::SCOPE);
        }
        let method = opaque(&self.state.method);
        let mut entry: [u64; 5] = self.memory.get(method);
        // A method that has used `$~` has that in its entry's place.
        if values::is_internal(entry[0], values::SPECIAL_VARIABLES) {
            entry = self.memory.get(entry[1]);
        }
        let [flags, _, definition, _, owner] = entry;
        if !values::is_internal(flags, values::METHOD) {
            (self.state.owner, self.state.owner_tags) = (opaque(&0), opaque(&0));
            return Some(stage::WRITE);
        }
        if opaque(&self.state.name) == 0 {
            let id = self.memory.at(definition, offset(&self.layout().definition_name));
            self.state.name = self.symbol_name(id);
        }
        if owner == opaque(&self.state.owner) {
            return Some(stage::WRITE);
        }
        (self.state.owner, self.state.owner_tags) = (owner, 0);
        Some(self.find_class_name(owner).unwrap_or(stage::WRITE))
    }

    #[inline(always)]
    fn find_class_name(&mut self, mut class: u64) -> Option<u64> {
        let (mut flags, singleton) =
            (self.fetch_class(class)?, offset(&self.layout().singleton_flag));
        if flags & singleton != 0 {
            self.state.owner_tags = tag::SINGLETON.into();
            class = self.variable(class, &self.layout().class_attached);
            flags = self.fetch_class(class)?;
        }
        (values::is_class_or_module(flags) && flags & singleton == 0).then_some(())?;
        if opaque(&self.layout().class_form) == class_form::TABLE {
            (self.state.entry, self.state.entries_end) = self.table_entries(class);
            return Some(stage::VARIABLES);
        }
        self.state.class_name = self.variable(class, &self.layout().class_name);
        self.state.shape = flags >> 32;
        let has_shape = opaque(&self.layout().class_form) == class_form::SHAPE;
        Some(if has_shape { stage::VARIABLES } else { stage::WRITE })
    }

    /// Returns its flags.
    #[inline(always)]
    fn fetch_class(&mut self, class: u64) -> Option<u64> {
        let size = offset(&self.layout().class_name) + 8;
        self.memory.fetch(&mut self.state.fetched, class, size).map(|()| self.fetched(0))
    }

    /// A member of the class that was fetched, or in the older forms its first variable.
    #[inline(always)]
    fn variable(&mut self, class: u64, member: &u16) -> u64 {
        match opaque(&self.layout().class_form) {
            class_form::TABLE => self.memory.at(self.table_entries(class).0, 16u8),
            class_form::SHAPE => self.memory.get(self.memory.at(class, 32u8)),
            _ => self.fetched(offset(member)),
        }
    }

    /// The start and the end of `RCLASS(class)->ptr->iv_tbl->entries`. Each is a hash, a key and a value.
    #[inline(always)]
    fn table_entries(&self, class: u64) -> (u64, u64) {
        let table: u64 = self.memory.at(self.memory.at(class, 24u8), 8u8);
        let [count, entries]: [u64; 2] = self.memory.at(table, 40u8);
        (entries, entries.wrapping_add(count.min(MOST_ENTRIES) * ENTRY_BYTES))
    }

    #[inline(always)]
    pub(super) fn search_variables(&mut self) -> Option<u64> {
        let has_table = opaque(&self.layout().class_form) == class_form::TABLE;
        Some(if has_table { self.search_table() } else { self.check_shape() })
    }

    /// A copy of a class begins with the original's name, in an entry that is marked as deleted.
    #[inline(always)]
    fn search_table(&mut self) -> u64 {
        let key_of_names: u64 = self.memory.at(self.table_entries(self.comparable()).0, 8u8);
        for _ in 0..ENTRIES {
            let entry = opaque(&self.state.entry);
            if entry >= opaque(&self.state.entries_end) {
                return stage::WRITE;
            }
            self.state.entry = entry.wrapping_add(ENTRY_BYTES);
            let [hash, key, value]: [u64; 3] = self.memory.get(entry);
            if key == key_of_names && hash != DELETED {
                self.state.class_name = value;
                return stage::WRITE;
            }
        }
        stage::VARIABLES
    }

    #[inline(always)]
    fn comparable(&self) -> u64 {
        self.memory.get(self.base().wrapping_add_signed(self.settings.comparable.into()))
    }

    /// A shape's parent lacks its last variable, and has a lower number.
    #[inline(always)]
    fn check_shape(&mut self) -> u64 {
        let only_a_name = self.memory.get::<u64>(self.comparable()) >> 32;
        let mut shape = opaque(&self.state.shape);
        if shape > only_a_name {
            let thread: u64 =
                self.memory.at(self.state.context, offset(&self.layout().context_thread));
            let vm: u64 = self.memory.at(thread, offset(&self.layout().thread_vm));
            let shapes: u64 = self.memory.at(vm, offset(&self.layout().vm_shapes));
            for _ in 0..SHAPES {
                shape = self.memory.at::<u32>(shapes, shape * SHAPE_BYTES + SHAPE_PARENT).into();
                if shape <= only_a_name {
                    break;
                }
            }
        }
        self.state.shape = shape;
        if shape < only_a_name {
            self.state.class_name = 0;
        }
        if shape > only_a_name { stage::VARIABLES } else { stage::WRITE }
    }

    /// Sends the name that has just been found, if any.
    #[inline(always)]
    pub(super) fn add_owner(&mut self) -> Option<()> {
        let name = Some(opaque(&self.state.class_name)).filter(|&name| name != 0)?;
        self.state.class_name = 0;
        self.add_string(tag::OWNER, [0; 2], name)?;
        self.state.owner_tags |= u64::from(tag::HAS_OWNER);
        Some(())
    }
}
