//! The datasets that are known by name.

#[derive(Debug)]
pub(crate) struct Entry {
    pub(super) name: &'static str,
    /// The name of its folder in the cache.
    pub(crate) folder: &'static str,
    /// The name of torchvision's folder for it.
    pub(super) torchvision: &'static str,
    /// The public folders that hold the files, in the order they are tried.
    pub(super) sources: &'static [&'static str],
    /// Its folder in the bucket that a `config.json` names.
    pub(super) bucket_folder: Option<&'static str>,
    pub(super) files: Files,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "all values are in one static table")]
pub(super) enum Files {
    /// For each split the images, then the labels.
    Idx {
        classes: &'static [&'static str],
        train: [Published; 2],
        test: [Published; 2],
    },
    Cifar(Archive),
    /// Which of the sets in the archive.
    Emnist(Archive, &'static str),
}

/// One file that holds both splits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Archive {
    pub(super) name: &'static str,
    pub(super) bytes: u64,
    pub(super) sha256: &'static str,
}

/// One file as its makers published it.
#[derive(Debug)]
pub(super) struct Published {
    /// Without `.gz`.
    pub(super) stem: &'static str,
    pub(super) archive_bytes: u64,
    pub(super) archive_sha256: &'static str,
    pub(super) content_bytes: u64,
    /// Of the inflated bytes, so it holds for any way of packing them.
    pub(super) content_sha256: Option<&'static str>,
}

impl Published {
    /// The names that the file goes by: as published, unpacked, and as `gunzip -N` and Kaggle write it.
    pub(super) fn spellings(&self) -> [String; 4] {
        let dotted = self.stem.replace("-idx", ".idx");
        [format!("{}.gz", self.stem), self.stem.to_owned(), format!("{dotted}.gz"), dotted]
    }
}

/// The names of the datasets that [`load`](crate::load) can find and download.
pub fn names() -> impl Iterator<Item = &'static str> {
    CATALOGUE.iter().map(|entry| entry.name)
}

/// The dataset called `name`, whatever its letter case, hyphens and underscores.
pub(crate) fn find(name: &str) -> Option<&'static Entry> {
    let key = |name: &str| name.replace(['-', '_'], "").to_ascii_lowercase();
    CATALOGUE.iter().find(|entry| key(entry.name) == key(name))
}

/// The stem and inflated length of each file, which MNIST shares with its two namesakes.
const TRAIN_IMAGES: (&str, u64) = ("train-images-idx3-ubyte", 47_040_016);
const TRAIN_LABELS: (&str, u64) = ("train-labels-idx1-ubyte", 60_008);
const TEST_IMAGES: (&str, u64) = ("t10k-images-idx3-ubyte", 7_840_016);
const TEST_LABELS: (&str, u64) = ("t10k-labels-idx1-ubyte", 10_008);

const fn file(
    (stem, content_bytes): (&'static str, u64),
    archive_bytes: u64,
    archive_sha256: &'static str,
    content_sha256: Option<&'static str>,
) -> Published {
    Published { stem, archive_bytes, archive_sha256, content_bytes, content_sha256 }
}

const fn cifar(name: &'static str, torchvision: &'static str, archive: Archive) -> Entry {
    let sources = &["https://www.cs.toronto.edu/~kriz", "https://cave.cs.toronto.edu/kriz"];
    Entry { name, folder: name, torchvision, sources, bucket_folder: None, files: Files::Cifar(archive) }
}

const fn emnist(name: &'static str) -> Entry {
    let sha256 = "fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e";
    let archive = Archive { name: "gzip.zip", bytes: 561_753_746, sha256 };
    let set = name.split_at("emnist-".len()).1;
    Entry {
        name,
        folder: "emnist",
        torchvision: "EMNIST",
        sources: &[
            "https://biometrics.nist.gov/cs_links/EMNIST",
            "https://www.itl.nist.gov/iaui/vip/cs_links/EMNIST",
        ],
        bucket_folder: None,
        files: Files::Emnist(archive, set),
    }
}

static CATALOGUE: [Entry; 11] = [
    Entry {
        name: "mnist",
        folder: "mnist",
        torchvision: "MNIST",
        sources: &[
            "https://sagemaker-sample-files.s3.amazonaws.com/datasets/image/MNIST",
            "https://sagemaker-example-files-prod-us-east-1.s3.amazonaws.com/datasets/image/MNIST",
            "https://ossci-datasets.s3.amazonaws.com/mnist",
            "https://storage.googleapis.com/cvdf-datasets/mnist",
            "http://yann.lecun.com/exdb/mnist",
        ],
        bucket_folder: Some("datasets/image/MNIST"),
        files: Files::Idx {
            classes: &["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"],
            train: [
                file(
                    TRAIN_IMAGES,
                    9_912_422,
                    "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
                    Some("ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"),
                ),
                file(
                    TRAIN_LABELS,
                    28_881,
                    "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
                    Some("65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"),
                ),
            ],
            test: [
                file(
                    TEST_IMAGES,
                    1_648_877,
                    "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
                    Some("0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"),
                ),
                file(
                    TEST_LABELS,
                    4_542,
                    "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
                    Some("ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"),
                ),
            ],
        },
    },
    Entry {
        name: "fashion-mnist",
        folder: "fashion-mnist",
        torchvision: "FashionMNIST",
        sources: &[
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
        ],
        bucket_folder: None,
        files: Files::Idx {
            classes: &[
                "T-shirt/top",
                "Trouser",
                "Pullover",
                "Dress",
                "Coat",
                "Sandal",
                "Shirt",
                "Sneaker",
                "Bag",
                "Ankle boot",
            ],
            train: [
                file(
                    TRAIN_IMAGES,
                    26_421_880,
                    "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
                    Some("c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"),
                ),
                file(
                    TRAIN_LABELS,
                    29_515,
                    "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
                    Some("bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"),
                ),
            ],
            test: [
                file(
                    TEST_IMAGES,
                    4_422_102,
                    "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
                    Some("5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"),
                ),
                file(
                    TEST_LABELS,
                    5_148,
                    "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
                    Some("0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"),
                ),
            ],
        },
    },
    Entry {
        name: "kmnist",
        folder: "kmnist",
        torchvision: "KMNIST",
        sources: &[
            "https://codh.rois.ac.jp/kmnist/dataset/kmnist",
            "http://codh.rois.ac.jp/kmnist/dataset/kmnist",
        ],
        bucket_folder: None,
        files: Files::Idx {
            classes: &["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"],
            train: [
                file(
                    TRAIN_IMAGES,
                    18_165_135,
                    "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
                    None,
                ),
                file(
                    TRAIN_LABELS,
                    29_497,
                    "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
                    None,
                ),
            ],
            test: [
                file(
                    TEST_IMAGES,
                    3_041_136,
                    "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
                    None,
                ),
                file(
                    TEST_LABELS,
                    5_120,
                    "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
                    None,
                ),
            ],
        },
    },
    emnist("emnist-balanced"),
    emnist("emnist-byclass"),
    emnist("emnist-bymerge"),
    emnist("emnist-digits"),
    emnist("emnist-letters"),
    emnist("emnist-mnist"),
    cifar(
        "cifar10",
        "CIFAR10",
        Archive {
            name: "cifar-10-binary.tar.gz",
            bytes: 170_052_171,
            sha256: "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
        },
    ),
    cifar(
        "cifar100",
        "CIFAR100",
        Archive {
            name: "cifar-100-binary.tar.gz",
            bytes: 168_513_733,
            sha256: "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
        },
    ),
];
