//! Python environments under `target`, for linters and peers. The product itself never needs one.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::shell::{Result, at, command, root, run, target};

pub(crate) struct Python {
    folder: PathBuf,
}

impl Python {
    /// The environment `name`, with the packages of a requirements file.
    pub(crate) fn with(name: &str, requirements: &str) -> Result<Self> {
        let python = Self { folder: target().join(format!("python-{name}")) };
        let wanted = root().join(requirements);
        let installed = python.folder.join("requirements.txt");
        if !python.path().exists() || fs::read(&installed).ok() != fs::read(&wanted).ok() {
            eprintln!("Installing the Python packages of {requirements} into {}", python.folder.display());
            run(command("python3").args(["-m", "venv"]).arg(&python.folder))?;
            // uv installs PyTorch several times faster than pip does. Its flags change from release to release.
            run(&mut python.command("-m pip install --quiet uv==0.14.0"))?;
            run(python.command("-m uv pip install --system-certs --quiet --requirement").arg(requirements))?;
            fs::copy(wanted, &installed).map_err(at(&installed))?;
        }
        Ok(python)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.folder.join("bin/python")
    }

    /// Python with arguments that are separated by spaces.
    pub(crate) fn command(&self, args: &str) -> Command {
        let mut python = command(self.path());
        python.env("VIRTUAL_ENV", &self.folder).args(args.split(' '));
        python
    }
}
