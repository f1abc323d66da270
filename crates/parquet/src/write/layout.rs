//! The columns of a file to be written, coverings included.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use marquet_flow::{Error, Result};
use marquet_table::json::OWN_BOX;
use marquet_table::{Geometry, geometry_columns, map_types, primary_geometry, with_fields, with_wide_keys};
use parquet::arrow::ArrowSchemaConverter;
use parquet::schema::types::SchemaDescPtr;

use crate::geo_key::CORNERS;
use crate::{GeoParquetVersion, from_parquet};

/// A struct is encoded in parts of about so many leaves, since each open leaf has a compressor and a dictionary.
const LEAVES_PER_PART: usize = 16;

pub struct Layout {
    /// What morsels are conformed to.
    pub input: SchemaRef,
    pub columns: Vec<Column>,
    /// What is encoded as one task: a column, or some children of a wide struct.
    pub parts: Vec<Column>,
    /// Each with the covering that is written for it, if any.
    pub geometries: Vec<(String, Geometry)>,
}

#[derive(Clone)]
pub struct Column {
    pub field: FieldRef,
    /// A Parquet schema of this column alone.
    pub schema: SchemaDescPtr,
    pub role: Role,
}

#[derive(Clone)]
pub enum Role {
    Values { index: usize, is_geometry: bool },
    Children { index: usize, children: Range<usize> },
    Covering { geometry: String },
}

impl Layout {
    pub fn new(schema: &Schema, version: Option<GeoParquetVersion>) -> Result<Self> {
        let mut geometries = geometry_columns(schema)?;
        let is_stale = |field: &FieldRef| {
            geometries.iter().any(|(_, geometry)| geometry.details.covering.as_ref() == Some(field.name()))
        };
        let fields: Fields = schema.fields().iter().filter(|field| !is_stale(field)).map(storable).collect();
        let input = Arc::new(with_fields(schema, fields));
        let mut columns = Vec::new();
        for (index, field) in input.fields().iter().enumerate() {
            let is_geometry = geometries.iter().any(|(name, _)| name == field.name());
            columns.push(Column::new(field.clone(), Role::Values { index, is_geometry })?);
        }
        let primary = primary_geometry(schema)?.map(|(name, _)| name);
        for (name, geometry) in &mut geometries {
            let details = &mut geometry.details;
            details.primary = Some(&*name) == primary.as_ref();
            // Boxes of vertices do not hold curved edges, and 1.0 has no coverings.
            let is_wanted = (details.primary || details.covering.is_some())
                && geometry.edges.is_none()
                && version != Some(GeoParquetVersion::V1_0);
            details.has_own_covering &=
                is_wanted && details.covering.is_none() && input.index_of(OWN_BOX).is_ok();
            let is_wanted = is_wanted && !details.has_own_covering;
            let usual = details.covering.take().into_iter().chain(["bbox".into(), format!("{name}_bbox")]);
            let mut names = usual.chain((2..).map(|number| format!("{name}_bbox_{number}")));
            let is_free =
                |name: &String| columns.iter().all(|column| !column.field.name().eq_ignore_ascii_case(name));
            details.covering = names.find(is_free).filter(|_| is_wanted);
            if let Some(covering) = &details.covering {
                let corners = CORNERS.map(|corner| Field::new(corner, DataType::Float32, false));
                let field =
                    Field::new_struct(covering, corners.to_vec(), input.field_with_name(name)?.is_nullable());
                columns.push(Column::new(field.into(), Role::Covering { geometry: name.clone() })?);
            }
        }
        let parts = columns.iter().map(Column::parts).collect::<Result<Vec<_>>>()?.concat();
        Ok(Self { input, columns, parts, geometries })
    }

    pub fn leaves(&self) -> usize {
        self.columns.iter().map(|column| column.schema.num_columns()).sum()
    }
}

impl Column {
    fn new(field: FieldRef, role: Role) -> Result<Self> {
        let schema = ArrowSchemaConverter::new().convert(&Schema::new(vec![field.clone()]));
        let unfit = |error| {
            Error::schema(format!("Parquet cannot hold its type ({})", from_parquet(error).cause()))
                .in_column(field.name())
        };
        Ok(Self { schema: Arc::new(schema.map_err(unfit)?), field, role })
    }

    fn parts(&self) -> Result<Vec<Self>> {
        let (Role::Values { index, .. }, DataType::Struct(fields)) = (&self.role, self.field.data_type())
        else {
            return Ok(vec![self.clone()]);
        };
        let step = (LEAVES_PER_PART * fields.len()).div_ceil(self.schema.num_columns().max(1)).max(1);
        let part = |start: usize| {
            let children = start..fields.len().min(start + step);
            let data_type = DataType::Struct(fields[children.clone()].into());
            Self::new(
                Field::clone(&self.field).with_data_type(data_type).into(),
                Role::Children { index: *index, children },
            )
        };
        (0..fields.len()).step_by(step).map(part).collect()
    }
}

/// Parquet has no seconds and no 64-bit dates. Left as they are, other readers would see bare integers.
/// A row group may hold more categories than narrow keys can number, and categories that are structs cannot be read back.
fn storable(field: &FieldRef) -> FieldRef {
    map_types(field, &|data_type| match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            Some(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
        }
        DataType::Time32(TimeUnit::Second) => Some(DataType::Time32(TimeUnit::Millisecond)),
        DataType::Dictionary(_, values) if values.is_nested() => Some(DataType::clone(values)),
        DataType::Date64 => Some(DataType::Date32),
        other => with_wide_keys(other),
    })
}
