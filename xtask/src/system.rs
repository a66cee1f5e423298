//! System packages: installed through apt where there is one, and otherwise named.

use crate::shell::{Result, command, run, succeeds};

#[derive(Clone, Copy)]
pub(crate) struct Need {
    what: &'static str,
    /// A shell command that succeeds if it is there.
    probe: &'static str,
    debian: &'static str,
    /// How to get it on other systems.
    elsewhere: &'static str,
}

pub(crate) const BUILD: Need = Need {
    what: "a C compiler",
    probe: "echo '#include <stdint.h>' | cc -E -",
    debian: "gcc libc6-dev",
    elsewhere: "`dnf install gcc`, `pacman -S gcc` or `xcode-select --install`",
};

pub(crate) const FFMPEG: Need = Need {
    what: "FFmpeg's headers, with pkg-config and libclang",
    probe: "pkg-config --exists libavcodec libavformat libavutil libswscale && \
            { [ -n \"$LIBCLANG_PATH\" ] || command -v clang || ls /usr/lib/llvm-*/lib/libclang.so; }",
    debian: "pkg-config libclang-dev libavcodec-dev libavformat-dev libavutil-dev libswscale-dev",
    elsewhere: "`dnf install ffmpeg-devel clang pkgconf`, `pacman -S ffmpeg clang pkgconf` or `brew install ffmpeg pkgconf`",
};

pub(crate) const MPI: Need = Need {
    what: "MPI with its headers, and libclang",
    probe: "command -v mpirun && echo '#include <mpi.h>' | mpicc -x c -E - && \
            { [ -n \"$LIBCLANG_PATH\" ] || command -v clang || ls /usr/lib/llvm-*/lib/libclang.so; }",
    debian: "openmpi-bin libopenmpi-dev libclang-dev",
    elsewhere: "`dnf install openmpi-devel clang` and `module load mpi`, `pacman -S openmpi clang` or `brew install open-mpi`",
};

pub(crate) const FFMPEG_PROGRAM: Need = Need {
    what: "the ffmpeg program",
    probe: "command -v ffmpeg",
    debian: "ffmpeg",
    elsewhere: "`dnf install ffmpeg`, `pacman -S ffmpeg` or `brew install ffmpeg`",
};

pub(crate) const PYTHON: Need = Need {
    what: "Python 3 with venv, for the benchmarks' scripts",
    probe: "python3 -c 'import ensurepip, venv'",
    debian: "python3 python3-venv",
    elsewhere: "`dnf install python3`, `pacman -S python` or `brew install python`",
};

pub(crate) const CPP: Need = Need {
    what: "a C++ compiler and Python's headers, for torch.compile and libFuzzer",
    probe: "command -v c++ && test -f \"$(python3 -c 'import sysconfig as s; print(s.get_path(\"include\"))')/Python.h\"",
    debian: "g++ python3-dev",
    elsewhere: "`dnf install gcc-c++ python3-devel`, `pacman -S gcc python` or `xcode-select --install`",
};

pub(crate) const FASHION_MNIST: Need = Need {
    what: "Fashion-MNIST",
    probe: "test -f /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz",
    debian: "dataset-fashion-mnist",
    elsewhere: "`cargo xtask fetch fashion-mnist --data-dir /usr/share/datasets`, once you may write there",
};

fn has_apt() -> bool {
    succeeds("command -v apt-get")
}

/// Installs whichever of `needs` are missing, or says how to.
pub(crate) fn require(needs: &[Need]) -> Result {
    let missing: Vec<_> = needs.iter().filter(|need| !succeeds(need.probe)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    if !has_apt() {
        let lines = missing.iter().map(|need| format!("\n  {}: {}", need.what, need.elsewhere));
        return Err(format!("install these first:{}", lines.collect::<String>()));
    }
    for need in &missing {
        eprintln!("Installing {} from Debian's packages: {}", need.what, need.debian);
    }
    let packages = missing.iter().map(|need| need.debian).collect::<Vec<_>>().join(" ");
    let apt = |args: &str| {
        let mut apt = command(if succeeds("[ $(id -u) = 0 ]") { "env" } else { "sudo" });
        run(apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]).args(args.split(' ')))
    };
    // One stale source fails the update, but rarely the installation.
    _ = apt("update");
    apt(&format!("install --yes --no-install-recommends {packages}"))
        .map_err(|error| format!("{error}; as root, run `apt-get install {packages}`"))
}

/// Installs a dataset if apt can. Without it, fatwood downloads the data itself.
pub(crate) fn prefer(need: Need) {
    if has_apt()
        && let Err(error) = require(&[need])
    {
        eprintln!("{} will be downloaded instead: {error}", need.what);
    }
}
