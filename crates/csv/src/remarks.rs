//! Tells the user what was assumed of the columns, and why some stay text.

use std::collections::BTreeMap;

use arrow_schema::DataType;
use marquet_flow::Progress;

use crate::infer::Evidence;
use crate::parse::Column;
use crate::spelling::{Mark, Order};

const MOST_NAMED: usize = 5;
/// These hold only for one guess at the types.
const CODES: [&str; 4] = ["ambiguous", "mostly_typed", "decimal_comma", "date_format"];

pub fn remark_on<'a>(columns: impl Iterator<Item = &'a Column>, progress: &Progress) {
    CODES.into_iter().for_each(|code| progress.forget(code));
    let (mut remarks, mut spoiled) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for column in columns {
        let (evidence, notation) = (column.guessed_from, &column.notation);
        let grouped = Evidence::GROUPED | Evidence::COMMA_OR_GROUP;
        let commas = Evidence::COMMA_ONLY | Evidence::POINT_OR_GROUP | grouped;
        let (code, what) = match (&column.data_type, column.doubt) {
            (DataType::Utf8, _) if column.is_given => continue,
            (DataType::Utf8, Some(doubt)) => {
                ("ambiguous", format!("kept as text, since {}", doubt.explained()))
            }
            (DataType::Utf8, None) => {
                if let Some((line, value)) = column.spoiler.as_ref().filter(|_| spoiled < MOST_NAMED) {
                    let advice =
                        "If that means no value, give --null; --type with --rejects sets such rows aside";
                    let name = &column.name;
                    progress.note(
                        "mostly_typed",
                        format!("column {name:?} is text because of {value} on line {line}. {advice}"),
                    );
                    spoiled += 1;
                }
                continue;
            }
            (number, _) if number.is_numeric() && notation.mark == Mark::Comma && evidence.meets(commas) => {
                ("decimal_comma", "read with a decimal comma".into())
            }
            (number, _) if number.is_numeric() && evidence.meets(grouped) => {
                ("decimal_comma", "read with thousands in groups".into())
            }
            (time, _)
                if time.is_temporal() && evidence.has(Evidence::RESPELLED) && notation.format.is_none() =>
            {
                let order = notation.order.map_or("", |order| {
                    if order == Order::DayFirst { ", day first" } else { ", month first" }
                });
                ("date_format", format!("read as dates{order}"))
            }
            _ => continue,
        };
        remarks.entry((code, what)).or_default().push(format!("{:?}", column.name));
    }
    for ((code, what), names) in remarks {
        let (named, more) = names.split_at(names.len().min(MOST_NAMED));
        let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
        progress.note(
            code,
            format!("{}{more} {} {what}", named.join(", "), if names.len() == 1 { "is" } else { "are" }),
        );
    }
}
