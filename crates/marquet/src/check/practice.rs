//! What makes a legal file slow or hard to use.

use marquet_flow::ByteSize;
use marquet_geo::{Bbox, Crs, SpatialOrder};
use marquet_parquet::{Content, Declared, GroupFacts};
use marquet_table::primary_geometry;

use super::{Fix, Flaw, REWRITE};

const PREPARE: Fix = Fix::Run("prepare", "");
const NAME_CRS: Fix = Fix::Run("prepare", "--src-crs EPSG:CODE");
/// A group below both of these costs more in requests and metadata than it saves.
const LEAST_GROUP: (u64, u64) = (5_000, 1_000_000);
const LARGEST_GROUP_BYTES: u64 = 256_000_000;
const MANY_FILES: usize = 100;
const TINY_FILE_BYTES: u64 = 1_000_000;
/// Data commonly runs a little past the edge of a zone, in degrees.
const AREA_MARGIN: f64 = 2.0;

pub fn of_file(file: &Content) -> Vec<Flaw> {
    let primary = primary_geometry(&file.schema).ok().flatten().map(|(name, _)| name);
    let groups: Vec<_> = file.groups.iter().filter(|group| group.rows > 0).collect();
    let mut flaws = Vec::new();
    for (declared, extent) in &file.geometries {
        let is_primary = Some(&declared.name) == primary.as_ref();
        flaws.extend(of_crs(declared, *extent, is_primary));
        flaws.extend((is_primary && groups.len() > 1).then(|| of_order(declared, &groups)).flatten());
    }
    if let Some(version) = file.version.as_ref().filter(|version| version.starts_with("0.")) {
        flaws.push(Flaw::warn(
            "old_version",
            format!("GeoParquet {version} is a draft that few tools read"),
            REWRITE,
        ));
    }
    if file.codecs.len() == 1 && file.codecs.contains("uncompressed") {
        flaws.push(Flaw::warn("uncompressed", "it is not compressed", REWRITE));
    }
    // The last group is whatever was left over.
    let full = &groups[..groups.len().saturating_sub(1)];
    if 2 * full.iter().filter(|group| group.rows < LEAST_GROUP.0 && group.bytes < LEAST_GROUP.1).count()
        > full.len()
    {
        flaws.push(Flaw::warn(
            "small_row_groups",
            format!("most of its {} row groups are so small that overhead rules", groups.len()),
            REWRITE,
        ));
    }
    if let Some(bytes) =
        groups.iter().map(|group| group.bytes).max().filter(|bytes| *bytes > LARGEST_GROUP_BYTES)
    {
        flaws.push(Flaw::warn("large_row_groups", format!("a row group takes {}", ByteSize(bytes)), REWRITE));
    }
    flaws
}

fn of_crs(declared: &Declared, extent: Option<Bbox>, is_primary: bool) -> Vec<Flaw> {
    let (crs, name) = (&declared.geometry.crs, &declared.name);
    // The CRS of a STAC item's projected geometry is in its other properties.
    if name == "proj:geometry" {
        return Vec::new();
    }
    if matches!(crs, Crs::Unknown | Crs::Unreadable(_)) {
        return vec![Flaw::fail("crs_unknown", format!("the CRS of {name:?} is not known"), NAME_CRS)];
    }
    let mut flaws: Vec<_> = extent.and_then(|extent| of_extent(declared, &extent)).into_iter().collect();
    if is_primary && !crs.is_wgs84() && crs.id().as_deref() != Some("EPSG:3857") {
        flaws.push(Flaw::warn(
            "crs_unusual",
            format!("its CRS is {crs}, and many tools read only EPSG:4326 or 3857"),
            PREPARE,
        ));
    }
    flaws
}

pub fn of_extent(declared: &Declared, extent: &Bbox) -> Option<Flaw> {
    let (crs, name) = (&declared.geometry.crs, &declared.name);
    if crs.is_lon_lat() && !extent.is_plausible_lon_lat() {
        return Some(Flaw::fail(
            "not_lon_lat",
            format!("the CRS of {name:?} is {crs}, but its extent {extent} is not in degrees"),
            NAME_CRS,
        ));
    }
    let area = crs.area_of_use().filter(|_| extent.is_finite())?;
    let wider = Bbox::new(
        area.xmin - AREA_MARGIN,
        area.ymin - AREA_MARGIN,
        area.xmax + AREA_MARGIN,
        area.ymax + AREA_MARGIN,
    );
    let is_inside = |place: Option<[f64; 2]>| {
        place.is_some_and(|place| {
            wider.lon_lat_pieces().iter().any(|piece| piece.contains(&Bbox::of_point(place)))
        })
    };
    let places = crs.lon_lat_of(&extent.side_middles())?;
    (!places.into_iter().all(is_inside)).then(|| {
        Flaw::warn(
            "outside_crs_area",
            format!("some of {name:?} lies outside the area for which {crs} is meant"),
            NAME_CRS,
        )
    })
}

fn of_order(declared: &Declared, groups: &[&GroupFacts]) -> Option<Flaw> {
    let Some(boxes) = groups.iter().map(|group| group.bbox).collect::<Option<Vec<_>>>() else {
        let flaw = Flaw::fail(
            "no_spatial_statistics",
            "its row groups have no spatial statistics, so every box reads them all",
            PREPARE,
        );
        return declared.geometry.edges.is_none().then_some(flaw);
    };
    let order = SpatialOrder::of(&boxes).filter(|order| !order.is_sorted)?;
    Some(Flaw::fail(
        "poor_spatial_order",
        format!(
            "its rows are not in spatial order: a small box skips {:.0}% of the row groups",
            100.0 * order.skipped_share
        ),
        PREPARE,
    ))
}

pub fn of_sizes(sizes: impl Iterator<Item = u64>) -> Option<Flaw> {
    let (tiny, others): (Vec<_>, Vec<_>) = sizes.partition(|size| *size < TINY_FILE_BYTES);
    let message = || format!("{} of its files are smaller than {}", tiny.len(), ByteSize(TINY_FILE_BYTES));
    (tiny.len() >= MANY_FILES && tiny.len() > others.len())
        .then(|| Flaw::warn("tiny_files", message(), PREPARE))
}
