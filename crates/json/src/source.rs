use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use marquet_flow::{Context, Error, Ordered, Result, Task, Tasks};
use marquet_geo::Crs;
use marquet_store::{Input, Location, Pass, Storage};
use marquet_table::json::{Provenance, Records, STAC_KEY, stac_collections, stac_key};
use marquet_table::{
    Geometry, Hints, Morsel, Plan, Source, Split, Spool, conform_batch, find_column, on_good_rows,
    with_fields, with_key,
};
use parking_lot::Mutex;
use serde_json::{Map, Value};

use crate::JsonSchemas;
use crate::build::{Chunk, MOST_COLUMNS, Record};
use crate::columns::{place_of, polished, with_id_named_as_in};
use crate::read::{Chunks, Documents, Found, Search};
use crate::rule::{INSTANTS, Rule};

/// Counts some of a morsel's rows.
type CountRows = Arc<dyn Fn(&Morsel) -> usize + Send + Sync>;

/// Gives a table without rows the columns that every item has.
const EMPTY_ITEM: &str = r#"{"type":"Feature","stac_version":"","stac_extensions":[""],"id":"","links":[],"collection":"",
    "properties":{"datetime":"2000-01-01T00:00:00Z"}}"#;
/// A chunk's text, and its columns while they grow.
const PARSING_GROWTH: usize = 3;

/// When reading may stop.
#[derive(Clone)]
pub struct Enough {
    pub rows: u64,
    /// The least number of a morsel's rows that the job keeps. `None` if it keeps all.
    pub kept: Option<CountRows>,
}

/// How to read JSON.
#[derive(Clone)]
pub struct JsonOptions {
    /// By default the first record decides.
    pub records: Option<Records>,
    pub encoding: Option<String>,
    /// With a schema nothing is spooled, and whatever does not fit it is a bad row.
    pub schema: Option<SchemaRef>,
    pub json_schemas: JsonSchemas,
    /// Columns whose type is given.
    pub types: Vec<Field>,
    pub collections: Map<String, Value>,
    pub search: Search,
    /// The job's arguments. Catalogs among them are followed.
    pub named: Vec<Location>,
    pub enough: Option<Enough>,
    pub keeps_bad_rows: bool,
    /// A morsel may hold the rows of several files.
    pub joins_files: bool,
    pub chunk_bytes: Option<usize>,
    pub storage: Storage,
}

impl JsonOptions {
    pub(crate) fn rule(&self, kind: Records) -> Result<Rule> {
        if let Some(schema) = &self.schema {
            return Rule::of_schema(schema, kind);
        }
        let mut rule = Rule::of_records(kind);
        self.json_schemas.add_given(&mut rule);
        for field in &self.types {
            *rule.at(place_of(field, kind)) = Rule::of_field(field)?;
        }
        Ok(rule)
    }
}

pub struct JsonSource {
    inputs: Vec<Input>,
    options: Arc<JsonOptions>,
    schema: SchemaRef,
    /// All rows, unless the schema was given.
    spool: Option<Arc<Spool>>,
}

impl JsonSource {
    /// Without a schema, this reads and parses all the input.
    pub fn open(inputs: Vec<Input>, mut options: JsonOptions, context: &Context) -> Result<Self> {
        if let Some(schema) = options.schema.take() {
            let has_geometry = schema
                .field_with_name("geometry")
                .is_ok_and(|field| matches!(Geometry::of(field), Ok(Some(_))));
            let guessed = if has_geometry { Records::Features } else { Records::Plain };
            let provenance =
                Provenance::of(&schema).unwrap_or(Provenance::new(options.records.unwrap_or(guessed)));
            let schema =
                Arc::new(with_footer(Schema::clone(&schema), &provenance, options.collections.clone()));
            (options.records, options.schema) = (Some(provenance.records), Some(schema.clone()));
            options.rule(provenance.records)?;
            return Ok(Self { inputs, options: Arc::new(options), schema, spool: None });
        }
        let mut source =
            Self { inputs, options: Arc::new(options), schema: Schema::empty().into(), spool: None };
        let (spool, found) = source.spool_all(context)?;
        source.schema = source
            .united(&spool, &found.lock(), context)
            .map_err(|error| error.in_file(source.inputs[0].name()))?
            .into();
        Ok(Self { spool: Some(Arc::new(spool)), ..source })
    }

    fn tasks(
        &self,
        files: Vec<usize>,
        pass: Pass,
        context: &Context,
    ) -> Result<(Tasks<Morsel>, Arc<Mutex<Found>>)> {
        let (options, context) = (self.options.clone(), context.clone());
        let inputs = files.into_iter().map(|file| (file, self.inputs[file].clone())).collect();
        let documents =
            Documents::new(inputs, &options.named, &options.search, pass, &options.storage, &context)?;
        let wanted = options
            .enough
            .as_ref()
            .filter(|enough| enough.kept.is_none() && !options.keeps_bad_rows)
            .map(|enough| enough.rows);
        let mut chunks = Chunks::new(documents, &options, wanted, &context);
        let found = chunks.found.clone();
        let mut next = move || {
            let Some(chunk) = chunks.next()? else {
                return options
                    .schema
                    .iter()
                    .try_for_each(|schema| check_found(schema, &chunks.found.lock(), &context))
                    .map(|()| None);
            };
            let bytes = (PARSING_GROWTH * chunk.text.len()).min(context.memory.morsels.capacity());
            let ahead =
                if options.enough.is_some() && wanted.is_none() { 0 } else { bytes * context.pool.workers() };
            let (reservation, options) =
                (context.reserve_morsel(bytes, ahead, "parsing a chunk")?, options.clone());
            Ok(Some(Task::single(reservation, move || {
                fitted(chunk.parse(options.keeps_bad_rows)?, &options)
            })))
        };
        Ok((Box::new(std::iter::from_fn(move || next().transpose())), found))
    }

    fn spool_all(&self, context: &Context) -> Result<(Spool, Arc<Mutex<Found>>)> {
        let (pass, mut spool, mut kept) = (context.child(), Spool::new(context), 0);
        context
            .progress
            .bytes_expected
            .set(self.inputs.iter().map(|input| input.file().size).sum::<Option<u64>>().unwrap_or(0));
        let (tasks, found) = self.tasks((0..self.inputs.len()).collect(), Pass::Last, &pass)?;
        for morsel in Ordered::start(&pass, tasks)? {
            let morsel = morsel?;
            let enough = self.options.enough.as_ref().filter(|enough| {
                kept += enough.kept.as_ref().map_or(morsel.rows(), |count| count(&morsel)) as u64;
                kept >= enough.rows
            });
            if let Some(bad) =
                morsel.bad_rows.first().filter(|_| !self.options.keeps_bad_rows && enough.is_none())
            {
                return Err(bad.error.clone());
            }
            let name = morsel.origin.name.clone();
            spool.push(morsel)?;
            check_width(spool.columns()).map_err(|error| error.in_file(name))?;
            if enough.is_some() {
                break;
            }
        }
        Ok((spool, found))
    }

    fn united(&self, spool: &Spool, found: &Found, context: &Context) -> Result<Schema> {
        let is_search = self.inputs.iter().any(Input::is_api).then_some(Records::Items);
        let kind = found
            .kind
            .or(is_search)
            .or((!found.crss.is_empty()).then_some(Records::Features))
            .unwrap_or(Records::Plain);
        let schema = polished(&*spool.schema().map_or_else(|| without_rows(kind), Ok)?, kind);
        if schema.fields().is_empty() {
            return Err(Error::data("it holds no records with any keys"));
        }
        check_width(schema.flattened_fields().len() / 2)?;
        self.options.types.iter().try_for_each(|given| {
            find_column(schema.fields(), given.name())
                .and(schema.index_of(given.name()).map_err(Error::schema))
                .map(drop)
        })?;
        let is_untyped = |name: &&str| {
            schema.field_with_name(name).is_ok_and(|field| field.data_type().is_string())
                && self.options.types.iter().all(|given| given.name() != name)
        };
        for name in INSTANTS.into_iter().filter(|_| kind == Records::Items).filter(is_untyped) {
            let message = format!(
                "{name:?} is text, and compares as text, since not all its values are times with a zone; \
                 --type {name}=timestamptz names the first that is not"
            );
            context.progress.warn("time_as_text", message);
        }
        let crs = crs_of(found)?;
        let in_crs =
            |field: &Arc<Field>| match Geometry::of(field)?.filter(|geometry| geometry.details.primary) {
                Some(geometry) => Ok(Geometry { crs: crs.clone(), ..geometry }.tag(Field::clone(field))),
                None => Ok(Field::clone(field)),
            };
        let mut provenance = Provenance::of(&schema).unwrap_or(Provenance::new(kind));
        provenance.members = found.members.clone();
        let collections = found
            .collections
            .clone()
            .into_iter()
            .chain(self.options.collections.clone())
            .collect::<Map<_, _>>();
        if kind != Records::Items && !collections.is_empty() {
            return Err(Error::usage("it holds no STAC items, so --collection-file does not apply"));
        }
        context.progress.bytes_expected.set(0);
        Ok(with_footer(
            Schema::new(schema.fields().iter().map(in_crs).collect::<Result<Fields>>()?),
            &provenance,
            collections,
        ))
    }
}

fn check_width(columns: usize) -> Result<()> {
    let cause = format!("its records make more than {MOST_COLUMNS} columns, which is the limit");
    if columns > MOST_COLUMNS { Err(Error::schema(cause)) } else { Ok(()) }
}

fn without_rows(kind: Records) -> Result<SchemaRef> {
    let text = if kind == Records::Items { EMPTY_ITEM } else { "{}" };
    let records = vec![Record { bytes: 0..text.len(), line: 1, document: 0 }];
    let chunk = Chunk {
        text: text.into(),
        records,
        names: vec!["".into()],
        file: 0,
        kind,
        rule: Rule::of_records(kind).into(),
    };
    let schema = marquet_table::json::finished(chunk.parse(false)?.batch.schema_ref());
    Ok(schema.into())
}

fn crs_of(found: &Found) -> Result<Crs> {
    let mut crss = found.crss.iter().map(|crs| crs.clone().unwrap_or_else(Crs::wgs84));
    let first = crss.next().unwrap_or_else(Crs::wgs84);
    match crss.find(|other| !other.same_as(&first)) {
        Some(other) => Err(Error::crs(format!("the inputs are in {first} and in {other}"))
            .with_hint("Convert them one by one with --dst-crs")),
        None => Ok(if first.is_wgs84() { Crs::wgs84() } else { first }),
    }
}

/// A given schema is written before the documents are read, so what they say besides must agree with it.
fn check_found(schema: &Schema, found: &Found, context: &Context) -> Result<()> {
    let known = schema.metadata().get(STAC_KEY).map(|key| stac_collections(key)).unwrap_or_default();
    if found.collections.keys().any(|id| !known.contains_key(id)) {
        context.progress.warn(
            "collections_left_out",
            "with --schema, a catalog's Collections are not in the footer; give --collection-file",
        );
    }
    let (own, given) = (crs_of(found)?, marquet_table::primary_geometry(schema)?);
    match given.filter(|(_, given)| !given.crs.same_as(&own)) {
        Some((_, given)) => {
            Err(Error::crs(format!("the input is in {own}, and the schema in {}", given.crs)))
        }
        None => Ok(()),
    }
}

fn with_footer(schema: Schema, provenance: &Provenance, collections: Map<String, Value>) -> Schema {
    let known = schema.metadata().get(STAC_KEY).map(|key| stac_collections(key)).unwrap_or_default();
    let key = (provenance.records == Records::Items)
        .then(|| stac_key(known.into_iter().chain(collections).collect()));
    with_key(provenance.put(schema), STAC_KEY, key)
}

fn renamed(mut morsel: Morsel, schema: &Schema) -> Result<Morsel> {
    let fields: Fields =
        morsel.batch.schema_ref().fields().iter().map(|field| with_id_named_as_in(schema, field)).collect();
    let options = RecordBatchOptions::new().with_row_count(Some(morsel.rows()));
    morsel.batch = RecordBatch::try_new_with_options(
        Schema::new(fields).into(),
        morsel.batch.columns().to_vec(),
        &options,
    )?;
    Ok(morsel)
}

/// Gives columns the types that were asked for. A row with a value that those do not hold is bad.
fn fitted(morsel: Morsel, options: &JsonOptions) -> Result<Morsel> {
    let (morsel, schema) = match &options.schema {
        Some(schema) => (renamed(morsel, schema)?, schema.clone()),
        None if options.types.is_empty() => return Ok(morsel),
        None => {
            let own = morsel.batch.schema();
            let given = |field: &Arc<Field>| {
                options
                    .types
                    .iter()
                    .find(|given| given.name() == field.name())
                    .map(|given| given.data_type().clone())
            };
            let fields = own.fields().iter().map(|field| {
                Field::clone(field).with_data_type(given(field).unwrap_or(field.data_type().clone()))
            });
            (morsel, with_fields(&own, fields.collect::<Fields>()).into())
        }
    };
    let fit = |batch: &RecordBatch| {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let is_lost = |(field, values): &(&Arc<Field>, &arrow_array::ArrayRef)| {
            *field.data_type() != DataType::Null
                && field.name().starts_with("feature.")
                && values.null_count() < values.len()
                && schema.index_of(field.name()).is_err()
        };
        let id = batch
            .column_by_name("id")
            .and_then(|ids| arrow_array::cast::AsArray::as_string_opt::<i32>(ids)?.iter().next()?);
        let lost = columns
            .into_iter()
            .find(is_lost)
            .map(|(field, _)| Err(Error::data("the schema has no such column").in_column(field.name())));
        lost.unwrap_or_else(|| conform_batch(batch, &schema)).map_err(|error| {
            let named = Error::data(id.map_or(error.cause().into(), |id| {
                format!("in the record with id {id:?}, {}", error.cause())
            }));
            error.column().into_iter().fold(named, Error::in_column)
        })
    };
    let (mut morsel, batch) = on_good_rows(morsel, fit)?;
    morsel.batch = batch;
    Ok(morsel)
}

impl Source for JsonSource {
    fn schemas(&self) -> Vec<SchemaRef> {
        vec![self.schema.clone(); self.inputs.len()]
    }

    fn knowledge(&self) -> Result<Value> {
        serde_json::to_value(&self.schema).map_err(Error::internal)
    }

    fn plan(&self, hints: &Hints, _: &Context) -> Result<Plan> {
        Ok(Plan::whole_files(hints, |file| self.inputs[file].file().size.filter(|_| self.spool.is_none())))
    }

    fn read(self: Arc<Self>, splits: Vec<Split>, hints: Hints, context: Context) -> Tasks<Morsel> {
        let files: Vec<_> = splits.iter().map(|split| split.file).collect();
        let Some(spool) = self.spool.clone() else {
            let tasks =
                self.tasks(files, if hints.reads_again { Pass::Repeatable } else { Pass::Last }, &context);
            return tasks.map_or_else(|error| Box::new(std::iter::once(Err(error))) as _, |(tasks, _)| tasks);
        };
        let (schema, replayed) = (
            self.schema.clone(),
            spool.replay(
                &context.memory.morsels,
                move |file| files.binary_search(&file).is_ok(),
                &hints.columns,
                &context,
            ),
        );
        Box::new(replayed.map(move |task| {
            let schema = schema.clone();
            Ok(task?.map(move |morsel| renamed(morsel, &schema)))
        }))
    }
}
