//! Compares every geometry with what its file declares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType;
use marquet_flow::{Context, Error, ErrorKind, Ordered, Result};
use marquet_geo::{Bbox, Kind, WkbError, is_counterclockwise, measure};
use marquet_parquet::{Content, Declared, Observed, ParquetSource};
use marquet_store::Input;
use marquet_table::{ColumnPath, Conform, Hints, Morsel, Projection, Source, Stage};

use super::{Fix, Flaw, REWRITE, practice};

/// What the rows of one column showed.
#[derive(Default)]
struct Seen {
    observed: Observed,
    /// For each code: the first row that has it, what is wrong there, and how many rows have it.
    faults: BTreeMap<&'static str, (u64, String, u64)>,
}

impl Seen {
    fn add_fault(&mut self, code: &'static str, (row, cause, count): (u64, String, u64)) {
        let known = self.faults.entry(code).or_insert((u64::MAX, String::new(), 0));
        known.2 += count;
        if row < known.0 {
            (known.0, known.1) = (row, cause);
        }
    }
}

pub fn of_file(input: &Input, file: &Content, context: &Context) -> Result<Vec<Flaw>> {
    let columns: Arc<Vec<_>> = Arc::new(
        file.geometries.iter().map(|(declared, _)| (declared.clone(), Mutex::<Seen>::default())).collect(),
    );
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    match scan(input, file, &columns, context) {
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Internal) => {
            return Ok(vec![Flaw::fail(
                "unreadable",
                error.cause(),
                Fix::Advice("write it again with the program that made it"),
            )]);
        }
        scanned => scanned?,
    }
    let mut flaws = Vec::new();
    for ((declared, seen), (_, extent)) in columns.iter().zip(&file.geometries) {
        let seen = seen.lock().map_err(Error::internal)?;
        flaws.extend(of_column(declared, &seen));
        flaws.extend(
            practice::of_extent(declared, &seen.observed.extent)
                .filter(|_| extent.and_then(|extent| practice::of_extent(declared, &extent)).is_none()),
        );
    }
    Ok(flaws)
}

fn scan(
    input: &Input,
    file: &Content,
    columns: &Arc<Vec<(Declared, Mutex<Seen>)>>,
    context: &Context,
) -> Result<()> {
    let mut wanted = Projection::default();
    for (declared, _) in columns.iter() {
        [&declared.name]
            .into_iter()
            .chain(&declared.geometry.details.covering)
            .for_each(|name| wanted.add(ColumnPath::top(name)));
    }
    let (hints, pass) = (Hints::everything(wanted.keep(&file.schema), 1), context.child());
    let source = Arc::new(ParquetSource::open(vec![input.clone()], context)?);
    let (splits, columns, schema) =
        (source.plan(&hints, context)?.splits, columns.clone(), hints.columns.clone());
    let tasks = source.read(splits, hints, pass.clone()).map(move |task| {
        let (columns, conform) = (columns.clone(), Conform(schema.clone()));
        Ok(task?.map(move |morsel| {
            let morsel = conform.apply(morsel)?;
            for (declared, all) in columns.iter() {
                let (seen, mut all) = (examine(&morsel, declared)?, all.lock().map_err(Error::internal)?);
                all.observed.add(&seen.observed);
                seen.faults.into_iter().for_each(|(code, fault)| all.add_fault(code, fault));
            }
            // Nothing is kept, so the task need not pause for the consumer.
            Ok(Morsel::new(arrow_array::RecordBatch::new_empty(morsel.batch.schema()), morsel.origin))
        }))
    });
    Ordered::start(&pass, Box::new(tasks))?.try_for_each(|morsel| morsel.map(drop))
}

fn examine(morsel: &Morsel, declared: &Declared) -> Result<Seen> {
    let corner = |path: &Vec<String>| {
        arrow_cast::cast(
            morsel.batch.column_by_name(&path[0])?.as_struct_opt()?.column_by_name(&path[1])?,
            &DataType::Float64,
        )
        .ok()
    };
    let covering: Option<Vec<_>> =
        declared.covering.as_ref().and_then(|paths| paths.iter().map(corner).collect());
    let (mut seen, is_planar) = (Seen::default(), declared.geometry.edges.is_none());
    for (row, wkb) in morsel.batch[declared.name.as_str()].as_binary::<i32>().iter().enumerate() {
        let Some(wkb) = wkb else { continue };
        let mut faults = Vec::new();
        match measure(wkb).and_then(|found| if found.extended { Err(WkbError::Extended) } else { Ok(found) })
        {
            Err(error) => faults.push(("wkb_parse_error", error.to_string())),
            Ok(found) => {
                seen.observed.extent.add(&found.bbox);
                seen.observed.kinds.insert(found.kind);
                let bound = |corner: &arrow_array::ArrayRef| {
                    if corner.is_valid(row) {
                        corner.as_primitive::<Float64Type>().value(row)
                    } else {
                        f64::NAN
                    }
                };
                if covering.as_ref().is_some_and(|corners| {
                    !holds(&Bbox::from([0, 1, 2, 3].map(|index| bound(&corners[index]))), &found.bbox)
                }) {
                    faults
                        .push(("covering_mismatch", "the covering's box does not hold the geometry".into()));
                }
                if declared.bbox.is_some_and(|bbox| !holds(&bbox, &found.bbox)) {
                    faults.push(("bbox_mismatch", "the geometry is outside the declared bbox".into()));
                }
                if is_planar
                    && declared.geometry.details.orientation.is_some()
                    && is_counterclockwise(wkb) == Ok(false)
                {
                    faults.push((
                        "orientation_mismatch",
                        "a ring runs against the declared orientation".into(),
                    ));
                }
            }
        }
        faults
            .into_iter()
            .for_each(|(code, cause)| seen.add_fault(code, (morsel.origin.numbers.get(row), cause, 1)));
    }
    Ok(seen)
}

/// A box that crosses 180° is compared by latitude, and by the longitudes at which the geometry's own box ends.
fn holds(outer: &Bbox, inner: &Bbox) -> bool {
    let is_covered = |x: f64| x >= outer.xmin || x <= outer.xmax;
    inner.is_empty()
        || outer.unwrapped().contains(inner)
            && (outer.xmin <= outer.xmax || is_covered(inner.xmin) && is_covered(inner.xmax))
}

fn of_column(declared: &Declared, seen: &Seen) -> Vec<Flaw> {
    let name = &declared.name;
    let fault = |(code, (row, cause, count)): (&&'static str, &(u64, String, u64))| {
        let fix = if *code == "wkb_parse_error" { Fix::Run("convert", "--rejects bad.csv") } else { REWRITE };
        Flaw::fail(
            code,
            format!(
                "column {name:?}, row {row}{}: {cause}",
                if *count > 1 { format!(" and {} more", count - 1) } else { String::new() }
            ),
            fix,
        )
    };
    let mut flaws: Vec<_> = seen.faults.iter().map(fault).collect();
    let (listed, actual) = (BTreeSet::from_iter(declared.kinds.iter().copied()), &seen.observed.kinds);
    if !listed.is_empty() && listed != *actual {
        let names = |kinds: &BTreeSet<Kind>| kinds.iter().map(Kind::to_string).collect::<Vec<_>>().join(", ");
        let message = format!("column {name:?} declares [{}] but holds [{}]", names(&listed), names(actual));
        let has_listed_shape = |kind: &Kind| listed.iter().any(|listed| listed.shape() == kind.shape());
        flaws.push(match () {
            () if actual.is_subset(&listed) => Flaw::warn("geometry_type_unused", message, REWRITE),
            () if actual.iter().all(has_listed_shape) => Flaw::fail("zm_mismatch", message, REWRITE),
            () => Flaw::fail("geometry_type_mismatch", message, REWRITE),
        });
    }
    flaws
}
