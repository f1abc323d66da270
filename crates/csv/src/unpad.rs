//! Takes out the spaces round delimiters, for files that are written `a, "b", c` or lined up in columns.

use std::io::{self, BufRead, BufReader, Read};

use crate::scan::Dialect;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    BeforeField,
    Unquoted,
    Quoted,
    AfterQuote,
}

pub struct Unpadded {
    stream: BufReader<Box<dyn Read + Send>>,
    dialect: Dialect,
    place: Place,
    /// They are kept if more of the field follows.
    spaces: usize,
}

impl Unpadded {
    pub fn new(stream: Box<dyn Read + Send>, dialect: Dialect) -> Self {
        Self { stream: BufReader::new(stream), dialect, place: Place::BeforeField, spaces: 0 }
    }
}

impl Read for Unpadded {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut written = 0;
        while written == 0 && !out.is_empty() {
            let (input, mut read) = (self.stream.fill_buf()?, 0);
            if input.is_empty() {
                break;
            }
            while let Some((&byte, slot)) = input.get(read).zip(out.get_mut(written)) {
                let is_boundary = byte == self.dialect.delimiter || byte == b'\n' || byte == b'\r';
                let is_quote = Some(byte) == self.dialect.quote;
                match self.place {
                    Place::Quoted if is_quote => self.place = Place::AfterQuote,
                    Place::Quoted => {}
                    _ if is_boundary => (self.place, self.spaces) = (Place::BeforeField, 0),
                    place if byte == b' ' => {
                        self.spaces += usize::from(place != Place::BeforeField);
                        read += 1;
                        continue;
                    }
                    _ if self.spaces > 0 => {
                        (*slot, self.place) = (b' ', Place::Unquoted);
                        (self.spaces, written) = (self.spaces - 1, written + 1);
                        continue;
                    }
                    Place::BeforeField | Place::AfterQuote if is_quote => self.place = Place::Quoted,
                    _ => self.place = Place::Unquoted,
                }
                *slot = byte;
                (read, written) = (read + 1, written + 1);
            }
            self.stream.consume(read);
        }
        Ok(written)
    }
}
