use crate::{Bbox, Crs};

/// Holds any projected CRS, also one in feet.
const PROJECTED_REACH: f64 = (1u32 << 27) as f64;

/// Places boxes along a Hilbert curve by their centres.
#[derive(Debug, Clone, Copy)]
pub struct Hilbert {
    /// `None` if nothing is known of the coordinates' size.
    domain: Option<Bbox>,
}

impl Hilbert {
    /// A curve that fits the data's extent never leaves the data and comes back, which would stretch a row group's
    /// box. Without an extent, it spans all that the CRS can hold. Points outside count as on its edge.
    pub fn new(extent: Option<Bbox>, crs: &Crs) -> Self {
        let whole = match crs {
            _ if crs.is_lon_lat() => Some(Bbox::new(-180.0, -360.0, 540.0, 360.0)),
            Crs::Projjson(_) => {
                Some(Bbox::new(-PROJECTED_REACH, -PROJECTED_REACH, PROJECTED_REACH, PROJECTED_REACH))
            }
            _ => None,
        };
        Self { domain: extent.filter(Bbox::is_finite).map(|extent| extent.unwrapped()).or(whole) }
    }

    /// Empty and null geometries come last.
    #[inline]
    pub fn key(&self, bbox: &Bbox) -> u64 {
        if bbox.is_empty() {
            return u64::MAX;
        }
        let (x, y) = (bbox.xmin.midpoint(bbox.xmax), bbox.ymin.midpoint(bbox.ymax));
        let cell = |value: f64, least: f64, most: f64| {
            ((value - least) / (most - least) * f64::from(u32::MAX)) as u32
        };
        let rank =
            |value: f64| (value as f32).to_bits() ^ if value.is_sign_negative() { u32::MAX } else { 1 << 31 };
        let (x, y) = self.domain.map_or((rank(x), rank(y)), |domain| {
            (cell(x, domain.xmin, domain.xmax), cell(y, domain.ymin, domain.ymax))
        });
        fast_hilbert::xy2h(x, y, 32).min(u64::MAX - 1)
    }
}
