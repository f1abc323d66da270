//! Cuts a stream into records: its lines, the elements of its arrays, the features of its collections, or its
//! objects themselves.

use std::io::Read;

use jiter::{JiterError, Peek};
use marquet_flow::{Error, Position, Result, Share};
use memchr::{memchr, memchr_iter};
use serde_json::Value;

use super::scan::object_length;
use crate::build::{Flaw, Reader};

const READ_BYTES: usize = 256 << 10;
/// A record, its columns and their encoding take about this many times its text.
const RECORD_GROWTH: usize = 4;
/// Starts each text of a GeoJSON sequence.
const RECORD_SEPARATOR: u8 = 0x1e;

pub enum Piece<'a> {
    Record {
        text: &'a [u8],
        line: u64,
        is_document: bool,
    },
    /// Of a FeatureCollection. `features` comes without its value.
    Member(String, Value),
}

/// The unread text is `buffer[at..]`, and starts on `line`.
pub struct Splitter {
    stream: Box<dyn Read + Send>,
    buffer: Vec<u8>,
    at: usize,
    line: u64,
    is_ended: bool,
    state: State,
    share: Share,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Start,
    /// A broken line spoils no other.
    Lines,
    Documents,
    Elements {
        is_first: bool,
        are_features: bool,
    },
    Members {
        is_first: bool,
    },
}

impl Splitter {
    pub fn new(stream: Box<dyn Read + Send>, share: &Share) -> Self {
        Self {
            stream,
            buffer: Vec::new(),
            at: 0,
            line: 1,
            is_ended: false,
            state: State::Start,
            share: share.clone(),
        }
    }

    pub fn next(&mut self) -> Result<Option<Piece<'_>>> {
        loop {
            let (state, first) = (self.state, self.skip_space()?);
            self.state = match (state, first) {
                (State::Start | State::Lines | State::Documents, None) => return Ok(None),
                (_, None) => return Err(self.broken("it ends in the middle of a list or collection")),
                (State::Start, Some(first))
                    if first == b'[' || first == b'{' && (self.is_collection()? || !self.is_lines()?) =>
                {
                    State::Documents
                }
                (State::Start, _) => State::Lines,
                (State::Lines, _) => {
                    let length =
                        self.until(|text, is_all| memchr(b'\n', text).or(is_all.then_some(text.len())))?;
                    return Ok(Some(self.record(length, true)));
                }
                (State::Documents, Some(b'[')) => {
                    self.after_mark(State::Elements { is_first: true, are_features: false })
                }
                (State::Documents, Some(b'{')) if self.is_collection()? => {
                    self.after_mark(State::Members { is_first: true })
                }
                (State::Documents, _) => {
                    return self.value_length().map(|length| Some(self.record(length, true)));
                }
                (State::Elements { are_features, .. }, Some(b']')) => self.after_mark(if are_features {
                    State::Members { is_first: false }
                } else {
                    State::Documents
                }),
                (State::Elements { is_first, are_features }, _) => {
                    self.separator(is_first, b',')?;
                    self.state = State::Elements { is_first: false, are_features };
                    return self.value_length().map(|length| Some(self.record(length, false)));
                }
                (State::Members { .. }, Some(b'}')) => self.after_mark(State::Documents),
                (State::Members { is_first }, _) => return self.member(is_first).map(Some),
            };
        }
    }

    /// Whether nothing but white space is left.
    pub fn is_finished(&mut self) -> Result<bool> {
        Ok(self.skip_space()?.is_none())
    }

    fn member(&mut self, is_first: bool) -> Result<Piece<'_>> {
        self.separator(is_first, b',')?;
        let Value::String(key) = self.value()? else { return Err(self.broken("a key must be a string")) };
        self.separator(false, b':')?;
        if key == "features" && self.skip_space()? == Some(b'[') {
            self.state = self.after_mark(State::Elements { is_first: true, are_features: true });
            return Ok(Piece::Member(key, Value::Null));
        }
        self.state = State::Members { is_first: false };
        Ok(Piece::Member(key, self.value()?))
    }

    fn value(&mut self) -> Result<Value> {
        let length = self.value_length()?;
        let value = serde_json::from_slice(&self.buffer[self.at..self.at + length])
            .map_err(|error| self.broken(&error.to_string()))?;
        self.advance(length);
        Ok(value)
    }

    /// Steps over `mark` and the space around it, unless nothing comes before it.
    fn separator(&mut self, is_first: bool, mark: u8) -> Result<()> {
        if !is_first {
            if self.skip_space()? != Some(mark) {
                return Err(self.broken(&format!("`{}` is missing", char::from(mark))));
            }
            self.at += 1;
        }
        self.skip_space().map(drop)
    }

    fn after_mark(&mut self, state: State) -> State {
        self.at += 1;
        state
    }

    fn record(&mut self, length: usize, is_document: bool) -> Piece<'_> {
        let (start, line) = (self.at, self.line);
        if self.state == State::Lines {
            self.at += length
        } else {
            self.advance(length)
        }
        Piece::Record { text: &self.buffer[start..start + length], line, is_document }
    }

    fn advance(&mut self, length: usize) {
        let text = &self.buffer[self.at..self.at + length];
        // Most records are one line, and a search of short text is much faster than a count.
        self.line += memchr(b'\n', text).map_or(0, |first| memchr_iter(b'\n', &text[first..]).count() as u64);
        self.at += length;
    }

    fn skip_space(&mut self) -> Result<Option<u8>> {
        loop {
            while let Some(&byte) = self.buffer.get(self.at) {
                if !byte.is_ascii_whitespace() && byte != RECORD_SEPARATOR {
                    return Ok(Some(byte));
                }
                (self.at, self.line) = (self.at + 1, self.line + u64::from(byte == b'\n'));
            }
            if self.is_ended {
                return Ok(None);
            }
            self.fill()?;
        }
    }

    fn value_length(&mut self) -> Result<usize> {
        let is_object = self.buffer.get(self.at) == Some(&b'{');
        let length = |text: &[u8], is_all: bool| match is_object {
            true => object_length(text).map(Some).or(is_all.then_some(None)),
            false => settled(text, is_all, |reader| Ok(reader.whole_value(0)?.len())),
        };
        self.until(length)?
            .ok_or_else(|| self.syntax_error().unwrap_or_else(|| self.broken("a value is missing")))
    }

    /// Whether the object that starts here is a FeatureCollection. Its type may follow its features.
    fn is_collection(&mut self) -> Result<bool> {
        let look = |reader: &mut Reader| {
            let mut key =
                reader.next_object()?.map(|key| ["type", "features"].iter().position(|known| *known == key));
            while let Some(known) = key {
                let start = reader.at();
                match (known, reader.peek()?) {
                    (Some(0), Peek::String) => return Ok(reader.known_str()? == "FeatureCollection"),
                    (Some(1), Peek::Array) if reader.known_array()? == Some(Peek::Object) => {
                        return Ok(reader.member("type")? == Some(b"\"Feature\""));
                    }
                    _ => reader.whole_value(start)?,
                };
                key =
                    reader.next_key()?.map(|key| ["type", "features"].iter().position(|known| *known == key));
            }
            Ok(false)
        };
        Ok(self.until(|text, is_all| settled(text, is_all, look))?.unwrap_or(false))
    }

    /// Whether the first line is one whole object, or is broken and followed by another.
    fn is_lines(&mut self) -> Result<bool> {
        self.until(|text, is_all| {
            let (line, rest) = text.split_at(memchr(b'\n', text).map_or(text.len(), |end| end + 1));
            let is_settled = is_all || !rest.is_empty();
            match object_length(line) {
                Some(length) if !line[length..].trim_ascii().is_empty() => {
                    Some(!line[length..].trim_ascii().starts_with(b"{"))
                }
                Some(_) => is_settled.then_some(true),
                None => is_settled.then(|| rest.starts_with(b"{") && !line.trim_ascii().ends_with(b"[")),
            }
        })
    }

    /// Reads on until `find` has an answer for the unread text, which it must once that is all there is.
    fn until<T>(&mut self, find: impl Fn(&[u8], bool) -> Option<T>) -> Result<T> {
        loop {
            if let Some(found) = find(&self.buffer[self.at..], self.is_ended) {
                return Ok(found);
            }
            let needed = RECORD_GROWTH * (self.buffer.len() - self.at);
            if needed > self.share.capacity() {
                let refusal =
                    || self.share.refusal(2 * needed, "this record, so far,").at(Position::Line(self.line));
                return Err(self.syntax_error().unwrap_or_else(refusal));
            }
            self.fill()?;
        }
    }

    /// The unread text at least doubles, so that searching it again and again takes linear time.
    fn fill(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.at));
        let wanted = READ_BYTES.max(self.buffer.len());
        self.buffer.reserve(wanted);
        self.is_ended = self.stream.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        Ok(())
    }

    /// What is wrong with the value that starts here, other than that more of it has yet to be read.
    fn syntax_error(&self) -> Option<Error> {
        let (text, mut reader) = (&self.buffer[self.at..], Reader::new(&self.buffer[self.at..]));
        let flaw = Flaw::from(
            reader.next_skip().err().filter(|error| self.is_ended || !is_at_end(error.index, text))?,
        );
        let line = self.line + reader.lines_before(&flaw);
        Some(flaw.into_error(None).at(Position::Line(line)))
    }

    fn broken(&self, cause: &str) -> Error {
        Error::data(format!("the JSON is broken ({cause})")).at(Position::Line(self.line))
    }
}

/// A token that the buffer cuts short is reported up to a few bytes before its end.
fn is_at_end(index: usize, text: &[u8]) -> bool {
    index + 16 >= text.len()
}

/// What `read` makes of `text`, or the inner `None` if that is broken. The outer `None` asks for more text.
fn settled<T>(
    text: &[u8],
    is_all: bool,
    read: impl Fn(&mut Reader) -> Result<T, JiterError>,
) -> Option<Option<T>> {
    let mut reader = Reader::new(text);
    let outcome = read(&mut reader);
    let reached = outcome
        .as_ref()
        .map_or_else(|error| reader.at() - reader.current_index() + error.index, |_| reader.at());
    (is_all || !is_at_end(reached, text)).then(|| outcome.ok())
}
