use crate::cursor::Cursor;
use crate::{Kind, walk};

/// Appends `wkb` to `out` as a GeoJSON geometry, with the fewest digits that read back as the same numbers.
pub fn wkb_to_geojson(wkb: &[u8], out: &mut String) -> Result<(), String> {
    if walk(wkb, |_, _| {}).map_err(|error| error.to_string())?.extended {
        let mut iso = Vec::new();
        crate::to_iso(wkb, &mut iso).map_err(|error| error.to_string())?;
        return wkb_to_geojson(&iso, out);
    }
    Writer { wkb: Cursor::new(wkb), out }.geometry().map_err(String::from)
}

struct Writer<'a> {
    wkb: Cursor<'a>,
    out: &'a mut String,
}

type Written = Result<(), &'static str>;

impl Writer<'_> {
    fn geometry(&mut self) -> Written {
        let kind = self.wkb.header();
        if kind.has_m() {
            return Err("GeoJSON cannot hold M values");
        }
        let member = if kind.shape() == 7 { "\",\"geometries\":" } else { "\",\"coordinates\":" };
        self.out.extend(["{\"type\":\"", kind.name(), member]);
        self.content(kind)?;
        self.out.push('}');
        Ok(())
    }

    fn content(&mut self, kind: Kind) -> Written {
        match kind.shape() {
            1 if self.wkb.takes_empty_point(kind) => self.items(0, |_| Ok(())),
            1 => self.position(kind),
            2 => self.list(|writer| writer.position(kind)),
            3 => self.list(|writer| writer.list(|writer| writer.position(kind))),
            7 => self.list(Self::geometry),
            _ => self.list(|writer| {
                let member = writer.wkb.header();
                writer.content(member)
            }),
        }
    }

    fn list(&mut self, item: impl FnMut(&mut Self) -> Written) -> Written {
        let count = self.wkb.count();
        self.items(count, item)
    }

    #[inline]
    fn items(&mut self, count: u32, mut item: impl FnMut(&mut Self) -> Written) -> Written {
        self.out.push('[');
        for index in 0..count {
            if index > 0 {
                self.out.push(',');
            }
            item(self)?;
        }
        self.out.push(']');
        Ok(())
    }

    fn position(&mut self, kind: Kind) -> Written {
        self.items(kind.dimensions() as u32, |writer| match writer.wkb.number() {
            number if number.is_finite() => {
                writer.out.push_str(zmij::Buffer::new().format_finite(number));
                Ok(())
            }
            _ => Err("GeoJSON cannot hold a coordinate that is NaN or infinite"),
        })
    }
}
