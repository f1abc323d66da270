//! What a footer says of where each row group's geometries are.

use marquet_geo::Bbox;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use super::footer::Footer;

/// Where the boxes of one geometry column are to be found.
pub struct Bounds {
    /// The leaves whose least values give xmin and ymin, and whose greatest give xmax and ymax.
    pub corners: Option<[usize; 4]>,
    /// The column itself, which may have geospatial statistics.
    native: Option<usize>,
}

impl Bounds {
    pub fn of(footer: &Footer, column: &str) -> Self {
        let leaves = footer.metadata().file_metadata().schema_descr().columns();
        let leaf = |path: &[String]| leaves.iter().position(|leaf| leaf.path().parts() == path);
        // Some writers give boxes of vertices for curved edges, which are then too small.
        let is_sound = |declared: &&crate::geo_key::Declared| {
            declared.geometry.edges.is_none()
                || !declared.kinds.is_empty() && declared.kinds.iter().all(|kind| kind.is_edgeless())
        };
        let covering =
            footer.geometry(column).filter(is_sound).and_then(|declared| declared.covering.as_ref());
        let corners = covering
            .and_then(|paths| Some([leaf(&paths[0])?, leaf(&paths[1])?, leaf(&paths[2])?, leaf(&paths[3])?]));
        Self { corners, native: leaf(&[column.to_owned()]) }
    }

    /// A box that holds the group's geometries and may cross 180°; `None` if the footer does not say.
    pub fn of_group(&self, group: &RowGroupMetaData) -> Option<Bbox> {
        let from_corners = || {
            let [xmin, ymin, xmax, ymax] =
                self.corners?.map(|leaf| group.column(leaf).statistics().and_then(float_range));
            let (xmin, xmax) = (xmin?, xmax?);
            // Unwrapped rows cannot give these, so some row crosses 180° and any longitude may be covered.
            let has_wrapped_row = xmin.0 > xmax.0 || xmin.1 > xmax.1;
            let (west, east) =
                if has_wrapped_row { (xmax.0.min(-180.0), xmin.1.max(180.0)) } else { (xmin.0, xmax.1) };
            Some(Bbox::new(west, ymin?.0, east, ymax?.1))
        };
        let from_native = || {
            let bbox = group.column(self.native?).geo_statistics()?.bounding_box()?;
            Some(Bbox::new(bbox.get_xmin(), bbox.get_ymin(), bbox.get_xmax(), bbox.get_ymax()))
        };
        from_corners()
            .or_else(from_native)
            .filter(|bbox| <[f64; 4]>::from(*bbox).iter().all(|bound| !bound.is_nan()))
    }
}

fn float_range(statistics: &Statistics) -> Option<(f64, f64)> {
    match statistics {
        Statistics::Float(values) => Some(((*values.min_opt()?).into(), (*values.max_opt()?).into())),
        Statistics::Double(values) => Some((*values.min_opt()?, *values.max_opt()?)),
        _ => None,
    }
}

/// A box that holds all of a file's geometries: the declared one, or else that of its row groups.
pub fn file_extent(footer: &Footer, column: &str) -> Option<Bbox> {
    let from_groups = || {
        let (bounds, mut extent) = (Bounds::of(footer, column), Bbox::EMPTY);
        for group in footer.metadata().row_groups().iter().filter(|group| group.num_rows() > 0) {
            extent.add(&bounds.of_group(group)?.unwrapped());
        }
        Some(extent)
    };
    let declared = footer.geometry(column).filter(|declared| declared.geometry.edges.is_none());
    declared.and_then(|declared| declared.bbox).or_else(from_groups)
}
