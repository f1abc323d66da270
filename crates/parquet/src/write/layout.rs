//! The columns of a file to be written, coverings included.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use marquet_flow::{Error, Result};
use marquet_table::{Geometry, geometry_columns, map_types, primary_geometry};
use parquet::arrow::ArrowSchemaConverter;
use parquet::schema::types::SchemaDescPtr;

use crate::geo_key::CORNERS;
use crate::{GeoParquetVersion, from_parquet};

pub struct Layout {
    /// What morsels are conformed to.
    pub input: SchemaRef,
    pub columns: Vec<Column>,
    /// Each with the covering that is written for it, if any.
    pub geometries: Vec<(String, Geometry)>,
}

pub struct Column {
    pub field: FieldRef,
    /// A Parquet schema of this column alone.
    pub schema: SchemaDescPtr,
    pub role: Role,
}

pub enum Role {
    Values { index: usize, is_geometry: bool },
    Covering { geometry: String },
}

impl Layout {
    pub fn new(schema: &Schema, version: Option<GeoParquetVersion>) -> Result<Self> {
        let mut geometries = geometry_columns(schema)?;
        let is_stale = |field: &FieldRef| {
            geometries.iter().any(|(_, geometry)| geometry.details.covering.as_ref() == Some(field.name()))
        };
        let fields: Fields = schema.fields().iter().filter(|field| !is_stale(field)).map(storable).collect();
        let input = Arc::new(Schema::new(fields).with_metadata(schema.metadata().clone()));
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
        Ok(Self { input, columns, geometries })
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
}

/// Parquet has no seconds and no 64-bit dates. Left as they are, other readers would see bare integers.
/// A row group may hold more categories than narrow keys can number.
fn storable(field: &FieldRef) -> FieldRef {
    map_types(field, &|data_type| match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            Some(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
        }
        DataType::Time32(TimeUnit::Second) => Some(DataType::Time32(TimeUnit::Millisecond)),
        DataType::Dictionary(keys, values) if keys.primitive_width() < Some(4) => {
            Some(DataType::Dictionary(DataType::Int32.into(), values.clone()))
        }
        DataType::Date64 => Some(DataType::Date32),
        _ => None,
    })
}
