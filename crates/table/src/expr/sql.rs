use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema, SortOptions};
use marquet_flow::{Error, Result};
use sqlparser::ast::{self, BinaryOperator};
use sqlparser::dialect::DuckDbDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

use super::Expr;
use super::bind::Binder;

/// A chain of operators is a tree as deep as it is long, and is dropped by recursion.
const MOST_OPERATORS: usize = 2000;

/// A parsed expression whose names are not yet resolved.
pub struct Sql {
    tree: ast::Expr,
    words: Vec<String>,
}

impl Sql {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, |parser| parser.parse_expr()).map(|(tree, words)| Self { tree, words })
    }

    /// Reads what follows `ORDER BY`. Nulls come last unless a term says otherwise.
    pub fn parse_order(text: &str) -> Result<Vec<(Self, SortOptions)>> {
        let (terms, _) =
            Self::parse_with(text, |parser| parser.parse_comma_separated(Parser::parse_order_by_expr))?;
        let options = |given: &ast::OrderByOptions| {
            SortOptions::new(given.sort == Some(ast::OrderBySort::Desc), given.nulls_first == Some(true))
        };
        Ok(terms
            .into_iter()
            .map(|term| (Self { tree: term.expr, words: Vec::new() }, options(&term.options)))
            .collect())
    }

    /// Reads a list of expressions, each perhaps followed by `AS name`.
    pub fn parse_named(text: &str) -> Result<Vec<(Self, Option<String>)>> {
        let term = |parser: &mut Parser| {
            let tree = parser.parse_expr()?;
            let alias = parser.parse_keyword(Keyword::AS).then(|| parser.parse_identifier()).transpose()?;
            Ok((Self { tree, words: Vec::new() }, alias.map(|alias| alias.value)))
        };
        Ok(Self::parse_with(text, |parser| parser.parse_comma_separated(term))?.0)
    }

    /// The column that it names, if it is nothing more. `bound` is what it was bound to.
    pub fn column(&self, bound: &Expr) -> Option<String> {
        matches!(self.tree, ast::Expr::Identifier(_)).then(|| Some(bound.columns().first()?.0[0].clone()))?
    }

    /// The name of its outermost function, date part or struct field.
    pub fn own_name(&self) -> Option<String> {
        match &self.tree {
            ast::Expr::Function(function) => Some(function.name.to_string().to_lowercase()),
            ast::Expr::Extract { field, .. } => Some(field.to_string().to_lowercase()),
            ast::Expr::CompoundIdentifier(path) => path.last().map(|name| name.value.clone()),
            _ => None,
        }
    }

    /// The SQL for the column of this name.
    pub fn quoted(name: &str) -> String {
        let is_plain = Self::parse(name).is_ok_and(|parsed| parsed.is_word(name));
        if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
    }

    /// Whether it is just `word`, without quotes.
    pub fn is_word(&self, word: &str) -> bool {
        matches!(&self.tree, ast::Expr::Identifier(name) if name.quote_style.is_none() && name.value.eq_ignore_ascii_case(word))
    }

    fn parse_with<T>(
        text: &str,
        parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> Result<(T, Vec<String>)> {
        let invalid = |cause: String| {
            Error::usage(format!("cannot read the expression {}: {cause}", crate::excerpt(text)))
        };
        let tokens =
            Tokenizer::new(&DuckDbDialect, text).tokenize().map_err(|error| invalid(error.to_string()))?;
        let is_operand = |token: &&Token| {
            matches!(
                token,
                Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_)
            )
        };
        if tokens.iter().filter(|token| !is_operand(token)).count() > MOST_OPERATORS {
            return Err(invalid(format!("it has more than {MOST_OPERATORS} names and operators"))
                .with_hint("IN (…) takes any number of values"));
        }
        let words = tokens
            .iter()
            .filter_map(|token| if let Token::Word(word) = token { Some(word.value.clone()) } else { None })
            .collect();
        let mut parser = Parser::new(&DuckDbDialect).with_tokens(tokens);
        let tree = parse(&mut parser)
            .map_err(|error| invalid(error.to_string().replace("sql parser error: ", "")))?;
        match parser.next_token().token {
            Token::EOF => Ok((tree, words)),
            token => Err(invalid(format!("{token} is not expected here"))),
        }
    }

    /// Whether `name` is among its words.
    pub fn mentions(&self, name: &str) -> bool {
        self.words.iter().any(|word| word == name)
    }

    pub fn bind(&self, schema: &Schema) -> Result<Expr> {
        Binder::new(schema).bind(&self.tree)
    }

    pub fn bind_condition(&self, schema: &Schema) -> Result<Expr> {
        Binder::new(schema).condition(&self.tree)
    }

    /// Whether it could be true for a row of which some columns are known. Each of `readings` is one row: a way to
    /// type those columns. Any part that needs another column is taken to be possible.
    pub fn may_hold(&self, readings: &[RecordBatch]) -> bool {
        may_hold(&self.tree, readings)
    }
}

impl std::fmt::Display for Sql {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.tree.fmt(f)
    }
}

fn may_hold(tree: &ast::Expr, readings: &[RecordBatch]) -> bool {
    match tree {
        ast::Expr::Nested(inner) => may_hold(inner, readings),
        ast::Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
            let mut parts = super::bind::chained(tree, op).into_iter().map(|part| may_hold(part, readings));
            if *op == BinaryOperator::And { parts.all(|may| may) } else { parts.any(|may| may) }
        }
        _ => {
            let bind = |row: &RecordBatch| {
                Binder::exact(row.schema_ref())
                    .bind(tree)
                    .ok()
                    .filter(|bound| bound.data_type == DataType::Boolean)
            };
            let verdicts: Vec<_> = readings
                .iter()
                .filter_map(|row| Some(bind(row)?.matches(row).map_or(true, |rows| rows.value(0))))
                .collect();
            verdicts.is_empty() || verdicts.contains(&true)
        }
    }
}
