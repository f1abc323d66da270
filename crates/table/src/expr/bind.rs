//! Lowers sqlparser's tree into ours.

use std::cell::Cell;

use arrow_array::{BooleanArray, StringArray};
use arrow_schema::{DataType, Schema};
use marquet_flow::{Error, Result};
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CaseWhen, CastKind, Expr as Sql, FunctionArg, FunctionArgExpr,
    FunctionArguments, InTarget, Subscript, TrimWhereField, UnaryOperator,
};

use super::json_text::as_seen;
use super::{Comparison, Expr, Node, cast, coerce, compare, functions, literal};
use crate::{ColumnPath, find_column};

/// Binding and evaluating recurse, on threads with ordinary stacks.
const MOST_DEPTH: usize = 100;

pub struct Binder<'a> {
    schema: &'a Schema,
    ignores_case: bool,
    depth: Cell<usize>,
}

/// The operands of a chain of one operator, in order.
pub fn chained<'a>(mut tree: &'a Sql, operator: &BinaryOperator) -> Vec<&'a Sql> {
    let mut operands = Vec::new();
    while let Sql::BinaryOp { left, op, right } = tree
        && op == operator
    {
        operands.push(&**right);
        tree = left;
    }
    operands.push(tree);
    operands.reverse();
    operands
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::usage(format!("{} is not supported in expressions", crate::excerpt(&what.to_string())))
}

impl<'a> Binder<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, ignores_case: true, depth: Cell::new(0) }
    }

    /// For a schema that is only a part of the real one, where a name in another case may be another column.
    pub fn exact(schema: &'a Schema) -> Self {
        Self { ignores_case: false, ..Self::new(schema) }
    }

    pub fn condition(&self, tree: &Sql) -> Result<Expr> {
        let bound = self.bind(tree)?;
        if !matches!(bound.data_type, DataType::Boolean | DataType::Null) {
            return Err(Error::usage(format!(
                "{} is not a condition: its type is {}",
                crate::excerpt(&tree.to_string()),
                bound.data_type
            )));
        }
        cast::implicit(bound, &DataType::Boolean)
    }

    pub fn bind(&self, tree: &Sql) -> Result<Expr> {
        if self.depth.replace(self.depth.get() + 1) > MOST_DEPTH {
            return Err(Error::usage(format!("the expression nests more than {MOST_DEPTH} deep")));
        }
        let bound = self.predicate(tree).transpose().unwrap_or_else(|| self.value(tree));
        self.depth.set(self.depth.get() - 1);
        bound
    }

    fn predicate(&self, tree: &Sql) -> Result<Option<Expr>> {
        let unless = |negated: &bool, bound: Expr| if *negated { bound.not() } else { bound };
        let is = |operand: &Sql, value: bool| {
            compare::not_distinct(self.condition(operand)?, Expr::literal(BooleanArray::from(vec![value])))
        };
        Ok(Some(match tree {
            Sql::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let operands = chained(tree, op)
                    .into_iter()
                    .map(|operand| self.condition(operand))
                    .collect::<Result<_>>()?;
                Expr::boolean(Node::Logic { decisive: *op == BinaryOperator::Or, operands })
            }
            Sql::UnaryOp { op: UnaryOperator::Not, expr } => self.condition(expr)?.not(),
            Sql::IsNull(operand) | Sql::IsUnknown(operand) => self.bind(operand)?.tested_for_null(),
            Sql::IsNotNull(operand) | Sql::IsNotUnknown(operand) => {
                self.bind(operand)?.tested_for_null().not()
            }
            Sql::IsTrue(operand) => is(operand, true)?,
            Sql::IsFalse(operand) => is(operand, false)?,
            Sql::IsNotTrue(operand) => is(operand, true)?.not(),
            Sql::IsNotFalse(operand) => is(operand, false)?.not(),
            Sql::IsDistinctFrom(left, right) => {
                compare::not_distinct(self.bind(left)?, self.bind(right)?)?.not()
            }
            Sql::IsNotDistinctFrom(left, right) => {
                compare::not_distinct(self.bind(left)?, self.bind(right)?)?
            }
            Sql::In { expr, target: InTarget::List(list), negated, .. } => {
                unless(negated, compare::among(self.bind(expr)?, self.all(list)?)?)
            }
            Sql::Between { expr, negated, low, high } => {
                let operand = self.bind(expr)?;
                let above = compare::bind(Comparison::GreaterOrEqual, operand.clone(), self.bind(low)?)?;
                let below = compare::bind(Comparison::LessOrEqual, operand, self.bind(high)?)?;
                unless(negated, Expr::boolean(Node::Logic { decisive: false, operands: vec![above, below] }))
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let name = if matches!(tree, Sql::Like { .. }) { "like" } else { "ilike" };
                unless(
                    negated,
                    self.call(name, [&**expr, pattern].into_iter().chain(escape_char.as_deref()))?,
                )
            }
            _ => return Ok(None),
        }))
    }

    fn value(&self, tree: &Sql) -> Result<Expr> {
        match tree {
            Sql::Nested(inner) | Sql::UnaryOp { op: UnaryOperator::Plus, expr: inner } => self.bind(inner),
            Sql::Identifier(name) => self.column(name),
            Sql::CompoundIdentifier(names) => names[1..]
                .iter()
                .try_fold(self.column(&names[0])?, |parent, name| functions::child(parent, &name.value)),
            Sql::CompoundFieldAccess { root, access_chain } => {
                access_chain.iter().try_fold(self.bind(root)?, |parent, access| self.access(parent, access))
            }
            Sql::Value(value) => literal::bind(&value.value).unwrap_or_else(|| Err(unsupported(tree))),
            Sql::TypedString(typed) => {
                cast::explicit(self.bind(&Sql::Value(typed.value.clone()))?, &typed.data_type, false)
            }
            Sql::Interval(interval) => {
                literal::interval(self.bind(&interval.value)?, interval.leading_field.as_ref())
            }
            Sql::Cast { kind, expr, data_type, format: None } => cast::explicit(
                self.bind(expr)?,
                data_type,
                matches!(kind, CastKind::TryCast | CastKind::SafeCast),
            ),
            Sql::UnaryOp { op: UnaryOperator::Minus, expr } => self.call("negate", [&**expr]),
            Sql::BinaryOp { left, op, right } => match Comparison::of(op) {
                Some(comparison) => compare::bind(comparison, self.bind(left)?, self.bind(right)?),
                None => self.call(&op.to_string(), [&**left, right]),
            },
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Sql::Extract { field, expr, .. } => functions::bind(
                "date_part",
                vec![Expr::literal(StringArray::from(vec![field.to_string()])), self.bind(expr)?],
            ),
            Sql::Ceil { expr, field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime) } => {
                self.call("ceil", [&**expr])
            }
            Sql::Floor { expr, field: ast::CeilFloorKind::DateTimeField(ast::DateTimeField::NoDateTime) } => {
                self.call("floor", [&**expr])
            }
            Sql::Position { expr, r#in } => self.call("strpos", [&**r#in, expr]),
            Sql::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call("substr", [&**expr, from].into_iter().chain(substring_for.as_deref()))
            }
            Sql::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                self.call(
                    name,
                    [&**expr].into_iter().chain(trim_what.as_deref()).chain(trim_characters.iter().flatten()),
                )
            }
            Sql::Function(ast::Function {
                name,
                args: FunctionArguments::List(list),
                over: None,
                filter: None,
                ..
            }) => {
                let plain = |argument| match argument {
                    &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref argument)) => Ok(argument),
                    other => Err(unsupported(other)),
                };
                self.call(
                    &name.to_string().to_lowercase(),
                    list.args.iter().map(plain).collect::<Result<Vec<_>>>()?,
                )
            }
            _ => Err(unsupported(tree)),
        }
    }

    fn all<'t>(&self, trees: impl IntoIterator<Item = &'t Sql>) -> Result<Vec<Expr>> {
        trees.into_iter().map(|tree| self.bind(tree)).collect()
    }

    fn call<'t>(&self, name: &str, arguments: impl IntoIterator<Item = &'t Sql>) -> Result<Expr> {
        functions::bind(name, self.all(arguments)?)
    }

    fn column(&self, name: &ast::Ident) -> Result<Expr> {
        let field =
            find_column(self.schema.fields(), &name.value).map_err(|error| match name.quote_style {
                Some('"') if !error.hint().is_some_and(|hint| hint.starts_with("Did")) => {
                    error.with_hint("Double quotes name a column; text goes in single quotes")
                }
                _ => error,
            })?;
        if !self.ignores_case && *field.name() != name.value {
            return Err(Error::schema(format!("there is no column {:?}", name.value)));
        }
        as_seen(Expr::new(Node::Column(ColumnPath::top(field.name())), field.data_type().clone()), field)
    }

    fn access(&self, parent: Expr, access: &AccessExpr) -> Result<Expr> {
        match access {
            AccessExpr::Dot(Sql::Identifier(name)) => functions::child(parent, &name.value),
            AccessExpr::Subscript(Subscript::Index { index }) => {
                functions::bind("element_at", vec![parent, self.bind(index)?])
            }
            _ => Err(unsupported(access)),
        }
    }

    fn case(&self, operand: Option<&Sql>, branches: &[CaseWhen], otherwise: Option<&Sql>) -> Result<Expr> {
        let operand = operand.map(|operand| self.bind(operand)).transpose()?;
        let condition = |branch: &CaseWhen| match &operand {
            Some(operand) => compare::bind(Comparison::Equal, operand.clone(), self.bind(&branch.condition)?),
            None => self.condition(&branch.condition),
        };
        let conditions =
            branches.iter().map(|branch| condition(branch).map(Some)).collect::<Result<Vec<_>>>()?;
        let values = coerce::unify(self.all(branches.iter().map(|branch| &branch.result).chain(otherwise))?)?;
        Ok(Expr::choose(conditions.into_iter().chain([None]).zip(values).collect()))
    }
}

impl Expr {
    pub(super) fn not(self) -> Self {
        Self::boolean(Node::Not(self))
    }

    pub(super) fn tested_for_null(self) -> Self {
        Self::boolean(Node::IsNull(self))
    }

    /// There is at least one branch, and all values have one type.
    pub(super) fn choose(branches: Vec<(Option<Self>, Self)>) -> Self {
        let data_type = branches[0].1.data_type.clone();
        Self::new(Node::Choose(branches), data_type)
    }
}
