use marquet_flow::{Context, ErrorKind, Result};

use crate::zip::{Member, Zip};
use crate::{Input, Location, Storage};

impl Storage {
    /// The files with an input's name and these extensions, in either letter case, beside it or in its archive.
    pub fn siblings<const N: usize>(
        &self,
        input: &Input,
        extensions: [&str; N],
        context: &Context,
    ) -> Result<[Option<Input>; N]> {
        let mut found = [const { None }; N];
        if let Some(Member { archive, name, .. }) = input.as_member() {
            let (mut zip, stem) = (
                Zip::open(archive.clone(), context)?,
                name.rsplit_once('.').map_or(&**name, |(stem, _)| stem),
            );
            for name in zip.names() {
                let own = extensions.iter().position(|extension| {
                    name.to_lowercase() == format!("{stem}.{extension}").to_lowercase()
                });
                own.into_iter()
                    .try_for_each(|own| zip.member(&name).map(|member| found[own] = Some(member)))?;
            }
            return Ok(found);
        }
        let location = &input.file().location;
        let cases = if location.name().ends_with(char::is_uppercase) {
            [str::to_uppercase, str::to_lowercase]
        } else {
            [str::to_lowercase, str::to_uppercase]
        };
        for case in cases.into_iter().filter(|_| *location != Location::Standard) {
            let missing = (0..N).filter(|own| found[*own].is_none());
            let started: Vec<_> = missing
                .map(|own| (own, self.find(&location.with_extension(&case(extensions[own])))))
                .collect();
            for (own, find) in started {
                found[own] = match find() {
                    Err(error) if error.kind() == ErrorKind::NotFound => None,
                    // A store that may not be listed refuses what it does not have.
                    Err(error) if error.kind() == ErrorKind::Access && location.is_remote() => None,
                    other => Some(other?),
                };
            }
        }
        Ok(found)
    }
}
