use crate::Kind;

/// Reads ISO WKB that has been walked, and so holds whatever its counts say.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    big_endian: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(wkb: &'a [u8]) -> Self {
        Self { rest: wkb, big_endian: false }
    }

    pub fn header(&mut self) -> Kind {
        self.big_endian = self.take::<1>() == [0];
        Kind::from_code(self.count()).expect("the code was checked")
    }

    pub fn count(&mut self) -> u32 {
        u32::from_le_bytes(self.take())
    }

    pub fn number(&mut self) -> f64 {
        f64::from_le_bytes(self.take())
    }

    /// Takes a point's numbers if all are NaN.
    pub fn takes_empty_point(&mut self, kind: Kind) -> bool {
        let mut after = *self;
        let is_empty = (0..kind.dimensions()).all(|_| after.number().is_nan());
        *self = if is_empty { after } else { *self };
        is_empty
    }

    /// In little-endian order.
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let (&(mut bytes), rest) = self.rest.split_first_chunk().expect("the length was checked");
        self.rest = rest;
        if self.big_endian {
            bytes.reverse();
        }
        bytes
    }
}
