use arrow_schema::Schema;
use marquet_flow::{Error, ErrorKind, Result, counted};
use marquet_geo::Crs;
use marquet_table::{ColumnPath, primary_geometry};

use crate::Gates;

impl Gates {
    /// The code and the error of each gate that the inputs' schema fails.
    pub(crate) fn failed_by(&self, schema: &Schema) -> Result<Vec<(&'static str, Error)>> {
        let missing =
            self.require_columns.iter().filter_map(|name| ColumnPath::resolve(schema.fields(), name).err());
        let mut failed: Vec<_> = missing.map(|error| ("missing_column", error)).collect();
        let crs = primary_geometry(schema)?.map(|(_, geometry)| geometry.crs);
        let found = crs.as_ref().map_or("it has no geometry".into(), |crs| format!("its CRS is {crs}"));
        if let Some(expected) =
            self.expect_crs.as_ref().filter(|expected| !crs.as_ref().is_some_and(|crs| crs.same_as(expected)))
        {
            failed.push(("unexpected_crs", Error::crs(format!("{expected} was expected, but {found}"))));
        }
        if self.require_declared_crs && !matches!(crs, Some(Crs::Projjson(_))) {
            failed.push((
                "undeclared_crs",
                Error::crs("it declares no CRS").with_hint("Name it with --src-crs"),
            ));
        }
        Ok(failed)
    }

    pub(crate) fn judge_rows(&self, rows: u64) -> Result<()> {
        match self.min_rows.filter(|least| rows < *least) {
            Some(least) => Err(Error::new(
                ErrorKind::Empty,
                format!("--min-rows is {least}, but the count is {}", counted(rows, "row")),
            )),
            None => Ok(()),
        }
    }
}
