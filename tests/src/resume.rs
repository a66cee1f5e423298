//! A run that is stopped and resumed equals one that never was. The command's tests kill real processes.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use fatwood::runs::{Augmentation, ErrorKind, Event, Freeze, Training};

use crate::runs::files;
use crate::tuning::tuning;

fn contents(folder: &Path) -> Vec<(Vec<u8>, String)> {
    files(folder).into_iter().map(|name| (fs::read(folder.join(&name)).unwrap(), name)).collect()
}

/// Runs until the `count`-th step or epoch's end, and says whether it was stopped there.
fn stop_after(training: &Training, mut count: usize) -> bool {
    let outcome = training.run_with(|event| {
        count -= usize::from(count > 0 && matches!(event, Event::Step(_) | Event::Epoch(_)));
        if count == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    outcome.map_err(|error| assert_eq!(error.kind(), ErrorKind::Stopped, "{error}")).is_err()
}

#[test]
fn a_run_that_is_stopped_at_every_step_ends_with_the_same_files() {
    let changes: [fn(&mut Training); 6] = [
        |_| (),
        |t| (t.accumulate, t.lr, t.threads) = (2, Some(0.3), Some(2)),
        |t| t.freeze = Freeze::Backbone,
        |t| (t.freeze, t.augment) = (Freeze::Backbone, Some(Augmentation::Crop)),
        |t| (t.ema, t.mixup, t.cutmix, t.trivial_augment) = (Some(0.9), Some(0.4), Some(1.0), true),
        |t| (t.freeze, t.ema, t.accumulate) = (Freeze::Backbone, Some(0.9), 2),
    ];
    for change in changes {
        let folder = tempfile::tempdir().unwrap();
        let mut training = tuning(folder.path());
        training.epochs = Some(3);
        change(&mut training);
        let expected = contents(&training.run().unwrap().folder);

        let out = folder.path().join("stopped");
        (training.out, training.resume) = (Some(out.clone()), true);
        let stops = (0..20).take_while(|_| stop_after(&training, 1)).count();
        assert!((6..=12).contains(&stops), "{stops}");
        assert!(contents(&out) == expected, "{training:?}");
    }
}

#[test]
fn other_settings_or_data_are_refused_and_moved_data_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let mut first = tuning(folder.path());
    let out = folder.path().join("run");
    first.epochs = Some(2);
    assert!(stop_after(&first, 5));
    let stopped = contents(&out);
    let refused = |training: &Training, kind, expected: &str| {
        let error = training.run().unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(expected), "{error}");
        assert!(contents(&out) == stopped);
    };
    refused(&first, ErrorKind::Folder, "go on with --resume");

    let mut training = Training::resuming(&out).unwrap();
    training.seed = 1;
    refused(&training, ErrorKind::Changed, "seed was 0, not 1");
    (training.seed, training.data) = (0, folder.path().join("moved"));
    fs::rename(&first.data, &training.data).unwrap();
    fs::copy(training.data.join("red/0.png"), training.data.join("red/10.png")).unwrap();
    refused(&training, ErrorKind::Changed, "the training data was not what");
    fs::remove_file(training.data.join("red/10.png")).unwrap();
    assert_eq!(training.run().unwrap().epochs.len(), 2);
}

#[test]
fn two_runs_cannot_share_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let mut training = tuning(folder.path());
    let mut refusals = Vec::new();
    (training.epochs, training.resume) = (Some(1), true);
    let watch = |event: Event| {
        if let Event::Epoch(_) = event {
            refusals.push(training.run().unwrap_err().to_string());
        }
        ControlFlow::Continue(())
    };
    training.run_with(watch).unwrap();
    assert!(
        matches!(&refusals[..], [only] if only.ends_with("another run is writing to it")),
        "{refusals:?}"
    );
}
