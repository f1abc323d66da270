use crate::kind::SHAPES;
use crate::walk::MAX_DEPTH;

type Result<T> = std::result::Result<T, String>;

/// What ISO adds to a type code for each tag.
const TAGS: [(&str, u32); 4] = [("", 0), ("Z", 1000), ("M", 2000), ("ZM", 3000)];

/// Appends the WKB of `wkt` to `out`, and returns the code in a PostGIS `SRID=…;` prefix, if there is one.
pub fn wkt_to_wkb(wkt: &str, out: &mut Vec<u8>) -> Result<Option<u32>> {
    let (srid, wkt) = match wkt.trim_start().strip_prefix("SRID=").and_then(|rest| rest.split_once(';')) {
        Some((code, rest)) => (Some(code.parse().map_err(|_| "its SRID is not a number")?), rest),
        None => (None, wkt),
    };
    let mut parser = Parser { rest: wkt.as_bytes(), out, tag: dimensions_of(wkt) };
    parser.geometry(0)?;
    if parser.rest.trim_ascii().is_empty() {
        Ok(srid)
    } else {
        Err("text follows the end of the geometry".into())
    }
}

/// The shape that `word` starts with, and the tag that ends it, as in `POINTZ`.
fn split_name(word: &[u8]) -> Option<(u32, u32)> {
    let (shape, name) = (1..).zip(SHAPES).find(|(_, name)| {
        word.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()))
    })?;
    Some((shape, tag_of(&word[name.len()..])?))
}

fn tag_of(word: &[u8]) -> Option<u32> {
    TAGS.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes())).map(|(_, tag)| *tag)
}

/// One geometry has one set of dimensions: that of its first tag, or else of its first coordinate.
fn dimensions_of(wkt: &str) -> u32 {
    let (names, numbers) = wkt.split_at(
        wkt.find(|letter: char| letter.is_ascii_digit() || "+-.".contains(letter)).unwrap_or(wkt.len()),
    );
    let words = names.as_bytes().split(|byte| !byte.is_ascii_alphabetic());
    let tag =
        words.filter_map(|word| tag_of(word).or_else(|| Some(split_name(word)?.1))).find(|tag| *tag > 0);
    tag.unwrap_or_else(|| {
        match numbers.split([',', ')']).next().unwrap_or_default().split_ascii_whitespace().count() {
            3 => 1000,
            4 => 3000,
            _ => 0,
        }
    })
}

struct Parser<'a> {
    rest: &'a [u8],
    out: &'a mut Vec<u8>,
    tag: u32,
}

impl<'a> Parser<'a> {
    fn geometry(&mut self, depth: usize) -> Result<()> {
        let word = self.word();
        let (shape, joined_tag) = split_name(word).ok_or_else(|| {
            format!(
                "{:?} is not a type that GeoParquet holds, which has no curves",
                String::from_utf8_lossy(&word[..word.len().min(30)])
            )
        })?;
        let before = self.rest;
        let separate_tag = tag_of(self.word()).unwrap_or_else(|| {
            self.rest = before;
            0
        });
        if [joined_tag, separate_tag].iter().any(|tag| ![0, self.tag].contains(tag)) {
            return Err("its parts differ in their dimensions".into());
        }
        self.tagged_body(shape, depth)
    }

    fn tagged_body(&mut self, shape: u32, depth: usize) -> Result<()> {
        self.out.push(1);
        self.out.extend_from_slice(&(shape + self.tag).to_le_bytes());
        match shape {
            1 if self.takes_empty() => {
                (0..self.numbers()).for_each(|_| self.out.extend_from_slice(&f64::NAN.to_le_bytes()));
                Ok(())
            }
            // A multipoint's members may go without parentheses.
            1 if depth > 0 && !self.rest.trim_ascii_start().starts_with(b"(") => self.coordinate(),
            1 => self.expect(b'(').and_then(|()| self.coordinate()).and_then(|()| self.expect(b')')),
            2 => self.list(Self::coordinate),
            3 => self.list(|parser| parser.list(Self::coordinate)),
            7 if depth == MAX_DEPTH => Err(format!("collections nest more than {MAX_DEPTH} deep")),
            7 => self.list(|parser| parser.geometry(depth + 1)),
            _ => self.list(|parser| parser.tagged_body(shape - 3, depth + 1)),
        }
    }

    /// `EMPTY` or `(item, …)`, after its count.
    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let (count_at, mut count) = (self.out.len(), 0u32);
        self.out.extend_from_slice(&[0; 4]);
        if self.takes_empty() {
            return Ok(());
        }
        self.expect(b'(')?;
        while count == 0 || self.takes(b',') {
            item(self)?;
            count += 1;
        }
        self.out[count_at..count_at + 4].copy_from_slice(&count.to_le_bytes());
        self.expect(b')')
    }

    fn numbers(&self) -> u32 {
        2 + (self.tag / 1000).count_ones()
    }

    fn coordinate(&mut self) -> Result<()> {
        for _ in 0..self.numbers() {
            let text = self.rest.trim_ascii_start();
            let parsed = fast_float2::parse_partial::<f64, _>(text).ok();
            let ends = |length: usize| {
                text.get(length).is_none_or(|next| next.is_ascii_whitespace() || b",)".contains(next))
            };
            let (number, length) = parsed
                .filter(|(number, length)| !number.is_infinite() && ends(*length))
                .ok_or_else(|| self.missing("a finite number"))?;
            self.out.extend_from_slice(&number.to_le_bytes());
            self.rest = &text[length..];
        }
        Ok(())
    }

    fn word(&mut self) -> &'a [u8] {
        let text = self.rest.trim_ascii_start();
        let word;
        (word, self.rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        word
    }

    fn takes_empty(&mut self) -> bool {
        let before = self.rest;
        let is_empty = self.word().eq_ignore_ascii_case(b"EMPTY");
        self.rest = if is_empty { self.rest } else { before };
        is_empty
    }

    fn takes(&mut self, mark: u8) -> bool {
        self.rest.trim_ascii_start().strip_prefix(&[mark]).inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: u8) -> Result<()> {
        if self.takes(mark) { Ok(()) } else { Err(self.missing(&format!("{:?}", char::from(mark)))) }
    }

    fn missing(&self, what: &str) -> String {
        match self.rest.trim_ascii_start() {
            [] => format!("it ends where {what} is expected"),
            rest => format!(
                "{what} is expected before {:?}",
                String::from_utf8_lossy(&rest[..rest.len().min(20)])
            ),
        }
    }
}
