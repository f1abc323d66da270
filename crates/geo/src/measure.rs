use crate::{Bbox, Kind, Part, WkbError, walk};

/// What one pass over a WKB value finds.
#[derive(Debug, Clone, Copy)]
pub struct Measure {
    pub kind: Kind,
    /// [`Bbox::EMPTY`] for an empty geometry.
    pub bbox: Bbox,
    /// The value needs [`crate::to_iso`].
    pub extended: bool,
}

/// Checks a WKB value, and finds its type and its planar box.
#[inline]
pub fn measure(wkb: &[u8]) -> Result<Measure, WkbError> {
    if let Some(([1, 1, 0, 0, 0], numbers)) = wkb.split_first_chunk()
        && let ([x, y], []) = numbers.as_chunks()
        && let point @ [x, y] = [*x, *y].map(f64::from_le_bytes)
        && x.is_finite() & y.is_finite()
    {
        return Ok(Measure { kind: Kind::POINT, bbox: Bbox::of_point(point), extended: false });
    }
    let mut bbox = Bbox::EMPTY;
    let walked = walk(wkb, |_, path| path.points().for_each(|point| bbox.add(&Bbox::of_point(point))))?;
    let bbox = if bbox.is_empty() { Bbox::EMPTY } else { bbox };
    Ok(Measure { kind: walked.kind, bbox, extended: walked.extended })
}

/// Whether every shell runs counterclockwise and every hole clockwise, in the plane.
pub fn is_counterclockwise(wkb: &[u8]) -> Result<bool, WkbError> {
    let mut holds = true;
    walk(wkb, |part, path| {
        let area = path.signed_area();
        holds &= !(part == Part::Shell && area < 0.0 || part == Part::Hole && area > 0.0);
    })?;
    Ok(holds)
}
