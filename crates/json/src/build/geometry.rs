//! GeoJSON geometry straight to WKB.

use jiter::Peek;
use marquet_geo::Kind;
use marquet_table::number::Number;

use super::{Flaw, Reader};

const MOST_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Axes {
    Two,
    Three,
    /// Positions differ, and only x and y are kept.
    Mixed,
}

enum Stop {
    Flaw(Flaw),
    /// A position does not have the axes that were assumed.
    Axes,
}

impl<T: Into<Flaw>> From<T> for Stop {
    fn from(flaw: T) -> Self {
        Self::Flaw(flaw.into())
    }
}

/// Appends the geometry that starts here to `out`. Returns whether WKB holds all that it says.
pub fn read_geometry(reader: &mut Reader, out: &mut Vec<u8>) -> Result<bool, Flaw> {
    let (start, length) = (reader.at(), out.len());
    for axes in [Axes::Two, Axes::Three, Axes::Mixed] {
        let mut writer = Writer { reader, out, axes, is_exact: axes != Axes::Mixed };
        let outcome = writer.geometry(0).map(|()| writer.is_exact);
        match outcome.inspect_err(|_| out.truncate(length)) {
            Ok(is_exact) => return Ok(is_exact),
            Err(Stop::Flaw(flaw)) => return Err(flaw),
            Err(Stop::Axes) => reader.seek(start),
        }
    }
    unreachable!("any position fits mixed axes")
}

struct Writer<'r, 'a> {
    reader: &'r mut Reader<'a>,
    out: &'r mut Vec<u8>,
    axes: Axes,
    is_exact: bool,
}

impl Writer<'_, '_> {
    fn geometry(&mut self, depth: usize) -> Result<(), Stop> {
        let (mut shape, mut content, mut is_written) = (None, None, false);
        let known = |key: &str| ["type", "coordinates", "geometries"].into_iter().find(|known| *known == key);
        let mut key = self.reader.next_object()?.map(known);
        while let Some(member) = key {
            match (member, shape) {
                (Some("type"), None) => shape = Some(shape_named(self.reader.next_str()?)?),
                (Some(name), Some(shape))
                    if name == content_key(shape) && content.is_none() && !is_written =>
                {
                    self.content(shape, depth)?;
                    is_written = true;
                }
                (Some(name), None) if content.is_none() => {
                    content = Some((name, self.reader.at()));
                    self.reader.next_skip()?;
                }
                _ => {
                    self.is_exact = false;
                    self.reader.next_skip()?;
                }
            }
            key = self.reader.next_key()?.map(known);
        }
        match (shape, content) {
            _ if is_written => Ok(()),
            (Some(shape), Some((name, start))) if name == content_key(shape) => {
                let end = self.reader.at();
                self.reader.seek(start);
                self.content(shape, depth).map(|()| self.reader.seek(end))
            }
            _ => Err(Flaw::new("the geometry lacks its type or its coordinates").into()),
        }
    }

    fn content(&mut self, shape: u32, depth: usize) -> Result<(), Stop> {
        self.out.push(1);
        self.out.extend_from_slice(&(shape + if self.axes == Axes::Three { 1000 } else { 0 }).to_le_bytes());
        match shape {
            1 => self.position(true),
            2 => self.list(|writer| writer.position(false)),
            3 => self.list(|writer| writer.list(|writer| writer.position(false))),
            7 if depth == MOST_DEPTH => {
                Err(Flaw::new(format!("geometries nest more than {MOST_DEPTH} deep")).into())
            }
            7 => self.list(|writer| writer.geometry(depth + 1)),
            _ => self.list(|writer| writer.content(shape - 3, depth)),
        }
    }

    #[inline]
    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), Stop>) -> Result<(), Stop> {
        let (start, mut count, mut next) = (self.out.len(), 0u32, self.reader.next_array()?);
        self.out.extend_from_slice(&[0; 4]);
        while next.is_some() {
            item(self)?;
            (count, next) = (count + 1, self.reader.array_step()?);
        }
        self.out[start..start + 4].copy_from_slice(&count.to_le_bytes());
        Ok(())
    }

    #[inline]
    fn position(&mut self, may_be_empty: bool) -> Result<(), Stop> {
        let (kept, mut count, mut next) =
            (if self.axes == Axes::Three { 3 } else { 2 }, 0, self.reader.next_array()?);
        while let Some(peek) = next {
            let number = self.finite(peek)?;
            if count < kept {
                self.out.extend_from_slice(&number.to_le_bytes());
            }
            (count, next) = (count + 1, self.reader.array_step()?);
        }
        match (count, self.axes) {
            _ if count == kept => {}
            (0, _) if may_be_empty => {
                self.out.extend(std::iter::repeat_n(f64::NAN.to_le_bytes(), kept).flatten())
            }
            (0 | 1, _) => return Err(Flaw::new("a position has fewer than two numbers").into()),
            (_, Axes::Two) | (2, Axes::Three) => return Err(Stop::Axes),
            _ => self.is_exact = false,
        }
        Ok(())
    }

    #[inline]
    fn finite(&mut self, peek: Peek) -> Result<f64, Flaw> {
        match self.reader.plain_number() {
            Some(Number::Float(float)) => Ok(float),
            Some(Number::Integer(integer)) => Ok(integer as f64),
            None => Some(self.reader.known_float(peek)?)
                .filter(|number| number.is_finite())
                .ok_or_else(|| Flaw::new("a coordinate is not a finite number")),
        }
    }
}

fn content_key(shape: u32) -> &'static str {
    if shape == 7 { "geometries" } else { "coordinates" }
}

pub fn shape_named(name: &str) -> Result<u32, Flaw> {
    let shape = (1..=7).find(|shape| Kind::from_code(*shape).is_some_and(|kind| kind.name() == name));
    shape.ok_or_else(|| {
        Flaw::new(format!("{} is not a type of GeoJSON geometry", marquet_table::excerpt(name)))
    })
}
