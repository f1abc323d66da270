//! A column of mixed types is text to SQL, so that one odd record does not change what a condition on the others means.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::StringArray;
use arrow_array::cast::AsArray;
use arrow_schema::Field;
use marquet_flow::Result;

use super::{Expr, cast};
use crate::json::is_json_text;

/// The values of `field`, as expressions see them. Being a call, JSON text is never judged by statistics.
pub fn as_seen(stored: Expr, field: &Field) -> Result<Expr> {
    let plain = cast::unpacked(stored)?;
    if !is_json_text(field) || !plain.data_type.is_string() {
        return Ok(plain);
    }
    Expr::call(vec![plain], false, |values| {
        Ok(Arc::new(
            values[0].as_string::<i32>().iter().map(|json| json.map(unquoted)).collect::<StringArray>(),
        ))
    })
}

fn unquoted(json: &str) -> Cow<'_, str> {
    let text = json.starts_with('"').then(|| serde_json::from_str(json).ok()).flatten();
    text.map_or(json.into(), Cow::Owned)
}
