//! Pass or fail: the spec's rules, good practice and the gates.

mod deep;
mod practice;

use std::fmt;

use arrow_schema::SchemaRef;
use marquet_flow::{ErrorKind, Result, catch_panic, counted};
use marquet_parquet::facts;
use marquet_table::unite_schemas;
use serde::Serialize;

use crate::{CheckOptions, Format, Job};

/// The outcome of a check.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether nothing failed.
    pub passed: bool,
    /// How many files were checked.
    pub files: u64,
    /// Failures first. One that several files share appears once.
    pub findings: Vec<Finding>,
}

/// Something wrong with the inputs.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name for programs to match.
    pub code: &'static str,
    /// How much it matters.
    pub level: Level,
    /// What is wrong, in the first file that has it.
    pub message: String,
    /// That file, unless the finding is about the inputs as a whole.
    pub file: Option<String>,
    /// How many files have it.
    pub files: u64,
    /// The command that mends it, or what else to do.
    pub fix: String,
}

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// The check fails.
    Fail,
    /// The check fails only if it is strict.
    Warn,
}

/// A finding, before it is tied to a file.
struct Flaw {
    code: &'static str,
    level: Level,
    message: String,
    fix: Fix,
}

enum Fix {
    /// A subcommand and its flags.
    Run(&'static str, &'static str),
    Advice(&'static str),
}

const REWRITE: Fix = Fix::Run("convert", "");

impl Flaw {
    fn fail(code: &'static str, message: impl ToString, fix: Fix) -> Self {
        Self { code, level: Level::Fail, message: message.to_string(), fix }
    }

    fn warn(code: &'static str, message: impl ToString, fix: Fix) -> Self {
        Self { level: Level::Warn, ..Self::fail(code, message, fix) }
    }
}

struct Findings {
    all: Vec<Finding>,
    /// The inputs, as words for a shell.
    arguments: String,
}

impl Findings {
    fn add(&mut self, file: Option<&str>, flaws: impl IntoIterator<Item = Flaw>) {
        let (earlier, mut counted) = (self.all.len(), Vec::new());
        for Flaw { code, level, message, fix } in flaws {
            if let Some(known) =
                self.all[..earlier].iter_mut().find(|known| known.code == code && file.is_some())
            {
                known.files += u64::from(!counted.contains(&code));
                counted.push(code);
                continue;
            }
            let fix = match fix {
                Fix::Run(command, flags) => {
                    format!("marquet {command} {} OUTPUT {flags}", self.arguments).trim_end().into()
                }
                Fix::Advice(advice) => advice.into(),
            };
            self.all.push(Finding {
                code,
                level,
                message,
                file: file.map(str::to_owned),
                files: file.is_some().into(),
                fix,
            });
        }
    }
}

/// A name stays one word, and never a flag, when the fix is pasted into a shell.
fn shell_word(name: &str) -> String {
    let name = if name.starts_with('-') && name != "-" { format!("./{name}") } else { name.into() };
    if name.chars().all(|letter| letter.is_alphanumeric() || "/._-:=".contains(letter)) {
        name
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}

impl Job {
    /// Judges Parquet inputs by their footers and the job's gates. A deep check also reads every geometry.
    pub fn check(&self, options: &CheckOptions) -> Result<Verdict> {
        let arguments = self
            .locations()
            .iter()
            .map(|location| shell_word(&location.to_string()))
            .collect::<Vec<_>>()
            .join(" ");
        let mut findings = Findings { all: Vec::new(), arguments };
        let files = catch_panic(|| self.find_flaws(options, &mut findings))?;
        findings.all.sort_by_key(|finding| finding.level);
        let passed = findings.all.iter().all(|finding| finding.level == Level::Warn && !options.strict);
        Ok(Verdict { passed, files, findings: findings.all })
    }

    fn find_flaws(&self, options: &CheckOptions, findings: &mut Findings) -> Result<u64> {
        let files = self.find_files(None, None)?.seekable(&self.context)?;
        let (parquet, others): (Vec<_>, Vec<_>) =
            files.inputs.iter().partition(|(format, _)| *format == Format::Parquet);
        for (format, input) in others {
            let fix = match format {
                Format::PmTiles => Fix::Advice("check the file that the tiles were made from"),
                _ => Fix::Run("prepare", ""),
            };
            findings.add(Some(input.name()), [Flaw::fail("not_parquet", "it is not Parquet", fix)]);
        }
        let (mut schemas, mut rows) = (Vec::<(&str, SchemaRef)>::new(), 0);
        for ((_, input), facts) in
            parquet.iter().zip(facts(parquet.iter().map(|(_, input)| input.clone()).collect(), &self.context))
        {
            let (breaches, content) = match facts {
                Err(error) if error.kind() == ErrorKind::Data => (
                    vec![marquet_parquet::Breach { code: "unreadable", message: error.cause().into() }],
                    None,
                ),
                facts => facts.map(|facts| (facts.breaches, facts.content.ok()))?,
            };
            let fix = || {
                if content.is_some() {
                    REWRITE
                } else {
                    Fix::Advice("write it again with the program that made it")
                }
            };
            let mut flaws: Vec<_> =
                breaches.into_iter().map(|breach| Flaw::fail(breach.code, breach.message, fix())).collect();
            if let Some(content) = content {
                flaws.extend(practice::of_file(&content));
                flaws.extend(if options.deep {
                    deep::of_file(input, &content, &self.context)?
                } else {
                    Vec::new()
                });
                rows += content.groups.iter().map(|group| group.rows).sum::<u64>();
                if schemas.last().is_none_or(|(_, last)| *last != content.schema) {
                    schemas.push((input.name(), content.schema));
                }
            }
            findings.add(Some(input.name()), flaws);
        }
        let mut flaws: Vec<_> = practice::of_sizes(parquet.iter().filter_map(|(_, input)| input.file().size))
            .into_iter()
            .collect();
        let gate = |code, error: marquet_flow::Error| {
            Flaw::fail(code, error, Fix::Advice("check that this is the right input"))
        };
        match unite_schemas(schemas.iter().map(|(name, schema)| (*name, schema)), &self.context.progress) {
            Err(error) if error.kind() == ErrorKind::Crs => {
                flaws.push(Flaw::fail("files_disagree", error, Fix::Run("prepare", "")))
            }
            Err(error) => flaws.push(Flaw::fail(
                "files_disagree",
                error,
                Fix::Advice("convert the odd files with --add 'COL=CAST(COL AS TYPE)'"),
            )),
            Ok(stored) => {
                let keys = files.keys.table(
                    &stored,
                    &*marquet_dataset::declared_keys(schemas.iter().map(|(_, schema)| schema))?,
                )?;
                flaws.extend(
                    self.options
                        .gates
                        .failed_by(&crate::inputs::with_keys(&stored, &keys))?
                        .into_iter()
                        .map(|(code, error)| gate(code, error)),
                );
            }
        }
        flaws.extend(self.options.gates.judge_rows(rows).err().map(|error| gate("too_few_rows", error)));
        findings.add(None, flaws);
        Ok(files.inputs.len() as u64)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { code, level, message, file, files, fix } in &self.findings {
            let more = if *files > 1 { format!(" and {} more", files - 1) } else { String::new() };
            let place = file.as_ref().map_or(String::new(), |file| format!("{file}{more}: "));
            writeln!(
                f,
                "{} [{code}] {place}{message}\n  fix: {fix}",
                if *level == Level::Fail { "FAIL" } else { "WARN" }
            )?;
        }
        write!(
            f,
            "{}: {}, {}",
            if self.passed { "Passed" } else { "Failed" },
            counted(self.files, "file"),
            counted(self.findings.len() as u64, "finding")
        )
    }
}
