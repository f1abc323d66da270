//! Judges a condition against statistics. Every doubt counts as "may match".

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Float64Array, RecordBatch, UInt32Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_select::take::take;

use super::compare::{any_between, canonical};
use super::eval::rows_that_are;
use super::{Comparison, Expr, Node};
use crate::ColumnPath;

/// Each float column that may hold NaN doubles the cases to judge; beyond this many, NaN just lifts the upper bound.
const MOST_NAN_CASES: usize = 4;

/// What is known of one column in each of some containers: files, row groups or stretches of pages.
#[derive(Debug, Clone)]
pub struct Summary {
    /// Bounds of the values other than NaN, in the column's type; null where unknown.
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub may_have_null: BooleanBuffer,
    pub may_have_value: BooleanBuffer,
    pub may_have_nan: BooleanBuffer,
}

pub trait Statistics {
    fn containers(&self) -> usize;

    fn summary(&self, column: &ColumnPath) -> Option<Summary>;

    /// Columns that have one value in each container, with a row for each.
    fn constants(&self) -> Option<&RecordBatch> {
        None
    }
}

/// The containers in which a condition may be true, and those in which it may be false.
struct Outcomes([BooleanBuffer; 2]);

/// A filter, as a source sees it.
#[derive(Debug, Clone)]
pub struct Condition {
    pub expr: Expr,
    /// Columns that are made after reading, so that nothing stored under their names describes them.
    pub derived: Vec<String>,
}

/// Keys from paths, with a row for each file.
impl Statistics for RecordBatch {
    fn containers(&self) -> usize {
        self.num_rows()
    }

    fn summary(&self, _: &ColumnPath) -> Option<Summary> {
        None
    }

    fn constants(&self) -> Option<&RecordBatch> {
        Some(self)
    }
}

impl Condition {
    /// That each named column lies between the two values of its array.
    pub fn within(ranges: &[(String, ArrayRef)]) -> marquet_flow::Result<Option<Self>> {
        let mut operands = Vec::new();
        for (name, range) in ranges {
            for (comparison, end) in [(Comparison::GreaterOrEqual, 0), (Comparison::LessOrEqual, 1)] {
                let column = Expr::new(Node::Column(ColumnPath::top(name)), range.data_type().clone());
                operands.push(super::compare::bind(comparison, column, Expr::constant(range.slice(end, 1)))?);
            }
        }
        let expr = (!operands.is_empty()).then(|| Expr::boolean(Node::Logic { decisive: false, operands }));
        Ok(expr.map(|expr| Self { expr, derived: Vec::new() }))
    }

    /// The stored columns that it reads.
    pub fn columns(&self) -> impl Iterator<Item = &ColumnPath> {
        self.expr.columns().into_iter().filter(|path| !self.derived.contains(&path.0[0]))
    }

    /// The containers that may hold a row for which it is true.
    pub fn may_match(&self, statistics: &dyn Statistics) -> BooleanBuffer {
        let known = self.columns().filter_map(|path| Some((path, statistics.summary(path)?)));
        let (floats, others): (Vec<_>, Vec<_>) =
            known.partition(|(_, summary)| summary.may_have_nan.count_set_bits() > 0);
        // NaN lies outside the bounds, so rows with it are judged apart: `x BETWEEN 1 AND 2` still prunes.
        let cases = (0..1 << floats.len().min(MOST_NAN_CASES)).map(|case: usize| {
            let in_case = floats.iter().enumerate().map(|(index, (path, summary))| {
                match (index < MOST_NAN_CASES).then(|| case >> index & 1 == 1) {
                    Some(true) => (*path, summary.as_nan()),
                    Some(false) => (*path, summary.clone()),
                    None => (*path, Summary { max: summary.as_nan().max, ..summary.clone() }),
                }
            });
            let [may_be_true, _] = Judge {
                statistics,
                derived: &self.derived,
                summaries: in_case.chain(others.iter().cloned()).collect(),
            }
            .outcomes(&self.expr)
            .0;
            may_be_true
        });
        cases.reduce(|a, b| &a | &b).expect("there is at least one case")
    }
}

impl Summary {
    fn as_nan(&self) -> Self {
        let nan = arrow_cast::cast(&Float64Array::from(vec![f64::NAN; self.min.len()]), self.min.data_type());
        let nan = nan.unwrap_or_else(|_| new_null_array(self.min.data_type(), self.min.len()));
        Self { min: nan.clone(), max: nan, may_have_value: self.may_have_nan.clone(), ..self.clone() }
    }

    fn exact(values: ArrayRef) -> Self {
        let valid =
            values.logical_nulls().map_or(BooleanBuffer::new_set(values.len()), |nulls| nulls.into_inner());
        Self {
            may_have_null: !&valid,
            may_have_nan: BooleanBuffer::new_unset(values.len()),
            may_have_value: valid,
            min: values.clone(),
            max: values,
        }
    }
}

struct Judge<'a> {
    statistics: &'a dyn Statistics,
    derived: &'a [String],
    summaries: Vec<(&'a ColumnPath, Summary)>,
}

impl Judge<'_> {
    fn all(&self) -> BooleanBuffer {
        BooleanBuffer::new_set(self.statistics.containers())
    }

    fn outcomes(&self, condition: &Expr) -> Outcomes {
        self.known_outcomes(condition).unwrap_or_else(|| Outcomes([self.all(), self.all()]))
    }

    fn known_outcomes(&self, condition: &Expr) -> Option<Outcomes> {
        if let Some(values) = self.constant(condition) {
            return Some(Outcomes([true, false].map(|wanted| rows_that_are(wanted, values.as_boolean()))));
        }
        Some(Outcomes(match &*condition.node {
            Node::Not(operand) => {
                let [may_be_true, may_be_false] = self.outcomes(operand).0;
                [may_be_false, may_be_true]
            }
            Node::Logic { decisive, operands } => operands
                .iter()
                .map(|operand| self.outcomes(operand).0)
                .reduce(|[a, b], [c, d]| match decisive {
                    true => [&a | &c, &b & &d],
                    false => [&a & &c, &b | &d],
                })?,
            Node::IsNull(operand) => {
                self.bounds(operand).map(|summary| [summary.may_have_null, summary.may_have_value])?
            }
            Node::In(operand, sorted) => {
                let Summary { min, max, may_have_value, .. } = self.bounds(operand)?;
                [
                    &may_have_value & &!&rows_that_are(false, &any_between(sorted, &min, &max).ok()?),
                    may_have_value,
                ]
            }
            Node::Compare(comparison, left, right) => {
                compared(*comparison, &self.bounds(left)?, &self.bounds(right)?)?
            }
            _ => {
                let Summary { min, max, may_have_value, .. } = self.bounds(condition)?;
                [
                    &may_have_value & &!&rows_that_are(false, max.as_boolean_opt()?),
                    &may_have_value & &!&rows_that_are(true, min.as_boolean_opt()?),
                ]
            }
        }))
    }

    /// The value in each container, if it has only one.
    fn constant(&self, expr: &Expr) -> Option<ArrayRef> {
        if let Some(value) = expr.as_literal() {
            return take(value, &UInt32Array::from(vec![0; self.statistics.containers()]), None).ok();
        }
        let constants = self.statistics.constants()?;
        let is_known = expr
            .columns()
            .iter()
            .all(|path| constants.column_by_name(&path.0[0]).is_some() && !self.derived.contains(&path.0[0]));
        is_known.then(|| expr.evaluate(constants).ok()).flatten()
    }

    fn bounds(&self, expr: &Expr) -> Option<Summary> {
        let summary = match (self.constant(expr), &*expr.node) {
            (Some(values), _) => Summary::exact(values),
            (_, Node::Column(path)) => self.summaries.iter().find(|(known, _)| *known == path)?.1.clone(),
            (_, Node::Call { kernel, arguments, is_monotone: true }) => {
                let inner = self.bounds(&arguments[0])?;
                Summary {
                    min: kernel(&[Arc::clone(&inner.min)]).ok()?,
                    max: kernel(&[Arc::clone(&inner.max)]).ok()?,
                    ..inner
                }
            }
            _ => return None,
        };
        let is_typed = *summary.min.data_type() == expr.data_type;
        is_typed.then(|| Summary { min: canonical(summary.min), max: canonical(summary.max), ..summary })
    }
}

fn compared(comparison: Comparison, left: &Summary, right: &Summary) -> Option<[BooleanBuffer; 2]> {
    use Comparison::*;
    let present = &left.may_have_value & &right.may_have_value;
    let may = |comparison: Comparison, a: &ArrayRef, b: &ArrayRef| {
        Some(&present & &!&rows_that_are(false, &comparison.apply(a, b).ok()?))
    };
    let (below, at_most) = (may(Less, &left.min, &right.max)?, may(LessOrEqual, &left.min, &right.max)?);
    let (above, at_least) =
        (may(Greater, &left.max, &right.min)?, may(GreaterOrEqual, &left.max, &right.min)?);
    Some(match comparison {
        Equal => [&at_most & &at_least, &below | &above],
        NotEqual => [&below | &above, &at_most & &at_least],
        Less => [below, at_least],
        LessOrEqual => [at_most, above],
        Greater => [above, at_most],
        GreaterOrEqual => [at_least, below],
    })
}
