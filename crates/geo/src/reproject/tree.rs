//! Geometry as owned parts, for the few shapes that must be taken apart.

use crate::Kind;
use crate::cursor::Cursor;
use crate::rectangle::Point;

/// x and y, then any others.
pub type Vertex = [f64; 4];

#[derive(Debug, Clone)]
pub struct Tree {
    pub kind: Kind,
    /// A point's one vertex, a line, or a polygon's rings.
    pub paths: Vec<Vec<Vertex>>,
    pub members: Vec<Tree>,
}

impl Tree {
    /// `wkb` must be valid ISO WKB.
    pub fn read(wkb: &[u8]) -> Self {
        Self::take(&mut Cursor::new(wkb))
    }

    fn take(wkb: &mut Cursor) -> Self {
        let kind = wkb.header();
        let vertex = |wkb: &mut Cursor| -> Vertex {
            std::array::from_fn(|axis| if axis < kind.dimensions() { wkb.number() } else { 0.0 })
        };
        let path = |wkb: &mut Cursor| (0..wkb.count()).map(|_| vertex(wkb)).collect();
        let (paths, members) = match kind.shape() {
            1 => (vec![vec![vertex(wkb)]], Vec::new()),
            2 => (vec![path(wkb)], Vec::new()),
            3 => ((0..wkb.count()).map(|_| path(wkb)).collect(), Vec::new()),
            _ => (Vec::new(), (0..wkb.count()).map(|_| Self::take(wkb)).collect()),
        };
        Self { kind, paths, members }
    }

    pub fn mapped(&self, change: &dyn Fn(Point) -> Point) -> Self {
        let vertex = |&[x, y, z, m]: &Vertex| {
            let [x, y] = change([x, y]);
            [x, y, z, m]
        };
        let paths = self.paths.iter().map(|path| path.iter().map(vertex).collect()).collect();
        Self {
            kind: self.kind,
            paths,
            members: self.members.iter().map(|member| member.mapped(change)).collect(),
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let count = |items: usize, out: &mut Vec<u8>| out.extend_from_slice(&(items as u32).to_le_bytes());
        out.push(1);
        count(self.kind.code().into(), out);
        if self.kind.shape() >= 3 {
            count(self.paths.len() + self.members.len(), out);
        }
        for path in &self.paths {
            if self.kind.shape() > 1 {
                count(path.len(), out);
            }
            path.iter()
                .flat_map(|vertex| &vertex[..self.kind.dimensions()])
                .for_each(|number| out.extend_from_slice(&number.to_le_bytes()));
        }
        self.members.iter().for_each(|member| member.write(out));
    }
}
