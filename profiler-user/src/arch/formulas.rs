//! Registers and stack words as formulas, for running machine code without its values.

use foldhash::HashMap;

use crate::model::Formula;

#[derive(Clone)]
pub struct Formulas<const REGISTERS: usize> {
    registers: [Formula; REGISTERS],
    /// The words that registers have been stored in, by address.
    stored: HashMap<Formula, Formula>,
    /// A value that we cannot follow stands as a register of its own, numbered past the real ones.
    /// An aligned stack pointer is one, and what is stored through it can still be loaded back.
    last_unknown: u32,
}

impl<const REGISTERS: usize> Formulas<REGISTERS> {
    pub fn new() -> Self {
        Self {
            registers: std::array::from_fn(|register| Formula::of(register as u32)),
            stored: HashMap::default(),
            last_unknown: REGISTERS as u32,
        }
    }

    pub fn get(&self, register: usize) -> Formula {
        self.registers[register]
    }

    /// The last register is the instruction pointer, from which no frame is found.
    pub fn is_known(&self, register: usize) -> bool {
        (self.get(register).register as usize) < REGISTERS - 1
    }

    fn or_unknown(&mut self, value: Option<Formula>) -> Formula {
        self.last_unknown += u32::from(value.is_none());
        value.unwrap_or(Formula::of(self.last_unknown))
    }

    pub fn set(&mut self, register: usize, value: Option<Formula>) {
        self.registers[register] = self.or_unknown(value);
    }

    pub fn load(&self, address: Formula) -> Option<Formula> {
        self.stored.get(&address).copied().or_else(|| address.loaded())
    }

    pub fn store(&mut self, address: Option<Formula>, value: Option<Formula>) {
        let value = self.or_unknown(value);
        self.stored.extend(address.map(|address| (address, value)));
    }

    /// An address that `value` has been stored at.
    pub fn place_of(&self, value: Formula) -> Option<Formula> {
        let places = self.stored.iter().filter(|(_, stored)| **stored == value);
        places.map(|(address, _)| *address).max_by_key(|address| address.offsets)
    }

    /// The registers that are no longer what they were. A loop makes the formula of a scratch
    /// register untrue, since a path goes round it once at most, so only the `restored` ones count.
    pub fn changes(&self, restored: &[usize]) -> Vec<(u8, Option<Formula>)> {
        let changed = (0..REGISTERS).filter(|&it| self.get(it) != Formula::of(it as u32));
        let value = |it| (self.is_known(it) && restored.contains(&it)).then(|| self.get(it));
        changed.map(|register| (register as u8, value(register))).collect()
    }
}
