//! One feature's properties and geometry.

use ::flatgeobuf::{ColumnType, Geometry, GeometryType, Header, size_prefixed_root_as_feature};
use arrow_schema::DataType;
use marquet_flow::{Error, Position, Result};
use marquet_geo::WkbError;

use crate::column::{Cell, timestamp};
use crate::table::Table;
use crate::wkb::{COLLECTION, Coordinates, MULTI, POLYGON};

pub fn data_type(stored: ColumnType) -> Option<DataType> {
    use DataType::*;
    // In the order of the format's own numbers.
    let types = [
        Int8,
        UInt8,
        Boolean,
        Int16,
        UInt16,
        Int32,
        UInt32,
        Int64,
        UInt64,
        Float32,
        Float64,
        Utf8,
        Utf8,
        timestamp(false),
        Binary,
    ];
    types.into_iter().nth(stored.0.into())
}

pub struct Decoder {
    columns: Vec<ColumnType>,
    shape: GeometryType,
    has_z: bool,
    has_m: bool,
}

impl Decoder {
    pub fn new(header: &Header) -> Self {
        let columns = header.columns().into_iter().flatten().map(|column| column.type_()).collect();
        Self { columns, shape: header.geometry_type(), has_z: header.has_z(), has_m: header.has_m() }
    }

    /// `bytes` start with their length.
    pub fn decode(&self, bytes: &[u8], number: u64, table: &mut Table) -> Result<()> {
        let damaged = || Error::data("the feature is damaged").at(Position::Row(number));
        let feature = size_prefixed_root_as_feature(bytes).map_err(|_| damaged())?;
        if feature.columns().is_some_and(|own| !own.is_empty()) {
            return Err(
                Error::data("features with columns of their own cannot be read").at(Position::Row(number))
            );
        }
        let mut rest = feature.properties().map_or(&[][..], |properties| properties.bytes());
        while let Some(column) = take(&mut rest).map(|column| usize::from(u16::from_le_bytes(column))) {
            match self.columns.get(column).and_then(|stored| cell(*stored, &mut rest)).ok_or_else(damaged)? {
                Cell::Bytes(_) if self.columns[column] != ColumnType::Binary => {
                    table.fail(column, Error::data("the text is not valid UTF-8"))
                }
                cell => table.set(column, cell),
            }
        }
        if let Some(geometry) = feature.geometry() {
            table.set_geometry(|out| self.put(geometry, self.shape, out).map(|()| true));
        }
        table.end_row(number);
        Ok(())
    }

    fn put(&self, geometry: Geometry, declared: GeometryType, out: &mut Vec<u8>) -> Result<()> {
        let shape = if declared == GeometryType::Unknown { geometry.type_() } else { declared };
        let [xy, z, m] = [geometry.xy(), geometry.z(), geometry.m()]
            .map(|numbers| numbers.map_or(&[][..], |numbers| numbers.bytes()));
        let coordinates = Coordinates::new(xy, self.has_z.then_some(z), self.has_m.then_some(m))?;
        let (whole, mut several) = (0..coordinates.count(), Vec::new());
        let parts = match geometry.ends().filter(|ends| ends.len() > 1) {
            Some(ends) => {
                let ends = (0..ends.len()).map(|end| ends.get(end) as usize);
                coordinates.ranges([0].into_iter().chain(ends), &mut several).map(|()| &several[..])?
            }
            None => &std::slice::from_ref(&whole)[..usize::from(!xy.is_empty())],
        };
        match shape {
            GeometryType::Point => coordinates.put_point(0, out),
            GeometryType::MultiPoint => coordinates.put_multipoint(out),
            GeometryType::LineString => coordinates.put_line(0..coordinates.count(), out),
            GeometryType::MultiLineString => coordinates.put_lines(parts, out),
            GeometryType::Polygon => coordinates.put_polygon(parts, out),
            GeometryType::MultiPolygon | GeometryType::GeometryCollection => {
                let (code, member) = match shape {
                    GeometryType::MultiPolygon => (MULTI + POLYGON, GeometryType::Polygon),
                    _ => (COLLECTION, GeometryType::Unknown),
                };
                coordinates.put_start(code, geometry.parts().map_or(0, |parts| parts.len()), out);
                geometry.parts().into_iter().flatten().try_for_each(|part| self.put(part, member, out))?;
            }
            other => return Err(Error::data(WkbError::Type(other.0.into()))),
        }
        Ok(())
    }
}

#[inline]
fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

/// Text that is not UTF-8 comes as bytes.
#[inline]
fn cell<'a>(stored: ColumnType, rest: &mut &'a [u8]) -> Option<Cell<'a>> {
    Some(match stored {
        ColumnType::Byte => Cell::Integer(i8::from_le_bytes(take(rest)?).into()),
        ColumnType::UByte => Cell::Integer(u8::from_le_bytes(take(rest)?).into()),
        ColumnType::Bool => Cell::Integer((take(rest)? != [0]).into()),
        ColumnType::Short => Cell::Integer(i16::from_le_bytes(take(rest)?).into()),
        ColumnType::UShort => Cell::Integer(u16::from_le_bytes(take(rest)?).into()),
        ColumnType::Int => Cell::Integer(i32::from_le_bytes(take(rest)?).into()),
        ColumnType::UInt => Cell::Integer(u32::from_le_bytes(take(rest)?).into()),
        ColumnType::Long => Cell::Integer(i64::from_le_bytes(take(rest)?)),
        ColumnType::ULong => Cell::Unsigned(u64::from_le_bytes(take(rest)?)),
        ColumnType::Float => Cell::Float(f32::from_le_bytes(take(rest)?).into()),
        ColumnType::Double => Cell::Float(f64::from_le_bytes(take(rest)?)),
        _ => {
            let length = u32::from_le_bytes(take(rest)?) as usize;
            let bytes = rest.split_off(..length)?;
            str::from_utf8(bytes)
                .ok()
                .filter(|_| stored != ColumnType::Binary)
                .map_or(Cell::Bytes(bytes), Cell::Text)
        }
    })
}
