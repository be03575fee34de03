//! Picks the lines of `/proc/kallsyms` that can name some addresses. All of it would take blazesym
//! megabytes, and the kernel is slow to print it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};

use serde::{Deserialize, Serialize};

use crate::arch::NO_MODULES_BELOW;
use crate::binary::MappedFile;
use crate::kernel::sys;
use crate::model::{Handle, Unnamed};

/// No function in the kernel is as long.
pub const LONGEST_FUNCTION: usize = 128 << 10;

fn address(line: &[u8]) -> u64 {
    line.get(..16)
        .and_then(|digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok())
        .unwrap_or(0)
}

/// Calls `each` for the lines that have an address, until it says no.
fn read(mut each: impl FnMut(u64, &[u8]) -> bool) -> io::Result<()> {
    let (mut all, mut line) = (BufReader::new(File::open("/proc/kallsyms")?), Vec::new());
    while all.read_until(b'\n', &mut line)? > 0 {
        if Some(address(&line)).filter(|&start| start != 0).is_some_and(|start| !each(start, &line))
        {
            break;
        }
        line.clear();
    }
    Ok(())
}

/// Variables of each CPU may come first, and are at 0 for any reader.
pub fn shows_addresses() -> io::Result<bool> {
    for line in BufReader::new(File::open("/proc/kallsyms")?).split(b'\n') {
        let line = line?;
        if line.get(17).is_some_and(|kind| kind.eq_ignore_ascii_case(&b't')) {
            return Ok(address(&line) != 0);
        }
    }
    Ok(false)
}

/// For a single look. Reading stops at the last address, if that is in the kernel's image.
pub fn lines_near(addresses: &[u64]) -> io::Result<Vec<u8>> {
    let sorted: BTreeSet<u64> = addresses.iter().copied().collect();
    let last = sorted
        .last()
        .copied()
        .filter(|last| (..NO_MODULES_BELOW).contains(last))
        .unwrap_or(u64::MAX);
    let mut near = Vec::new();
    read(|start, line| {
        if near.is_empty()
            || sorted.range(start..start.saturating_add(LONGEST_FUNCTION as u64)).next().is_some()
        {
            near.extend_from_slice(line);
        }
        start <= last
    })?;
    Ok(near)
}

/// For looking again and again: the lines of code symbols, sorted. It holds while the modules do.
#[derive(Clone, Serialize, Deserialize)]
pub struct KallsymsCopy {
    text: Handle,
}

impl KallsymsCopy {
    pub fn take() -> io::Result<Self> {
        let (mut image, mut others) = (Vec::new(), Vec::new());
        read(|_, line| {
            match (line.get(17), line.ends_with(b"]\n")) {
                (Some(b't' | b'T' | b'w' | b'W'), false) => image.extend_from_slice(line),
                (Some(b't' | b'T' | b'w' | b'W'), true) => others.push(line.to_vec()),
                _ => {}
            }
            true
        })?;
        others.sort_unstable();
        let first = address(&image);
        let (below, above) = others.split_at(others.partition_point(|line| address(line) < first));
        let image = [below.concat(), image, above.concat()].concat();
        Ok(Self { text: sys::private_copy(image.as_slice())? })
    }

    /// The last few lines at or below each address: one function can have several names.
    pub fn lines_near(&self, addresses: &[u64]) -> Result<Vec<u8>, Unnamed> {
        let text = MappedFile::open(&self.text.path())?;
        let line_start = |at: usize| {
            text[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1)
        };
        let near = |&wanted: &u64| {
            let (mut low, mut high) = (0, text.len());
            while low < high {
                let middle = low.midpoint(high);
                if address(&text[line_start(middle)..]) <= wanted {
                    low = middle + 1
                } else {
                    high = middle
                }
            }
            &text[line_start(low.saturating_sub(512))..low]
        };
        Ok(addresses.iter().flat_map(near).copied().collect())
    }
}
