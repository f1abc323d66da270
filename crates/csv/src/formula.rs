/// Whether a spreadsheet would run `text`. A mere sign, number, phone number or handle is harmless.
#[inline]
pub fn is_formula(text: &str) -> bool {
    let text = text.trim_ascii_start();
    let Some((first, rest)) = text.split_at_checked(1) else { return false };
    match first {
        "=" => !rest.is_empty(),
        "+" | "-" => {
            !rest.bytes().all(|byte| byte.is_ascii_digit() || b" .,()+-%".contains(&byte))
                && text.parse::<f64>().is_err()
        }
        "@" => !rest.chars().all(|letter| letter.is_alphanumeric() || "_.-@".contains(letter)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_told_from_signs_handles_and_phone_numbers() {
        for text in ["=1+1", " =A1", "\t=A1", "+cmd|' /C calc'!A0", "-2+3+cmd|x", "@SUM(A1)", "-A1"] {
            assert!(is_formula(text), "{text}");
        }
        for text in ["", "-", "+", "=", "-5", "-1.5e3", "+47 (22) 12-34", "@marquet_rs", "a=b", "é"] {
            assert!(!is_formula(text), "{text}");
        }
    }
}
