use std::io::{self, BufRead, BufReader, Read};

use marquet_flow::{Error, ErrorKind, Memory, Result};
use sirocco::{Format, inflate};

type Stream = Box<dyn Read + Send>;

const BUFFER_BYTES: usize = 128 << 10;

/// A compression format around a whole file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wrapper {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Wrapper {
    pub(crate) fn from_magic(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a skippable frame, which pzstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..] => Some(Self::Bzip2),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    /// Splits `a.csv.gz` into `a.csv` and gzip.
    pub fn split_name(name: &str) -> (&str, Option<Self>) {
        let Some((stem, extension)) = name.rsplit_once('.') else { return (name, None) };
        match extension.to_ascii_lowercase().as_str() {
            "gz" | "gzip" | "bgz" => (stem, Some(Self::Gzip)),
            "zst" | "zstd" => (stem, Some(Self::Zstd)),
            "bz2" => (stem, Some(Self::Bzip2)),
            "xz" => (stem, Some(Self::Xz)),
            _ => (name, None),
        }
    }

    /// Compresses `bytes` as one member. Members may be joined, so they can be made in parallel.
    pub fn compress(self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut member = Vec::new();
        match self {
            Self::Gzip => member = sirocco::compress(Format::Gzip, Default::default(), bytes),
            Self::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                compressor.include_checksum(true)?;
                member = compressor.compress(bytes)?;
            }
            Self::Bzip2 => {
                _ = bzip2::read::BzEncoder::new(bytes, Default::default()).read_to_end(&mut member)?
            }
            // Higher presets only add a window larger than a member.
            Self::Xz => member = liblzma::encode_all(bytes, 1)?,
        }
        Ok(member)
    }

    /// Reads every member of `stream`. A decoder's window may take a quarter of the memory limit.
    pub(crate) fn decompress(self, stream: Stream, memory: &Memory) -> Result<Stream> {
        let (stream, window) = (BufReader::with_capacity(BUFFER_BYTES, stream), memory.limit().0 / 4);
        let decoder: Stream = match self {
            Self::Gzip => Box::new(GzipMembers(Some(inflate::Reader::new(Format::Gzip, stream)))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stream)?;
                decoder.window_log_max(window.ilog2().min(31))?;
                Box::new(decoder)
            }
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stream)),
            Self::Xz => {
                let state =
                    liblzma::stream::Stream::new_stream_decoder(window, liblzma::stream::CONCATENATED);
                Box::new(liblzma::bufread::XzDecoder::new_stream(stream, state.map_err(io::Error::from)?))
            }
        };
        Ok(Box::new(Explained { decoder, wrapper: self }))
    }
}

/// sirocco's reader stops after one member, so a new one starts for each.
struct GzipMembers<R>(Option<inflate::Reader<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            let length = member.read(buffer)?;
            if length > 0 {
                return Ok(length);
            }
            // Tape-style padding may follow a member.
            while member.get_mut().fill_buf()?.first() == Some(&0) {
                member.get_mut().consume(1);
            }
            let more = !member.get_mut().fill_buf()?.is_empty();
            self.0 = self
                .0
                .take()
                .filter(|_| more)
                .map(|done| inflate::Reader::new(Format::Gzip, done.into_inner()));
        }
        Ok(0)
    }
}

/// Tells a decoder's own failures from those of the stream below it.
struct Explained {
    decoder: Stream,
    wrapper: Wrapper,
}

impl Read for Explained {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            if error.get_ref().is_some_and(|inner| inner.is::<Error>()) {
                return error;
            }
            let name = format!("{:?}", self.wrapper).to_lowercase();
            let explained = if error.to_string().contains("memory") {
                Error::new(ErrorKind::Memory, format!("its {name} window is over a quarter of --memory"))
                    .with_hint("Raise --memory, or decompress the file first")
            } else {
                Error::data(format!("the {name} data is damaged or cut short ({error})"))
            };
            explained.into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(wrapper: Wrapper, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        wrapper
            .decompress(Box::new(io::Cursor::new(bytes)), &Memory::new(None, false)?)?
            .read_to_end(&mut out)?;
        Ok(out)
    }

    #[test]
    fn all_members_are_read_and_any_cut_inside_one_is_an_error() {
        for wrapper in [Wrapper::Gzip, Wrapper::Zstd, Wrapper::Bzip2, Wrapper::Xz] {
            let [first, empty, last] =
                ["one,", "", "two"].map(|text| wrapper.compress(text.as_bytes()).unwrap());
            let joined = [first, empty, last.clone()].concat();
            assert_eq!(Wrapper::from_magic(&joined), Some(wrapper));
            assert_eq!(read(wrapper, joined.clone()).unwrap(), b"one,two");
            for missing in 1..last.len() {
                let error = read(wrapper, joined[..joined.len() - missing].to_vec()).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Data, "{wrapper:?} less {missing} bytes");
            }
        }
    }
}
