//! The encoding that a Shapefile declares.

use encoding_rs::{Encoding, UTF_8};
use marquet_flow::Result;
use marquet_store::encoding_named;

/// `None` is a code page that cannot be decoded, so that only ASCII can be read.
pub fn declared(
    given: Option<&str>,
    cpg: Option<&str>,
    language_driver: u8,
) -> Result<Option<&'static Encoding>> {
    let cpg = cpg
        .map(|text| text.trim_matches(|letter: char| !letter.is_ascii_graphic()))
        .filter(|text| !text.is_empty());
    match (given, cpg) {
        (Some(_), _) => encoding_named(given).map(Some),
        (None, Some(label)) => Ok(encoding_named(Some(label)).ok().or_else(|| {
            numbered(
                label
                    .trim_start_matches(|letter: char| !letter.is_ascii_digit())
                    .replace('-', "")
                    .parse()
                    .ok()?,
            )
        })),
        (None, None) => Ok(numbered(match language_driver {
            0 => return Ok(Some(UTF_8)),
            0x03 | 0x57..=0x59 => 1252,
            0x13 | 0x7b => 932,
            0x4d | 0x7a => 936,
            0x4e | 0x79 => 949,
            0x4f | 0x78 => 950,
            0x26 | 0x65 => 866,
            0x50 | 0x7c => 874,
            0x7d => 1255,
            0x7e => 1256,
            0xc8 => 1250,
            0xc9 => 1251,
            0xca => 1254,
            0xcb => 1253,
            0xcc => 1257,
            _ => return Ok(None),
        })),
    }
}

fn numbered(page: u32) -> Option<&'static Encoding> {
    let label = match page {
        65001 => "utf-8".into(),
        932 => "shift_jis".into(),
        936 => "gbk".into(),
        949 => "euc-kr".into(),
        950 => "big5".into(),
        866 => "ibm866".into(),
        88591..=88599 => format!("iso-8859-{}", page - 88590),
        885_910..=885_916 => format!("iso-8859-{}", page - 885_900),
        _ => format!("windows-{page}"),
    };
    Encoding::for_label(label.as_bytes())
}
