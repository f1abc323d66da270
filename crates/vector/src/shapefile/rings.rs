//! Sorts a record's rings into polygons. A shell runs clockwise, and nothing says which holes are its own.

use std::ops::Range;

use marquet_geo::Bbox;

use crate::wkb::Coordinates;

struct Ring {
    range: Range<usize>,
    bbox: Bbox,
    /// Twice the area, and positive if it runs counterclockwise.
    area: f64,
}

impl Ring {
    fn new(coordinates: &Coordinates, range: Range<usize>) -> Self {
        let (points, mut bbox) = (coordinates.points(range.clone()), Bbox::EMPTY);
        let [x, y] = points.clone().next().unwrap_or_default();
        points.clone().for_each(|point| bbox.add(&Bbox::of_point(point)));
        let area = points
            .clone()
            .zip(points.skip(1))
            .map(|(a, b)| (a[0] - x) * (b[1] - y) - (b[0] - x) * (a[1] - y))
            .sum();
        Self { range, bbox, area }
    }

    /// `None` if the point lies on the ring.
    fn holds(&self, coordinates: &Coordinates, [x, y]: [f64; 2]) -> Option<bool> {
        let (points, mut is_inside) = (coordinates.points(self.range.clone()), false);
        for (a, b) in
            points.clone().zip(points.skip(1)).filter(|(a, b)| a[1].min(b[1]) <= y && y <= a[1].max(b[1]))
        {
            let side = (b[0] - a[0]) * (y - a[1]) - (x - a[0]) * (b[1] - a[1]);
            if side == 0.0 && a[0].min(b[0]) <= x && x <= a[0].max(b[0]) {
                return None;
            }
            is_inside ^= (a[1] > y) != (b[1] > y) && (side > 0.0) == (b[1] > a[1]);
        }
        Some(is_inside)
    }

    fn surrounds(&self, coordinates: &Coordinates, other: &Self) -> bool {
        coordinates
            .points(other.range.clone())
            .find_map(|point| self.holds(coordinates, point))
            .unwrap_or(true)
    }
}

/// Each polygon's rings. A hole goes to the least shell around it, and is a shell itself if there is none.
pub fn nested(coordinates: &Coordinates, ranges: &[Range<usize>]) -> Vec<Vec<Range<usize>>> {
    let rings: Vec<_> = ranges.iter().map(|range| Ring::new(coordinates, range.clone())).collect();
    let (mut shells, mut holes): (Vec<_>, Vec<_>) =
        (0..rings.len()).partition(|ring| rings[*ring].area <= 0.0);
    if shells.is_empty() {
        // Some writers turn every ring the other way, and then only their places tell.
        shells.clone_from(&holes);
    }
    shells.sort_by(|a, b| rings[*a].area.abs().total_cmp(&rings[*b].area.abs()));
    holes.sort_by(|a, b| rings[*b].area.total_cmp(&rings[*a].area));
    let mut owners: Vec<_> = (0..rings.len()).collect();
    for hole in holes {
        let larger = &shells[shells.partition_point(|shell| rings[*shell].area.abs() <= rings[hole].area)..];
        let mut around =
            larger.iter().filter(|shell| rings[**shell].bbox.contains(&rings[hole].bbox)).peekable();
        while let Some(&shell) = around.next() {
            // Walking a long shell for each of its many holes is spared where no other could hold them.
            let is_only_one = around.peek().is_none() && rings[shell].area < 0.0 && rings.len() > 64;
            if is_only_one || rings[shell].surrounds(coordinates, &rings[hole]) {
                owners[hole] = if owners[shell] == shell { shell } else { hole };
                break;
            }
        }
    }
    let mut order: Vec<_> = (0..rings.len()).collect();
    order.sort_by_key(|ring| (owners[*ring], owners[*ring] != *ring));
    let polygon = |own: &[usize]| own.iter().map(|ring| rings[*ring].range.clone()).collect();
    order.chunk_by(|a, b| owners[*a] == owners[*b]).map(polygon).collect()
}
