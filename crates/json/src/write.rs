//! Tables as JSON: records, GeoJSON features or STAC items.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, StringArray};
use arrow_schema::{Field, Schema};
use marquet_flow::{Context, Error, Result};
use marquet_store::Output;
use marquet_table::json::{CORNERS, Encoder, JSON_KEY, Marks, Member, OWN_BOX, Provenance, Records, Style};
use marquet_table::{LineSink, Morsel, Spell, primary_geometry};

use crate::build::{Reader, read_geometry};
use crate::columns::{Place, place_of};

/// What to write. All but the last are one object a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Lines(Records),
    FeatureCollection,
}

struct Plan {
    /// What is written, and what the columns' names stand for.
    written: Records,
    named_as: Option<Records>,
    style: Style,
    geometry: Option<String>,
    /// Columns that were computed only to name directories.
    left_out: Vec<String>,
    is_collection: bool,
}

/// `derived` columns are left out of records that came from JSON.
pub fn json_spelling(schema: &Schema, form: Form, derived: Vec<String>) -> Result<Spell> {
    let provenance = Provenance::of(schema);
    let named_as =
        provenance.as_ref().map(|provenance| provenance.records).filter(|records| *records != Records::Plain);
    let (written, named_as) = match form {
        Form::Lines(Records::Plain) => (Records::Plain, Some(Records::Plain)),
        Form::Lines(Records::Items) => {
            (Records::Items, named_as.filter(|records| *records == Records::Items).or(Some(Records::Items)))
        }
        _ => (named_as.unwrap_or(Records::Features), named_as),
    };
    let geometry = primary_geometry(schema)?.map(|(name, _)| name);
    if written == Records::Items && schema.index_of("id").is_err() {
        return Err(Error::schema("STAC items need a column named \"id\""));
    }
    let style = match schema.metadata().contains_key(JSON_KEY) {
        true => Style::Restored,
        false if written == Records::Items => Style::Stac,
        false => Style::Table,
    };
    let left_out = if provenance.is_some() { derived } else { Vec::new() };
    let plan =
        Plan { written, named_as, style, geometry, left_out, is_collection: form == Form::FeatureCollection };
    Ok(Arc::new(move |morsel, is_first| plan.spell(morsel, is_first)))
}

pub fn json_sink(
    output: Output,
    schema: &Schema,
    form: Form,
    derived: Vec<String>,
    context: &Context,
) -> Result<LineSink> {
    let (mut start, mut ending) = (String::new(), "");
    if form == Form::FeatureCollection {
        let members = Provenance::of(schema).into_iter().flat_map(|provenance| provenance.members);
        let members: String =
            members.map(|(key, value)| format!("{}:{value},", serde_json::Value::from(key))).collect();
        (start, ending) = (format!("{{\"type\":\"FeatureCollection\",{members}\"features\":[\n"), "\n]}\n");
    }
    LineSink::new(output, start, json_spelling(schema, form, derived)?, ending, context)
}

/// The columns of one batch, by where they go.
#[derive(Default)]
struct Parts {
    members: Vec<Member>,
    properties: Vec<Member>,
    geometry: Option<(Encoder, BinaryArray)>,
    corners: Vec<Encoder>,
    given_geometry: Option<StringArray>,
    null_properties: Option<ArrayRef>,
    /// The members that the spec requires and the table lacks.
    defaults: String,
}

impl Plan {
    fn place<'a>(&self, field: &'a Field) -> Place<'a> {
        match self.named_as {
            _ if self.written != Records::Plain && Some(field.name()) == self.geometry.as_ref() => {
                Place::Member("geometry")
            }
            Some(records) => place_of(field, records),
            None => Place::Property(field.name()),
        }
    }

    fn parts(&self, batch: &RecordBatch) -> Result<Parts> {
        let (mut parts, is_item) = (Parts::default(), self.written == Records::Items);
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let member = |key| Member::new(key, field, array, self.style);
            match self.place(field) {
                _ if self.left_out.contains(field.name()) => {}
                Place::Member(key) if self.written == Records::Plain => parts.members.push(member(key)?),
                Place::Member("type") => {}
                Place::Member("geometry") if Some(field.name()) == self.geometry.as_ref() => {
                    parts.geometry = Some((member("")?.encoder, array.as_binary().clone()))
                }
                Place::Member(OWN_BOX) if is_item && array.as_struct_opt().is_some() => {
                    let corners = CORNERS.iter().filter_map(|name| array.as_struct().column_by_name(name));
                    let encoder = |values: &ArrayRef| {
                        Encoder::new(
                            &Field::new("", values.data_type().clone(), true),
                            &masked(values, array)?,
                            self.style,
                        )
                    };
                    parts.corners = corners.map(encoder).collect::<Result<_>>()?;
                    if ![4, 6].contains(&parts.corners.len()) {
                        return Err(Error::schema("an item's box needs all its corners").in_column(OWN_BOX));
                    }
                }
                // A file of items without assets has no such column, so among other files its cells are null.
                Place::Member(key @ "assets") if is_item && !Marks::of(field).null => {
                    let mut assets = member(key)?;
                    (assets.shows_null, assets.null_as) = (true, "{}");
                    parts.members.push(assets)
                }
                Place::Member(key) => parts.members.push(member(key)?),
                Place::Property(key) => {
                    let mut property = member(key)?;
                    let marks = Marks::of(field);
                    property.shows_null |= is_item && key == "datetime" && (marks.null || !marks.absent);
                    parts.properties.push(property);
                }
                Place::Override("geometry") => parts.given_geometry = array.as_string_opt().cloned(),
                Place::Override(_) => parts.null_properties = Some(array.clone()),
            }
        }
        let lacks = |name: &str| is_item && batch.column_by_name(name).is_none();
        parts.defaults = [("links", ",\"links\":[]"), ("assets", ",\"assets\":{}")]
            .into_iter()
            .filter(|(name, _)| lacks(name))
            .map(|(_, text)| text)
            .collect();
        parts.members = Member::folded(parts.members, batch.num_rows());
        parts.properties = Member::folded(parts.properties, batch.num_rows());
        Ok(parts)
    }

    fn spell(&self, morsel: &Morsel, is_first: bool) -> Result<String> {
        let (parts, mut out) = (
            self.parts(&morsel.batch).map_err(|error| error.in_file(&morsel.origin.name))?,
            String::with_capacity(2 * marquet_flow::Weigh::bytes(morsel)),
        );
        for row in 0..morsel.rows() {
            if self.is_collection && (row > 0 || !is_first) {
                out.push_str(",\n");
            }
            out.push_str(if self.written == Records::Plain { "{" } else { "{\"type\":\"Feature\"" });
            let feature = |out: &mut String| {
                if self.written == Records::Plain { Ok(()) } else { parts.write_feature(row, out) }
            };
            Member::write_all(&parts.members, row, &mut out)
                .and_then(|()| feature(&mut out))
                .map_err(|error| morsel.origin.locate(error, row))?;
            out.push_str(if self.is_collection { "}" } else { "}\n" });
        }
        Ok(out)
    }
}

/// A child's values are null wherever its parent is.
fn masked(values: &ArrayRef, parent: &ArrayRef) -> Result<ArrayRef> {
    let nulls = arrow_buffer::NullBuffer::union(values.nulls(), parent.nulls());
    Ok(arrow_array::make_array(values.to_data().into_builder().nulls(nulls).build()?))
}

impl Parts {
    fn write_feature(&self, row: usize, out: &mut String) -> Result<()> {
        out.push_str(&self.defaults);
        let mut corners = self.corners.iter().filter(|corner| !corner.is_null(row));
        if let Some(first) = corners.next() {
            out.push_str(",\"bbox\":[");
            first.write(row, out)?;
            corners.try_for_each(|corner| {
                out.push(',');
                corner.write(row, out)
            })?;
            out.push(']');
        }
        out.push_str(",\"geometry\":");
        match (&self.geometry, self.given_text(row)) {
            (_, Some(text)) => out.push_str(text),
            (Some((encoder, _)), None) => encoder.write(row, out)?,
            (None, None) => out.push_str("null"),
        }
        if self.null_properties.as_ref().is_some_and(|nulls| nulls.is_valid(row))
            && self.properties.iter().all(|property| property.encoder.is_null(row))
        {
            out.push_str(",\"properties\":null");
            return Ok(());
        }
        out.push_str(",\"properties\":{");
        Member::write_all(&self.properties, row, out).map(|()| out.push('}'))
    }

    /// The geometry as it was given, unless the row's has changed since.
    fn given_text(&self, row: usize) -> Option<&str> {
        let (text, mut wkb) =
            (self.given_geometry.as_ref().filter(|given| given.is_valid(row))?.value(row), Vec::new());
        let mut reader = Reader::new(text.as_bytes());
        read_geometry(&mut reader, &mut wkb).ok().and(reader.finish().ok())?;
        (self.geometry.as_ref()?.1.value(row) == wkb).then_some(text)
    }
}
