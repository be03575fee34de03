//! A process's memory. Reading it can wait on a filesystem, so only workers do.

use std::cell::RefCell;
use std::fs::File;

use bytemuck::Pod;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::{Handle, Pid, Unnamed, limits, text};

pub trait ReadMemory {
    /// Fills all of `into`.
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()>;

    fn get<T: Pod>(&self, address: u64) -> Option<T>
    where
        Self: Sized,
    {
        let mut value = T::zeroed();
        self.read(address, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
    }

    fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// A C string, cut to the length that any identifier has.
    fn identifier(&self, address: u64) -> Option<String>
    where
        Self: Sized,
    {
        const LONGEST: u64 = 128;
        let mut bytes = Vec::new();
        for at in address..address.checked_add(LONGEST)? {
            match self.get(at)? {
                0 => break,
                byte => bytes.push(byte),
            }
        }
        Some(text::from_bytes(&bytes))
    }
}

impl<M: ReadMemory + ?Sized> ReadMemory for &M {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        M::read(self, address, into)
    }
}

/// It stays the memory of the program that it was opened on, whatever the process or its PID become.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessMemory(Handle);

impl ProcessMemory {
    /// Once the leader has exited, only the other threads have memory.
    pub fn open(pid: Pid, tid: Pid) -> Result<Self, Unnamed> {
        let open = |task| File::open(format!("/proc/{task}/mem"));
        Ok(Self(Handle::new(open(tid).or_else(|_| open(pid))?)))
    }
}

impl ReadMemory for ProcessMemory {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        (rustix::io::pread(&self.0, &mut *into, address) == Ok(into.len())).then_some(())
    }
}

/// Reads each stretch once, since a system call costs more than a kilobyte does, and no more than
/// [`limits::RUNTIME_READ_BYTES`] in all.
pub struct CachedMemory<'a, M> {
    memory: &'a M,
    stretches: RefCell<HashMap<u64, Option<Vec<u8>>>>,
}

const STRETCH: u64 = 1024;

impl<'a, M> CachedMemory<'a, M> {
    pub fn new(memory: &'a M) -> Self {
        Self { memory, stretches: RefCell::default() }
    }

    pub fn is_spent(&self) -> bool {
        self.stretches.borrow().len() >= limits::RUNTIME_READ_BYTES / STRETCH as usize
    }
}

impl<M: ReadMemory> ReadMemory for CachedMemory<'_, M> {
    fn read(&self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        while !into.is_empty() {
            let (start, is_spent) = (address - address % STRETCH, self.is_spent());
            let mut stretches = self.stretches.borrow_mut();
            if is_spent && !stretches.contains_key(&start) {
                return None;
            }
            let read = || self.memory.bytes(start, STRETCH as usize);
            let stretch = stretches.entry(start).or_insert_with(read).as_ref()?;
            let rest = &stretch[(address - start) as usize..];
            let filled = into.split_off_mut(..rest.len().min(into.len()))?;
            filled.copy_from_slice(&rest[..filled.len()]);
            address = start.checked_add(STRETCH)?;
        }
        Some(())
    }
}

/// Bytes that stand for all of memory, over and over, so that any pointer leads somewhere.
#[cfg(any(test, feature = "fuzzing"))]
impl ReadMemory for [u8] {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let start = address.checked_rem(self.len() as u64)? as usize;
        let bytes = self[start..].iter().chain(self.iter().cycle());
        into.iter_mut().zip(bytes).for_each(|(place, byte)| *place = *byte);
        Some(())
    }
}
