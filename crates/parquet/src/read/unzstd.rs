//! Reads a whole row group with one zstd context for each thread.
//!
//! The crate makes a context for each column chunk. That asks the processor for its features, which in a virtual
//! machine takes longer than reading a small chunk.

use std::cell::RefCell;
use std::io::Cursor;

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use zstd::bulk::Decompressor;

use super::ranges::Ranges;

thread_local! {
    static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
}

pub struct WholeGroup<'a> {
    pub metadata: &'a ParquetMetaData,
    pub group: &'a RowGroupMetaData,
    pub ranges: &'a Ranges,
}

impl RowGroups for WholeGroup<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (chunk, ranges) = (self.group.column(leaf), self.ranges.for_one_column());
        let pages_of = |chunk| SerializedPageReader::new(ranges.clone().into(), chunk, self.num_rows(), None);
        let pages: Box<dyn PageReader> = match chunk.compression() {
            Compression::ZSTD(_) => {
                let as_stored =
                    chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
                Box::new(ZstdPages { stored: pages_of(&as_stored)?, ranges: ranges.clone() })
            }
            _ => Box::new(pages_of(chunk)?),
        };
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl PageIterator for OneChunk {}

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

struct ZstdPages {
    stored: SerializedPageReader<Ranges>,
    ranges: Ranges,
}

impl PageReader for ZstdPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let (mut page, size) = (self.stored.get_next_page()?, self.ranges.declared_page_size());
        match &mut page {
            None | Some(Page::DataPageV2 { is_compressed: false, .. }) => {}
            Some(Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. }) => {
                *buf = decompressed(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize, size)?
            }
            Some(Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) => {
                *buf = decompressed(buf, 0, size)?
            }
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }
}

impl Iterator for ZstdPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// The first `levels` bytes are never compressed, and a page of nulls may have nothing after them.
fn decompressed(stored: &[u8], levels: usize, size: usize) -> Result<Bytes> {
    let misfit = || ParquetError::General("a page is not of the size that it declares".into());
    let (levels, values) = stored.split_at_checked(levels).ok_or_else(misfit)?;
    let mut page = Cursor::new(Vec::with_capacity(size));
    std::io::Write::write_all(&mut page, levels)?;
    if size > levels.len() {
        ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(values, &mut page))?;
    }
    Some(page.into_inner()).filter(|page| page.len() == size).map(Bytes::from).ok_or_else(misfit)
}
