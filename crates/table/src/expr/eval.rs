use std::sync::Arc;

use arrow_arith::boolean::{and_kleene, is_null, not, or_kleene};
use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Datum, RecordBatch, Scalar, UInt32Array, new_empty_array, new_null_array,
};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take;
use arrow_select::zip::zip;
use marquet_flow::{Error, Result};

use super::compare::{any_between, canonical};
use super::{Expr, Node, functions};

impl Expr {
    /// A call of `kernel`, which is run at once if the arguments are constant. Its type is learnt from a run on no rows.
    pub(super) fn call(
        arguments: Vec<Self>,
        is_monotone: bool,
        kernel: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        let as_usage = |error: Error| Error::usage(error.cause());
        if let Some(constants) =
            arguments.iter().map(|argument| argument.as_literal().cloned()).collect::<Option<Vec<_>>>()
        {
            return kernel(&constants).map(Self::constant).map_err(as_usage);
        }
        let no_rows: Vec<_> = arguments.iter().map(|argument| new_empty_array(&argument.data_type)).collect();
        let data_type = kernel(&no_rows).map_err(as_usage)?.data_type().clone();
        Ok(Self::new(Node::Call { kernel: Arc::new(kernel), arguments, is_monotone }, data_type))
    }

    /// The rows for which a condition is true, and not false or null.
    pub fn matches(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        Ok(rows_that_are(true, self.evaluate(batch)?.as_boolean()))
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let rows = batch.num_rows();
        Ok(match &*self.node {
            Node::Literal(value) => take(value, &UInt32Array::from(vec![0; rows]), None)?,
            Node::Column(path) => {
                let column = batch.column(batch.schema_ref().index_of(&path.0[0])?).clone();
                path.0[1..].iter().try_fold(column, |parent, name| functions::child_values(&parent, name))?
            }
            Node::Compare(comparison, left, right) if right.as_literal().is_some() => {
                Arc::new(comparison.apply(&canonical(left.evaluate(batch)?), &*right.datum(batch)?)?)
            }
            Node::Compare(comparison, left, right) => {
                Arc::new(comparison.apply(&*left.datum(batch)?, &*right.datum(batch)?)?)
            }
            Node::In(operand, sorted) => {
                let values = canonical(operand.evaluate(batch)?);
                Arc::new(any_between(sorted, &values, &values)?)
            }
            Node::IsNull(operand) => Arc::new(is_null(&operand.evaluate(batch)?)?),
            Node::Not(operand) => Arc::new(not(operand.evaluate(batch)?.as_boolean())?),
            Node::Logic { decisive, operands } => Arc::new(logic(*decisive, operands, batch)?),
            Node::Choose(branches) => choose(branches, new_null_array(&self.data_type, rows), batch)?,
            Node::Call { kernel, arguments, .. } => kernel(
                &arguments.iter().map(|argument| argument.evaluate(batch)).collect::<Result<Vec<_>>>()?,
            )?,
        })
    }

    fn datum(&self, batch: &RecordBatch) -> Result<Box<dyn Datum>> {
        Ok(match self.as_literal() {
            Some(value) => Box::new(Scalar::new(canonical(value.clone()))),
            None => Box::new(canonical(self.evaluate(batch)?)),
        })
    }

    /// Values for the `needed` rows; the others are arbitrary. An error in one of the others does not count, so that
    /// a condition can guard a cast or a division.
    fn evaluate_for(&self, needed: &BooleanBuffer, batch: &RecordBatch) -> Result<ArrayRef> {
        if needed.count_set_bits() == needed.len() {
            return self.evaluate(batch);
        }
        self.evaluate(batch).or_else(|_| {
            let values =
                self.evaluate(&filter_record_batch(batch, &BooleanArray::new(needed.clone(), None))?)?;
            let mut places = 0..;
            let indexes: UInt32Array =
                needed.iter().map(|is_needed| is_needed.then(|| places.next()).flatten()).collect();
            Ok(take(&values, &indexes, None)?)
        })
    }
}

pub(super) fn rows_that_are(wanted: bool, values: &BooleanArray) -> BooleanBuffer {
    let equal = if wanted { values.values().clone() } else { !values.values() };
    values.nulls().map_or(equal.clone(), |nulls| nulls.inner() & &equal)
}

fn logic(decisive: bool, operands: &[Expr], batch: &RecordBatch) -> Result<BooleanArray> {
    let mut result = BooleanArray::from(vec![!decisive; batch.num_rows()]);
    for operand in operands {
        let next = operand.evaluate_for(&!&rows_that_are(decisive, &result), batch)?;
        result = if decisive {
            or_kleene(&result, next.as_boolean())
        } else {
            and_kleene(&result, next.as_boolean())
        }?;
    }
    Ok(result)
}

fn choose(branches: &[(Option<Expr>, Expr)], mut result: ArrayRef, batch: &RecordBatch) -> Result<ArrayRef> {
    let mut open = BooleanBuffer::new_set(batch.num_rows());
    for (condition, value) in branches {
        let mut taken = match condition {
            Some(condition) => {
                &rows_that_are(true, condition.evaluate_for(&open, batch)?.as_boolean()) & &open
            }
            None => open.clone(),
        };
        let values = value.evaluate_for(&taken, batch)?;
        if let Some(nulls) = values.logical_nulls().filter(|_| condition.is_none()) {
            taken = &taken & nulls.inner();
        }
        result = zip(&BooleanArray::new(taken.clone(), None), &values, &result)?;
        open = &open & &!&taken;
    }
    Ok(result)
}
