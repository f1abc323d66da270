//! What a footer or a page index says of where the geometries are.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType;
use marquet_geo::Bbox;
use parquet::basic::Type;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics as Stored;

use super::footer::Footer;
use super::statistics::FileStatistics;
use crate::geo_key::Declared;

/// The least and the greatest of one corner's values.
type Range = (f64, f64);

/// Where the boxes of one geometry column are to be found.
pub struct Bounds {
    /// The leaves that hold xmin, ymin, xmax and ymax: a covering's, or a native layout's x and y twice.
    pub corners: Option<[usize; 4]>,
    /// Not every writer rounds a FLOAT covering outward.
    is_rounded: bool,
    /// The column itself, which may have geospatial statistics.
    native: Option<usize>,
}

impl Bounds {
    pub fn of(footer: &Footer, column: &str) -> Self {
        let leaves = footer.metadata().file_metadata().schema_descr().columns();
        // Some writers give boxes of vertices for curved edges, which are then too small.
        let is_sound = |declared: &&Declared| {
            declared.geometry.edges.is_none()
                || !declared.kinds.is_empty() && declared.kinds.iter().all(|kind| kind.is_edgeless())
        };
        let axis = |name: &str| {
            leaves.iter().position(|leaf| {
                leaf.path().parts()[0] == column && leaf.path().parts().len() > 1 && leaf.name() == name
            })
        };
        let corners = footer.geometry(column).filter(is_sound).and_then(|declared| {
            let covering = declared.covering.as_ref().and_then(|paths| {
                Some([
                    footer.leaf(&paths[0])?,
                    footer.leaf(&paths[1])?,
                    footer.leaf(&paths[2])?,
                    footer.leaf(&paths[3])?,
                ])
            });
            covering.or_else(|| Some([axis("x")?, axis("y")?, axis("x")?, axis("y")?]))
        });
        let is_rounded = corners.is_some_and(|corners| leaves[corners[0]].physical_type() == Type::FLOAT);
        Self { corners, is_rounded, native: footer.leaf(&[column.to_owned()]) }
    }

    /// A box that holds the group's geometries and may cross 180°; `None` if the footer does not say.
    pub fn of_group(&self, group: &RowGroupMetaData) -> Option<Bbox> {
        let range = |leaf: usize| match group.column(leaf).statistics()? {
            Stored::Float(values) => Some(((*values.min_opt()?).into(), (*values.max_opt()?).into())),
            Stored::Double(values) => Some((*values.min_opt()?, *values.max_opt()?)),
            _ => None,
        };
        let from_native = || {
            let bbox = group.column(self.native?).geo_statistics()?.bounding_box()?;
            Some(Bbox::new(bbox.get_xmin(), bbox.get_ymin(), bbox.get_xmax(), bbox.get_ymax()))
                .filter(is_known)
        };
        let has_no_geometry = || {
            let nulls = group.column(self.native?).statistics()?.null_count_opt()?;
            (self.corners.is_some() && nulls == group.num_rows() as u64).then_some(Bbox::EMPTY)
        };
        self.corners
            .and_then(|corners| self.enclosing(corners.map(range)))
            .or_else(from_native)
            .or_else(has_no_geometry)
    }

    /// The same for each stretch of pages.
    pub fn of_pages(&self, statistics: &FileStatistics) -> Option<impl Fn(usize) -> Option<Bbox>> {
        let corners = self.corners?.map(|leaf| statistics.of_leaf(leaf, &DataType::Float64));
        Some(move |stretch: usize| {
            let bound = |values: &dyn Array| {
                values.is_valid(stretch).then(|| values.as_primitive::<Float64Type>().value(stretch))
            };
            self.enclosing(
                corners
                    .each_ref()
                    .map(|corner| bound(&corner.as_ref()?.min).zip(bound(&corner.as_ref()?.max))),
            )
        })
    }

    fn enclosing(&self, [xmin, ymin, xmax, ymax]: [Option<Range>; 4]) -> Option<Bbox> {
        let (xmin, xmax) = (xmin?, xmax?);
        // Unwrapped rows cannot give these, so some row crosses 180° and any longitude may be covered.
        let has_wrapped_row = xmin.0 > xmax.0 || xmin.1 > xmax.1;
        let (west, east) =
            if has_wrapped_row { (xmax.0.min(-180.0), xmin.1.max(180.0)) } else { (xmin.0, xmax.1) };
        let lower = |bound: f64| if self.is_rounded { (bound as f32).next_down().into() } else { bound };
        Some(Bbox::new(lower(west), lower(ymin?.0), -lower(-east), -lower(-ymax?.1))).filter(is_known)
    }
}

fn is_known(bbox: &Bbox) -> bool {
    <[f64; 4]>::from(*bbox).iter().all(|bound| !bound.is_nan())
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
    // Tools that filter or split a file often copy its `bbox` unchanged, while statistics are always computed.
    let declared = footer
        .geometry(column)
        .filter(|declared| declared.geometry.edges.is_none())
        .and_then(|declared| declared.bbox);
    match (declared, from_groups()) {
        (Some(declared), Some(computed)) if !declared.unwrapped().is_near(&computed) => Some(computed),
        (declared, computed) => declared.or(computed),
    }
}
