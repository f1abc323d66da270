//! A first pass that finds the inputs' extents, for the one case that needs it: a choice among datum operations
//! for files whose metadata does not say where they are.

use marquet_flow::{ErrorKind, Result};
use marquet_geo::Bbox;

use crate::inputs::Inputs;
use crate::query::Query;
use crate::{Job, Options, SelectOptions};

impl Job {
    pub(crate) fn survey(&self, mut inputs: Inputs) -> Result<Inputs> {
        let select = SelectOptions { columns: Some(Vec::new()), ..SelectOptions::default() };
        let options = Options { select, write: Default::default(), ..self.options.clone() };
        for is_last in [false, false, true] {
            let mut query = Query::new(&inputs, &options, &|_| Ok(None), &self.context)?;
            query.hints.reads_again = true;
            let (plan, mut has_misfit) = (inputs.source.plan(&query.hints, &self.context)?, false);
            let mut extents = vec![Bbox::EMPTY; inputs.files.inputs.len()];
            // Bad rows are left to the real pass.
            for morsel in query.run(&inputs, &plan, &self.context)? {
                let morsel = morsel?;
                morsel.boxes.iter().for_each(|boxes| extents[morsel.origin.file].add(&boxes.extent()));
                has_misfit |= morsel.bad_rows.iter().any(|bad| bad.error.kind() == ErrorKind::Misfit);
            }
            self.context.progress.restart();
            if !has_misfit || !inputs.source.is_guessed() || is_last {
                inputs.extents = Some(extents);
                break;
            }
            inputs = inputs.revised(&self.options, &self.context)?;
        }
        self.context.progress.note(
            "surveyed",
            "the input was read once more to find its extent, which decides the datum operation",
        );
        Ok(inputs)
    }
}
