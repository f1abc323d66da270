//! How well the boxes of a file's row groups let a reader skip.

use serde::Serialize;

use crate::Bbox;

/// With more groups than this, an even sample of them stands for the places asked about.
const MOST_PLACES: usize = 500;
/// A curve through space leaves a place in about two groups' boxes, and seldom in more than this.
const SORTED_HITS: f64 = 3.5;

/// For a small query at a random place in a random group's box. Asking where the data is, and not anywhere in its
/// extent, keeps one distant row from making a shuffled file look sorted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SpatialOrder {
    /// The share of the other groups that such a query must also read: 0 for a tiling, 1 for shuffled rows.
    pub overlap_ratio: f64,
    /// The share of all groups that it skips.
    pub skipped_share: f64,
    /// Whether sorting would gain little.
    pub is_sorted: bool,
}

impl SpatialOrder {
    /// `None` for fewer than two boxes, or for data that is all in one place.
    pub fn of(boxes: &[Bbox]) -> Option<Self> {
        let boxes: Vec<_> = boxes.iter().filter(|bbox| bbox.is_finite()).map(Bbox::unwrapped).collect();
        let point = Bbox::of_point([boxes.get(1)?.xmin, boxes[1].ymin]);
        if boxes.iter().all(|bbox| bbox.is_near(&point)) {
            return None;
        }
        let places = boxes.iter().step_by(boxes.len().div_ceil(MOST_PLACES));
        let total: f64 =
            places.clone().flat_map(|place| boxes.iter().map(move |other| share_within(place, other))).sum();
        let (hits, groups) = (total / places.len() as f64, boxes.len() as f64);
        let overlap_ratio = ((hits - 1.0) / (groups - 1.0)).clamp(0.0, 1.0);
        Some(Self {
            overlap_ratio,
            skipped_share: 1.0 - hits / groups,
            is_sorted: hits <= SORTED_HITS.max(groups / 2.0) && overlap_ratio < 0.95,
        })
    }
}

fn share_within(place: &Bbox, other: &Bbox) -> f64 {
    let along = |(start, end): (f64, f64), (from, to): (f64, f64)| match end.min(to) - start.max(from) {
        shared if shared < 0.0 => 0.0,
        _ if start == end => 1.0,
        shared => shared / (end - start),
    };
    along((place.xmin, place.xmax), (other.xmin, other.xmax))
        * along((place.ymin, place.ymax), (other.ymin, other.ymax))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_neighbours_are_sorted_and_a_distant_row_does_not_hide_a_shuffle() {
        let strips: Vec<_> = (0..20).map(|x| Bbox::new(x.into(), 0.0, f64::from(x) + 1.8, 1.0)).collect();
        assert!(SpatialOrder::of(&strips).unwrap().is_sorted);
        let mut shuffled = vec![Bbox::new(0.0, 0.0, 1.0, 1.0); 20];
        shuffled[3].xmax = 1000.0;
        assert!(!SpatialOrder::of(&shuffled).unwrap().is_sorted);
    }
}
