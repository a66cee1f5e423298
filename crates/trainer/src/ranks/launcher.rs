//! What a launcher leaves in the environment of the processes that it starts.

use std::fmt;
use std::path::Path;

/// Where launchers put the number of ranks: Open MPI, MVAPICH, MPICH and its kin, IBM's `jsrun`, and `srun`, which
/// comes last because the others may run inside it. `SLURM_NTASKS` will not do, because a batch script's own single
/// process has it too.
const SIZES: [&str; 5] =
    ["OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "JSM_NAMESPACE_SIZE", "SLURM_STEP_NUM_TASKS"];
/// Where those that tell only MPI the number put the rank: any PMIx server, and Cray's PALS and ALPS.
const RANKS: [&str; 3] = ["PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE"];

/// The variable which says that this process is, or may be, one of several.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Launch {
    Size(&'static str, usize),
    Rank(&'static str, usize),
}

impl Launch {
    /// `None` for a process alone.
    pub(super) fn detect() -> Option<Self> {
        let number = |name: &str| std::env::var(name).ok()?.trim().parse().ok();
        Self::read(number, number("SLURM_TASK_PID").is_none_or(may_be_shell))
    }

    /// `task_may_be_shell` is about the process that Slurm started.
    fn read(number: impl Fn(&str) -> Option<usize>, task_may_be_shell: bool) -> Option<Self> {
        // After `srun --pty bash`, each command inherits the variables of the shell, which is the first of its tasks.
        let is_in_shell = number("SLURM_PTY_PORT").is_some()
            && number("SLURM_PROCID").unwrap_or(0) == 0
            && task_may_be_shell;
        let is_inherited = |name: &str| match name {
            // `srun --mpi=pmi2` sets it too, but only MPICH's own launcher the other.
            "PMI_SIZE" => is_in_shell && number("MPI_LOCALNRANKS").is_none(),
            "SLURM_STEP_NUM_TASKS" | "PMIX_RANK" => is_in_shell,
            _ => false,
        };
        let first = |names: &[&'static str]| {
            names.iter().filter(|name| !is_inherited(name)).find_map(|&name| Some((name, number(name)?)))
        };
        match first(&SIZES) {
            Some((name, size)) => (size > 1).then_some(Self::Size(name, size)),
            None => first(&RANKS).map(|(name, rank)| Self::Rank(name, rank)),
        }
    }

    /// Whether there can be `count` ranks.
    pub(super) fn allows(self, count: usize) -> bool {
        match self {
            Self::Size(_, size) => count == size,
            Self::Rank(_, rank) => count > rank,
        }
    }

    /// For a process that only inherited the variable.
    pub(super) fn way_out(self) -> String {
        let (Self::Size(name, _) | Self::Rank(name, _)) = self;
        format!("if it is the only one, unset {name}")
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Size(_, size) => write!(f, "one of {size} ranks"),
            Self::Rank(_, rank) => write!(f, "rank {rank} of several"),
        }
    }
}

/// An `srun` inside an interactive shell passes the shell's `SLURM_PTY_PORT` on, but gives its tasks no terminal.
fn may_be_shell(task: usize) -> bool {
    let input = Path::new(&format!("/proc/{task}/fd/0")).read_link();
    task != std::process::id() as usize && input.ok().is_none_or(|input| input.starts_with("/dev/pts"))
}

#[cfg(test)]
mod tests {
    use super::Launch::{Rank, Size};
    use super::*;

    fn read(variables: &str, task_may_be_shell: bool) -> Option<Launch> {
        let number = |name: &str| {
            variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
        };
        Launch::read(number, task_may_be_shell)
    }

    #[test]
    fn each_launcher_is_noticed() {
        for (variables, launch) in [
            ("SLURM_NTASKS=4 SLURM_PROCID=0", None),
            ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0", None),
            ("SLURM_STEP_NUM_TASKS=4 OMPI_COMM_WORLD_SIZE=1", None),
            ("SLURM_STEP_NUM_TASKS=4 PMIX_RANK=0", Some(Size("SLURM_STEP_NUM_TASKS", 4))),
            ("SLURM_STEP_NUM_TASKS=2 MV2_COMM_WORLD_SIZE=8", Some(Size("MV2_COMM_WORLD_SIZE", 8))),
            ("PMIX_RANK=3", Some(Rank("PMIX_RANK", 3))),
        ] {
            assert_eq!(read(variables, true), launch, "{variables}");
        }
        assert!(Rank("", 0).allows(1) && !Rank("", 1).allows(1) && !Size("", 2).allows(3));
    }

    #[test]
    fn a_command_in_an_interactive_slurm_shell_is_alone_unless_it_is_launched() {
        let srun = Some(Size("SLURM_STEP_NUM_TASKS", 4));
        for (variables, task_may_be_shell, launch) in [
            ("SLURM_PROCID=0 PMIX_RANK=0", true, None),
            ("SLURM_PROCID=0 PMI_SIZE=4", true, None),
            ("SLURM_PROCID=0 PMI_SIZE=2 MPI_LOCALNRANKS=2", true, Some(Size("PMI_SIZE", 2))),
            ("SLURM_PROCID=0 OMPI_COMM_WORLD_SIZE=3", true, Some(Size("OMPI_COMM_WORLD_SIZE", 3))),
            ("SLURM_PROCID=0", false, srun),
            ("SLURM_PROCID=2", true, srun),
        ] {
            let variables = format!("SLURM_PTY_PORT=40405 SLURM_STEP_NUM_TASKS=4 {variables}");
            assert_eq!(read(&variables, task_may_be_shell), launch, "{variables}");
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn neither_this_process_nor_one_that_reads_a_pipe_is_a_shell() {
        use std::process::{Command, Stdio};

        let mut script = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        assert!(!may_be_shell(script.id() as usize) && !may_be_shell(std::process::id() as usize));
        script.wait().unwrap();
    }
}
