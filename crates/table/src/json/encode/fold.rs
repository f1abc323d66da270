//! Spells once what is the same in every row of a batch. Most of a STAC item is such text.

use std::ops::Sub;

use arrow_buffer::{ArrowNativeType, ToByteSlice};

use super::{Encoder, Member, Values, bytes_of};
use crate::append::Phrase;

/// Each join copies the label, so very many would take quadratic time.
const LONGEST_JOINED: usize = 1 << 10;

impl Member {
    /// The same members for so many rows, with what never changes spelled once.
    pub fn folded(members: Vec<Self>, rows: usize) -> Vec<Self> {
        let mut folded: Vec<Self> = Vec::with_capacity(members.len());
        for mut member in members {
            let mut text = member.label.as_str().to_owned();
            if rows > 1 && member.encoder.repeats(1) && member.encoder.write(0, &mut text).is_ok() {
                (member.label, member.encoder.values) = (Phrase::new(&text), Values::Folded);
            }
            member.encoder.fold(rows);
            let is_joined = |last: &mut Self| {
                matches!(last.encoder.values, Values::Folded)
                    && member.encoder.nulls.is_none()
                    && last.label.as_str().len() < LONGEST_JOINED
            };
            if let Some(last) = folded.pop_if(is_joined) {
                member.label = Phrase::new(&[last.label.as_str(), member.label.as_str()].concat());
            }
            folded.push(member);
        }
        folded
    }
}

impl Encoder {
    /// Whether there is no null, and each value is spelled as the one `period` rows before it.
    fn repeats(&self, period: usize) -> bool {
        self.nulls.is_none()
            && match &self.values {
                Values::Booleans(values) => {
                    (period..values.len()).all(|row| values.value(row) == values.value(row - period))
                }
                Values::Integers(values) => cycles(values, period),
                Values::Unsigned(values) => cycles(values, period),
                Values::Floats(values, _) => cycles(values, period),
                Values::Singles(values, _) => cycles(values, period),
                Values::Text { text, .. } | Values::Spelled(text) => of_items(text.value_offsets(), period)
                    .is_some_and(|step| cycles(bytes_of(text), step as usize)),
                Values::List(offsets, items) => {
                    of_items(offsets, period).is_some_and(|step| items.repeats(step))
                }
                Values::Object(members) => members.iter().all(|member| member.encoder.repeats(period)),
                _ => false,
            }
    }

    fn fold(&mut self, rows: usize) {
        match &mut self.values {
            Values::Object(members) => *members = Member::folded(std::mem::take(members), rows),
            Values::List(offsets, items) => items.fold(offsets[rows]),
            _ => {}
        }
    }
}

fn cycles<T: ArrowNativeType>(values: &[T], period: usize) -> bool {
    values.to_byte_slice().ends_with(values[..values.len().saturating_sub(period)].to_byte_slice())
}

/// The period of the items, if their number in each row has this one.
fn of_items<T: Copy + Eq + Sub<Output = T>>(offsets: &[T], period: usize) -> Option<T> {
    let step = *offsets.get(period)? - offsets[0];
    offsets.iter().zip(&offsets[period..]).all(|(start, end)| *end - *start == step).then_some(step)
}
