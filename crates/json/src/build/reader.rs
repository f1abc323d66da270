use std::ops::{Deref, DerefMut};

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};
use marquet_flow::Error;
use marquet_table::number::{Number, leading_number};

/// A pull parser that can jump. It takes `NaN` and `Infinity`, which Python writes.
pub struct Reader<'a> {
    pub text: &'a [u8],
    /// `text` and what follows it, since numbers are read by whole words.
    padded: &'a [u8],
    /// Where the parser's own text starts.
    base: usize,
    parser: Jiter<'a>,
}

/// Why a record cannot be read.
#[derive(Debug)]
pub struct Flaw(Box<Details>);

#[derive(Debug)]
struct Details {
    cause: String,
    /// The keys that lead to it, from the last to the first.
    path: Vec<String>,
    /// For broken JSON, how far into the parser's text.
    offset: Option<usize>,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self::of_first(text.len(), text)
    }

    pub fn of_first(length: usize, padded: &'a [u8]) -> Self {
        let text = &padded[..length];
        Self { text, padded, base: 0, parser: Jiter::new(text).with_allow_inf_nan() }
    }

    /// Takes the number that starts here, if it is spelled in one of the commonest ways.
    #[inline(always)]
    pub fn plain_number(&mut self) -> Option<Number> {
        let at = self.at();
        let (number, length) =
            leading_number(&self.padded[at..]).filter(|(_, length)| at + length < self.text.len())?;
        self.seek(at + length);
        Some(number)
    }

    #[inline]
    pub fn at(&self) -> usize {
        self.base + self.parser.current_index()
    }

    #[inline(always)]
    pub fn seek(&mut self, at: usize) {
        (self.base, self.parser) = (at, Jiter::new(&self.text[at..]).with_allow_inf_nan());
    }

    /// The text of the value that starts at `start`. The reader is left after it.
    pub fn whole_value(&mut self, start: usize) -> Result<&'a [u8], JiterError> {
        self.seek(start);
        self.parser.next_skip()?;
        Ok(self.text[start..self.at()].trim_ascii_start())
    }

    /// The text of the value of `key` in the object that starts here.
    pub fn member(&mut self, key: &str) -> Result<Option<&'a [u8]>, JiterError> {
        let mut found = self.next_object()?.map(|first| first == key);
        while let Some(is_wanted) = found {
            let value = self.whole_value(self.at())?;
            if is_wanted {
                return Ok(Some(value));
            }
            found = self.next_key()?.map(|next| next == key);
        }
        Ok(None)
    }

    /// How many line breaks come before the flaw that this reader has just met.
    pub fn lines_before(&self, flaw: &Flaw) -> u64 {
        let end = flaw.0.offset.map_or(0, |offset| (self.base + offset).min(self.text.len()));
        memchr::memchr_iter(b'\n', &self.text[..end]).count() as u64
    }
}

impl<'a> Deref for Reader<'a> {
    type Target = Jiter<'a>;

    fn deref(&self) -> &Self::Target {
        &self.parser
    }
}

impl DerefMut for Reader<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.parser
    }
}

impl Flaw {
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self(Box::new(Details { cause: cause.into(), path: Vec::new(), offset: None }))
    }

    pub fn within(mut self, key: &str) -> Self {
        self.0.path.push(key.into());
        self
    }

    pub fn is_broken_json(&self) -> bool {
        self.0.offset.is_some()
    }

    /// `item` names the record, if it has an id.
    pub fn into_error(self, item: Option<String>) -> Error {
        let Details { cause, mut path, offset } = *self.0;
        path.reverse();
        let error =
            Error::data(item.map_or(cause.clone(), |item| format!("in the record with id {item}, {cause}")));
        if path.is_empty() || offset.is_some() { error } else { error.in_column(path.join(".")) }
    }
}

impl From<JiterError> for Flaw {
    #[cold]
    fn from(error: JiterError) -> Self {
        let cause = match error.error_type {
            JiterErrorType::WrongType { expected, actual } => {
                return Self::new(format!("it has {actual} in place of {expected}"));
            }
            JiterErrorType::JsonError(JsonErrorType::RecursionLimitExceeded) => {
                "values nest more than 200 deep, which is the limit".into()
            }
            JiterErrorType::JsonError(JsonErrorType::InvalidUnicodeCodePoint) => {
                "the text is not valid Unicode; if it is not UTF-8, give --encoding".into()
            }
            JiterErrorType::JsonError(broken) => {
                format!("the JSON is broken ({broken})").replace("EOF", "it ends")
            }
        };
        Self(Box::new(Details { cause, path: Vec::new(), offset: Some(error.index) }))
    }
}
