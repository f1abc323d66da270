//! The keys of the objects at one path.

use std::sync::Arc;

use arrow_array::{ArrayRef, StructArray};
use arrow_buffer::NullBuffer;
use foldhash::HashMap;
use marquet_table::json::MOST_KEYS;

use super::node::Node;
use super::{Flaw, Reader};
use crate::rule::{Expect, Rule};

/// The most keys that become top-level columns.
pub const MOST_COLUMNS: usize = 20_000;

#[derive(Default)]
pub struct Object {
    children: Vec<Child>,
    numbers: HashMap<String, usize>,
    first: Guess,
}

struct Child {
    key: String,
    node: Node,
    next: Guess,
}

/// What followed last time: the text up to the next value and its child, or up to the object's end. Records are
/// so alike that comparing this text nearly always spares reading and looking up a key.
#[derive(Default)]
struct Guess {
    text: Vec<u8>,
    /// The text's first bytes, and a mask for as many as it has.
    head: u128,
    mask: u128,
    child: Option<usize>,
}

impl Guess {
    const HEAD: usize = size_of::<u128>();

    fn set(&mut self, text: &[u8], child: Option<usize>) {
        let (length, mut head, mut mask) = (text.len().min(Self::HEAD), [0; Self::HEAD], [0; Self::HEAD]);
        head[..length].copy_from_slice(&text[..length]);
        mask[..length].fill(u8::MAX);
        text.clone_into(&mut self.text);
        (self.head, self.mask, self.child) = (u128::from_le_bytes(head), u128::from_le_bytes(mask), child);
    }

    #[inline(always)]
    fn starts(&self, rest: &[u8]) -> bool {
        match (self.text.len(), rest.first_chunk()) {
            (0, _) => false,
            (..=Self::HEAD, Some(head)) => u128::from_le_bytes(*head) & self.mask == self.head,
            _ => rest.starts_with(&self.text),
        }
    }
}

impl Object {
    pub fn child(&mut self, key: &str) -> Option<&mut Node> {
        Some(&mut self.children[*self.numbers.get(key)?].node)
    }

    /// Adds the object that starts here as `row`. Returns false if there are now too many keys for a struct.
    pub fn append(
        &mut self,
        reader: &mut Reader,
        row: usize,
        rule: &Rule,
        depth: usize,
    ) -> Result<bool, Flaw> {
        let (mut last, mut fits): (Option<usize>, _) = (None, true);
        loop {
            let (at, guess) = (reader.at(), last.map_or(&self.first, |last| &self.children[last].next));
            let next = if guess.starts(&reader.text[at..]) {
                reader.seek(at + guess.text.len());
                guess.child
            } else {
                self.read_key(reader, last, rule, depth, &mut fits)?
            };
            let Some(Child { key, node, .. }) = next.map(|next| &mut self.children[next]) else {
                return Ok(fits);
            };
            if node.rows() != row {
                if node.rows() > row {
                    return Err(Flaw::new("the key appears twice in one object").within(key));
                }
                node.pad(row);
            }
            let peek = reader.peek()?;
            node.append(reader, peek).map_err(|flaw| flaw.within(key))?;
            last = next;
        }
    }

    /// The next key's child, or `None` at the end. Keys beyond the limit are skipped.
    #[inline(never)]
    fn read_key(
        &mut self,
        reader: &mut Reader,
        last: Option<usize>,
        rule: &Rule,
        depth: usize,
        fits: &mut bool,
    ) -> Result<Option<usize>, Flaw> {
        let (start, most) =
            (reader.at(), if rule.expect == Expect::Record { MOST_COLUMNS } else { MOST_KEYS });
        let mut key = if last.is_none() { reader.known_object()? } else { reader.next_key()? };
        let child = loop {
            let Some(name) = key else { break None };
            match self.numbers.get(name) {
                Some(known) => break Some(*known),
                None if self.children.len() < most || rule.is_closed => {
                    let rule = rule
                        .of_key(name)
                        .ok_or_else(|| Flaw::new("the schema has no such key").within(name))?;
                    self.numbers.insert(name.into(), self.children.len());
                    self.children.push(Child {
                        key: name.into(),
                        node: Node::new(rule, depth + 1),
                        next: Guess::default(),
                    });
                    break Some(self.children.len() - 1);
                }
                None if rule.is_strict() => {
                    return Err(Flaw::new(format!(
                        "there are more than {most} different keys, which is the limit"
                    )));
                }
                None => {
                    *fits = false;
                    reader.next_skip()?;
                    key = reader.next_key()?;
                }
            }
        };
        let guess = last.map_or(&mut self.first, |last| &mut self.children[last].next);
        guess.set(if *fits { &reader.text[start..reader.at()] } else { &[] }, child);
        Ok(child)
    }

    pub fn finish(mut self, rows: usize, nulls: Option<NullBuffer>) -> ArrayRef {
        let objects = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
        // A child is a row ahead if the last object did not fit.
        let column = |child: &mut Child| {
            let is_ahead = child.node.rows() > rows;
            let (field, array) = child.node.take(&child.key, rows, objects + usize::from(is_ahead));
            (field, if is_ahead { array.slice(0, rows) } else { array })
        };
        let (fields, arrays): (Vec<_>, _) = self.children.iter_mut().map(column).unzip();
        Arc::new(
            StructArray::try_new_with_length(fields.into(), arrays, nulls, rows)
                .expect("the children are as long"),
        )
    }
}
