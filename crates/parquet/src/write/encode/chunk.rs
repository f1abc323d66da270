//! The compressed pages of one column chunk, and the statistics and indexes that describe them.

use std::io::Write;

use bytes::Bytes;
use marquet_flow::Result;
use parquet::arrow::arrow_writer::{PageKey, PageStore};
use parquet::basic::{Encoding, SortOrder, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::{Bounds, Encoded};
use crate::from_parquet;
use crate::write::compress::Compressor;
use crate::write::footer::WrittenChunk;
use crate::write::spilled::Pages;

pub struct Chunk {
    column: ColumnDescPtr,
    compressor: Compressor,
    store: Pages,
    /// The dictionary, if there is one, comes first. Their bytes are in the store.
    pages: Vec<Stored>,
    stored_bytes: usize,
    /// One for each data page.
    facts: Vec<PageFacts>,
}

struct Stored {
    page: Page,
    key: PageKey,
    uncompressed_bytes: usize,
}

pub(super) struct PageFacts {
    pub rows: usize,
    /// One for each value, null and empty list.
    pub levels: usize,
    pub nulls: usize,
    pub encoded: Encoded,
}

impl Chunk {
    pub fn new(column: ColumnDescPtr, compressor: Compressor, store: Pages) -> Self {
        Self { column, compressor, store, pages: Vec::new(), stored_bytes: 0, facts: Vec::new() }
    }

    pub(super) fn physical_type(&self) -> Type {
        self.column.physical_type()
    }

    /// Of a fixed-length type.
    pub(super) fn width(&self) -> usize {
        self.column.type_length() as usize
    }

    /// Of repetition, and of definition.
    pub(super) fn most_levels(&self) -> (usize, usize) {
        (self.column.max_rep_level() as usize, self.column.max_def_level() as usize)
    }

    pub fn bytes(&self) -> usize {
        self.store.memory_size()
    }

    /// What the chunk would take in the file with this dictionary.
    pub(super) fn stored_bytes(&self, dictionary: &[u8]) -> Result<usize> {
        Ok(self.stored_bytes
            + if dictionary.is_empty() { 0 } else { self.compressor.compress(dictionary)?.len() })
    }

    fn stored(&mut self, page: Page, bytes: &[u8]) -> Result<Stored> {
        let compressed = self.compressor.compress(bytes)?;
        self.stored_bytes += compressed.len();
        Ok(Stored {
            page,
            key: self.store.put(compressed.into()).map_err(from_parquet)?,
            uncompressed_bytes: bytes.len(),
        })
    }

    pub(super) fn add_page(&mut self, bytes: &[u8], facts: PageFacts) -> Result<()> {
        let page = Page::DataPage {
            buf: Bytes::new(),
            num_values: facts.levels as u32,
            encoding: facts.encoded.encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let page = self.stored(page, bytes)?;
        self.pages.push(page);
        self.facts.push(facts);
        Ok(())
    }

    pub(super) fn add_dictionary(&mut self, bytes: &[u8], entries: usize) -> Result<()> {
        let buf = Bytes::new();
        let page = Page::DictionaryPage {
            buf,
            num_values: entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let page = self.stored(page, bytes)?;
        self.pages.insert(0, page);
        Ok(())
    }

    /// Writes the pages straight from their buffers.
    pub fn write<W: Write + Send>(mut self, file: &mut TrackedWrite<W>) -> Result<WrittenChunk> {
        let (start, encodings) = (file.bytes_written() as i64, self.page_encodings());
        let (mut writer, mut specs) = (SerializedPageWriter::new(file), Vec::new());
        for Stored { mut page, key, uncompressed_bytes } in std::mem::take(&mut self.pages) {
            let (Page::DataPage { buf, .. }
            | Page::DataPageV2 { buf, .. }
            | Page::DictionaryPage { buf, .. }) = &mut page;
            *buf = self.store.take(key).map_err(from_parquet)?;
            specs.push(
                writer.write_page(CompressedPage::new(page, uncompressed_bytes)).map_err(from_parquet)?,
            );
        }
        let data_pages = &specs[specs.len() - self.facts.len()..];
        let mut offsets = OffsetIndexBuilder::new();
        for (spec, facts) in data_pages.iter().zip(&self.facts) {
            offsets.append_row_count(facts.rows as i64);
            offsets.append_offset_and_size(spec.offset as i64, spec.compressed_size as i32);
        }
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.compressor.compression()?)
            .set_encodings(encodings.iter().map(|pages| pages.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(encodings)
            .set_num_values(self.facts.iter().map(|facts| facts.levels as i64).sum())
            .set_total_compressed_size(specs.iter().map(|spec| spec.compressed_size as i64).sum())
            .set_total_uncompressed_size(specs.iter().map(|spec| spec.uncompressed_size as i64).sum())
            .set_dictionary_page_offset((specs.len() > data_pages.len()).then_some(start))
            .set_data_page_offset(data_pages.first().map_or(start, |spec| spec.offset as i64))
            .set_unencoded_byte_array_data_bytes(
                self.facts.iter().map(|facts| facts.encoded.text_bytes.map(|bytes| bytes as i64)).sum(),
            )
            .set_statistics(self.statistics());
        Ok(WrittenChunk {
            metadata: metadata.build().map_err(from_parquet)?,
            column_index: self.column_index()?,
            offset_index: Some(offsets.build()),
        })
    }

    fn page_encodings(&self) -> Vec<PageEncodingStats> {
        let mut counts: Vec<PageEncodingStats> = Vec::new();
        for (page_type, encoding) in
            self.pages.iter().map(|Stored { page, .. }| (page.page_type(), page.encoding()))
        {
            match counts.iter_mut().find(|known| known.page_type == page_type && known.encoding == encoding) {
                Some(known) => known.count += 1,
                None => counts.push(PageEncodingStats { page_type, encoding, count: 1 }),
            }
        }
        counts
    }

    /// There is none if a page has values and no bounds.
    fn column_index(&self) -> Result<Option<ColumnIndexMetaData>> {
        let mut index = ColumnIndexBuilder::new(self.column.physical_type());
        for PageFacts { levels, nulls, encoded, .. } in &self.facts {
            let (min, max) = match &encoded.bounds {
                Some(Bounds { min, max, .. }) => (min.clone(), max.clone()),
                None if nulls == levels => Default::default(),
                None => return Ok(None),
            };
            index.append(nulls == levels, min, max, *nulls as i64, encoded.nans.map(|nans| nans as i64));
        }
        index.build().map(Some).map_err(from_parquet)
    }

    fn statistics(&self) -> Statistics {
        fn number<T: bytemuck::Pod>(bytes: &[u8]) -> T {
            bytemuck::pod_read_unaligned(bytes)
        }
        fn less<T: PartialOrd>(a: &T, b: &T) -> bool {
            a < b
        }
        let is_unsigned = self.column.sort_order() == SortOrder::UNSIGNED;
        match self.column.physical_type() {
            Type::BOOLEAN => Statistics::Boolean(self.value_statistics(|bytes| bytes[0] == 1, less)),
            Type::INT32 if is_unsigned => {
                Statistics::Int32(self.value_statistics(number::<i32>, |a, b| (*a as u32) < *b as u32))
            }
            Type::INT64 if is_unsigned => {
                Statistics::Int64(self.value_statistics(number::<i64>, |a, b| (*a as u64) < *b as u64))
            }
            Type::INT32 => Statistics::Int32(self.value_statistics(number, less)),
            Type::INT64 => Statistics::Int64(self.value_statistics(number, less)),
            Type::FLOAT => Statistics::Float(self.value_statistics(number, less)),
            Type::DOUBLE => Statistics::Double(self.value_statistics(number, less)),
            // Only decimals come here, whose first byte has the sign.
            Type::FIXED_LEN_BYTE_ARRAY => Statistics::FixedLenByteArray(self.value_statistics(
                |bytes| FixedLenByteArray::from(bytes.to_vec()),
                |a, b| (a.data()[0] as i8, a.data()) < (b.data()[0] as i8, b.data()),
            )),
            _ => Statistics::ByteArray(self.value_statistics(|bytes| ByteArray::from(bytes), less)),
        }
    }

    fn value_statistics<T>(&self, decode: fn(&[u8]) -> T, less: fn(&T, &T) -> bool) -> ValueStatistics<T> {
        let bounds = self.facts.iter().filter_map(|facts| facts.encoded.bounds.as_ref());
        let min =
            bounds.clone().map(|bounds| decode(&bounds.min)).reduce(|a, b| if less(&b, &a) { b } else { a });
        let max =
            bounds.clone().map(|bounds| decode(&bounds.max)).reduce(|a, b| if less(&a, &b) { b } else { a });
        let is_exact = min.is_some() && bounds.clone().all(|bounds| bounds.is_exact);
        ValueStatistics::new(
            min,
            max,
            None,
            Some(self.facts.iter().map(|facts| facts.nulls as u64).sum()),
            false,
        )
        .with_min_is_exact(is_exact)
        .with_max_is_exact(is_exact)
        .with_nan_count(self.facts.iter().map(|facts| facts.encoded.nans).sum())
    }
}
