use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// A number of bytes, written like `512MB` (powers of 1000) or `2GiB` (powers of 1024).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || Error::usage(format!("{text:?} is not a size such as 512MB or 2GiB"));
        let lower = text.trim().to_ascii_lowercase();
        let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
        let unit = unit.strip_suffix('b').unwrap_or(unit);
        let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000f64), |prefix| (prefix, 1024.0));
        let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix).ok_or_else(invalid)?;
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).ok_or_else(invalid)?;
        Ok(Self((number * base.powi(power as i32)) as u64))
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.max(1).ilog10() / 3).min(4) {
            0 => write!(f, "{} B", self.0),
            power => {
                let unit = ["kB", "MB", "GB", "TB"][power as usize - 1];
                write!(f, "{:.1} {unit}", self.0 as f64 / 1000f64.powi(power as i32))
            }
        }
    }
}

/// `1 row`, `12,000 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    let mut digits = count.to_string();
    for end in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(end, ',');
    }
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_in_both_unit_systems() {
        for (text, bytes) in [("512MB", 512_000_000), ("2 GiB", 2 << 30), ("1.5g", 1_500_000_000), ("7", 7)] {
            assert_eq!(text.parse::<ByteSize>().unwrap().0, bytes);
        }
        for text in ["", "MB", "12 parsecs", "-1MB"] {
            assert!(text.parse::<ByteSize>().is_err(), "{text}");
        }
    }
}
