//! A run folder that is overwritten, or taken up again.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::{assert_refused, contents, trained};
use crate::{command, fatwood, succeeds};

#[test]
fn a_finished_model_outlives_any_number_of_failed_overwrites() {
    let folder = trained();
    let weights = folder.path().join("run/model.safetensors");
    fs::set_permissions(&weights, Permissions::from_mode(0o600)).unwrap();
    let labels = succeeds(&folder, "predict --model run frames");
    let again = "train --model convnet --data list.csv --image-size 8 --validation 0 --out run --overwrite";
    for _ in 0..3 {
        let (code, _, stderr) = fatwood(&folder, &format!("{again} --lr 1e30 --checkpoint-every 0"));
        assert!(code == 1 && stderr.contains("epoch"), "{stderr}");
        assert!(fatwood(&folder, "predict --model run frames").2.contains("run/replaced"));
        assert_eq!(succeeds(&folder, "predict --model run/replaced frames"), labels);
    }
    assert_refused(
        &folder,
        "train --model run/replaced --data list.csv --out run --overwrite",
        "starts from",
    );

    succeeds(&folder, &format!("{again} --epochs 1"));
    assert_ne!(succeeds(&folder, "predict --model run frames"), labels);
    assert_eq!(contents(&folder.path().join("run")).len(), 5);
    assert_eq!(weights.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_new_run_does_not_take_a_folder_called_replaced_for_its_own() {
    let folder = trained();
    fs::create_dir(folder.path().join("new")).unwrap();
    fs::rename(folder.path().join("run"), folder.path().join("new/replaced")).unwrap();
    assert_refused(&folder, "train --model mlp --data data.npz --epochs 1 --out new", "already has replaced");
}

#[test]
fn the_advice_for_an_unfinished_run_finishes_it_from_any_folder() {
    let folder = trained();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("elsewhere")).unwrap();
    let elsewhere = |args: &str| command(&folder, args).current_dir(at("elsewhere")).output().unwrap();
    succeeds(&folder, "train --model mlp --data data.npz --epochs 1 --seed 1 --out other");
    for start in ["--model ../run", "--model mlp --init ../run/model.safetensors"] {
        let job = format!("train {start} --data ../data.npz --epochs 2 --out ../tuned");
        succeeds(&folder, &format!("{} --overwrite", job.replace("../", "")));
        let finished = contents(&at("tuned"));

        fs::remove_file(at("tuned/model.safetensors")).unwrap();
        let advice = String::from_utf8(elsewhere("predict --model ../tuned ../frames").stderr).unwrap();
        let advised = advice.split('`').nth(1).unwrap().strip_prefix("fatwood ").unwrap();
        assert!(elsewhere(advised).status.success(), "{advice}");
        assert!(contents(&at("tuned")) == finished);

        fs::remove_file(at("tuned/model.safetensors")).unwrap();
        let refused = elsewhere(&format!("{} --resume", job.replace("../run", "../other")));
        assert!(String::from_utf8(refused.stderr).unwrap().contains("cannot resume"));
        assert!(elsewhere(&format!("{job} --resume")).status.success());
        assert!(contents(&at("tuned")) == finished);
    }
    assert_refused(&folder, "train --resume", "--out");
}

#[test]
fn a_run_records_the_version_and_warns_of_frozen_random_weights() {
    let folder = trained();
    let record: Value =
        serde_json::from_slice(&fs::read(folder.path().join("run/run.json")).unwrap()).unwrap();
    assert_eq!(record["fatwood"], env!("CARGO_PKG_VERSION"));
    for (start, warns) in [("mlp", true), ("mlp --init run/model.safetensors", false), ("run", false)] {
        let (code, _, stderr) =
            fatwood(&folder, &format!("train --model {start} --data data.npz --epochs 1 --freeze backbone"));
        assert!(code == 0 && stderr.contains("random weights") == warns, "{start}: {stderr}");
    }
}
