//! Functions and arithmetic operators, by name.

mod nested;
mod numbers;
mod text;
mod time;

use arrow_schema::DataType;
use marquet_flow::{Error, Result};

pub use self::nested::{child, child_values};
pub use self::time::local_clock;
use super::{Comparison, Expr, cast, coerce, compare};

pub fn bind(name: &str, arguments: Vec<Expr>) -> Result<Expr> {
    for family in [general, nested::bind, time::bind, numbers::bind, text::bind] {
        if let Some(bound) = family(name, &arguments)? {
            return Ok(bound);
        }
    }
    let types: Vec<_> = arguments.iter().map(|argument| argument.data_type.to_string()).collect();
    Err(Error::usage(format!("there is no function or operator {name}({})", types.join(", "))))
}

fn general(name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    let null = |data_type: &DataType| Expr::constant(arrow_array::new_null_array(data_type, 1));
    Ok(Some(match (name, arguments) {
        ("coalesce", [_, ..]) | ("ifnull", [_, _]) => {
            Expr::choose(coerce::unify(arguments.to_vec())?.into_iter().map(|value| (None, value)).collect())
        }
        ("nullif", [value, other]) => {
            let is_equal = compare::bind(Comparison::Equal, value.clone(), other.clone())?;
            Expr::choose(vec![(Some(is_equal), null(&value.data_type)), (None, value.clone())])
        }
        ("if", [condition, values @ ..]) if values.len() == 2 && condition.data_type == DataType::Boolean => {
            Expr::choose(
                [Some(condition.clone()), None].into_iter().zip(coerce::unify(values.to_vec())?).collect(),
            )
        }
        ("greatest" | "least", [_, ..]) => {
            let better = if name == "greatest" { Comparison::Greater } else { Comparison::Less };
            Expr::call(coerce::unify(arguments.to_vec())?, false, move |values| {
                values[1..].iter().try_fold(values[0].clone(), |best, next| {
                    let wins =
                        better.apply(&compare::canonical(next.clone()), &compare::canonical(best.clone()))?;
                    let wins =
                        arrow_arith::boolean::or_kleene(&wins, &arrow_arith::boolean::is_null(&best)?)?;
                    Ok(arrow_select::zip::zip(&wins, next, &best)?)
                })
            })?
        }
        _ => return Ok(None),
    }))
}

/// The arguments as `types`, of which the last `optional` may be left out; `None` if they are of other kinds.
fn typed(arguments: &[Expr], types: &[DataType], optional: usize) -> Result<Option<Vec<Expr>>> {
    let fits = |(argument, wanted): (&Expr, &DataType)| match wanted {
        _ if argument.data_type == DataType::Null => true,
        DataType::Int64 => argument.data_type.is_integer(),
        DataType::Float64 => argument.data_type.is_numeric(),
        _ => argument.data_type == *wanted,
    };
    if !(types.len() - optional..=types.len()).contains(&arguments.len())
        || !arguments.iter().zip(types).all(fits)
    {
        return Ok(None);
    }
    arguments
        .iter()
        .zip(types)
        .map(|(argument, wanted)| cast::implicit(argument.clone(), wanted))
        .collect::<Result<_>>()
        .map(Some)
}
