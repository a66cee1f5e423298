use std::process::Command;

use fatwood_trainer::{Error, Ranks};

/// Starts itself again with each launcher's variable.
#[test]
fn several_ranks_are_refused() {
    if std::env::var_os("FATWOOD_TEST_CHILD").is_some() {
        return println!("{:?}", Ranks::run(|_| Ok::<_, Error>(())).map_err(|error| error.to_string()));
    }
    let refusal = "one of 2 ranks, but was built without the feature `mpi`";
    for (variable, count, expected) in [
        ("OMPI_COMM_WORLD_SIZE", "2", refusal),
        ("PMI_SIZE", "2", refusal),
        ("SLURM_STEP_NUM_TASKS", "2", refusal),
        ("MV2_COMM_WORLD_SIZE", "2", "unset MV2_COMM_WORLD_SIZE"),
        ("PMIX_RANK", "1", "rank 1 of several"),
        ("PMIX_RANK", "0", "Ok(())"),
        ("OMPI_COMM_WORLD_SIZE", "1", "Ok(())"),
        ("SLURM_NTASKS", "2", "Ok(())"),
    ] {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["without_mpi", "--nocapture"]).env("FATWOOD_TEST_CHILD", "1").env(variable, count);
        let told = String::from_utf8(child.output().unwrap().stdout).unwrap();
        assert!(told.contains(expected), "{variable}={count}: {told}");
    }
}
