//! Jobs that write or read map tiles.

use marquet_flow::{ByteSize, Error, ErrorKind, Result, catch_panic};
use marquet_geo::Crs;
use marquet_table::SortValue;
use marquet_tiles::{ID_COLUMN, LAYER_COLUMN, TileSettings, TileSink, Tileset};

use crate::job::Planned;
use crate::listing::Files;
use crate::rows::Rows;
use crate::target::Target;
use crate::{Format, Job, Options, Setting, Staged, Summary};

/// How map tiles are made.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[non_exhaustive]
pub struct TileOptions {
    /// The least zoom; by default 0
    #[cfg_attr(feature = "clap", arg(long, value_name = "ZOOM"))]
    pub min_zoom: Option<u8>,
    /// The top zoom, which holds every feature; up to 24. By default it is chosen from the data
    #[cfg_attr(feature = "clap", arg(long, value_name = "ZOOM"))]
    pub max_zoom: Option<u8>,
    /// The layer's name. By default the output's
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub layer_name: Option<String>,
    /// Make a layer for each value of this column
    #[cfg_attr(feature = "clap", arg(long, value_name = "COL"))]
    pub layer_by: Option<String>,
    /// A column of whole numbers to use as feature ids
    #[cfg_attr(feature = "clap", arg(long, value_name = "COL"))]
    pub id: Option<String>,
    /// The credit that a map shows
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT"))]
    pub attribution: Option<String>,
    /// The most that a tile below the top zoom may take, compressed; by default 500KB
    #[cfg_attr(feature = "clap", arg(long, value_name = "SIZE"))]
    pub max_tile_size: Option<ByteSize>,
}

impl TileOptions {
    fn settings(&self, target: &Target) -> TileSettings {
        let name = target.location.name();
        let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
        let stem = if stem.is_empty() || target.location.is_stream() { "features" } else { stem };
        TileSettings {
            min_zoom: self.min_zoom.unwrap_or(0),
            max_zoom: self.max_zoom,
            name: self.layer_name.clone().unwrap_or_else(|| stem.into()),
            attribution: self.attribution.clone(),
            max_tile_size: self.max_tile_size,
            ..TileSettings::default()
        }
    }

    pub(crate) fn check(&self, target: &Target) -> Result<()> {
        let is_misnamed = Format::from_name(&target.location).is_some_and(|named| named != Format::PmTiles)
            || crate::format::extension(&target.location).as_deref() == Some("mbtiles");
        match target.format {
            Format::PmTiles if is_misnamed => Err(Error::usage("tiles are written as PMTiles")
                .in_file(&target.location)
                .with_hint("End it in .pmtiles")),
            Format::PmTiles => self.settings(target).validate(),
            _ if *self == Self::default() => Ok(()),
            _ => Err(Error::usage("options for zooms, layers and ids apply only to tiles")),
        }
    }
}

impl Options {
    /// The defaults of `marquet tiles`. An output whose name ends in `.pmtiles` needs none.
    pub fn tiled(mut self) -> Result<Self> {
        match self.write.to.replace(Format::PmTiles) {
            None | Some(Format::PmTiles) => Ok(self),
            Some(_) => Err(Error::usage("tiles are written as PMTiles, so --to does not apply")),
        }
    }
}

impl Job {
    /// The job that gives the sink its rows: in lon/lat, with their ids and layers whatever `--columns` keeps.
    pub(crate) fn for_tiles(&self) -> Result<Self> {
        let Options { mut select, tiles, .. } = self.options.clone();
        let is_implied = |crs: &Crs| crs.is_wgs84() || crs.id().as_deref() == Some("EPSG:3857");
        if !select.dst_crs.replace(Crs::wgs84()).as_ref().is_none_or(is_implied) {
            return Err(Error::usage("tiles are in Web Mercator, so --dst-crs does not apply"));
        }
        for (own, column) in [(ID_COLUMN, tiles.id), (LAYER_COLUMN, tiles.layer_by)] {
            if let Some(column) = column {
                select.add.push(Setting(own.into(), format!("\"{}\"", column.replace('"', "\"\""))));
                select.columns.iter_mut().for_each(|columns| columns.push(own.into()));
            }
        }
        Ok(self.with(Options { select, ..self.options.clone() }))
    }

    pub(crate) fn draw(
        &self,
        rows: &mut Rows,
        planned: &Planned,
        target: &Target,
    ) -> Result<(Staged, Summary)> {
        let output = self.output_storage.create(&target.location)?;
        let is_ranked =
            planned.query.order.first().is_some_and(|key| matches!(key.value, SortValue::Expr(_)));
        let mut frames = planned.query.frames.iter().flat_map(|frames| &frames.all);
        let was_projected = frames.all(|(geometry, _)| !geometry.crs.is_lon_lat());
        let settings = TileSettings { is_ranked, was_projected, ..self.options.tiles.settings(target) };
        let mut sink = TileSink::new(&planned.query.schema, settings, &self.context)?;
        while let Some(morsel) = rows.next()? {
            sink.write(morsel)?;
        }
        self.judge_count(target, || self.exists(target))?;
        if sink.drawable_rows()? == 0 && self.context.progress.rows_written.get() > 0 {
            let cause = "no row has a geometry to draw";
            if !self.options.gates.allow_empty && self.exists(target)? {
                let hint = "Give --allow-empty to replace the existing output anyway";
                return Err(Error::new(ErrorKind::Empty, cause).in_file(&target.location).with_hint(hint));
            }
            self.context.progress.warn("no_features", cause);
        }
        let (archive, report) = sink.finish(output)?;
        let (staged, summary) = self.with_rejects(vec![archive], rows, planned)?;
        Ok((staged, Summary { tiles: Some(report), ..summary }))
    }

    /// Opens the job's input as a PMTiles archive.
    pub fn tileset(&self) -> Result<Tileset> {
        catch_panic(|| self.tileset_of(&self.find_files(None, None)?))
    }

    pub(crate) fn tileset_of(&self, files: &Files) -> Result<Tileset> {
        match &files.inputs[..] {
            [(_, input)] => Tileset::open(input.clone(), &self.context),
            _ => Err(Error::usage("give one PMTiles archive")),
        }
    }
}
