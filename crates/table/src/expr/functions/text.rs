//! Text. Positions count characters from 1.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, Scalar, StringArray};
use arrow_schema::DataType::{self, Int64, Utf8};
use marquet_flow::{Error, Result};
use regex::Regex;

use super::typed;
use crate::expr::{Expr, cast};

/// Padding is the one way for a short expression to ask for unbounded memory.
const LONGEST_PADDING: i64 = 1000;

/// The arguments of one row, none of which is null.
struct Row<'a>(&'a [ArrayRef], usize);

impl<'a> Row<'a> {
    fn text(&self, argument: usize) -> &'a str {
        self.0[argument].as_string::<i32>().value(self.1)
    }

    fn number(&self, argument: usize) -> i64 {
        self.0[argument].as_primitive::<Int64Type>().value(self.1)
    }

    fn length(&self) -> i64 {
        self.text(0).chars().count() as i64
    }

    /// The characters from `start` to before `end`, counted from 0 and cut to the text.
    fn slice(&self, start: i64, end: i64) -> String {
        self.text(0).chars().take(end.max(0) as usize).skip(start.max(0) as usize).collect()
    }

    /// Whether `letter` is one to trim: a space, unless others are given.
    fn trims(&self, letter: char) -> bool {
        if self.0.len() > 1 { self.text(1).contains(letter) } else { letter == ' ' }
    }

    fn padding(&self) -> String {
        self.text(2)
            .chars()
            .cycle()
            .take((self.number(1).min(LONGEST_PADDING) - self.length()).max(0) as usize)
            .collect()
    }
}

fn each_row<A: Array + FromIterator<Option<T>> + 'static, T>(
    arguments: &[Expr],
    (types, optional): (&[DataType], usize),
    function: impl Fn(Row) -> T + Send + Sync + 'static,
) -> Result<Option<Expr>> {
    let kernel = move |values: &[ArrayRef]| -> Result<ArrayRef> {
        let result =
            |row| values.iter().all(|argument| argument.is_valid(row)).then(|| function(Row(values, row)));
        Ok(Arc::new((0..values[0].len()).map(result).collect::<A>()))
    };
    typed(arguments, types, optional)?.map(|arguments| Expr::call(arguments, false, kernel)).transpose()
}

pub fn bind(name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let text =
        |signature, function: fn(Row) -> String| each_row::<StringArray, _>(arguments, signature, function);
    let number =
        |signature, function: fn(Row) -> i64| each_row::<Int64Array, _>(arguments, signature, function);
    let test =
        |function: fn(Row) -> bool| each_row::<BooleanArray, _>(arguments, (&[Utf8, Utf8], 0), function);
    let is_short = |length: &Expr| {
        length
            .as_literal()
            .and_then(|length| length.as_primitive_opt::<Int64Type>())
            .is_some_and(|length| length.value(0) <= LONGEST_PADDING)
    };
    match name {
        "lower" | "lcase" => text((&[Utf8], 0), |row| {
            row.text(0).chars().map(|letter| letter.to_lowercase().next().unwrap_or(letter)).collect()
        }),
        "upper" | "ucase" => text((&[Utf8], 0), |row| row.text(0).replace('ß', "ẞ").to_uppercase()),
        "trim" => text((&[Utf8, Utf8], 1), |row| row.text(0).trim_matches(|letter| row.trims(letter)).into()),
        "ltrim" => {
            text((&[Utf8, Utf8], 1), |row| row.text(0).trim_start_matches(|letter| row.trims(letter)).into())
        }
        "rtrim" => {
            text((&[Utf8, Utf8], 1), |row| row.text(0).trim_end_matches(|letter| row.trims(letter)).into())
        }
        "replace" => text((&[Utf8, Utf8, Utf8], 0), |row| {
            if row.text(1).is_empty() {
                row.text(0).into()
            } else {
                row.text(0).replace(row.text(1), row.text(2))
            }
        }),
        "left" => text((&[Utf8, Int64], 0), |row| {
            row.slice(0, if row.number(1) < 0 { row.length() + row.number(1) } else { row.number(1) })
        }),
        "right" => text((&[Utf8, Int64], 0), |row| {
            row.slice(
                if row.number(1) < 0 { row.number(1).saturating_neg() } else { row.length() - row.number(1) },
                i64::MAX,
            )
        }),
        "substr" | "substring" => text((&[Utf8, Int64, Int64], 1), |row| {
            let start = if row.number(1) < 0 { row.length() + row.number(1) } else { row.number(1) - 1 };
            let end = if row.0.len() > 2 { start.saturating_add(row.number(2)) } else { i64::MAX };
            row.slice(start.min(end), start.max(end))
        }),
        "split_part" => text((&[Utf8, Utf8, Int64], 0), |row| {
            let parts: Vec<_> = row
                .text(0)
                .split(row.text(1))
                .filter(|part| !(part.is_empty() && row.text(1).is_empty()))
                .collect();
            let index =
                if row.number(2) < 0 { parts.len() as i64 + row.number(2) } else { row.number(2) - 1 };
            usize::try_from(index).ok().and_then(|index| parts.get(index).copied()).unwrap_or_default().into()
        }),
        "lpad" | "rpad" if !arguments.get(1).is_some_and(is_short) => {
            Err(Error::usage(format!("{name} takes a constant length of at most {LONGEST_PADDING}")))
        }
        "lpad" => text((&[Utf8, Int64, Utf8], 0), |row| row.padding() + &row.slice(0, row.number(1))),
        "rpad" => text((&[Utf8, Int64, Utf8], 0), |row| row.slice(0, row.number(1)) + &row.padding()),
        "len" | "length" | "char_length" => number((&[Utf8], 0), |row| row.length()),
        "strpos" | "instr" => number((&[Utf8, Utf8], 0), |row| {
            row.text(0).find(row.text(1)).map_or(0, |at| row.text(0)[..at].chars().count() as i64 + 1)
        }),
        "contains" => test(|row| row.text(0).contains(row.text(1))),
        "starts_with" | "prefix" => test(|row| row.text(0).starts_with(row.text(1))),
        "ends_with" | "suffix" => test(|row| row.text(0).ends_with(row.text(1))),
        "concat" | "||" if !arguments.is_empty() => joined(arguments, name == "concat").map(Some),
        "like" | "ilike" => like(arguments, name == "ilike"),
        "regexp_matches" | "regexp_extract" | "regexp_replace" => with_pattern(name, arguments),
        _ => Ok(None),
    }
}

fn joined(arguments: &[Expr], skips_nulls: bool) -> Result<Expr> {
    let parts =
        arguments.iter().map(|argument| cast::implicit(argument.clone(), &Utf8)).collect::<Result<_>>()?;
    Expr::call(parts, false, move |values| {
        let join = |row| {
            values
                .iter()
                .map(|part| {
                    if part.is_valid(row) {
                        Some(part.as_string::<i32>().value(row))
                    } else {
                        skips_nulls.then_some("")
                    }
                })
                .collect()
        };
        Ok(Arc::new(
            (0..values[0].len())
                .map(join)
                .collect::<Vec<Option<String>>>()
                .into_iter()
                .collect::<StringArray>(),
        ))
    })
}

fn like(arguments: &[Expr], ignores_case: bool) -> Result<Option<Expr>> {
    let Some(operands) = typed(arguments, &[Utf8, Utf8, Utf8], 1)? else { return Ok(None) };
    let escape = operands.get(2).and_then(|escape| escape.as_text()?.chars().next());
    // SQL has no escape character unless one is given; Arrow's is always the backslash.
    let translate = move |pattern: &str| {
        let (mut letters, mut translated) = (pattern.chars(), String::new());
        while let Some(letter) = letters.next() {
            let literal = if Some(letter) == escape {
                letters.next()
            } else {
                Some(letter).filter(|letter| *letter == '\\')
            };
            translated.extend(literal.map(|_| '\\').into_iter().chain([literal.unwrap_or(letter)]));
        }
        translated
    };
    let kernel = if ignores_case { arrow_string::like::ilike } else { arrow_string::like::like };
    match operands[1].as_text().map(|pattern| Scalar::new(StringArray::from(vec![translate(pattern)]))) {
        Some(pattern) => Expr::call(operands[..1].to_vec(), false, move |values| {
            Ok(Arc::new(kernel(&values[0], &pattern)?))
        }),
        None => Expr::call(operands[..2].to_vec(), false, move |values| {
            let patterns: StringArray =
                values[1].as_string::<i32>().iter().map(|pattern| pattern.map(translate)).collect();
            Ok(Arc::new(kernel(&values[0], &patterns)?))
        }),
    }
    .map(Some)
}

fn with_pattern(name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let pattern = arguments
        .get(1)
        .and_then(Expr::as_text)
        .ok_or_else(|| Error::usage(format!("{name} takes a constant pattern")))?;
    if name == "regexp_replace" && arguments.get(3).is_some_and(|options| options.as_text() != Some("g")) {
        return Err(Error::usage("the only option of regexp_replace is 'g'"));
    }
    let regex =
        Regex::new(pattern).map_err(|_| Error::usage(format!("{pattern:?} is not a regular expression")))?;
    match name {
        "regexp_matches" => {
            each_row::<BooleanArray, _>(arguments, (&[Utf8, Utf8], 0), move |row| regex.is_match(row.text(0)))
        }
        "regexp_extract" => each_row::<StringArray, _>(arguments, (&[Utf8, Utf8, Int64], 1), move |row| {
            let group = if row.0.len() > 2 { row.number(2) as usize } else { 0 };
            regex
                .captures(row.text(0))
                .and_then(|groups| groups.get(group))
                .map_or("", |found| found.as_str())
                .to_owned()
        }),
        _ => each_row::<StringArray, _>(arguments, (&[Utf8, Utf8, Utf8, Utf8], 1), move |row| {
            // SQL writes a group as `\1`, and this crate as `${1}`.
            let replacement = (0..10).fold(row.text(2).replace('$', "$$"), |text, group| {
                text.replace(&format!("\\{group}"), &format!("${{{group}}}"))
            });
            regex.replacen(row.text(0), usize::from(row.0.len() < 4), replacement).into_owned()
        }),
    }
}
