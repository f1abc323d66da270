use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_schema::Schema;
use marquet_flow::{ByteSize, Context, Error, Ordered, Result, Weigh, counted};
use marquet_geo::Bbox;
use marquet_store::{Output, StagedFile};
use marquet_table::{InOrder, Morsel};
use serde_json::{Value, json};

use crate::archive::{Archiver, LayerInfo, View};
use crate::draw::Style;
use crate::features::Features;
use crate::pile::{Pile, Shelf, Stored};
use crate::pyramid::{Drawn, Pyramid};
use crate::survey::Survey;
use crate::tile::{MOST_ZOOM, Tile, to_lon_lat};
use crate::{Oversize, TilesReport, ZoomReport};

const USUAL_TILE_BYTES: u64 = 500_000;
const TILE_BYTES: RangeInclusive<u64> = 1000..=100_000_000;
const MOST_NAMED: usize = 20;
const MOST_IN_WARNING: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct TileSettings {
    pub min_zoom: u8,
    pub max_zoom: Option<u8>,
    /// That of the archive, and of the layer for rows that name none.
    pub name: String,
    pub attribution: Option<String>,
    pub max_tile_size: Option<ByteSize>,
    /// The rows come in order of importance.
    pub is_ranked: bool,
    /// The rows were reprojected to lon/lat.
    pub was_projected: bool,
}

impl TileSettings {
    pub fn validate(&self) -> Result<()> {
        match self.max_zoom.unwrap_or(self.min_zoom) {
            top if top > MOST_ZOOM => Err(Error::usage(format!("zooms go from 0 to {MOST_ZOOM}"))),
            top if top < self.min_zoom => Err(Error::usage("--min-zoom is above --max-zoom")),
            _ if !TILE_BYTES.contains(&self.most_bytes()) => {
                Err(Error::usage("--max-tile-size must be from 1KB to 100MB"))
            }
            _ if self.name.is_empty() => Err(Error::usage("--layer-name is empty")),
            _ => Ok(()),
        }
    }

    fn most_bytes(&self) -> u64 {
        self.max_tile_size.map_or(USUAL_TILE_BYTES, |size| size.0)
    }
}

/// Takes rows in lon/lat. No tile can be drawn before the last has come.
pub struct TileSink {
    settings: TileSettings,
    features: Arc<Features>,
    running: InOrder<(Vec<Arc<Stored>>, Survey)>,
    shelf: Arc<Shelf>,
    pile: Pile,
    survey: Survey,
    context: Context,
}

impl TileSink {
    pub fn new(schema: &Schema, settings: TileSettings, context: &Context) -> Result<Self> {
        Ok(Self {
            features: Features::new(schema, &settings, context)?.into(),
            settings,
            running: InOrder::new(context),
            shelf: Shelf::new(context).into(),
            pile: Pile::default(),
            survey: Survey::default(),
            context: context.clone(),
        })
    }

    pub fn write(&mut self, morsel: Morsel) -> Result<()> {
        let (features, shelf) = (self.features.clone(), self.shelf.clone());
        self.running.start(2 * morsel.bytes(), move || {
            let (mut blocks, mut survey) = (Vec::new(), Survey::default());
            features.convert(&morsel, &mut survey, |block| {
                shelf.keep(Stored::held(block)).map(|kept| blocks.push(kept))
            })?;
            Ok((blocks, survey))
        });
        while let Some(made) = self.running.next_due()? {
            self.add(made)?;
        }
        Ok(())
    }

    fn add(&mut self, (blocks, survey): (Vec<Arc<Stored>>, Survey)) -> Result<()> {
        self.pile.0.extend(blocks);
        self.survey.merge(survey);
        self.survey.check(self.settings.min_zoom..=self.settings.max_zoom.unwrap_or(self.settings.min_zoom))
    }

    /// Waits for the rows that were written, and says how many can be drawn.
    pub fn drawable_rows(&mut self) -> Result<u64> {
        while let Some(made) = self.running.next_remaining()? {
            self.add(made)?;
        }
        Ok(self.survey.rows)
    }

    pub fn finish(mut self, output: Output) -> Result<(StagedFile, TilesReport)> {
        let (features, min_zoom) = (self.drawable_rows()?, self.settings.min_zoom);
        let max_zoom = self.settings.max_zoom.unwrap_or_else(|| self.survey.top_zoom().max(min_zoom));
        let mut report = TilesReport { min_zoom, max_zoom, features, ..TilesReport::default() };
        let style = Style {
            layers: self.features.layers(),
            properties: self.features.properties.iter().map(|(_, name, _)| name.clone()).collect(),
            most_bytes: self.settings.most_bytes() as usize,
            is_ranked: self.settings.is_ranked,
        };
        let (pass, progress) = (self.context.child(), &self.context.progress);
        let pyramid = Pyramid::new(
            std::mem::take(&mut self.pile),
            min_zoom..=max_zoom,
            style,
            self.shelf.another(),
            &pass,
        );
        let (mut archive, mut rows) =
            (Archiver::new(min_zoom..=max_zoom, &self.context), [0; MOST_ZOOM as usize + 1]);
        for drawn in Ordered::start(&pass, Box::new(pyramid))? {
            let Drawn { zoom, place, count, drawing } = drawn?;
            let bytes = drawing.bytes.len() as u64;
            rows[usize::from(zoom)] += drawing.rows;
            progress.tiles_drawn.add(count);
            progress.tally(
                "long_values",
                "times that a feature lost its long values to fit in a tile",
                drawing.shortened,
            );
            if bytes > self.settings.most_bytes() {
                report.oversize_count += count;
                report.oversize.push(Oversize { tile: Tile::at(zoom, place).to_string(), bytes });
                report.oversize.sort_by_key(|tile| std::cmp::Reverse(tile.bytes));
                report.oversize.truncate(MOST_NAMED);
            }
            if bytes > 0 {
                archive.add(zoom, place, count, &drawing.bytes)?;
            }
        }
        let zooms = archive
            .zooms()
            .map(|info| ZoomReport { left_out: features - rows[usize::from(info.zoom)], info });
        report.zooms = zooms.collect();
        self.warn_of_oversize(&report);
        Ok((archive.finish(&self.metadata(&report), self.view(&report), output)?, report))
    }

    fn warn_of_oversize(&self, report: &TilesReport) {
        let named = report.oversize.iter().take(MOST_IN_WARNING);
        let named: Vec<_> = named.map(|one| format!("{} ({})", one.tile, ByteSize(one.bytes))).collect();
        if !named.is_empty() {
            let (tiles, limit) =
                (counted(report.oversize_count, "tile"), ByteSize(self.settings.most_bytes()));
            let is_too_large = |zoom: &ZoomReport| {
                zoom.info.zoom < report.max_zoom && zoom.info.largest_bytes > self.settings.most_bytes()
            };
            let remedy = match report.zooms.iter().any(is_too_large) {
                true => "Not even one feature of each layer fits: give fewer --columns or layers",
                false => "The top zoom holds everything: give a higher --max-zoom, or fewer --columns",
            };
            self.context.progress.warn(
                "oversize_tiles",
                format!("{tiles} over {limit}, such as {}. {remedy}", named.join(", ")),
            );
        }
    }

    fn metadata(&self, report: &TilesReport) -> Value {
        let (names, none) = (self.features.layers(), self.survey.layers.is_empty().then_some(&0));
        let layer = |number: &u16| LayerInfo {
            id: names[usize::from(*number)].clone(),
            fields: self.features.fields(),
            minzoom: Some(report.min_zoom),
            maxzoom: Some(report.max_zoom),
        };
        let mut layers: Vec<_> = self.survey.layers.iter().chain(none).map(layer).collect();
        layers.sort_by(|a, b| a.id.cmp(&b.id));
        let mut metadata = json!({
            "name": self.settings.name,
            "format": "pbf",
            "type": "overlay",
            "generator": concat!("marquet ", env!("CARGO_PKG_VERSION")),
            "vector_layers": layers,
        });
        if let Some(attribution) = &self.settings.attribution {
            metadata["attribution"] = json!(attribution);
        }
        metadata
    }

    /// A map opens on all the data or, where the least zoom shows only a part, on a feature.
    fn view(&self, report: &TilesReport) -> View {
        let Bbox { xmin, ymin, xmax, ymax } =
            if self.survey.rows == 0 { Tile::WORLD.square(0) } else { self.survey.bbox };
        let fitting = -(xmax - xmin).max(ymax - ymin).log2() as u8;
        let part = self.survey.first_point.filter(|_| fitting < report.min_zoom);
        let ([west, south], [east, north]) = (to_lon_lat([xmin, ymax]), to_lon_lat([xmax, ymin]));
        View {
            bounds: Bbox::new(west, south, east, north),
            centre: to_lon_lat(part.unwrap_or([xmin.midpoint(xmax), ymin.midpoint(ymax)])),
            zoom: fitting.clamp(report.min_zoom, report.max_zoom),
        }
    }
}
