//! `list` and `help` on small repositories.

use fatwood_hub::{ErrorKind, Hub};
use tempfile::TempDir;

use crate::support::{assert_fails, logged, write};

/// Files that every test repository has beside its `hubconf.py`.
const LIBRARY: &[(&str, &str)] = &[
    ("nets.py", "SIZE = 3\ndef ash(): 'Ash.'\nclass Yew:\n 'Yew.'\n def load(): 'Load.'\ndef _fir(): pass"),
    ("pkg/__init__.py", "from .oak import oak\nfrom .sub.deep import *"),
    ("pkg/oak.py", "def oak(): 'Oak.'"),
    ("pkg/sub/deep.py", "from ..oak import oak as elm\nfrom pkg import *"),
    (
        "listed.py",
        "__all__ = ['a', 'x'] + ['b']\n__all__.append('c')\n__all__.remove('x')\na = b = c = x = lambda: 0",
    ),
    ("src/laid.py", "def laid(): pass"),
    ("vendor/lib/far.py", "def far(): pass"),
    ("python2.py", "print 'old'"),
    ("dynamic.py", "def register(f): globals()[f.__name__] = f"),
];

fn repo(hubconf: impl AsRef<[u8]>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in LIBRARY {
        write(folder.path().join(name), text);
    }
    write(folder.path().join("hubconf.py"), hubconf);
    folder
}

fn hub() -> Hub {
    Hub::from_variables([("", ""); 0]).offline(true)
}

#[track_caller]
fn assert_lists(cases: &[(&str, &str)]) {
    for (hubconf, names) in cases {
        assert_eq!(hub().list(repo(hubconf)).unwrap().join(" "), *names, "{hubconf}");
    }
}

#[test]
fn definitions_and_assignments() {
    assert_lists(&[
        ("", ""),
        ("def b():\n def inner(): pass\nasync def a(): pass\nclass C: pass\ndef _d(): pass\nE = 1", "C a b"),
        ("import torch\n@torch.no_grad()\ndef f[T](x: T): pass\ntype Alias = int", "f"),
        (
            "def _f(): pass\na = b = _f\nc: int = _f\n(d, e), *r, g = (_f, 1), _f, _f\n(h := _f)",
            "a b c d g h",
        ),
        ("def a(): pass\ndef b(): pass\ndef c(): pass\ndel (a,)\nb = None", "c"),
        (
            "import functools as ft, nets\na = ft.partial(nets.ash, 1)\nb = nets.ash()\nc = nets.Yew.load",
            "a c",
        ),
        ("from nets import ash as _ash\nfor each in (1, _ash): pass", "each"),
    ]);
}

#[test]
fn imports() {
    assert_lists(&[
        ("from nets import ash, SIZE, _fir as fir\nfrom torch import nn\nimport nets", "ash fir"),
        ("from nets import *", "Yew ash"),
        ("from pkg import *", "elm oak"),
        ("import pkg.sub.deep\nfrom pkg import sub\na = pkg.sub.deep.elm\nb = sub.deep.elm", "a b"),
        ("from listed import *", "a b c"),
        ("from laid import laid\nfrom far import far", "laid"),
        (
            "import os, sys\nsys.path.append(os.path.join(os.path.dirname(__file__), 'vendor', 'lib'))\nfrom far import far",
            "far",
        ),
        (
            "import pathlib, sys\nsys.path.insert(0, str(pathlib.Path(__file__).resolve().parent / 'vendor/lib'))\nfrom far import far",
            "far",
        ),
        ("from pkg.built import x\nfrom . import y\nfrom nets import ash", "ash"),
    ]);
}

#[test]
fn branches() {
    assert_lists(&[
        ("import typing as t\nif t.TYPE_CHECKING:\n def a(): pass\nelse:\n def b(): pass", "b"),
        ("if __name__ == '__main__':\n def a(): pass\nelif not False:\n def b(): pass", "b"),
        ("import sys\nif sys.version_info < (3,) or sys.version_info[0] == 2:\n def a(): pass", ""),
        ("import torch\nif torch.cuda.is_available():\n a = None\nelse:\n def a(): pass", "a"),
        ("try:\n from nets import ash\nexcept ImportError:\n ash = None\n def b(): pass", "ash"),
        ("try:\n from nets import gone\n def a(): pass\nexcept ImportError:\n def b(): pass", "b"),
        (
            "try:\n from fast import ash\nexcept ImportError:\n from nets import ash\nfinally:\n def b(): pass",
            "ash b",
        ),
        ("try:\n import python2\nexcept SyntaxError: pass\nwith x():\n def a(): pass", "a"),
    ]);
}

#[test]
fn help_gives_the_docstring_as_python_would() {
    for (hubconf, doc) in [
        ("def f():\n    '''\n    A.\n\n      b\n    c\n    '''", Some("A.\n\n  b\nc")),
        ("\u{feff}def f():\r\n\t'''A.\r\n\r\n\tB.\r\n\t'''\r\n", Some("A.\n\nB.")),
        ("def f(): ('\\x41\\u00e9\\N{BULLET}' r'\\n')", Some("Aé•\\n")),
        ("def f(): f'no {1}'", None),
        ("from pkg import elm as f", Some("Oak.")),
        (
            "import nets\ndef f(): pass\nf.__doc__ = nets.ash.__doc__\nf.__doc__ += ' More.'",
            Some("Ash. More."),
        ),
    ] {
        assert_eq!(hub().help(repo(hubconf), "f").unwrap().as_deref(), doc, "{hubconf}");
    }
    let repo = repo("from nets import *\nfrom timm import create");
    assert_fails(hub().help(&repo, "SIZE"), ErrorKind::NotFound, "no entry point \"SIZE\"; it has Yew, ash");
    assert_fails(hub().help(&repo, "create"), ErrorKind::NotFound, "outside the repository");
}

#[test]
fn what_reading_cannot_tell_is_logged() {
    for (hubconf, says) in [
        ("globals().update(x)", "WARN: the list may be incomplete: hubconf.py uses globals()"),
        ("import sys\nsetattr(sys.modules[__name__], 'a', b)", "uses sys.modules[__name__]"),
        ("from dynamic import *", "dynamic.py uses globals()"),
        ("from timm.models import *", "imports * from timm.models"),
        ("import os\nfrom timm import a\nb = a()", "if they are callable: a, b\n"),
    ] {
        let log = logged(|| hub().list(repo(hubconf)).unwrap());
        assert!(log.contains(says), "{log}");
    }
    assert_eq!(logged(|| hub().list(repo("import os, dynamic\nfrom nets import *")).unwrap()), "");
}

#[test]
fn invalid_python_is_reported_by_file_and_line() {
    assert_fails(hub().list(repo("a = 1\r\ndef f(:\r\n")), ErrorKind::Malformed, "hubconf.py, line 2");
    assert_fails(hub().list(repo("import python2")), ErrorKind::Malformed, "python2.py, line 1");
    assert_fails(hub().list(repo(b"\xff\xfea\0=\x001\0")), ErrorKind::Malformed, "UTF-8");
}

#[test]
fn depth_is_read_up_to_a_limit_and_refused_beyond() {
    let shapes: [fn(usize) -> String; 8] = [
        |n| format!("a = 1{}", "+1".repeat(n)),
        |n| format!("a = {}1", "-".repeat(n)),
        |n| format!("a = b{}", ".c()".repeat(n / 2)),
        |n| format!("a = {}1", "1 if b else ".repeat(n / 2)),
        |n| format!("a = [{}1]", "lambda b, c: ".repeat(n)),
        |n| format!("a = {}{}", "[".repeat(n / 10), "]".repeat(n / 10)),
        |n| format!("a = {}1{}", "(".repeat(n / 100), format!("{})", "+1".repeat(99)).repeat(n / 100)),
        |n| {
            (0..n / 20).map(|depth| format!("{}if a:\n", " ".repeat(depth))).collect::<String>()
                + &" ".repeat(n)
                + "pass"
        },
    ];
    for shape in shapes {
        assert_eq!(hub().list(repo(shape(1990) + "\ndef f(): pass")).unwrap(), ["f"]);
        assert_fails(hub().list(repo(shape(19_000))), ErrorKind::TooLarge, "nested too deeply");
    }
    let unclosed = format!("{}(", "-".repeat(1500)).repeat(150);
    assert_fails(hub().list(repo(unclosed)), ErrorKind::TooLarge, "nested too deeply");
}

#[test]
fn size_work_and_imports_have_limits() {
    assert_fails(hub().list(repo("#".repeat(5 << 20))), ErrorKind::TooLarge, "4 MiB");
    let wide = format!("a = [{}]\n{}", "1,".repeat(30_000), "b = a + a\n".repeat(200));
    assert_fails(hub().list(repo(wide)), ErrorKind::TooLarge, "steps");
    assert_lists(&[(&format!("a = b = 'x'\n{}def f(): pass", "a += a\nb = [b, b]\n".repeat(2000)), "f")]);

    // The deepest blocks in each of the longest chain of files.
    let blocks: String = (0..99).map(|depth| format!("{}if a:\n", " ".repeat(depth))).collect();
    let chain = repo("import m0");
    for number in 0..100 {
        write(chain.path().join(format!("m{number}.py")), format!("{blocks}{:99}import m{}", "", number + 1));
    }
    assert_fails(hub().list(chain), ErrorKind::TooLarge, "100 nested imports");
}
