use crate::cursor::Cursor;
use crate::{Kind, WkbError, walk};

/// Appends the WKT of ISO `wkb` to `out`, with the fewest digits that read back as the same numbers.
pub fn wkb_to_wkt(wkb: &[u8], out: &mut String) -> Result<(), WkbError> {
    if walk(wkb, |_, _| {})?.extended {
        return Err(WkbError::Extended);
    }
    Writer { wkb: Cursor::new(wkb), out }.geometry(true);
    Ok(())
}

struct Writer<'a> {
    wkb: Cursor<'a>,
    out: &'a mut String,
}

impl Writer<'_> {
    fn geometry(&mut self, is_named: bool) {
        let kind = self.wkb.header();
        if is_named {
            self.out.extend(kind.name().chars().map(|letter| letter.to_ascii_uppercase()));
            self.out.extend([kind.suffix(), " "]);
        }
        match kind.shape() {
            1 if self.wkb.takes_empty_point(kind) => self.out.push_str("EMPTY"),
            1 => self.items(1, |writer| writer.coordinate(kind)),
            2 => self.list(|writer| writer.coordinate(kind)),
            3 => self.list(|writer| writer.list(|writer| writer.coordinate(kind))),
            shape => self.list(|writer| writer.geometry(shape == 7)),
        }
    }

    fn list(&mut self, item: impl FnMut(&mut Self)) {
        match self.wkb.count() {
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
        let mut digits = zmij::Buffer::new();
        for axis in 0..kind.dimensions() {
            let number = digits.format(self.wkb.number());
            if axis > 0 {
                self.out.push(' ');
            }
            self.out.push_str(number.strip_suffix(".0").unwrap_or(number));
        }
    }
}
