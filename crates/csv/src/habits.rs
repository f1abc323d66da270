//! Decides how a column is read, from what it has shown and from the habits of its file.

use arrow_schema::{DataType, TimeUnit};

use crate::TextOptions;
use crate::infer::Evidence;
use crate::spelling::{DateFormat, Mark, Notation, Order};

/// What the flags, the delimiter and the other columns say.
#[derive(Debug, Clone, Default)]
pub struct Habits {
    given_mark: Option<Mark>,
    pub format: Option<DateFormat>,
    /// Whether `1,5` is a number. Beside commas as delimiters, or points elsewhere, it may well be a list.
    trusts_commas: bool,
    has_comma_column: bool,
    /// Whether `1.200` may be in thousands: semicolons suggest so, and no column shows a decimal point.
    doubts_points: bool,
}

/// Why a column stays text although its values could be something else.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Order,
    BothOrders,
    ShortYear,
    Mark,
    BothMarks,
    Comma,
    Groups,
}

pub struct Reading {
    pub data_type: DataType,
    pub notation: Notation,
    pub doubt: Option<Doubt>,
}

impl Doubt {
    /// What follows the columns' names in a message.
    pub fn explained(self) -> &'static str {
        match self {
            Self::Order => {
                "the day or the month may come first. Give --date-format %d/%m/%Y or --date-format %m/%d/%Y"
            }
            Self::BothOrders => "some dates have the day first, and some the month",
            Self::ShortYear => {
                "a year of two digits leaves the order and the century open. Give --date-format, such as %m/%d/%y"
            }
            Self::Mark => {
                "a number such as 1,234 or 1.234 may have decimals or thousands. Give --decimal-comma or --decimal-point"
            }
            Self::BothMarks => "some numbers have a decimal point, and some a decimal comma",
            Self::Comma => "a value such as 1,5 may be a number or a list. For numbers, give --decimal-comma",
            Self::Groups => {
                "digits in groups of three may be a number or a code. For numbers, give --decimal-point or --decimal-comma"
            }
        }
    }
}

impl Habits {
    pub fn new(
        options: &TextOptions,
        delimiters: &[u8],
        columns: impl Iterator<Item = Evidence> + Clone,
    ) -> Self {
        let shows = |only: Evidence| {
            columns
                .clone()
                .any(|column| column.has(only | Evidence::FLOAT) && column.data_type().is_numeric())
        };
        let is_beside = |delimiter: u8| delimiters.contains(&delimiter);
        let trusts_commas = !is_beside(b',') && (is_beside(b';') || !shows(Evidence::POINT_ONLY));
        Self {
            given_mark: options.decimal_mark,
            format: options.date_format.clone(),
            trusts_commas,
            doubts_points: is_beside(b';') && !shows(Evidence::POINT_ONLY),
            has_comma_column: trusts_commas && shows(Evidence::COMMA_ONLY),
        }
    }

    pub fn reading(&self, evidence: Evidence) -> Reading {
        let ((mark, has_groups, mark_doubt), (order, order_doubt)) =
            (self.mark(evidence), self.order(evidence));
        let format = self.format.clone().filter(|_| evidence.meets(Evidence::ANY_FORMATTED));
        let notation = Notation { mark, has_groups, order, format };
        let has_fraction = evidence.meets(if mark == Mark::Point {
            Evidence::POINT_OR_GROUP
        } else {
            Evidence::COMMA_OR_GROUP
        });
        let (data_type, doubt) = match evidence.data_type() {
            _ if let Some(formatted) = evidence.formatted_type() => (formatted, None),
            DataType::Int64 if has_fraction => ((evidence | Evidence::FLOAT).data_type(), mark_doubt),
            number @ (DataType::Int64 | DataType::Float64) => (number, mark_doubt),
            time @ (DataType::Date32 | DataType::Timestamp(..)) => (time, order_doubt),
            other if evidence.has(Evidence::TEXT) => (other, None),
            other if evidence.has(Evidence::SHORT_YEAR) => (other, Some(Doubt::ShortYear)),
            other => (
                other,
                mark_doubt
                    .or(order_doubt)
                    .filter(|doubt| matches!(doubt, Doubt::BothMarks | Doubt::BothOrders)),
            ),
        };
        Reading { data_type: if doubt.is_some() { DataType::Utf8 } else { data_type }, notation, doubt }
    }

    /// Whether the column is text only for want of values that say more.
    pub fn is_undecided(&self, evidence: Evidence) -> bool {
        evidence.is_blank()
            || matches!(
                self.reading(evidence).doubt,
                Some(Doubt::Order | Doubt::Mark | Doubt::Comma | Doubt::Groups)
            )
    }

    /// Whether no further value can change the type.
    pub fn is_final(&self, evidence: Evidence) -> bool {
        !self.is_undecided(evidence) && self.reading(evidence).data_type == DataType::Utf8
    }

    fn mark(&self, evidence: Evidence) -> (Mark, bool, Option<Doubt>) {
        let (has, is_sure_of_groups) = (|bits| evidence.has(bits), evidence.has(Evidence::BOTH_MARKS));
        let (mark, doubt) = match self.given_mark {
            _ if has(Evidence::POINT_ONLY | Evidence::COMMA_ONLY) => {
                return (self.given_mark.unwrap_or(Mark::Point), false, Some(Doubt::BothMarks));
            }
            Some(Mark::Point) if has(Evidence::COMMA_ONLY) => return (Mark::Point, true, Some(Doubt::Comma)),
            Some(Mark::Comma) if has(Evidence::POINT_ONLY) => (Mark::Point, None),
            Some(given) => return (given, true, None),
            None if has(Evidence::POINT_ONLY) => (Mark::Point, None),
            None if has(Evidence::COMMA_ONLY) && (self.trusts_commas || is_sure_of_groups) => {
                (Mark::Comma, None)
            }
            None if has(Evidence::COMMA_ONLY) => {
                (Mark::Point, Some(if has(Evidence::GROUPED) { Doubt::Groups } else { Doubt::Comma }))
            }
            None if self.has_comma_column || self.doubts_points && has(Evidence::POINT_OR_GROUP) => {
                (Mark::Comma, None)
            }
            None => (Mark::Point, None),
        };
        let may_be_grouped =
            has(if mark == Mark::Point { Evidence::COMMA_OR_GROUP } else { Evidence::POINT_OR_GROUP });
        let groups =
            if may_be_grouped { Some(Doubt::Mark) } else { has(Evidence::GROUPED).then_some(Doubt::Groups) };
        (mark, is_sure_of_groups, doubt.or(groups.filter(|_| !is_sure_of_groups)))
    }

    fn order(&self, evidence: Evidence) -> (Option<Order>, Option<Doubt>) {
        let given = self.format.as_ref().and_then(DateFormat::order);
        let day_first = evidence.has(Evidence::DAY_FIRST) || given == Some(Order::DayFirst);
        match (day_first, evidence.has(Evidence::MONTH_FIRST) || given == Some(Order::MonthFirst)) {
            (true, true) => (given, Some(Doubt::BothOrders)),
            (true, false) => (Some(Order::DayFirst), None),
            (false, true) => (Some(Order::MonthFirst), None),
            (false, false) => (None, evidence.has(Evidence::EITHER_ORDER).then_some(Doubt::Order)),
        }
    }
}

impl Evidence {
    /// The type of a column whose every value has the user's format.
    fn formatted_type(self) -> Option<DataType> {
        let unit = if self.has(Self::NANOS) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match self {
            _ if self.has(Self::UNFORMATTED) => None,
            _ if self.has(Self::FORMATTED_ZONED) => Some(DataType::Timestamp(unit, Some("UTC".into()))),
            _ if self.has(Self::FORMATTED_NAIVE) => Some(DataType::Timestamp(unit, None)),
            _ => self.has(Self::FORMATTED_DATE).then_some(DataType::Date32),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::type_name;

    fn type_of(values: &[&str], delimiter: u8) -> String {
        let evidence =
            values.iter().fold(Evidence::NONE, |all, value| all | Evidence::of(value.as_bytes(), None));
        let reading =
            Habits::new(&TextOptions::default(), &[delimiter], [evidence].into_iter()).reading(evidence);
        reading.doubt.map_or_else(|| type_name(&reading.data_type), |doubt| format!("{doubt:?}"))
    }

    #[test]
    fn a_column_gets_the_narrowest_type_that_changes_no_value() {
        for (values, expected) in [
            ("1|-2|NA| 7 ", "int64"),
            ("1|2.5|1e3|.5|NaN|-0|−1.234", "float64"),
            ("9007199254740993", "int64"),
            ("9007199254740993|0.5", "text"),
            ("9007199254740993|1.2345", "text"),
            ("12345678901234567890", "text"),
            ("0.12345678901234567|1.50000000000000000000", "float64"),
            ("0.123456789012345678", "text"),
            ("1e999", "text"),
            ("1e-999", "text"),
            ("00501", "text"),
            ("0x1F", "text"),
            ("+4712345678", "text"),
            ("NA|NULL", "text"),
            ("Nan|Inf", "text"),
            ("true|FALSE", "boolean"),
            ("true|1", "text"),
            ("2024-02-29|9999-12-31", "date"),
            ("2023-02-29", "text"),
            ("2024-01-01|2024-01-01T10:00", "timestamp"),
            ("2024-01-01T10:00:00.123456789Z", "timestamptz_ns"),
            ("2024-01-01T10:00:00.123456789|9999-12-31", "text"),
            ("2024-01-01T10:00Z|2024-01-01T10:00", "text"),
            ("1,5|2|1,234", "float64"),
            ("1,234", "Mark"),
            ("1.200|950", "Mark"),
            ("1,234|2.5", "Mark"),
            ("1,234|1,005.9", "float64"),
            ("1.234|2,5", "Mark"),
            ("1.234|1.234,5", "float64"),
            ("1.5|2,5", "BothMarks"),
            ("192.168.100.200", "Groups"),
            ("912 345 678", "Groups"),
            ("1,2,3", "text"),
            ("03/04/2025", "Order"),
            ("03/04/2025|25/04/2025", "date"),
            ("04/25/2025|25/04/2025", "BothOrders"),
            ("3/4/25", "ShortYear"),
            ("3 Apr 2025|April 3, 2025|2025/4/3|1.1.2025", "date"),
            ("4/25/2025 1:05 PM", "timestamp"),
            ("2025/04/03 13:05:00+00|2025-04-03 13:05:00 UTC", "timestamptz"),
            ("2024.1.5", "text"),
        ] {
            assert_eq!(type_of(&values.split('|').collect::<Vec<_>>(), b';'), expected, "{values}");
        }
        assert_eq!(type_of(&["1,5"], b','), "Comma");
    }
}
