use std::io::{self, Read};

use bytes::Bytes;
use marquet_flow::Result;

/// Blocks of bytes, as one stream.
pub struct Blocks<I> {
    blocks: I,
    current: Bytes,
}

impl<I> Blocks<I> {
    pub fn new(blocks: I) -> Self {
        Self { blocks, current: Bytes::new() }
    }
}

impl<I: Iterator<Item = Result<Bytes>>> Read for Blocks<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(block) = self.blocks.next() else { return Ok(0) };
            self.current = block?;
        }
        let length = buffer.len().min(self.current.len());
        buffer[..length].copy_from_slice(&self.current.split_to(length));
        Ok(length)
    }
}
