//! Comparisons. As in DuckDB, NaN equals itself and is greater than every number, and the two zeros are equal.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Datum};
use arrow_buffer::BooleanBuffer;
use arrow_ord::cmp;
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, SortOptions};
use arrow_select::concat::concat;
use marquet_flow::{Error, Result};
use sqlparser::ast::BinaryOperator;

use super::{Comparison, Expr, Node, cast, coerce};

impl Comparison {
    pub fn of(operator: &BinaryOperator) -> Option<Self> {
        Some(match operator {
            BinaryOperator::Eq => Self::Equal,
            BinaryOperator::NotEq => Self::NotEqual,
            BinaryOperator::Lt => Self::Less,
            BinaryOperator::LtEq => Self::LessOrEqual,
            BinaryOperator::Gt => Self::Greater,
            BinaryOperator::GtEq => Self::GreaterOrEqual,
            _ => return None,
        })
    }

    /// Both sides must have passed through [`canonical`].
    pub fn apply(self, left: &dyn Datum, right: &dyn Datum) -> Result<BooleanArray> {
        let kernel = match self {
            Self::Equal => cmp::eq,
            Self::NotEqual => cmp::neq,
            Self::Less => cmp::lt,
            Self::LessOrEqual => cmp::lt_eq,
            Self::Greater => cmp::gt,
            Self::GreaterOrEqual => cmp::gt_eq,
        };
        Ok(kernel(left, right)?)
    }
}

/// One zero and one NaN, since Arrow compares floats by their bits.
pub fn canonical(values: ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float64 => Arc::new(
            values
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|value| if value.is_nan() { f64::NAN } else { value + 0.0 }),
        ),
        DataType::Float32 => Arc::new(
            values
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|value| if value.is_nan() { f32::NAN } else { value + 0.0 }),
        ),
        _ => values,
    }
}

/// Casts a constant to the other side's integer type if nothing is lost, which spares casting a column.
fn narrowed(constant: Expr, other: &Expr) -> Expr {
    let narrow = || {
        let narrow = cast::implicit(constant.clone(), &other.data_type).ok()?;
        (cast::implicit(narrow.clone(), &constant.data_type).ok()?.as_literal()? == constant.as_literal()?)
            .then_some(narrow)
    };
    let applies =
        constant.as_literal().is_some() && constant.data_type.is_numeric() && other.data_type.is_integer();
    applies.then(narrow).flatten().unwrap_or(constant)
}

fn comparable(operands: Vec<Expr>) -> Result<Vec<Expr>> {
    let first = operands[0].clone();
    let operands = coerce::unify(operands.into_iter().map(|operand| narrowed(operand, &first)).collect())?;
    match &operands[0].data_type {
        nested if nested.is_nested() => {
            Err(Error::schema(format!("values of {nested} cannot be compared"))
                .with_hint("Compare their parts"))
        }
        DataType::Null => {
            operands.into_iter().map(|operand| cast::implicit(operand, &DataType::Boolean)).collect()
        }
        _ => Ok(operands),
    }
}

pub fn bind(comparison: Comparison, left: Expr, right: Expr) -> Result<Expr> {
    let operands = comparable(vec![left, right])?;
    Ok(Expr::boolean(Node::Compare(comparison, operands[0].clone(), operands[1].clone())))
}

pub fn not_distinct(left: Expr, right: Expr) -> Result<Expr> {
    Expr::call(comparable(vec![left, right])?, false, |values| {
        Ok(Arc::new(cmp::not_distinct(&canonical(values[0].clone()), &canonical(values[1].clone()))?))
    })
}

/// `operand IN (list)`. Its constants are searched; the rest, nulls included, are compared one by one.
pub fn among(operand: Expr, list: Vec<Expr>) -> Result<Expr> {
    let mut list = comparable([vec![operand], list].concat())?;
    let operand = list.remove(0);
    let (constants, others): (Vec<_>, Vec<_>) =
        list.into_iter().partition(|item| item.as_literal().is_some_and(|value| value.is_valid(0)));
    let mut operands: Vec<_> = others
        .into_iter()
        .map(|item| Expr::boolean(Node::Compare(Comparison::Equal, operand.clone(), item)))
        .collect();
    if !constants.is_empty() {
        let values = concat(
            &constants.iter().filter_map(|item| item.as_literal().map(AsRef::as_ref)).collect::<Vec<_>>(),
        )?;
        operands.push(Expr::boolean(Node::In(operand, arrow_ord::sort::sort(&canonical(values), None)?)));
    }
    Ok(Expr::boolean(Node::Logic { decisive: true, operands }))
}

/// For each row, whether any of the `sorted` values lies from `least` to `most`. It is null where either is.
pub fn any_between(sorted: &ArrayRef, least: &ArrayRef, most: &ArrayRef) -> Result<BooleanArray> {
    let (to_least, to_most) = (
        make_comparator(sorted, least, SortOptions::default())?,
        make_comparator(sorted, most, SortOptions::default())?,
    );
    let found = BooleanBuffer::collect_bool(least.len(), |row| {
        let (mut first, mut end) = (0, sorted.len());
        while first < end {
            let middle = first.midpoint(end);
            if to_least(middle, row) == Ordering::Less { first = middle + 1 } else { end = middle }
        }
        first < sorted.len() && to_most(first, row) != Ordering::Greater
    });
    Ok(BooleanArray::new(found, arrow_buffer::NullBuffer::union(least.nulls(), most.nulls())))
}
