//! The page indexes and the footer.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use arrow_schema::{Field, Fields, Schema, SortOptions};
use marquet_flow::{Error, Result};
use marquet_geo::Crs;
use marquet_table::{Geometry, PANDAS_KEY, current_pandas_key};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::basic::{LogicalType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaDataBuilder, ParquetMetaDataWriter,
    RowGroupMetaData, SortingColumn,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::writer::TrackedWrite;
use parquet::geospatial::bounding_box::BoundingBox;
use parquet::geospatial::statistics::GeospatialStatistics;
use parquet::schema::types::{SchemaDescriptor, Type};
use serde_json::Map;

use super::layout::{Layout, Role};
use crate::geo_key::{self, CURVED_EDGES, Observed};
use crate::{GeoParquetVersion, ParquetOptions, from_parquet};

const CREATED_BY: &str = concat!("marquet version ", env!("CARGO_PKG_VERSION"));

pub struct WrittenChunk {
    pub metadata: ColumnChunkMetaData,
    pub column_index: Option<ColumnIndexMetaData>,
    pub offset_index: Option<OffsetIndexMetaData>,
}

pub struct WrittenGroup {
    pub rows: usize,
    pub chunks: Vec<WrittenChunk>,
    /// For each of the layout's geometries.
    pub observed: Vec<Observed>,
}

/// Collects the bytes after the first `skip`. The crate takes file offsets from how much it has written, so
/// the footer, which must be held and corrected, is written after as many stand-in bytes as the file has.
struct After {
    skip: usize,
    kept: Vec<u8>,
}

impl Write for After {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let skipped = bytes.len().min(self.skip);
        self.skip -= skipped;
        self.kept.extend_from_slice(&bytes[skipped..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The version that can describe the data: the one asked for, or else 1.1 if that will do.
pub fn version_for(
    geometry: &Geometry,
    observed: &Observed,
    asked: Option<GeoParquetVersion>,
) -> Result<GeoParquetVersion> {
    let has_m = observed.kinds.iter().any(|kind| kind.has_m());
    let needs_2 = has_m || geometry.edges.as_ref().is_some_and(|edges| edges != "spherical");
    match asked {
        Some(asked) if needs_2 && asked < GeoParquetVersion::V2_0 => Err(Error::data(format!(
            "GeoParquet 1.x cannot describe its {}",
            if has_m { "M values" } else { "edges" }
        ))
        .with_hint("Give --geoparquet-version 2.0, or leave it out")),
        _ => Ok(asked.unwrap_or(if needs_2 { GeoParquetVersion::V2_0 } else { GeoParquetVersion::V1_1 })),
    }
}

/// Everything that follows the row groups, which end at `offset`.
pub fn encode(
    offset: usize,
    layout: &Layout,
    groups: Vec<WrittenGroup>,
    options: &ParquetOptions,
) -> Result<Vec<u8>> {
    let mut keys: BTreeMap<_, _> =
        layout.input.metadata().iter().map(|(key, value)| (key.clone(), value.clone())).collect();
    let (mut columns, mut version) = (Map::new(), GeoParquetVersion::V1_0);
    for (index, (name, geometry)) in layout.geometries.iter().enumerate() {
        let mut observed = Observed::default();
        groups.iter().for_each(|group| observed.add(&group.observed[index]));
        version = version.max(version_for(geometry, &observed, options.geoparquet_version)?);
        columns.insert(name.clone(), geo_key::write_column(geometry, &observed));
    }
    if let Some((primary, _)) = layout.geometries.iter().find(|(_, geometry)| geometry.details.primary) {
        keys.insert(geo_key::KEY.into(), geo_key::write(version, primary, columns));
    }
    let fields: Fields = layout
        .columns
        .iter()
        .map(|column| match column.role {
            Role::Values { is_geometry: true, .. } => Geometry::untag(Field::clone(&column.field)),
            _ => Field::clone(&column.field),
        })
        .collect();
    if let Some(pandas) = keys.remove(PANDAS_KEY).and_then(|pandas| current_pandas_key(&pandas, &fields)) {
        keys.insert(PANDAS_KEY.into(), pandas);
    }
    // pyarrow takes a schema's metadata from this blob alone, so it repeats the other keys.
    let arrow_schema = Schema::new(fields)
        .with_metadata(keys.clone().into_iter().collect::<std::collections::HashMap<_, _>>());
    keys.insert(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&arrow_schema));
    let keys = keys.into_iter().map(|(key, value)| KeyValue::new(key, value)).collect();
    let metadata = file_metadata(layout, groups, keys, options, version == GeoParquetVersion::V2_0)
        .map_err(from_parquet)?;
    let (mut tail, stand_in) = (After { skip: offset, kept: Vec::new() }, vec![0; offset.min(1 << 20)]);
    let mut file = TrackedWrite::new(&mut tail);
    while file.bytes_written() < offset {
        file.write_all(&stand_in[..stand_in.len().min(offset - file.bytes_written())])?;
    }
    ParquetMetaDataWriter::new_with_tracked(file, &metadata).finish().map_err(from_parquet)?;
    declare_type_order(&mut tail.kept, layout.leaves())?;
    Ok(tail.kept)
}

fn file_metadata(
    layout: &Layout,
    groups: Vec<WrittenGroup>,
    keys: Vec<KeyValue>,
    options: &ParquetOptions,
    is_native: bool,
) -> Result<parquet::file::metadata::ParquetMetaData, ParquetError> {
    let geometry_of = |name: &str| layout.geometries.iter().position(|(known, _)| is_native && known == name);
    let types = layout.columns.iter().map(|column| {
        let plain = column.schema.root_schema().get_fields()[0].clone();
        geometry_of(plain.name())
            .map_or(Ok(plain.clone()), |index| native_type(&plain, &layout.geometries[index].1).map(Arc::new))
    });
    let root = Type::group_type_builder("schema").with_fields(types.collect::<Result<_, _>>()?).build()?;
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
    let sorting_column = |(name, order): &(String, SortOptions)| {
        let leaf = schema.columns().iter().position(|leaf| leaf.path().parts() == [name.clone()])?;
        Some(SortingColumn {
            column_idx: leaf as i32,
            descending: order.descending,
            nulls_first: order.nulls_first,
        })
    };
    let sorting: Vec<_> = options.sorted_by.iter().map_while(sorting_column).collect();
    let (mut indexes, mut row_groups) =
        (PageIndexBuilder::try_new(groups.len(), schema.num_columns())?, Vec::new());
    indexes.try_allocate_column_indexes(groups.len(), schema.num_columns())?;
    indexes.try_allocate_offset_indexes(groups.len(), schema.num_columns())?;
    for (number, group) in groups.into_iter().enumerate() {
        let mut columns = Vec::new();
        for (leaf, WrittenChunk { mut metadata, column_index, offset_index }) in
            group.chunks.into_iter().enumerate()
        {
            column_index
                .into_iter()
                .try_for_each(|index| indexes.try_put_column_index(index, number, leaf))?;
            offset_index
                .into_iter()
                .try_for_each(|index| indexes.try_put_offset_index(index, number, leaf))?;
            if let Some(index) = geometry_of(&metadata.column_path().parts()[0]) {
                let statistics = native_statistics(&group.observed[index], &layout.geometries[index].1);
                metadata = metadata.into_builder().set_geo_statistics(Box::new(statistics)).build()?;
            }
            columns.push(metadata);
        }
        let row_group = RowGroupMetaData::builder(schema.clone())
            .set_num_rows(group.rows as i64)
            .set_sorting_columns((!sorting.is_empty()).then(|| sorting.clone()))
            .set_file_offset(columns.first().map_or(0, |first| first.byte_range().0 as i64))
            .set_total_byte_size(columns.iter().map(ColumnChunkMetaData::uncompressed_size).sum());
        row_groups.push(row_group.set_column_metadata(columns).build()?);
    }
    let rows = row_groups.iter().map(RowGroupMetaData::num_rows).sum();
    let file = FileMetaData::new(2, rows, Some(CREATED_BY.into()), Some(keys), schema, None);
    Ok(ParquetMetaDataBuilder::new(file)
        .set_row_groups(row_groups)
        .set_page_index(Some(Arc::new(indexes.try_build()?)))
        .build())
}

fn native_type(plain: &Type, geometry: &Geometry) -> Result<Type, ParquetError> {
    let crs = match &geometry.crs {
        Crs::Implied => None,
        Crs::Unknown => Some("srid:0".to_owned()),
        Crs::Projjson(definition) => Some(definition.to_string()),
        Crs::Unreadable(text) => Some(text.clone()),
    };
    let logical = match &geometry.edges {
        None => LogicalType::geometry(crs),
        Some(edges) => {
            let known = CURVED_EDGES.iter().find(|(name, _)| name == edges);
            let unknown = || ParquetError::General(format!("{edges:?} is not a kind of edge"));
            LogicalType::geography(crs, Some(known.ok_or_else(unknown)?.1))
        }
    };
    let builder = Type::primitive_type_builder(plain.name(), PhysicalType::BYTE_ARRAY);
    builder.with_repetition(plain.get_basic_info().repetition()).with_logical_type(Some(logical)).build()
}

fn native_statistics(observed: &Observed, geometry: &Geometry) -> GeospatialStatistics {
    let bbox =
        observed.bbox(geometry).map(|bbox| BoundingBox::new(bbox.xmin, bbox.xmax, bbox.ymin, bbox.ymax));
    GeospatialStatistics::new(bbox, Some(observed.kinds.iter().map(|kind| kind.code().into()).collect()))
}

/// Declares the type-defined order for every column. The crate declares IEEE total order for floats, and pyarrow
/// then ignores their statistics. The orders are the footer's last field, at three bytes a leaf.
fn declare_type_order(tail: &mut [u8], leaves: usize) -> Result<()> {
    const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
    const IEEE_ORDER: [u8; 3] = [0x2c, 0, 0];
    // The footer's stop byte, its length and the magic follow.
    let end = tail.len() - 9;
    for order in tail[end - 3 * leaves..end].as_chunks_mut().0 {
        if ![TYPE_ORDER, IEEE_ORDER].contains(order) {
            return Err(Error::internal("the footer does not end with the column orders"));
        }
        *order = TYPE_ORDER;
    }
    Ok(())
}
