//! SQL expressions, with DuckDB's meaning: parsed by sqlparser, bound to a schema as a small typed tree,
//! evaluated with Arrow's kernels, and judged against statistics.

mod bind;
mod cast;
mod coerce;
mod compare;
mod eval;
mod functions;
mod json_text;
mod literal;
mod prune;
mod sql;
mod stages;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

pub use self::compare::canonical;
pub use self::prune::{Condition, Statistics, Summary};
pub use self::sql::Sql;
pub use self::stages::{AddColumn, Filter, on_good_rows};
use crate::ColumnPath;

/// A function of whole arrays of equal length, or of one-row arrays when all its arguments are constant.
type Kernel = Arc<dyn Fn(&[ArrayRef]) -> marquet_flow::Result<ArrayRef> + Send + Sync>;

/// An expression whose names and types are resolved.
#[derive(Clone)]
pub struct Expr {
    node: Arc<Node>,
    pub data_type: DataType,
}

enum Node {
    /// A column, or a child of structs inside it.
    Column(ColumnPath),
    /// One row.
    Literal(ArrayRef),
    Compare(Comparison, Expr, Expr),
    /// The values are sorted, and hold no null.
    In(Expr, ArrayRef),
    IsNull(Expr),
    Not(Expr),
    /// AND if `decisive` is false, OR if it is true.
    Logic {
        decisive: bool,
        operands: Vec<Expr>,
    },
    /// The value of the first branch whose condition is true; a branch without one needs a value that is not null.
    Choose(Vec<(Option<Expr>, Expr)>),
    /// `is_monotone` says that it has one argument and never decreases with it, so that it maps bounds to bounds.
    Call {
        kernel: Kernel,
        arguments: Vec<Expr>,
        is_monotone: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Expr {
    fn new(node: Node, data_type: DataType) -> Self {
        Self { node: Arc::new(node), data_type }
    }

    fn boolean(node: Node) -> Self {
        Self::new(node, DataType::Boolean)
    }

    fn literal(value: impl Array + 'static) -> Self {
        Self::constant(Arc::new(value))
    }

    fn constant(value: ArrayRef) -> Self {
        let data_type = value.data_type().clone();
        Self::new(Node::Literal(value), data_type)
    }

    fn as_literal(&self) -> Option<&ArrayRef> {
        if let Node::Literal(value) = &*self.node { Some(value) } else { None }
    }

    fn children(&self) -> Vec<&Expr> {
        match &*self.node {
            Node::Column(_) | Node::Literal(_) => Vec::new(),
            Node::Compare(_, left, right) => vec![left, right],
            Node::In(operand, _) | Node::IsNull(operand) | Node::Not(operand) => vec![operand],
            Node::Logic { operands, .. } | Node::Call { arguments: operands, .. } => {
                operands.iter().collect()
            }
            Node::Choose(branches) => {
                branches.iter().flat_map(|(condition, value)| condition.iter().chain([value])).collect()
            }
        }
    }

    /// The columns and parts of columns that it reads, each once.
    pub fn columns(&self) -> Vec<&ColumnPath> {
        let (mut pending, mut columns, mut seen) = (vec![self], Vec::new(), std::collections::HashSet::new());
        while let Some(expr) = pending.pop() {
            match &*expr.node {
                Node::Column(path) if !columns.contains(&path) => columns.push(path),
                _ if seen.insert(Arc::as_ptr(&expr.node)) => pending.extend(expr.children()),
                _ => {}
            }
        }
        columns
    }
}

impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {:?}", self.data_type, self.columns())
    }
}
