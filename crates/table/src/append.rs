//! Appends short text by one move of a fixed size, which costs much less than a call to copy.

use arrow_array::StringArray;

const BLOCK: usize = 32;

/// Text that is appended many times.
pub struct Phrase {
    padded: String,
    length: usize,
}

impl Phrase {
    pub fn new(text: &str) -> Self {
        Self { padded: format!("{text}{:BLOCK$}", ""), length: text.len() }
    }

    pub fn as_str(&self) -> &str {
        &self.padded[..self.length]
    }

    #[inline(always)]
    pub fn append_to(&self, out: &mut String) {
        // SAFETY: the first `length` bytes are the text.
        unsafe { append_start(self.padded.as_bytes(), self.length, out) }
    }
}

#[inline(always)]
pub fn append_value(text: &StringArray, row: usize, out: &mut String) {
    let (start, end) = (text.value_offsets()[row] as usize, text.value_offsets()[row + 1] as usize);
    // SAFETY: the bytes between two offsets are a string.
    unsafe { append_start(&text.value_data()[start..], end - start, out) }
}

/// # Safety
/// The first `length` bytes must be UTF-8.
#[inline(always)]
unsafe fn append_start(bytes: &[u8], length: usize, out: &mut String) {
    // SAFETY: only those bytes remain at the end.
    let (end, out) = (out.len() + length, unsafe { out.as_mut_vec() });
    match bytes.first_chunk::<BLOCK>() {
        Some(block) if length <= BLOCK => out.extend_from_slice(block),
        _ => out.extend_from_slice(&bytes[..length]),
    }
    out.truncate(end);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_of_every_length_is_appended_whole_and_alone() {
        let words: Vec<_> =
            (0..40).chain(0..3).map(|length| "é".repeat(length / 2) + &"x".repeat(length % 2)).collect();
        let (array, mut values, mut phrases) =
            (StringArray::from(words.clone()), String::new(), String::new());
        for (row, word) in words.iter().enumerate() {
            append_value(&array, row, &mut values);
            Phrase::new(word).append_to(&mut phrases);
        }
        assert_eq!((values, phrases), (words.concat(), words.concat()));
    }
}
