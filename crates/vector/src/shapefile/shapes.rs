//! A record of the `.shp` as WKB.

use std::ops::Range;

use marquet_flow::{Error, Result};

use super::rings::nested;
use crate::wkb::{Coordinates, MULTI, POLYGON, damaged};

const BOX_BYTES: usize = 32;
const RANGE_BYTES: usize = 16;
/// A lesser M means that there is none.
const LEAST_M: f64 = -1e38;
const MULTIPATCH: u32 = 31;

#[derive(Default)]
pub struct Scratch {
    parts: Vec<Range<usize>>,
}

fn take<'a>(rest: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    rest.split_off(..length).ok_or_else(damaged)
}

fn take_count(rest: &mut &[u8]) -> Result<usize> {
    Ok(numbers(take(rest, 4)?).sum())
}

fn numbers(bytes: &[u8]) -> impl Iterator<Item = usize> + Clone {
    bytes.as_chunks::<4>().0.iter().map(|number| u32::from_le_bytes(*number) as usize)
}

/// Returns false for a null shape.
pub fn put(mut rest: &[u8], Scratch { parts }: &mut Scratch, out: &mut Vec<u8>) -> Result<bool> {
    let rest = &mut rest;
    let code = if rest.is_empty() { 0 } else { take_count(rest)? as u32 };
    let (shape, has_z, may_have_m) = (code % 10, code / 10 == 1 || code == MULTIPATCH, code > 10);
    let (part_count, count) = match shape {
        _ if code == 0 => return Ok(false),
        1 if code < 30 => (0, 1),
        8 if code < 30 => take(rest, BOX_BYTES).and_then(|_| Ok((0, take_count(rest)?)))?,
        1 | 3 | 5 if code <= MULTIPATCH => {
            take(rest, BOX_BYTES).and_then(|_| Ok((take_count(rest)?, take_count(rest)?)))?
        }
        _ => return Err(Error::data(format!("shape type {code} is unknown, or has curves"))),
    };
    let starts = take(rest, 4 * part_count)?;
    let kinds = take(rest, if code == MULTIPATCH { starts.len() } else { 0 })?;
    let xy = take(rest, 16 * count)?;
    let range_bytes = if shape == 1 && code != MULTIPATCH { 0 } else { RANGE_BYTES };
    let mut more = || take(rest, range_bytes + 8 * count).map(|numbers| &numbers[range_bytes..]);
    let z = has_z.then(&mut more).transpose()?;
    let is_measured = |m: &&[u8]| m.as_chunks::<8>().0.iter().any(|m| f64::from_le_bytes(*m) > LEAST_M);
    let coordinates =
        Coordinates::new(xy, z, may_have_m.then(more).and_then(Result::ok).filter(is_measured))?;
    coordinates.ranges(numbers(starts).chain([count]), parts)?;
    match (shape, &parts[..]) {
        _ if count == 0 => return Ok(false),
        _ if code == MULTIPATCH => put_patches(&coordinates, parts, numbers(kinds), out)?,
        (1, _) => coordinates.put_point(0, out),
        (8, _) => coordinates.put_multipoint(out),
        (_, []) => return Ok(false),
        (3, [line]) => coordinates.put_line(line.clone(), out),
        (3, lines) => coordinates.put_lines(lines, out),
        (_, ring @ [_]) => coordinates.put_polygon(ring, out),
        (_, rings) => {
            let polygons = nested(&coordinates, rings);
            if polygons.len() > 1 {
                coordinates.put_start(MULTI + POLYGON, polygons.len(), out);
            }
            polygons.iter().for_each(|rings| coordinates.put_polygon(rings, out));
        }
    }
    Ok(true)
}

/// A multipolygon, with one member for each triangle of a strip or a fan.
fn put_patches(
    coordinates: &Coordinates,
    parts: &[Range<usize>],
    kinds: impl Iterator<Item = usize>,
    out: &mut Vec<u8>,
) -> Result<()> {
    const STRIP: usize = 0;
    const FAN: usize = 1;
    const INNER_RING: usize = 3;
    const FURTHER_RING: usize = 5;
    let (parts, mut members, mut count): (Vec<_>, _, _) =
        (parts.iter().cloned().zip(kinds).collect(), Vec::new(), 0);
    for patch in
        parts.chunk_by(|(_, before), (_, kind)| *before > FAN && matches!(*kind, INNER_RING | FURTHER_RING))
    {
        let (range, kind) = patch[0].clone();
        if kind > FURTHER_RING {
            return Err(damaged());
        } else if kind > FAN {
            coordinates
                .put_polygon(&patch.iter().map(|(ring, _)| ring.clone()).collect::<Vec<_>>(), &mut members);
            count += 1;
            continue;
        }
        for last in range.start + 2..range.end {
            let first = if kind == STRIP { last - 2 } else { range.start };
            coordinates.put_start(POLYGON, 1, &mut members);
            members.extend(4u32.to_le_bytes());
            [first, last - 1, last, first]
                .into_iter()
                .for_each(|at| coordinates.put_points(at..at + 1, &mut members));
            count += 1;
        }
    }
    coordinates.put_start(MULTI + POLYGON, count, out);
    out.extend(members);
    Ok(())
}
