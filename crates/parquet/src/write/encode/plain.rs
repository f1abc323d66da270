//! Types that always get the plain encoding.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use parquet::basic::Encoding;

use super::{Bounds, Encoded, Values, bits, present};

pub struct Booleans;

impl Values for Booleans {
    fn encode(&mut self, page: &dyn Array, out: &mut Vec<u8>) -> Encoded {
        let values = present(page).as_boolean().values().clone();
        bits::append_bits(&values, out);
        let trues = values.count_set_bits();
        let bounds = Bounds {
            min: vec![u8::from(trues == values.len())],
            max: vec![u8::from(trues > 0)],
            is_exact: true,
        };
        Encoded {
            encoding: Encoding::PLAIN,
            bounds: (!values.is_empty()).then_some(bounds),
            nans: None,
            text_bytes: None,
        }
    }
}

/// Decimals of over 18 digits, as big-endian integers of this many bytes.
pub struct WideDecimals(pub usize);

impl Values for WideDecimals {
    fn encode(&mut self, page: &dyn Array, out: &mut Vec<u8>) -> Encoded {
        let values = present(page).as_primitive::<Decimal128Type>().values().clone();
        let append = |value: &i128, out: &mut Vec<u8>| {
            let end = out.len() + self.0;
            out.extend_from_slice(&(value << (128 - 8 * self.0)).to_be_bytes());
            out.truncate(end);
        };
        values.iter().for_each(|value| append(value, out));
        let bounds = values.iter().min().zip(values.iter().max()).map(|(least, most)| {
            let mut bounds = Bounds { min: Vec::new(), max: Vec::new(), is_exact: true };
            append(least, &mut bounds.min);
            append(most, &mut bounds.max);
            bounds
        });
        Encoded { encoding: Encoding::PLAIN, bounds, nans: None, text_bytes: None }
    }
}
