use std::fmt::Write;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_select::concat::concat_batches;
use marquet::{ErrorKind, Job, Options, Split, Staged};

use crate::{path, table};

fn points(rows: std::ops::Range<usize>) -> String {
    rows.fold("id,lon,lat\n".to_owned(), |mut text, row| {
        writeln!(text, "{row},{},{}.5", row / 10 % 180, row % 80).unwrap();
        text
    })
}

fn with_points() -> Options {
    let mut options = Options::default();
    options.read.xy = vec!["lon".into(), "lat".into()];
    options
}

fn through_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

fn assert_splits_give_the_whole(inputs: &[&String], options: &Options, expected_splits: usize) {
    let job = || Job::new(inputs, options.clone()).unwrap();
    let splits: Vec<Split> = through_json(&job().splits().unwrap());
    assert_eq!(splits.len(), expected_splits);
    let parts: Vec<_> =
        splits.into_iter().map(|split| table(Job::for_split(split, Options::default()).unwrap())).collect();
    let whole = table(job());
    assert!(whole.num_rows() > 0);
    assert_eq!(concat_batches(&whole.schema(), &parts).unwrap(), whole);
}

#[test]
fn serialised_splits_run_alone_and_together_give_the_whole_result() {
    let directory = tempfile::tempdir().unwrap();
    let [first, second, near, far] =
        ["1.csv", "2.csv", "near.parquet", "far.parquet"].map(|name| path(&directory, name));
    fs::write(&first, points(0..1000)).unwrap();
    fs::write(&second, "lat,extra,lon,id\n1,a,170.5,0.5\n").unwrap();
    assert_splits_give_the_whole(&[&first, &second], &with_points(), 2);

    let mut options = with_points();
    options.write.row_group_size = Some(100);
    Job::new([&first], options.clone()).unwrap().convert(&near).unwrap();
    Job::new([&second], options).unwrap().convert(&far).unwrap();
    let mut options = Options::default();
    options.select.bbox = Some("15,10,35,60".parse().unwrap());
    assert_splits_give_the_whole(&[&near, &far], &options, 1);
}

#[test]
fn a_split_refuses_a_file_that_has_changed() {
    let directory = tempfile::tempdir().unwrap();
    let source = path(&directory, "in.csv");
    fs::write(&source, points(0..10)).unwrap();
    let split = Job::new([&source], Options::default()).unwrap().splits().unwrap().remove(0);
    fs::write(&source, points(0..11)).unwrap();
    let error = Job::for_split(split, Options::default()).unwrap().read().err().unwrap();
    assert!(error.cause().contains("changed"), "{error}");
}

#[test]
fn staged_output_is_hidden_until_another_job_commits_it_and_never_replaces_a_newcomer() {
    let directory = tempfile::tempdir().unwrap();
    let (source, output) = (path(&directory, "in.csv"), path(&directory, "out.parquet"));
    fs::write(&source, points(0..10)).unwrap();
    let job = || Job::new([&source], Options::default()).unwrap();
    let [winner, loser]: [Staged; 2] = [(); 2].map(|()| through_json(&job().stage(&output).unwrap().0));
    assert!(!fs::exists(&output).unwrap());
    job().commit(winner).unwrap();
    assert_eq!(job().commit(loser).unwrap_err().kind(), ErrorKind::Exists);
    assert_eq!(table(Job::new([&output], Options::default()).unwrap()).num_rows(), 10);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
}

#[test]
fn a_reader_works_only_while_it_is_pulled_and_stops_when_dropped() {
    let directory = tempfile::tempdir().unwrap();
    let source = path(&directory, "in.csv");
    fs::write(&source, points(0..300_000)).unwrap();
    let mut options = Options::default();
    (options.read.chunk_bytes, options.run.threads) = (Some(10_000), Some(2));
    let job = Job::new([&source], options).unwrap();
    let progress = job.progress();
    let mut reader = job.read().unwrap();
    assert_eq!(progress.bytes_read.get(), 0);
    assert!(reader.next().unwrap().unwrap().num_rows() > 0);
    drop(reader);

    // Every thread and task of the job holds the counters, so being their last owner shows that all have ended.
    let deadline = Instant::now() + Duration::from_secs(30);
    while Arc::strong_count(&progress) > 1 {
        assert!(Instant::now() < deadline, "the job is still alive");
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(progress.bytes_read.get() < fs::metadata(&source).unwrap().len() / 10);
}

#[test]
fn a_cancelled_job_publishes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let source = path(&directory, "in.csv");
    fs::write(&source, points(0..10)).unwrap();
    let job = Job::new([&source], Options::default()).unwrap();
    let (staged, _) = job.stage(&path(&directory, "out.parquet")).unwrap();
    job.canceller().cancel();
    assert_eq!(job.commit(staged).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
}
