//! The firmware's ACPI tables, as bytes.
use crate::{memory::map_firmware, start_info};

/// Each table starts with its signature, its length and 28 more bytes.
const HEADER: usize = 36;

/// The little-endian number at an offset.
fn number(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    let bytes = bytes.get(offset..offset + size)?;
    Some(bytes.iter().rfold(0, |value, &byte| value << 8 | usize::from(byte)))
}

/// The 64-bit address that newer tables have, or else the 32-bit one.
fn address(bytes: &[u8], wide: usize, narrow: usize) -> Option<usize> {
    number(bytes, wide, 8).filter(|&address| address != 0).or(number(bytes, narrow, 4))
}

fn table_at(address: usize) -> Option<&'static [u8]> {
    // SAFETY: the address came from the firmware, which does not change its tables.
    unsafe { map_firmware(address, number(map_firmware(address, HEADER)?, 4, 4)?) }
}

/// The first table that has this signature, header included. `None` if the machine has none.
pub fn table(signature: &[u8; 4]) -> Option<&'static [u8]> {
    if signature == b"DSDT" {
        return table_at(address(table(b"FACP")?, 140, 40)?);
    }
    // SAFETY: as in `table_at`. Revision 0 of the root pointer has 20 bytes, later ones 36.
    let root = unsafe {
        let start = start_info::get().acpi_root;
        let revision = map_firmware(start, 20)?[15];
        map_firmware(start, if revision == 0 { 20 } else { 36 })?
    };
    let index = table_at(address(root, 24, 16)?)?;
    let width = if index.starts_with(b"XSDT") { 8 } else { 4 };
    (HEADER..index.len())
        .step_by(width)
        .filter_map(|offset| table_at(number(index, offset, width)?))
        .find(|table| table.starts_with(signature))
}

/// The address and first line of each I/O APIC.
pub(crate) fn io_apics() -> impl Iterator<Item = (usize, usize)> {
    // Entries follow two words of the table's own, and start with their type and length.
    let mut rest = table(b"APIC").and_then(|table| table.get(HEADER + 8..)).unwrap_or_default();
    let entries = core::iter::from_fn(move || {
        let length = number(rest, 1, 1)?.max(2);
        rest.split_off(..length)
    });
    entries
        .filter(|entry| entry[0] == 1)
        .filter_map(|entry| Some((number(entry, 4, 4)?, number(entry, 8, 4)?)))
}
