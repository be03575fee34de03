//! Reads `/proc/PID/maps`, whose paths are bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use crate::model::{Address, FileOffset, Inode, Region};

/// The mappings of a task (`self`, or a number), each with whether it is executable.
pub fn read(task: impl std::fmt::Display) -> io::Result<impl Iterator<Item = (Region, bool)>> {
    let lines =
        BufReader::with_capacity(32 << 10, File::open(format!("/proc/{task}/maps"))?).split(b'\n');
    Ok(lines.map_while(Result::ok).filter_map(|line| parse(&line)))
}

fn parse(line: &[u8]) -> Option<(Region, bool)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let executable = text()?.contains('x');
    let offset = FileOffset(hex(text()?)?);
    let (major, minor) = text()?.split_once(':')?;
    let number = text()?.parse().ok()?;
    let inode = Inode {
        major: hex(major)?.try_into().ok()?,
        minor: hex(minor)?.try_into().ok()?,
        number,
        generation: 0,
    };
    let path = unescaped(fields.next().unwrap_or_default().trim_ascii_start()).into();
    Some((
        Region { range: Address(hex(start)?)..Address(hex(end)?), offset, inode, path },
        executable,
    ))
}

/// The kernel escapes a newline and nothing else. A path that really has `\012` in it is misread,
/// and its file is then found through `map_files`.
fn unescaped(mut path: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(path.len());
    while let Some((&first, rest)) = path.split_first() {
        let (byte, rest) = path.strip_prefix(b"\\012").map_or((first, rest), |rest| (b'\n', rest));
        bytes.push(byte);
        path = rest;
    }
    bytes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Any path comes back as it was, whatever bytes it has.
        #[test]
        fn paths_survive(name in prop::collection::vec(prop_oneof![Just(b'\n'), Just(b' '), 1u8..=255], 0..40), start: u32) {
            let path = [b"/", name.as_slice()].concat();
            let escaped = path.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\\012"[..]);
            let line = [format!("{start:x}-100000000 r-xp 00002000 fe:01 77     ").as_bytes(), &escaped].concat();
            let inode = Inode { major: 0xfe, minor: 1, number: 77, generation: 0 };
            let range = Address(start.into())..Address(1 << 32);
            prop_assert_eq!(parse(&line), Some((Region { range, offset: FileOffset(0x2000), inode, path: path.into() }, true)));
        }
    }
}
