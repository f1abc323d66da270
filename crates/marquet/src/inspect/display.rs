use std::collections::BTreeSet;
use std::fmt::{self, Formatter};

use marquet_flow::{ByteSize, counted};
use marquet_tiles::{ArchiveInfo, ZoomInfo};
use serde_json::Value;

use super::{Difference, GeometryInfo, Inspection, Layout, Variant};

const WIDEST_CELL: usize = 40;

/// A file's own text cannot move the cursor or start a line.
fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|letter| if letter.is_control() { letter.escape_debug().collect() } else { vec![letter] })
        .collect()
}

fn line(f: &mut Formatter, label: &str, text: impl AsRef<str>) -> fmt::Result {
    writeln!(f, "  {label:<13}{}", printable(text.as_ref()))
}

fn listed(values: &BTreeSet<String>, if_none: &str) -> String {
    if values.is_empty() { if_none.into() } else { values.iter().cloned().collect::<Vec<_>>().join(", ") }
}

fn table(f: &mut Formatter, rows: Vec<Vec<String>>) -> fmt::Result {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(2 * WIDEST_CELL)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    rows.iter().try_for_each(|row| {
        writeln!(
            f,
            "{}",
            row.iter()
                .zip(&widths)
                .map(|(cell, width)| format!("  {cell:<width$}"))
                .collect::<String>()
                .trim_end()
        )
    })
}

fn write_archive(f: &mut Formatter, archive: &ArchiveInfo) -> fmt::Result {
    line(f, "tiles", format!("{}, compression {}", archive.tile_type, archive.compression))?;
    line(f, "zooms", format!("{} to {}", archive.min_zoom, archive.max_zoom))?;
    line(f, "bounds", archive.bounds.to_string())?;
    archive.attribution.iter().try_for_each(|text| line(f, "attribution", text))?;
    for layer in &archive.layers {
        writeln!(f, "Layer {}", printable(&layer.id))?;
        table(f, layer.fields.iter().map(|(name, kind)| vec![name.clone(), kind.clone()]).collect())?;
    }
    let row = |info: &ZoomInfo| {
        let [all, mean, largest] =
            [info.bytes, info.bytes / info.tiles.max(1), info.largest_bytes].map(ByteSize);
        vec![
            info.zoom.to_string(),
            info.tiles.to_string(),
            all.to_string(),
            mean.to_string(),
            largest.to_string(),
        ]
    };
    writeln!(f, "Zooms")?;
    let heading = ["zoom", "tiles", "size", "mean", "largest"].map(String::from).to_vec();
    table(f, [heading].into_iter().chain(archive.zooms.iter().map(row)).collect())
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let rows = self.rows.map_or(String::new(), |rows| format!(", {}", counted(rows, "row")));
        writeln!(f, "{:?}: {}, {}{rows}", self.format, counted(self.files, "file"), ByteSize(self.bytes))?;
        if let Some(archive) = &self.tiles {
            return write_archive(f, archive);
        }
        self.layout.iter().try_for_each(|layout| layout.write(f))?;
        if !self.footer_keys.is_empty() {
            line(f, "footer keys", self.footer_keys.join(", "))?;
        }
        self.geometry.iter().try_for_each(|geometry| geometry.write(f))?;
        writeln!(f, "Columns")?;
        let described = self.columns.iter().map(|column| {
            vec![
                column.name.clone(),
                format!("{}{}", column.data_type, if column.is_key { " (partition key)" } else { "" }),
            ]
        });
        table(f, described.collect())?;
        if !self.differences.is_empty() {
            writeln!(f, "The files differ")?;
            let variant = |variant: &Variant| {
                format!(
                    "{} in {} such as {}",
                    variant.data_type.as_deref().unwrap_or("missing"),
                    counted(variant.files, "file"),
                    variant.example
                )
            };
            let row = |difference: &Difference| {
                vec![
                    difference.column.clone(),
                    difference.variants.iter().map(variant).collect::<Vec<_>>().join("; "),
                ]
            };
            table(f, self.differences.iter().map(row).collect())?;
        }
        if let Some(first) = self.head.first() {
            let cell = |value: &Value| {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                text.char_indices()
                    .nth(WIDEST_CELL)
                    .map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
            };
            writeln!(f, "First rows")?;
            table(
                f,
                [first.keys().cloned().collect()]
                    .into_iter()
                    .chain(self.head.iter().map(|row| row.values().map(cell).collect()))
                    .collect(),
            )?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}

impl Layout {
    fn write(&self, f: &mut Formatter) -> fmt::Result {
        line(f, "GeoParquet", listed(&self.versions, "no"))?;
        line(f, "written by", listed(&self.created_by, "unknown"))?;
        line(f, "compression", listed(&self.compression, "none"))?;
        line(f, "page index", if self.page_index { "yes" } else { "no" })?;
        let sizes = self.row_group_rows.zip(self.row_group_bytes.map(|bytes| bytes.map(ByteSize)));
        let sizes = sizes.map_or(String::new(), |([a, b, c], [d, e, g])| {
            format!("; {a} to {c} rows (median {b}); {d} to {g} (median {e})")
        });
        line(f, "row groups", format!("{}{sizes}", self.row_groups))?;
        self.spatial_order.iter().try_for_each(|order| {
            let verdict = if order.is_sorted { "sorted" } else { "not sorted" };
            line(
                f,
                "order",
                format!(
                    "{verdict}: overlap ratio {:.2}; a small box skips {:.0}% of the groups",
                    order.overlap_ratio,
                    100.0 * order.skipped_share
                ),
            )
        })
    }
}

impl GeometryInfo {
    fn write(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "Geometry {:?}{}", self.column, if self.primary { " (primary)" } else { "" })?;
        let is_implied = !self.crs_declared && self.projjson.is_some();
        let epoch = self.epoch.map_or(String::new(), |epoch| format!(", epoch {epoch}"));
        line(
            f,
            "CRS",
            format!("{}{}{epoch}", self.crs, if is_implied { " (by default: none is declared)" } else { "" }),
        )?;
        line(
            f,
            "types",
            format!("{}; {}; {} edges", listed(&self.types, "not declared"), self.encoding, self.edges),
        )?;
        line(
            f,
            "extent",
            self.extent
                .filter(|extent| !extent.is_empty())
                .map_or("unknown".into(), |extent| extent.to_string()),
        )?;
        line(f, "covering", self.covering.as_deref().unwrap_or("none"))
    }
}
