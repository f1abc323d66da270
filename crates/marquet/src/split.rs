use arrow_schema::SchemaRef;
use marquet_flow::{Error, Result};
use marquet_geo::Bbox;
use marquet_store::{FileRef, Location};
use serde::{Deserialize, Serialize};

use crate::frames::reprojection;
use crate::job::Planned;
use crate::listing::Files;
use crate::{Format, Job, Options, ReadOptions, SelectOptions};

/// A split for a data frame holds up to about this much of a file, as stored.
const FRAME_BYTES: u64 = 64 << 20;

/// A part of a job that another process can run with [`crate::Job::for_split`]: row groups of one version of a
/// Parquet file, or whole files of other formats.
///
/// It is self-contained but for credentials, and is meant for the same version of marquet. A limit or a sort
/// applies to each split alone. Text keeps the types that planning guessed, so a later misfit is an error.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Split {
    pub(crate) parts: Vec<Part>,
    /// That of all the job's inputs together, so that every split yields the same columns. `None` before it is known.
    pub(crate) schema: Option<SchemaRef>,
    pub(crate) read: ReadOptions,
    pub(crate) select: SelectOptions,
    bounds: Option<Bbox>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Part {
    /// Among the job's files.
    index: usize,
    pub file: FileRef,
    /// Below its root, for its keys.
    pub path: String,
    /// `None` for a zip archive.
    pub format: Option<Format>,
    pub row_groups: Option<Vec<usize>>,
    /// That of all files in this one's CRS, so that every split chooses the same datum operation.
    pub extent: Option<Bbox>,
}

/// The least that can be read alone.
struct Unit {
    file: usize,
    row_group: Option<usize>,
    bytes: u64,
    bbox: Option<Bbox>,
}

#[derive(Clone, Copy)]
pub(crate) enum Cutting<'a> {
    /// A split has rows of one file.
    ForFrames,
    /// Into as many splits as this gives for the bytes, of about equal size.
    Into(&'a dyn Fn(u64) -> u64),
}

impl Cutting<'_> {
    fn cut(self, units: &[Unit]) -> Vec<&[Unit]> {
        let total = units.iter().map(|unit| unit.bytes).sum();
        let size = if let Self::Into(count) = self {
            u64::div_ceil(total, count(total)).max(1)
        } else {
            FRAME_BYTES
        };
        let mut before = 0;
        let stay_together = |a: &Unit, b: &Unit| {
            let is_new_frame = matches!(self, Self::ForFrames) && a.file != b.file;
            let middle = before + a.bytes / 2;
            before = if is_new_frame { 0 } else { before + a.bytes };
            !is_new_frame && middle / size == (before + b.bytes / 2) / size
        };
        units.chunk_by(stay_together).collect()
    }
}

impl Split {
    /// A box that holds the primary geometry of its rows, in the result's CRS, if the footers give one.
    pub fn bounds(&self) -> Option<Bbox> {
        self.bounds
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|part| part.index)
    }

    pub(crate) fn first_file(&self) -> Self {
        Self { parts: vec![Part { row_groups: Some(Vec::new()), ..self.parts[0].clone() }], ..self.clone() }
    }

    /// Whole files, whose columns are not yet known.
    pub(crate) fn of_files(
        files: &Files,
        indexes: impl Iterator<Item = usize>,
        options: &Options,
    ) -> Result<Self> {
        let part = |index: usize| {
            let ((format, input), path) = (&files.inputs[index], files.paths[index].clone());
            let file = input.outer_file();
            if file.size.is_none() || file.location == Location::Standard {
                return Err(Error::usage("only files can be read by other processes").in_file(input.name()));
            }
            let format = Some(*format).filter(|_| file == input.file());
            Ok(Part {
                index,
                file: FileRef { location: file.location.absolute()?, ..file.clone() },
                path,
                format,
                row_groups: None,
                extent: None,
            })
        };
        let (mut read, mut select) = (options.read.clone(), options.select.clone());
        let side_files = read.schema.iter_mut().chain(&mut read.schema_dir).chain(&mut read.collection_files);
        for name in
            side_files.chain(&mut select.intersects).filter(|name| std::path::Path::new(name).exists())
        {
            *name = std::path::absolute(&name)?.to_string_lossy().into();
        }
        Ok(Self {
            parts: indexes.map(part).collect::<Result<_>>()?,
            schema: None,
            read,
            select,
            bounds: None,
        })
    }

    pub(crate) fn all_of_files(files: &Files, cutting: Cutting, options: &Options) -> Result<Vec<Self>> {
        let unit = |file: usize| Unit {
            file,
            row_group: None,
            bytes: files.inputs[file].1.file().size.unwrap_or(0),
            bbox: None,
        };
        let units: Vec<_> = (0..files.inputs.len()).map(unit).collect();
        cutting
            .cut(&units)
            .into_iter()
            .map(|own| Self::of_files(files, own.iter().map(|unit| unit.file), options))
            .collect()
    }

    /// What the plan reads, in input order.
    pub(crate) fn all(job: &Job, planned: &Planned, cutting: Cutting) -> Result<Vec<Self>> {
        let (inputs, frames, mut options) =
            (&planned.inputs, planned.query.frames.as_ref(), job.options.clone());
        options.read = inputs.read_options(&options.read);
        options.read.known = Vec::from_iter(
            inputs.files.inputs[0].0.is_text().then(|| inputs.source.knowledge()).transpose()?,
        );
        options.read.collection_files.clear();
        options.select.curve = Some(planned.query.curve);
        let split = |units: &[Unit]| {
            let by_file = || units.chunk_by(|a, b| a.file == b.file);
            let mut split = Self::of_files(&inputs.files, by_file().map(|own| own[0].file), &options)?;
            for (part, own) in split.parts.iter_mut().zip(by_file()) {
                part.row_groups = own.iter().map(|unit| unit.row_group).collect();
                part.extent = frames
                    .and_then(|frames| frames.all[frames.frame_of[part.index]].1)
                    .filter(Bbox::is_finite);
            }
            let bounds =
                matches!(cutting, Cutting::ForFrames).then(|| bounds_of(units, planned, &options)).flatten();
            Ok(Self { schema: Some(inputs.schema.clone()), bounds, ..split })
        };
        cutting.cut(&units_of(job, planned)?).into_iter().map(split).collect()
    }
}

fn units_of(job: &Job, Planned { inputs, plan, query }: &Planned) -> Result<Vec<Unit>> {
    let input = |file: usize| &inputs.files.inputs[file].1;
    let grouped =
        plan.splits.iter().filter(|split| split.row_groups.is_some()).map(|split| input(split.file).clone());
    let (mut footers, mut units) = (marquet_parquet::facts(grouped.collect(), &job.context), Vec::new());
    let column = query.frames.as_ref().map_or("", |frames| &frames.column);
    for split in &plan.splits {
        let (file, extent) = (split.file, inputs.source.extent(split.file, column));
        let Some((groups, facts)) =
            split.row_groups.as_ref().and_then(|groups| Some((groups, footers.next()?)))
        else {
            units.push(Unit {
                file,
                row_group: None,
                bytes: input(file).file().size.unwrap_or(0),
                bbox: extent,
            });
            continue;
        };
        let content = facts?.content?;
        let is_primary =
            marquet_table::primary_geometry(&content.schema)?.is_some_and(|(name, _)| name == column);
        units.extend(groups.iter().map(|index| {
            let group = &content.groups[*index];
            Unit {
                file,
                row_group: Some(*index),
                bytes: group.bytes,
                bbox: group.bbox.filter(|_| is_primary).or(extent),
            }
        }));
    }
    Ok(units)
}

/// The units are of one file.
fn bounds_of(units: &[Unit], planned: &Planned, options: &Options) -> Option<Bbox> {
    let frames =
        planned.query.frames.as_ref().filter(|_| options.read.xy.is_empty() && options.read.wkt.is_none())?;
    let (geometry, extent) = &frames.all[frames.frame_of[units[0].file]];
    let own = units
        .iter()
        .try_fold(Bbox::EMPTY, |all, unit| Some(all.union(&unit.bbox?.unwrapped())))
        .filter(Bbox::is_finite)?;
    let Some(target) = &options.select.dst_crs else { return Some(own) };
    let moved = reprojection(&geometry.crs, target, *extent).ok()?.0.bounds(&own)?;
    Some(if target.is_lon_lat() { moved.wrapped_outward() } else { moved })
}
