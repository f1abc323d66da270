//! What the features add up to: how many tiles a zoom would have, and which zoom they need.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use marquet_flow::{Error, Result, counted};
use marquet_geo::Bbox;
use twox_hash::XxHash3_64;

use crate::block::Head;
use crate::shape::{Kind, Shape};
use crate::tile::{EXTENT, Point};

pub const MOST_TILES: f64 = 1e9;
/// Its unit is 60 cm at the equator. Data that needs few tiles goes this deep, however coarse it is.
const USUAL_ZOOM: u8 = 14;
const FEW_TILES: f64 = 4096.0;
const DEEPEST_CHOSEN: u8 = 16;
/// Its unit is 10 m. However far apart points are, each is a place.
const LEAST_FOR_POINTS: u8 = 10;
/// Units that the top zoom gives a short edge, and the gap between neighbouring points.
const EDGE_UNITS: f64 = 16.0;
const GAP_UNITS: f64 = 128.0;
/// A chosen zoom makes no more tiles than this for each vertex, or a million.
const TILES_PER_VERTEX: f64 = 16.0;
const SAMPLE: usize = 16_384;

pub struct Survey {
    pub rows: u64,
    pub bbox: Bbox,
    pub first_point: Option<Point>,
    pub layers: BTreeSet<u16>,
    area: f64,
    length: f64,
    parts: u64,
    vertices: u64,
    /// How many lines and polygons need each zoom.
    needs: [u64; DEEPEST_CHOSEN as usize + 1],
    /// The distinct points with the least hashes, which is a fair sample in whatever order they come.
    sample: Vec<(u64, [u32; 2])>,
}

impl Default for Survey {
    fn default() -> Self {
        Self {
            rows: 0,
            bbox: Bbox::EMPTY,
            first_point: None,
            layers: BTreeSet::new(),
            area: 0.0,
            length: 0.0,
            parts: 0,
            vertices: 0,
            needs: Default::default(),
            sample: Vec::new(),
        }
    }
}

/// The least zoom at which a length in the world is so many units.
fn zoom_for(length: f64, units: f64) -> u8 {
    let scale = (units / length / f64::from(EXTENT)).clamp(1.0, f64::from(1 << DEEPEST_CHOSEN));
    (scale as u32).next_power_of_two().ilog2() as u8
}

impl Survey {
    pub fn add(&mut self, head: &Head, shape: &Shape, length: f64, samples_points: bool) {
        self.rows += u64::from(head.has(Head::HOME));
        self.bbox.add(&head.bbox());
        self.first_point.get_or_insert(shape.points[0]);
        self.layers.insert(head.layer);
        self.area += f64::from(head.area);
        self.length += length;
        self.vertices += shape.points.len() as u64;
        if head.kind() != Kind::Point {
            self.parts += shape.parts.len() as u64;
            self.needs[usize::from(zoom_for(length / shape.points.len() as f64, EDGE_UNITS))] += 1;
            return;
        }
        self.parts += shape.points.len() as u64;
        for point in shape.points.iter().filter(|_| samples_points) {
            let place = point.map(|value| (value * f64::from(u32::MAX)) as u32);
            self.sample.push((XxHash3_64::oneshot(bytemuck::bytes_of(&place)), place));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.bbox.add(&other.bbox);
        self.first_point = self.first_point.or(other.first_point);
        self.layers.extend(other.layers);
        self.area += other.area;
        self.length += other.length;
        self.parts += other.parts;
        self.vertices += other.vertices;
        self.needs.iter_mut().zip(other.needs).for_each(|(count, more)| *count += more);
        let most = self.sample.get(SAMPLE - 1).map_or(u64::MAX, |(hash, _)| *hash);
        self.sample.extend(other.sample.into_iter().filter(|(hash, _)| *hash < most));
        self.sample.sort();
        self.sample.dedup();
        self.sample.truncate(SAMPLE);
    }

    /// About how many tiles the areas and outlines cover, with so many more, but no more than the extent has.
    fn tiles(&self, zoom: u8, more: u64) -> f64 {
        let across = f64::from(1u32 << zoom);
        let side = |least: f64, most: f64| ((most - least) * across + 1.0).clamp(1.0, across);
        let extent = side(self.bbox.xmin, self.bbox.xmax) * side(self.bbox.ymin, self.bbox.ymax);
        extent.min(self.area * across * across + self.length * across + more as f64)
    }

    pub fn check(&self, zooms: RangeInclusive<u8>) -> Result<()> {
        let (least, most) = zooms.into_inner();
        let up_to = |top: u8| (least..=top).map(|zoom| self.tiles(zoom, 0)).sum::<f64>();
        if up_to(most) <= MOST_TILES {
            return Ok(());
        }
        let step = 10f64.powf(up_to(most).log10().floor() - 1.0);
        let estimate = counted(((up_to(most) / step).round() * step) as u64, "tile");
        let hint = match (least..most).rev().find(|top| up_to(*top) <= MOST_TILES) {
            Some(top) => format!("Give --max-zoom {top} or less"),
            None => "Give lower zooms".into(),
        };
        Err(Error::data(format!(
            "zooms {least} to {most} would make about {estimate} or more, and the limit is a billion"
        ))
        .with_hint(format!("{hint}; a map zooms in beyond its last tiles")))
    }

    /// The zoom that shows the detail of three quarters of the features.
    pub fn top_zoom(&self) -> u8 {
        let (all, mut seen) = (self.needs.iter().sum::<u64>(), 0);
        let is_enough = |count: &u64| {
            seen += count;
            4 * seen >= 3 * all
        };
        let for_edges = self.needs.iter().position(is_enough).unwrap_or(0) as u8;
        let for_points = self.gap().map_or(0, |gap| zoom_for(gap, GAP_UNITS).max(LEAST_FOR_POINTS));
        let deepest = |from: u8, most: f64, more: u64| {
            (0..=from).rev().find(|zoom| self.tiles(*zoom, more) <= most).unwrap_or(0)
        };
        let needed =
            deepest(for_edges.max(for_points), 1e6f64.max(TILES_PER_VERTEX * self.vertices as f64), 0);
        needed.max(deepest(USUAL_ZOOM, FEW_TILES, self.parts))
    }

    /// The median distance from a point to the next along a curve.
    fn gap(&self) -> Option<f64> {
        let share = self.sample.get(SAMPLE - 1).map_or(1.0, |(hash, _)| *hash as f64 / u64::MAX as f64);
        let mut places: Vec<_> = self.sample.iter().map(|(_, place)| *place).collect();
        places.sort_by_cached_key(|[x, y]| fast_hilbert::xy2h(*x, *y, 32));
        let gap = |ends: &[[u32; 2]]| ends[0][0].abs_diff(ends[1][0]).max(ends[0][1].abs_diff(ends[1][1]));
        let mut gaps: Vec<_> = places.windows(2).map(gap).collect();
        gaps.sort_unstable();
        Some(f64::from(*gaps.get(gaps.len() / 2)?) / f64::from(u32::MAX) * share.sqrt())
    }
}
