//! Douglas-Peucker simplification that treats a border alike in every ring that shares it, so no gap opens.

use foldhash::HashSet;
use marquet_table::intern::Interner;

use super::Vertex;
use crate::shape::edges;

/// Longer paths are simplified in spans of this many edges, which bounds the method's quadratic worst case.
const SPAN: usize = 255;

fn packed(vertex: Vertex) -> u32 {
    u32::from(vertex.x as u16) << 16 | u32::from(vertex.y as u16)
}

/// The vertices at which the set of rings along a border changes.
#[derive(Default)]
pub struct Junctions(HashSet<u32>);

impl Junctions {
    pub fn of<'a, Rings: Iterator<Item = &'a [Vertex]>>(rings: impl Fn() -> Rings) -> Self {
        let vertices = rings().map(<[_]>::len).sum();
        let (mut known, mut numbers) = (Interner::with_capacity(vertices / 2), Vec::with_capacity(vertices));
        // For each edge, the sum of a hash of each ring that runs along it.
        let mut owners = Vec::<u64>::with_capacity(vertices);
        for (ring, index) in rings().zip(1u64..) {
            let spread = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            for (a, b) in edges(ring).map(|(a, b)| (packed(a), packed(b))) {
                let number = known.intern(u64::from(a.min(b)) << 32 | u64::from(a.max(b)), |_| true);
                match owners.get_mut(number as usize) {
                    Some(sum) => *sum = sum.wrapping_add(spread ^ spread >> 29),
                    None => owners.push(spread ^ spread >> 29),
                }
                numbers.push(number);
            }
        }
        let (mut junctions, mut numbers) = (Self::default(), &numbers[..]);
        for ring in rings().filter(|_| owners.len() < vertices) {
            let own = numbers.split_off(..ring.len()).expect("each edge has a number");
            // The edge with a vertex's index ends at that vertex.
            for ((before, after), (vertex, _)) in edges(own).zip(edges(ring)) {
                if owners[before as usize] != owners[after as usize] {
                    junctions.0.insert(packed(vertex));
                }
            }
        }
        junctions
    }
}

#[derive(Default)]
pub struct Simplifier {
    turned: Vec<Vertex>,
    spans: Vec<(usize, usize)>,
}

impl Simplifier {
    pub fn line(&mut self, line: &[Vertex], tolerance: i32, out: &mut Vec<Vertex>) {
        for start in (0..line.len() - 1).step_by(SPAN) {
            self.spans.push((start, (start + SPAN).min(line.len() - 1)));
            while let Some((first, last)) = self.spans.pop() {
                match farthest(&line[first..=last], tolerance) {
                    Some(far) => self.spans.extend([(first + far, last), (first, first + far)]),
                    None => out.push(line[first]),
                }
            }
        }
        out.push(line[line.len() - 1]);
    }

    /// A ring without junctions starts from its least vertex, as does an island's twin, the hole around it.
    pub fn ring(&mut self, ring: &[Vertex], junctions: &Junctions, tolerance: i32, out: &mut Vec<Vertex>) {
        let is_junction = |vertex: &Vertex| junctions.0.contains(&packed(*vertex));
        let junction = ring.iter().position(is_junction);
        let start =
            junction.or_else(|| (0..ring.len()).min_by_key(|index| packed(ring[*index]))).unwrap_or(0);
        let mut turned = std::mem::take(&mut self.turned);
        turned.clear();
        turned.extend_from_slice(&ring[start..]);
        turned.extend_from_slice(&ring[..=start]);
        let mut rest = &mut turned[..];
        while rest.len() > 1 {
            let last = junction
                .and_then(|_| rest[1..].iter().position(is_junction))
                .map_or(rest.len() - 1, |at| at + 1);
            let (arc, from) = (&mut rest[..=last], out.len());
            // Each arc is taken in one direction, whichever way its ring runs.
            let is_backward = (packed(arc[0]), packed(arc[1])) > (packed(arc[last]), packed(arc[last - 1]));
            if is_backward {
                arc.reverse();
            }
            self.line(arc, tolerance, out);
            if is_backward {
                arc.reverse();
                out[from..].reverse();
            }
            out.pop();
            rest = &mut rest[last..];
        }
        self.turned = turned;
    }
}

/// The vertex farthest from the segment between the path's ends, if it must be kept.
fn farthest(path: &[Vertex], tolerance: i32) -> Option<usize> {
    let [first, between @ .., last] = path else { return None };
    let (dx, dy) = ((last.x - first.x) as f32, (last.y - first.y) as f32);
    let squared = dx * dx + dy * dy;
    let (per_squared, mut most) = (if squared > 0.0 { 1.0 / squared } else { 0.0 }, 0);
    for (vertex, index) in between.iter().zip(1i32..) {
        let (x, y) = ((vertex.x - first.x) as f32, (vertex.y - first.y) as f32);
        let along = ((x * dx + y * dy) * per_squared).clamp(0.0, 1.0);
        let distance = (x - along * dx).powi(2) + (y - along * dy).powi(2);
        // The index rides in the lowest bits of the distance, so that the loop has no branch.
        most = most.max(distance.to_bits() as i32 & !0xff | index);
    }
    let distance = f32::from_bits((most & !0xff) as u32);
    (most > 0 && (distance > (tolerance * tolerance) as f32 || squared == 0.0))
        .then_some(most as usize & 0xff)
}
