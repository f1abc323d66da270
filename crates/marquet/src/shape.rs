//! What `--intersects` names.

use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_array::cast::AsArray;
use marquet_flow::{Error, Result};
use marquet_geo::{Crs, Handling, Shape, ShapeBuilder, measure, wkt_to_wkb};
use marquet_store::Location;
use marquet_table::{excerpt, primary_geometry};

use crate::format::extension;
use crate::frames::reprojection;
use crate::{Delimiter, Job, Options, Reader};

/// A larger geometry is not sent to a server.
const MOST_SENT_BYTES: usize = 100_000;

/// The shape in one CRS.
#[derive(Clone)]
pub struct Loaded {
    crs: Crs,
    pub shape: Arc<Shape>,
    /// Set if it is one small geometry.
    pub only_wkb: Option<Vec<u8>>,
}

#[derive(Default)]
struct Builder {
    shape: ShapeBuilder,
    geometries: usize,
    only: Option<Vec<u8>>,
}

impl Builder {
    fn add(&mut self, wkb: &[u8]) -> Result<(), marquet_geo::WkbError> {
        self.geometries += 1;
        self.only = (self.geometries == 1 && wkb.len() <= MOST_SENT_BYTES).then(|| wkb.to_vec());
        self.shape.add(wkb)
    }
}

impl Job {
    pub(crate) fn shape_in(&self, crs: &Crs) -> Result<Option<Arc<Shape>>> {
        Ok(self.loaded_shape(crs)?.map(|loaded| loaded.shape))
    }

    pub(crate) fn loaded_shape(&self, crs: &Crs) -> Result<Option<Loaded>> {
        let Some(text) = &self.options.select.intersects else { return Ok(None) };
        let mut shapes = self.shapes.lock().map_err(Error::internal)?;
        if !shapes.iter().any(|known| known.crs == *crs) {
            shapes.push(self.load_shape(text, crs)?);
        }
        Ok(shapes.iter().find(|known| known.crs == *crs).cloned())
    }

    fn load_shape(&self, text: &str, target: &Crs) -> Result<Loaded> {
        let (mut builder, mut wkb) = (Builder::default(), Vec::new());
        let wkt_crs = self.options.select.bbox_crs.as_ref().unwrap_or(target);
        match wkt_to_wkb(text, &mut wkb) {
            Ok(srid) => {
                let own =
                    srid.map_or(Ok(wkt_crs.clone()), |srid| Crs::epsg(srid as i32)).map_err(Error::usage)?;
                let (there, _) = reprojection(&own, target, measure(&wkb).ok().map(|found| found.bbox))?;
                let (how, mut moved) = (
                    Handling { checks_domain: true, keeps_counterclockwise: false, is_planar: true },
                    Vec::new(),
                );
                there
                    .apply(&wkb, how, &mut moved)
                    .map_err(|cause| Error::crs(format!("in --intersects, {cause}")))?;
                builder.add(&moved).map_err(Error::internal)?;
            }
            Err(cause)
                if text.contains('(') && !text.contains("://") && !std::path::Path::new(text).exists() =>
            {
                return Err(Error::usage(format!(
                    "--intersects {} is not a file, and not WKT: {cause}",
                    excerpt(text)
                )));
            }
            Err(_) => {
                let location: Location = text.parse()?;
                self.read_geometry(&location, wkt_crs, target)
                    .and_then(|reader| self.add_rows(&mut builder, reader))
                    .map_err(|error| error.in_file(location))?;
            }
        }
        let shape = builder.shape.finish();
        if shape.bbox().is_empty() {
            return Err(Error::data("the shape given to --intersects is empty"));
        }
        Ok(Loaded { crs: target.clone(), shape: Arc::new(shape), only_wkb: builder.only })
    }

    fn add_rows(&self, builder: &mut Builder, reader: Reader) -> Result<()> {
        let (name, geometry) =
            primary_geometry(&reader.schema())?.ok_or_else(|| Error::schema("it has no geometry"))?;
        if geometry.edges.is_some() {
            return Err(Error::crs("a shape with non-planar edges cannot be used to select"));
        }
        let share = &self.context.memory.sink;
        for batch in reader {
            batch?[name.as_str()]
                .as_binary::<i32>()
                .iter()
                .flatten()
                .try_for_each(|wkb| builder.add(wkb))
                .map_err(Error::data)?;
            if builder.shape.bytes() > share.capacity() / 2 {
                return Err(share.refusal(4 * builder.shape.bytes(), "the index of the shape"));
            }
        }
        Ok(())
    }

    /// A `.wkt` file has one geometry a line. Shapes in text are in `wkt_crs`.
    fn read_geometry(&self, location: &Location, wkt_crs: &Crs, target: &Crs) -> Result<Reader> {
        let mut options = Options { run: self.options.run.clone(), ..Options::default() };
        if extension(location).as_deref() == Some("wkt") {
            (options.read.no_header, options.read.delimiter) = (true, Some(Delimiter::TAB));
        }
        let inputs = self.beside(location.clone(), options.clone())?.open(None, false)?.inputs;
        options.read.src_crs = inputs.read_options(&options.read).wkt.map(|_| wkt_crs.clone());
        options.select.columns = Some(Vec::new());
        options.select.dst_crs = Some(target.clone());
        self.beside(location.clone(), options)?.read()
    }
}
