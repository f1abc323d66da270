use crate::{Kind, WkbError, walk};

/// Appends the WKT of ISO `wkb` to `out`, with the fewest digits that read back as the same numbers.
pub fn wkb_to_wkt(wkb: &[u8], out: &mut String) -> Result<(), WkbError> {
    if walk(wkb, |_, _| {})?.extended {
        return Err(WkbError::Extended);
    }
    Writer { rest: wkb, out, big_endian: false }.geometry(true);
    Ok(())
}

/// `rest` has been walked, so it holds whatever its counts say.
struct Writer<'a> {
    rest: &'a [u8],
    out: &'a mut String,
    big_endian: bool,
}

impl Writer<'_> {
    fn geometry(&mut self, is_named: bool) {
        self.big_endian = self.take::<1>() == [0];
        let kind = Kind::from_code(u32::from_le_bytes(self.take())).expect("the code was checked");
        if is_named {
            self.out.extend(kind.name().chars().map(|letter| letter.to_ascii_uppercase()));
            self.out.extend([kind.suffix(), " "]);
        }
        match kind.shape() {
            1 if self.is_empty_point(kind) => self.out.push_str("EMPTY"),
            1 => self.items(1, |writer| writer.coordinate(kind)),
            2 => self.list(|writer| writer.coordinate(kind)),
            3 => self.list(|writer| writer.list(|writer| writer.coordinate(kind))),
            shape => self.list(|writer| writer.geometry(shape == 7)),
        }
    }

    /// Takes the point's numbers if all are NaN.
    fn is_empty_point(&mut self, kind: Kind) -> bool {
        let before = self.rest;
        let is_empty = (0..kind.dimensions()).all(|_| f64::from_le_bytes(self.take()).is_nan());
        self.rest = if is_empty { self.rest } else { before };
        is_empty
    }

    fn list(&mut self, item: impl FnMut(&mut Self)) {
        match u32::from_le_bytes(self.take()) {
            0 => self.out.push_str("EMPTY"),
            count => self.items(count, item),
        }
    }

    fn items(&mut self, count: u32, mut item: impl FnMut(&mut Self)) {
        for index in 0..count {
            self.out.push_str(if index == 0 { "(" } else { ", " });
            item(self);
        }
        self.out.push(')');
    }

    fn coordinate(&mut self, kind: Kind) {
        let mut digits = ryu::Buffer::new();
        for axis in 0..kind.dimensions() {
            let number = digits.format(f64::from_le_bytes(self.take()));
            self.out.extend([if axis == 0 { "" } else { " " }, number.strip_suffix(".0").unwrap_or(number)]);
        }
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
