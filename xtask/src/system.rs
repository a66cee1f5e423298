//! System packages: installed through apt where there is one, and otherwise named.

use crate::shell::{Result, command, output, run, succeeds};

#[derive(Clone, Copy)]
pub(crate) struct Need {
    what: &'static str,
    /// A shell command that succeeds if it is there.
    probe: &'static str,
    debian: &'static str,
    /// How to get it on other systems.
    elsewhere: &'static str,
    /// Debian's packages that only some releases have.
    if_offered: &'static str,
    oldest: Option<Oldest>,
}

/// The oldest version that will do.
#[derive(Clone, Copy)]
struct Oldest {
    /// The name that pkg-config knows.
    library: &'static str,
    version: &'static str,
    /// The same in users' words, and where to get it.
    release: &'static str,
}

const PLAIN: Need = Need { what: "", probe: "", debian: "", elsewhere: "", if_offered: "", oldest: None };

pub(crate) const BUILD: Need = Need {
    what: "a C compiler",
    probe: "echo '#include <stdint.h>' | cc -E -",
    debian: "gcc libc6-dev",
    elsewhere: "`dnf install gcc`, `pacman -S gcc` or `xcode-select --install`",
    ..PLAIN
};

pub(crate) const FFMPEG: Need = Need {
    what: "FFmpeg's headers, with pkg-config and libclang",
    probe: "pkg-config --exists libavcodec libavformat libavutil libswscale && \
            { [ -n \"$LIBCLANG_PATH\" ] || command -v clang || ls /usr/lib/llvm-*/lib/libclang.so; }",
    debian: "pkg-config libclang-dev libavcodec-dev libavformat-dev libavutil-dev libswscale-dev",
    elsewhere: "`dnf install ffmpeg-devel clang pkgconf`, `pacman -S ffmpeg clang pkgconf` or `brew install ffmpeg pkgconf`",
    oldest: Some(Oldest {
        library: "libavformat",
        version: "59.27",
        release: "FFmpeg 5.1 or newer, as Debian 12 and Ubuntu 24.04 have. Name a newer one's folder of .pc files \
                  in PKG_CONFIG_PATH, or build without video files: `--no-default-features --features onnx,parquet,s3,serve`",
    }),
    ..PLAIN
};

pub(crate) const LIBHEIF: Need = Need {
    what: "libheif with its decoders, for HEIC and AVIF pictures",
    // A decoder is linked in, or is a plugin in a folder beside the library.
    probe: r#"[ -n "$FATWOOD_LIBHEIF" ] && exit
        for lib in /opt/homebrew/lib/libheif.1.dylib /usr/local/lib/libheif.1.dylib; do [ -e $lib ] && exit; done
        for lib in /usr/lib/*/libheif.so.1 /usr/lib*/libheif.so.1 /usr/local/lib/libheif.so.1; do
            codecs=$(ldd $lib; ls -R ${lib%/*}/libheif)
            echo "$codecs" | grep de265 && echo "$codecs" | grep -E 'dav1d|aomdec|libaom' && exit
        done
        false"#,
    debian: "libheif1",
    if_offered: "libheif-plugin-libde265 libheif-plugin-dav1d",
    elsewhere: "`dnf install libheif libheif-freeworld` (from RPM Fusion), `pacman -S libheif` or `brew install libheif`",
    ..PLAIN
};

pub(crate) const MPI: Need = Need {
    what: "MPI with its headers, and libclang",
    probe: "command -v mpirun && echo '#include <mpi.h>' | mpicc -x c -E - && \
            { [ -n \"$LIBCLANG_PATH\" ] || command -v clang || ls /usr/lib/llvm-*/lib/libclang.so; }",
    debian: "openmpi-bin libopenmpi-dev libclang-dev",
    elsewhere: "`dnf install openmpi-devel clang` and `module load mpi`, `pacman -S openmpi clang` or `brew install open-mpi`",
    ..PLAIN
};

pub(crate) const LAVAPIPE: Need = Need {
    what: "Mesa's software Vulkan, on which the GPU's kernels are tested",
    probe: r#"[ -n "$FATWOOD_GPU" ] ||
        { ls /usr/share/vulkan/icd.d/lvp_icd*.json && ls /usr/lib*/ /usr/lib/*-gnu*/ | grep libvulkan.so.1; }"#,
    debian: "mesa-vulkan-drivers libvulkan1",
    elsewhere: "`dnf install mesa-vulkan-drivers` or `pacman -S vulkan-swrast vulkan-icd-loader`; or set FATWOOD_GPU to a \
                part of your own GPU's name",
    ..PLAIN
};

pub(crate) const FFMPEG_PROGRAM: Need = Need {
    what: "the ffmpeg program",
    probe: "command -v ffmpeg",
    debian: "ffmpeg",
    elsewhere: "`dnf install ffmpeg`, `pacman -S ffmpeg` or `brew install ffmpeg`",
    ..PLAIN
};

pub(crate) const PYTHON: Need = Need {
    what: "Python 3 with venv, for the benchmarks' scripts",
    probe: "python3 -c 'import ensurepip, venv'",
    debian: "python3 python3-venv",
    elsewhere: "`dnf install python3`, `pacman -S python` or `brew install python`",
    ..PLAIN
};

pub(crate) const CPP: Need = Need {
    what: "a C++ compiler and Python's headers, for torch.compile and libFuzzer",
    probe: "command -v c++ && test -f \"$(python3 -c 'import sysconfig as s; print(s.get_path(\"include\"))')/Python.h\"",
    debian: "g++ python3-dev",
    elsewhere: "`dnf install gcc-c++ python3-devel`, `pacman -S gcc python` or `xcode-select --install`",
    ..PLAIN
};

pub(crate) const CHROMIUM: Need = Need {
    what: "Chromium, for the test of the server's page",
    probe: "command -v chromium || command -v chromium-browser",
    debian: "chromium",
    elsewhere: "`dnf install chromium` or `pacman -S chromium`; or put a link to Chrome on the PATH as `chromium`",
    ..PLAIN
};

pub(crate) const AARCH64: Need = Need {
    what: "a C compiler for aarch64, and qemu to run what it links",
    probe: "command -v qemu-aarch64 && echo '#include <stdint.h>' | aarch64-linux-gnu-gcc -E -",
    debian: "qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
    elsewhere: "`pacman -S qemu-user aarch64-linux-gnu-gcc`; or on an Arm machine, run `cargo xtask test` instead",
    ..PLAIN
};

pub(crate) const FASHION_MNIST: Need = Need {
    what: "Fashion-MNIST",
    probe: "test -f /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz",
    debian: "dataset-fashion-mnist",
    elsewhere: "`cargo xtask fetch fashion-mnist --data-dir /usr/share/datasets`, once you may write there",
    ..PLAIN
};

fn has_apt() -> bool {
    succeeds("command -v apt-get")
}

/// Installs whichever of `needs` are missing, or says how to. One that is too old is an error.
pub(crate) fn require(needs: &[Need]) -> Result {
    install(needs)?;
    needs.iter().filter_map(|need| need.oldest).try_for_each(Oldest::check)
}

impl Oldest {
    fn check(self) -> Result {
        let Self { library, version, release } = self;
        if succeeds(&format!("pkg-config --atleast-version={version} {library}")) {
            return Ok(());
        }
        let found = output(command("pkg-config").args(["--modversion", library]))?;
        Err(format!("{library} {} is too old: fatwood needs {version}, from {release}", found.trim()))
    }
}

fn install(needs: &[Need]) -> Result {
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
    let apt = |args: &str| {
        let mut apt = command(if succeeds("[ $(id -u) = 0 ]") { "env" } else { "sudo" });
        run(apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]).args(args.split(' ')))
    };
    // One stale source fails the update, but rarely the installation.
    _ = apt("update");
    let optional = missing.iter().flat_map(|need| need.if_offered.split_whitespace());
    let offered = optional.filter(|name| succeeds(&format!("apt-cache show {name} | grep ^Version")));
    let packages = missing.iter().map(|need| need.debian).chain(offered).collect::<Vec<_>>().join(" ");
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
