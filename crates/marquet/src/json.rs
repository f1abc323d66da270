//! What a job tells its JSON source.

use std::sync::Arc;

use arrow_schema::{Field, SchemaRef};
use marquet_flow::{Error, Result};
use marquet_geo::{Bbox, Crs, wkb_to_geojson};
use marquet_json::{Enough, JsonOptions, JsonSchemas, Search, polished};
use marquet_store::Input;
use marquet_table::json::{Provenance, Records};
use marquet_table::{FindBoxes, Geometry, Morsel, Region, SelectRegion, Sql, Stage, unite_schemas};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::frames::reprojection;
use crate::listing::Files;
use crate::{Format, Job, Setting};

impl Job {
    pub(crate) fn json_options(
        &self,
        files: &Files,
        schema: Option<SchemaRef>,
        json_schemas: JsonSchemas,
    ) -> Result<JsonOptions> {
        let (read, enough) = (&self.options.read, self.enough()?);
        let is_remote = files
            .inputs
            .iter()
            .any(|(_, input)| matches!(input.file().location, marquet_store::Location::Http(_)));
        let limit = enough.as_ref().filter(|enough| enough.kept.is_none()).map(|enough| enough.rows);
        Ok(JsonOptions {
            records: (read.from == Some(Format::Stac)).then_some(Records::Items),
            encoding: read.encoding.clone(),
            schema: schema.map_or_else(|| self.united_knowledge(files), |given| Ok(Some(given)))?,
            json_schemas,
            types: read
                .types
                .iter()
                .map(|Setting(name, given)| Field::new(name, given.data_type().clone(), true))
                .collect(),
            collections: self.collections()?,
            search: if is_remote { Search { limit, ..self.search()? } } else { Search::default() },
            named: self.locations().to_vec(),
            keeps_bad_rows: self.rejects.is_some(),
            joins_files: enough.is_none() && files.paths.iter().all(|path| !path.contains('=')),
            enough,
            chunk_bytes: read.chunk_bytes,
            storage: self.storage.clone(),
        })
    }

    /// The schema that holds what each worker found in its files.
    fn united_knowledge(&self, files: &Files) -> Result<Option<SchemaRef>> {
        let found = self
            .options
            .read
            .known
            .iter()
            .map(|schema| SchemaRef::deserialize(schema).map_err(Error::internal));
        let (found, name) = (found.collect::<Result<Vec<_>>>()?, &**files.inputs[0].1.name());
        let Some(records) = found.iter().find_map(|schema| Provenance::of(schema)).map(|known| known.records)
        else {
            return Ok(None);
        };
        Ok(Some(
            polished(
                &*unite_schemas(found.iter().map(|schema| (name, schema)), &self.context.progress)?,
                records,
            )
            .into(),
        ))
    }

    fn collections(&self) -> Result<Map<String, Value>> {
        let mut collections = Map::new();
        for input in self.side_files(&self.options.read.collection_files)? {
            let document = self.read_json(&input)?;
            let listed = document.get("collections").unwrap_or(&document);
            for collection in listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice) {
                let id = collection["id"]
                    .as_str()
                    .filter(|_| collection["type"] == "Collection" || collection["extent"].is_object());
                let id =
                    id.ok_or_else(|| Error::data("it is not a STAC Collection").in_file(input.name()))?;
                collections.insert(id.into(), collection.clone());
            }
        }
        Ok(collections)
    }

    /// The files that options name. A directory or glob stands for its JSON files.
    pub(crate) fn side_files(&self, names: &[String]) -> Result<Vec<Input>> {
        let locations = names.iter().map(|name| name.parse()).collect::<Result<Vec<_>>>()?;
        let files = self.storage.list(&locations, None)?.into_iter().flat_map(|listing| listing.files);
        Ok(files
            .filter(|(path, _)| path.is_empty() || path.ends_with(".json"))
            .map(|(_, input)| input)
            .collect())
    }

    pub(crate) fn read_json(&self, input: &Input) -> Result<Value> {
        let read = || {
            let (stream, _) = marquet_store::to_utf8(
                input.read(marquet_store::Pass::Peek, &self.context)?,
                marquet_store::encoding_named(None)?,
            )?;
            serde_json::from_reader(std::io::BufReader::new(stream))
                .map_err(|error| Error::data(format!("the JSON is broken ({error})")))
        };
        read().map_err(|error: Error| error.in_file(input.name()))
    }

    fn search(&self) -> Result<Search> {
        let (select, lon_lat) = (&self.options.select, Crs::wgs84());
        let parameters: Vec<_> = self
            .options
            .read
            .search
            .iter()
            .map(|Setting(name, value)| (name.clone(), value.clone()))
            .collect();
        if parameters.iter().any(|(name, _)| name.is_empty()) {
            return Err(Error::usage("--search takes NAME=VALUE, such as collections=naip"));
        }
        let in_lon_lat = |bbox: Bbox| -> Result<_> {
            let Some(crs) = select.bbox_crs.as_ref().filter(|crs| !crs.is_wgs84()) else {
                return Ok(Some(bbox));
            };
            Ok(reprojection(crs, &lon_lat, Some(bbox))?.0.bounds(&bbox))
        };
        let shape = self.loaded_shape(&lon_lat)?;
        let bbox = select
            .bbox
            .map(in_lon_lat)
            .transpose()?
            .flatten()
            .or(shape.as_ref().map(|loaded| loaded.shape.bbox()));
        let as_geojson = |wkb: Vec<u8>| {
            let mut text = String::new();
            wkb_to_geojson(&wkb, &mut text).ok().map(|()| text)
        };
        let is_on_globe = |bbox: &Bbox| {
            [bbox.xmin, bbox.xmax].iter().all(|x| x.abs() <= 180.0)
                && [bbox.ymin, bbox.ymax].iter().all(|y| y.abs() <= 90.0)
        };
        if let Some(asked) = select.bbox.filter(|_| {
            bbox.is_some_and(|bbox| !bbox.is_plausible_lon_lat())
                && self.locations().iter().any(marquet_json::is_api_url)
        }) {
            return Err(Error::crs(format!("--bbox {asked} is not in degrees, as a search needs"))
                .with_hint("Name its CRS with --bbox-crs"));
        }
        Ok(Search {
            parameters,
            bbox: bbox.filter(is_on_globe),
            intersects: shape.and_then(|loaded| loaded.only_wkb).and_then(as_geojson),
            limit: None,
        })
    }

    /// A limit ends the reading early only where the selection can be judged before the schema is known.
    fn enough(&self) -> Result<Option<Enough>> {
        let (read, select, lon_lat) = (&self.options.read, &self.options.select, Crs::wgs84());
        let is_in_order =
            select.sort.as_deref().is_none_or(|sort| sort.trim().eq_ignore_ascii_case("hilbert"));
        let is_plain = read.xy.is_empty()
            && read.wkt.is_none()
            && select.add.is_empty()
            && read.geometry_column.is_none();
        let Some(rows) = select.limit.filter(|_| is_in_order && is_plain) else { return Ok(None) };
        if !select.needs_geometry() && select.filter.is_none() {
            return Ok(Some(Enough { rows, kept: None }));
        }
        if read.src_crs.is_some() || select.bbox_crs.is_some() {
            return Ok(None);
        }
        let region = Region::everywhere("geometry", &Geometry::primary(lon_lat.clone()))?
            .within_shape(self.shape_in(&lon_lat)?);
        let region = select.bbox.into_iter().try_fold(region, Region::within_box)?;
        let (place, condition) = (
            select.needs_geometry().then(|| SelectRegion(region.into())),
            select.filter.as_deref().map(Sql::parse).transpose()?,
        );
        let count = move |mut morsel: Morsel| -> Result<usize> {
            if let Some(place) = &place {
                morsel = place.apply(FindBoxes(vec!["geometry".into()]).apply(morsel)?)?;
            }
            let Some(condition) = &condition else { return Ok(morsel.rows()) };
            Ok(condition.bind_condition(morsel.batch.schema_ref())?.matches(&morsel.batch)?.count_set_bits())
        };
        Ok(Some(Enough { rows, kept: Some(Arc::new(move |morsel| count(morsel.clone()).unwrap_or(0))) }))
    }
}
