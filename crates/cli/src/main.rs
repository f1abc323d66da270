//! The `marquet` command.

mod args;
mod dask;
mod process;
mod progress;
mod view;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use marquet::{Error, ErrorKind, Format, Job, Options, Result};

use crate::args::{Check, Cli, Command, Convert, Inspect, Report, View};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a shell reports for a process that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    process::prepare();
    let Cli { command, report } = Cli::parse();
    let outcome = match command {
        Command::Convert(arguments) => convert(*arguments, &report),
        Command::Prepare(arguments) => {
            convert(Convert { options: arguments.options.prepared(), ..*arguments }, &report)
        }
        Command::Tiles(mut arguments) => std::mem::take(&mut arguments.options)
            .tiled()
            .and_then(|options| convert(Convert { options, ..*arguments }, &report)),
        Command::View(arguments) => view(*arguments, &report),
        Command::Inspect(arguments) => inspect(*arguments, &report),
        Command::Completions { shell } => completions(shell),
        Command::Check(arguments) => check(*arguments, &report),
    };
    outcome.unwrap_or_else(|error| fail(&error, &report))
}

fn convert(Convert { paths, explain, scheduler, options }: Convert, report: &Report) -> Result<ExitCode> {
    let [inputs @ .., output] = &paths[..] else { unreachable!("clap requires a path") };
    if inputs.is_empty() && explain {
        return print(&start(&paths, options)?.explain(None)?, report).map(|()| ExitCode::SUCCESS);
    }
    if inputs.is_empty() {
        return Err(Error::usage("give an input and an output").with_hint("The output - is standard output"));
    }
    if report.json && !explain && (output == "-" || options.read.rejects.as_deref() == Some("-")) {
        return Err(Error::usage("--json cannot share standard output with the data"));
    }
    if output == "-"
        && io::stdout().is_terminal()
        && matches!(options.write.to, Some(Format::Parquet | Format::Arrow | Format::PmTiles))
    {
        return Err(
            Error::usage("binary output would garble the terminal").with_hint("Name a file, or use a pipe")
        );
    }
    let job = start(inputs, options)?;
    if explain {
        return print(&job.explain(Some(output))?, report).map(|()| ExitCode::SUCCESS);
    }
    let job = match scheduler {
        Some(address) => job.on(std::sync::Arc::new(dask::Relay::start(&address)?)),
        None => job,
    };
    let shows_bar = !(report.quiet || output == "-" && io::stdout().is_terminal());
    let summary = progress::show_while(job.progress(), shows_bar, || job.convert(output))?;
    if report.json {
        print_json(&summary)?;
    } else if !report.quiet {
        writeln!(io::stderr(), "{summary}").ok();
    }
    Ok(ExitCode::SUCCESS)
}

fn inspect(Inspect { inputs, head, read, run }: Inspect, report: &Report) -> Result<ExitCode> {
    let mut options = Options::default();
    (options.read, options.run) = (read, run);
    if !std::mem::take(&mut options.read.schema).is_empty() {
        let schema =
            serde_json::to_string_pretty(&start(&inputs, options)?.schema()?).map_err(Error::internal)?;
        return Ok(writeln!(io::stdout(), "{schema}").map(|()| ExitCode::SUCCESS)?);
    }
    print(&start(&inputs, options)?.inspect(head)?, report).map(|()| ExitCode::SUCCESS)
}

fn check(Check { inputs, how, gates, run }: Check, report: &Report) -> Result<ExitCode> {
    let mut options = Options::default();
    (options.gates, options.run) = (gates, run);
    let job = start(&inputs, options)?;
    let verdict = progress::show_while(job.progress(), !report.quiet, || job.check(&how))?;
    if report.json || !(report.quiet && verdict.passed) {
        // The exit code is the verdict, even if no one reads the report.
        print(&verdict, report).ok();
    }
    Ok(if verdict.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn view(View { archive, port, run }: View, report: &Report) -> Result<ExitCode> {
    let mut options = Options::default();
    options.run = run;
    let job = start(&[archive], options)?;
    let viewer = view::Viewer::new(job.tileset()?, port)?;
    if report.json {
        print_json(&serde_json::json!({ "url": viewer.url() }))?;
    } else {
        writeln!(io::stdout(), "{}", viewer.url())?;
    }
    if !report.quiet && !report.json {
        writeln!(io::stderr(), "Open that address in a browser. Ctrl-C stops the server.").ok();
    }
    viewer.serve_until(&job.canceller());
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "marquet", &mut script);
    Ok(io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)?)
}

fn start(inputs: &[String], options: Options) -> Result<Job> {
    let job = Job::new(inputs, options)?;
    process::cancel_on_signal(job.canceller());
    process::keep_allocator_within(job.memory());
    Ok(job)
}

/// A report is the command's product, so it goes to standard output.
fn print(value: &(impl serde::Serialize + std::fmt::Display), report: &Report) -> Result<()> {
    if report.json {
        print_json(value)
    } else {
        Ok(writeln!(io::stdout(), "{}", value.to_string().trim_end())?)
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(value).map_err(Error::internal)?)?)
}

fn fail(error: &Error, report: &Report) -> ExitCode {
    let code = match error.kind() {
        ErrorKind::ClosedPipe => return ExitCode::SUCCESS,
        ErrorKind::Usage => 2,
        ErrorKind::Cancelled => INTERRUPTED,
        _ => 1,
    };
    // There is nowhere left to report a failure to report.
    writeln!(io::stderr(), "error: {error}").ok();
    if report.json {
        print_json(&serde_json::json!({ "error": error })).ok();
    }
    code.into()
}
