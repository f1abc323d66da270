use std::fmt;

pub(crate) const SHAPES: [&str; 7] =
    ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"];

/// A geometry's type and dimensions, as its ISO WKB code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind(u16);

impl Kind {
    pub const POINT: Self = Self(1);

    #[inline]
    pub fn from_code(code: u32) -> Option<Self> {
        (code < 4000 && (1..=7).contains(&(code % 1000))).then_some(Self(code as u16))
    }

    pub fn code(self) -> u16 {
        self.0
    }

    /// From 1 for Point to 7 for GeometryCollection.
    pub fn shape(self) -> u16 {
        self.0 % 1000
    }

    pub fn has_z(self) -> bool {
        self.0 / 1000 % 2 == 1
    }

    pub fn has_m(self) -> bool {
        self.0 >= 2000
    }

    pub fn dimensions(self) -> usize {
        2 + usize::from(self.has_z()) + usize::from(self.has_m())
    }

    /// Whether it is a point or multipoint, whose place does not depend on how edges are drawn.
    pub fn is_edgeless(self) -> bool {
        matches!(self.shape(), 1 | 4)
    }

    /// The type of several of these, or itself if it is one already.
    pub(crate) fn multiple(self) -> Self {
        if self.shape() <= 3 { Self(self.0 + 3) } else { self }
    }

    pub fn name(self) -> &'static str {
        SHAPES[usize::from(self.shape() - 1)]
    }

    pub(crate) fn suffix(self) -> &'static str {
        ["", " Z", " M", " ZM"][usize::from(self.0 / 1000)]
    }

    /// Reads a GeoParquet name, such as `Polygon Z`.
    pub fn from_name(name: &str) -> Option<Self> {
        let all = (0..4).flat_map(|dimensions| (1..=7).map(move |shape| Self(dimensions * 1000 + shape)));
        all.into_iter().find(|kind| kind.to_string() == name)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name(), self.suffix())
    }
}
