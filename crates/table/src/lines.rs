use std::io::Write;
use std::sync::Arc;

use marquet_flow::{Context, Result, Weigh};
use marquet_store::{Output, StagedFile, Wrapper};

use crate::{InOrder, Morsel, Sink};

/// Text may be this many times the size of the arrays that it spells.
const GROWTH: usize = 3;

/// Spells a morsel's rows. It is told whether they are the first.
pub type Spell = Arc<dyn Fn(&Morsel, bool) -> Result<String> + Send + Sync>;

/// The sink of every text format. Morsels are spelled and compressed on the pool.
pub struct LineSink {
    output: Output,
    wrapper: Option<Wrapper>,
    spell: Spell,
    ending: &'static str,
    is_first: bool,
    spelling: InOrder<Vec<u8>>,
}

impl LineSink {
    /// The output's name says how it is compressed.
    pub fn new(
        mut output: Output,
        start: String,
        spell: Spell,
        ending: &'static str,
        context: &Context,
    ) -> Result<Self> {
        let wrapper = Wrapper::split_name(&output.target().name()).1;
        output.write_all(&wrapped(start, wrapper)?)?;
        Ok(Self { output, wrapper, spell, ending, is_first: true, spelling: InOrder::new(context) })
    }
}

fn wrapped(text: String, wrapper: Option<Wrapper>) -> Result<Vec<u8>> {
    match wrapper {
        Some(wrapper) => wrapper.compress(text.as_bytes()),
        None => Ok(text.into_bytes()),
    }
}

impl Sink for LineSink {
    fn write(&mut self, morsel: Morsel) -> Result<()> {
        let (spell, wrapper, is_first) =
            (self.spell.clone(), self.wrapper, std::mem::take(&mut self.is_first));
        self.spelling
            .start(morsel.bytes() * (1 + GROWTH), move || wrapped(spell(&morsel, is_first)?, wrapper));
        while let Some(text) = self.spelling.next_due()? {
            self.output.write_all(&text)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<StagedFile>> {
        while let Some(text) = self.spelling.next_remaining()? {
            self.output.write_all(&text)?;
        }
        if !self.ending.is_empty() {
            self.output.write_all(&wrapped(self.ending.into(), self.wrapper)?)?;
        }
        Ok(vec![self.output.finish()?])
    }
}
