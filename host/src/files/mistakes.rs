//! Files of the wrong kind altogether, which deserve one message rather than a dead letter a line.

use anyhow::{Result, bail};
use serde::de::IgnoredAny;

use crate::job::Format;

/// Looks at the first bytes of a file.
pub fn check(start: &[u8], format: Format) -> Result<()> {
    match start {
        _ if format == Format::Raw => Ok(()),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, _, 0, ..] | [0, _, 0, _, ..] => {
            bail!("it is UTF-16 text; save it as UTF-8")
        }
        [0x1f, 0x8b, ..] => bail!("it is compressed; unpack it, or pipe it through `zcat` to `file = \"-\"`"),
        [b'P', b'K', 3, 4, ..] => bail!("it is a spreadsheet or a ZIP archive; save its data as CSV"),
        [b'P', b'A', b'R', b'1', 0x15, ..] | [b'O', b'b', b'j', 1, ..] => {
            bail!("it is a Parquet or Avro file; convert it to JSON Lines or CSV")
        }
        _ if !start.trim_ascii().contains(&b'\n') && start.trim_ascii().contains(&b'\r') => {
            bail!("its lines end in a bare carriage return; save it with LF or CRLF line endings")
        }
        _ if matches!(format, Format::Csv { .. }) => Ok(()),
        _ => check_json_lines(start),
    }
}

/// One bad line at the top is a dead letter like any other, so a good line after it clears the file.
fn check_json_lines(start: &[u8]) -> Result<()> {
    let mut lines = start.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let (first, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    let goes_on_well = second.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(second).is_ok();
    let opens_objects = first.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"));
    if first == b"[" || (opens_objects && !goes_on_well) {
        bail!("it is one JSON array, and not one object a line; convert it with `jq -c '.[]'`");
    }
    if first.starts_with(b"{")
        && (second.starts_with(b"\"") || first == b"{")
        && !first.ends_with(b"}")
        && !goes_on_well
    {
        bail!("its JSON is spread over several lines, and not one object a line; convert it with `jq -c .`");
    }
    Ok(())
}
