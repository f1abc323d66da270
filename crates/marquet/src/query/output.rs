//! The schema of a job's result.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use marquet_flow::{Error, Result};
use marquet_table::{
    ColumnPath, PANDAS_KEY, Projection, Settled, current_pandas_key, geometry_columns, map_types,
    primary_geometry, with_fields, with_key, with_wide_keys,
};

use crate::SelectOptions;

/// A dataset's keys keep their types.
pub fn with_settled_types(keys: &Fields, settled: Option<&Settled>) -> Fields {
    let typed = |key: &Arc<Field>| {
        let old = settled.and_then(|settled| settled.schema.field_with_name(key.name()).ok());
        let old = old.map(Field::data_type).filter(|old| !matches!(old, DataType::Dictionary(..)));
        Field::clone(key).with_data_type(old.unwrap_or(key.data_type()).clone())
    };
    keys.iter().map(typed).collect()
}

/// `output` with the keys last, as readers of a dataset put them.
pub fn with_keys(output: &Schema, all: &Schema, keys: &Fields) -> Result<SchemaRef> {
    let mut fields: Vec<_> =
        output.fields().iter().filter(|field| keys.find(field.name()).is_none()).cloned().collect();
    if fields.is_empty() {
        return Err(Error::usage("every column is a partition key, so none is left to write"));
    }
    for key in keys {
        let own = all.field_with_name(key.name())?.data_type();
        let is_plain =
            !matches!(own, DataType::Dictionary(..) | DataType::Null | DataType::Utf8View | DataType::Date64);
        fields.push(if is_plain {
            Arc::new(Field::clone(key).with_data_type(own.clone()))
        } else {
            key.clone()
        });
    }
    Ok(Arc::new(with_fields(output, fields)))
}

/// Rows that a sort brings together may have more categories than narrow keys can number.
pub fn fit_for_result(output: &Schema, is_sorted: bool) -> SchemaRef {
    let widened = |field| map_types(field, &|data_type| with_wide_keys(data_type).filter(|_| is_sorted));
    let fields: Fields = output.fields().iter().map(widened).collect();
    let pandas = output.metadata().get(PANDAS_KEY).and_then(|key| current_pandas_key(key, &fields));
    with_key(with_fields(output, fields), PANDAS_KEY, pandas).into()
}

/// Coverings are left out unless they are named: Parquet output gets new ones.
pub fn output_schema(schema: &Schema, select: &SelectOptions) -> Result<SchemaRef> {
    let named = |names: &[String]| -> Result<Projection> {
        let mut projection = Projection::default();
        names.iter().try_for_each(|name| {
            ColumnPath::resolve(schema.fields(), name).map(|path| projection.add(path))
        })?;
        Ok(projection)
    };
    let mut kept = select.columns.as_deref().map_or(Ok(Projection::all(schema)), named)?;
    for (name, geometry) in geometry_columns(schema)? {
        if select.no_geometry {
            kept.remove(&name);
        }
        if let Some(covering) = geometry.details.covering.filter(|_| select.columns.is_none()) {
            kept.remove(&covering);
        }
    }
    if let Some((primary, _)) = primary_geometry(schema)?.filter(|_| !select.no_geometry) {
        kept.add(ColumnPath::top(&primary));
    }
    let output = named(&select.exclude_columns)?.drop_from(&kept.keep(schema));
    if output.fields().is_empty() {
        return Err(Error::usage("no column is left to write"));
    }
    Ok(output)
}
