use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use marquet_flow::{Error, Result};

type Stream = Box<dyn Read + Send>;

/// Stands for bytes that are not valid in the encoding. It is never valid UTF-8, so the parser, which knows
/// the line, reports it.
const INVALID: u8 = 0xff;
/// Small enough to stay in cache between the read and the decoding.
const BUFFER_BYTES: usize = 64 << 10;

/// The encoding with this WHATWG label, however it is hyphenated. `latin-1` is windows-1252.
pub fn encoding_named(label: Option<&str>) -> Result<&'static Encoding> {
    let Some(label) = label else { return Ok(UTF_8) };
    let plain = label.to_ascii_lowercase().replace("-sig", "");
    let spellings = [plain.clone(), plain.replace(['-', '_'], ""), plain.replace('_', "-")];
    spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())).ok_or_else(|| {
        Error::usage(format!("{label:?} is not an encoding"))
            .with_hint("Try utf-8, latin-1, utf-16 or shift_jis")
    })
}

/// The stream as UTF-8 without a byte-order mark, and the encoding that it had.
pub fn to_utf8(mut stream: Stream, given: &'static Encoding) -> Result<(Stream, &'static Encoding)> {
    let mut head = Vec::new();
    stream.by_ref().take(3).read_to_end(&mut head)?;
    let (encoding, mark) = Encoding::for_bom(&head).unwrap_or((given, 0));
    let stream = Box::new(io::Cursor::new(head.split_off(mark)).chain(stream));
    if encoding == UTF_8 {
        return Ok((stream, encoding));
    }
    let decoder = Some(encoding.new_decoder_without_bom_handling());
    let decoded = Decoded { stream: BufReader::with_capacity(BUFFER_BYTES, stream), decoder };
    // The decoder needs room for a whole character, which this buffer gives to small reads.
    Ok((Box::new(BufReader::with_capacity(64, decoded)), encoding))
}

struct Decoded {
    stream: BufReader<Stream>,
    /// `None` after the end.
    decoder: Option<Decoder>,
}

impl Read for Decoded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let (input, room) = (self.stream.fill_buf()?, buffer.len() - 1);
            let is_last = input.is_empty();
            let (outcome, read, mut written) =
                decoder.decode_to_utf8_without_replacement(input, &mut buffer[..room], is_last);
            self.stream.consume(read);
            match outcome {
                DecoderResult::Malformed(..) => {
                    buffer[written] = INVALID;
                    written += 1;
                }
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                _ => {}
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
