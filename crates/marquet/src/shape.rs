//! What `--intersects` names.

use arrow_array::RecordBatchReader;
use arrow_array::cast::AsArray;
use marquet_flow::{Error, Result};
use marquet_geo::{Crs, Shape, ShapeBuilder, wkt_to_wkb};
use marquet_store::Location;
use marquet_table::{excerpt, primary_geometry};

use crate::format::extension;
use crate::{Delimiter, Job, Options, Reader};

pub struct Intersects {
    pub shape: std::sync::Arc<Shape>,
    /// `None` for WKT, which is in the data's CRS.
    pub crs: Option<Crs>,
}

impl Job {
    pub(crate) fn load_shape(&self, text: &str) -> Result<Intersects> {
        let (mut builder, mut wkb) = (ShapeBuilder::default(), Vec::new());
        let crs = match wkt_to_wkb(text, &mut wkb) {
            Ok(srid) => {
                builder.add(&wkb).map_err(Error::internal)?;
                srid.map(|srid| Crs::epsg(srid as i32).map_err(Error::usage)).transpose()?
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
                self.add_file(&mut builder, &location).map_err(|error| error.in_file(location))?
            }
        };
        let shape = builder.finish();
        if shape.bbox().is_empty() {
            return Err(Error::data("the shape given to --intersects is empty"));
        }
        Ok(Intersects { shape: shape.into(), crs })
    }

    fn add_file(&self, builder: &mut ShapeBuilder, location: &Location) -> Result<Option<Crs>> {
        let (reader, is_wkt) = self.read_geometry(location)?;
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
            if builder.bytes() > share.capacity() / 2 {
                return Err(share.refusal(4 * builder.bytes(), "the index of the shape"));
            }
        }
        Ok((!is_wkt).then_some(geometry.crs))
    }

    /// Text is read as WKT: a `.wkt` file has one geometry a line, and a table a column named `wkt` or `geometry`.
    fn read_geometry(&self, location: &Location) -> Result<(Reader, bool)> {
        let mut options = Options { run: self.options.run.clone(), ..Options::default() };
        if extension(location).as_deref() == Some("wkt") {
            (options.read.no_header, options.read.delimiter) = (true, Some(Delimiter::TAB));
        }
        let schema = self.beside(location.clone(), options.clone())?.read()?.schema();
        let is_named =
            |name: &&String| ["wkt", "geometry", "geom", "column_1"].contains(&name.to_lowercase().as_str());
        let mut texts =
            schema.fields().iter().filter(|field| field.data_type().is_string()).map(|field| field.name());
        options.read.wkt =
            texts.find(is_named).filter(|_| matches!(primary_geometry(&schema), Ok(None))).cloned();
        options.select.columns = Some(Vec::new());
        if options.read.wkt.is_none() && primary_geometry(&schema)?.is_none() {
            return Err(Error::schema("it has no geometry, and no column named wkt"));
        }
        let is_wkt = options.read.wkt.is_some();
        Ok((self.beside(location.clone(), options)?.read()?, is_wkt))
    }
}
