//! However the text is cut and shared out, the output is the same, and is what the `csv` crate reads.

use std::fs;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use fastrand::Rng;
use marquet::{ByteSize, Job, Options, Setting};

use crate::{path, table};

const CUTS: [(usize, usize); 7] = [(1 << 20, 1), (1, 3), (2, 1), (7, 8), (63, 2), (64, 4), (301, 32)];

fn text(random: &mut Rng, pieces: &[&str]) -> String {
    let most = if random.u8(..10) == 0 { 90 } else { 6 };
    (0..random.usize(..most)).map(|_| *random.choice(pieces).unwrap()).collect()
}

fn field(random: &mut Rng) -> String {
    match random.u8(..4) {
        0 => format!("\"{}\"", text(random, &["a", "é", ",", "\n", "\r\n", "\r", "\"\"", " ", "1"])),
        1 => format!("x{}", text(random, &["\"", "b", "\"\"", "’"])),
        _ => text(random, &["a", "0", "7", ".", "-", " ", "ü"]),
    }
}

fn document(random: &mut Rng, width: usize, mut field: impl FnMut(&mut Rng, usize) -> String) -> String {
    let mut lines = vec![(0..width).map(|column| format!("c{column}")).collect::<Vec<_>>().join(",")];
    for _ in 0..random.usize(..60) {
        lines.push((0..width).map(|column| field(random, column)).collect::<Vec<_>>().join(","));
    }
    let ended = lines
        .iter()
        .map(|line| format!("{line}{}", random.choice(["\n", "\r\n", "\r", "\n\n", "\r\n\r\n"]).unwrap()));
    let whole: String = ended.collect();
    if random.bool() { whole.trim_end_matches(['\r', '\n']).to_owned() } else { whole }
}

/// Converts under every cut, asserts that the outcomes are identical, and returns one: the bytes of the output
/// and the rejects, or the error.
fn convert_every_way(source: &str, output: &str, options: &Options) -> Result<[Vec<u8>; 2], String> {
    let outcomes = CUTS.map(|(chunk_bytes, threads)| {
        let mut options = options.clone();
        (options.read.chunk_bytes, options.run.threads, options.run.memory) =
            (Some(chunk_bytes), Some(threads), Some(ByteSize(2 << 30)));
        (options.write.overwrite, options.gates.allow_empty, options.write.row_group_size) =
            (true, true, Some(17));
        let rejects = options.read.rejects.clone();
        let summary = Job::new([source], options.clone())
            .unwrap()
            .convert(output)
            .map_err(|error| error.to_string())?;
        assert_eq!(summary.rows_read, summary.rows_written + summary.rows_rejected);
        Ok([fs::read(output).unwrap(), rejects.map_or(Vec::new(), |rejects| fs::read(rejects).unwrap())])
    });
    for (outcome, cut) in outcomes.iter().zip(CUTS) {
        assert!(*outcome == outcomes[0], "{cut:?} differs on {:?}", fs::read_to_string(source));
    }
    outcomes[0].clone()
}

#[test]
fn well_formed_text_reads_as_the_csv_crate_reads_it() {
    let directory = tempfile::tempdir().unwrap();
    let (source, output) = (path(&directory, "in.csv"), path(&directory, "out.parquet"));
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let width = random.usize(2..6);
        let document = document(&mut random, width, |random, _| field(random));
        fs::write(&source, &document).unwrap();
        let mut options = Options::default();
        options.read.types =
            (0..width).map(|column| Setting(format!("c{column}"), "text".parse().unwrap())).collect();
        convert_every_way(&source, &output, &options).unwrap();

        let ours = table(Job::new([&output], Options::default()).unwrap());
        let value = |row, column: usize| {
            if ours.column(column).is_null(row) {
                ""
            } else {
                ours.column(column).as_string::<i32>().value(row)
            }
        };
        let ours: Vec<Vec<_>> =
            (0..ours.num_rows()).map(|row| (0..width).map(|column| value(row, column)).collect()).collect();
        let is_empty_row = |record: &csv::StringRecord| {
            let rest =
                document[record.position().unwrap().byte() as usize..].trim_start_matches(['\r', '\n']);
            rest.split(['\r', '\n']).next().unwrap().trim_matches([',', ' ']).is_empty()
        };
        let records = csv::Reader::from_reader(document.as_bytes()).into_records().map(Result::unwrap);
        let theirs: Vec<Vec<String>> = records
            .filter(|record| !is_empty_row(record))
            .map(|record| record.deserialize(None).unwrap())
            .collect();
        assert_eq!(ours, theirs, "seed {seed}");
    }
}

#[test]
fn broken_text_fails_or_is_rejected_in_the_same_way_under_every_cut() {
    let directory = tempfile::tempdir().unwrap();
    let (output, mut failures) = (path(&directory, "out.parquet"), 0);
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let mut document = document(&mut random, 3, |random, column| match (random.u8(..60), column) {
            (0, _) => text(random, &["\"", "a", ",", "\n"]),
            (_, 0) => random.i16(..).to_string(),
            _ => field(random),
        });
        let source = path(&directory, if seed % 3 == 0 { "in.tsv" } else { "in.csv" });
        if seed % 3 == 0 {
            document = document.replace(',', "\t");
        }
        fs::write(&source, document).unwrap();
        let mut options = Options::default();
        options.select.limit = random.bool().then(|| random.u64(..30));
        failures += usize::from(convert_every_way(&source, &output, &options).is_err());
        options.read.rejects = Some(path(&directory, "rejects.csv"));
        convert_every_way(&source, &output, &options).unwrap();
    }
    assert!(failures > 10, "only {failures} documents were broken");
}

#[test]
fn types_that_change_after_the_head_give_the_same_file_under_every_cut() {
    let directory = tempfile::tempdir().unwrap();
    let (source, output) = (path(&directory, "in.csv"), path(&directory, "out.parquet"));
    let head = format!("1,1.50,,2024-01-01,{}\n", "padding ".repeat(2000)).repeat(70);
    fs::write(&source, format!("a,b,c,d,e\n{head}2.5,2,7,2024-01-02,x\n3,n/a-7,8,2024-01-03 10:00,y\n"))
        .unwrap();
    convert_every_way(&source, &output, &Options::default()).unwrap();
    let table = table(Job::new([&output], Options::default()).unwrap());
    let types: Vec<_> = table.columns().iter().map(|column| column.data_type().to_string()).collect();
    assert_eq!(types, ["Float64", "Utf8", "Int64", "Timestamp(µs)", "Utf8"]);
    assert_eq!(table["b"].as_string::<i32>().value(0), "1.50");
}
