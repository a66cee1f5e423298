use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use fatwood::datasets::{Layout, Loader, Source, Split};

use crate::splitting::GroupArgs;
use crate::{output, terminal};

/// The formats in which a contact sheet can be written.
const SHEETS: [&str; 7] = ["png", "jpg", "jpeg", "bmp", "tif", "tiff", "webp"];

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Download a named dataset, verify it, and print the paths of its files
    Fetch {
        /// mnist, fashion-mnist, kmnist, cifar10, cifar100, or emnist-SET such as emnist-letters
        name: String,
        #[command(flatten)]
        options: LoaderArgs,
    },
    /// Count each class, list the sizes, and name copies and the files that cannot be read
    Info {
        /// A dataset's name, class folders, pictures with boxes, or CSV, Parquet, CIFAR, IDX or .npz files
        #[arg(value_name = "NAME_OR_PATH")]
        data: PathBuf,
        /// Also draw some samples of each class, with any boxes, in this .png or .jpg file
        #[arg(long, value_name = "FILE")]
        sheet: Option<PathBuf>,
        /// Print one JSON object, with every group of copies
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        groups: GroupArgs,
        #[command(flatten)]
        rows: RowArgs,
        #[command(flatten)]
        options: LoaderArgs,
    },
    /// Write one split as the arrays `images` and `labels` of an .npz file
    Export {
        /// A dataset's name, class folders, or CSV, Parquet, CIFAR, IDX or .npz files
        #[arg(value_name = "NAME_OR_PATH")]
        data: PathBuf,
        /// train, val or test
        #[arg(long, default_value = "train")]
        split: Split,
        /// The .npz file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// Standardise over these axes of N,H,W or N,C,H,W; 1,2 treats each grey image alone
        #[arg(long, value_name = "AXES", value_delimiter = ',')]
        normalize: Option<Vec<usize>>,
        /// pytorch or mxnet (N,C,H,W), or tensorflow (N,H,W,C)
        #[arg(long)]
        layout: Option<Layout>,
        #[command(flatten)]
        rows: RowArgs,
        #[command(flatten)]
        options: LoaderArgs,
    },
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading the data")]
pub(crate) struct RowArgs {
    /// The column that holds the labels: its heading, or in CSV its number from 1; with --multi-label, also several between commas
    #[arg(long, value_name = "COLUMN")]
    pub(crate) label_column: Option<String>,
    /// A sample has any number of labels: `cat;dog` or a list in a cell, or a column of 0 and 1 for each
    #[arg(long)]
    pub(crate) multi_label: bool,
    /// Whether the labels are boxes, in COCO JSON, YOLO text or Pascal VOC [default: yes if the data has boxes, and no table or class folders]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    pub(crate) boxes: Option<bool>,
    /// Leave out faulty rows and unreadable pictures, and count them in a warning
    #[arg(long)]
    pub(crate) skip_bad: bool,
}

impl RowArgs {
    fn apply(self, loader: Loader) -> Loader {
        let mut loader = loader.skip_bad(self.skip_bad).multi_label(self.multi_label);
        if let Some(boxes) = self.boxes {
            loader = loader.boxes(boxes);
        }

        match self.label_column {
            Some(column) => loader.label_column(column),
            None => loader,
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Finding the data")]
pub(crate) struct LoaderArgs {
    /// Get a named dataset only from this URL, s3:// prefix or folder; repeat it to fall back
    #[arg(long, value_name = "URL_OR_DIR")]
    source: Vec<Source>,
    /// The cache folder [default: $FATWOOD_DATA_DIR, or fatwood/datasets in your cache]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A config.json whose `public_bucket` holds MNIST
    #[arg(long, value_name = "FILE")]
    bucket_config: Option<PathBuf>,
    /// How a file's four-axis images are stored, where their shape leaves doubt
    #[arg(long, value_name = "LAYOUT")]
    stored_layout: Option<Layout>,
}

impl LoaderArgs {
    pub(crate) fn loader(self) -> Loader {
        let mut loader = Loader::new().on_progress(terminal::downloads());
        for source in self.source {
            loader = loader.source(source);
        }
        if let Some(folder) = self.data_dir {
            loader = loader.data_dir(folder);
        }
        if let Some(config) = self.bucket_config {
            loader = loader.config(config);
        }
        if let Some(layout) = self.stored_layout {
            loader = loader.stored_layout(layout);
        }
        loader
    }
}

/// Whether the file exists, and lies in `folder` or further down.
fn is_below(file: &Path, folder: &Path) -> bool {
    matches!((file.canonicalize(), folder.canonicalize()), (Ok(file), Ok(folder)) if file.starts_with(&folder))
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Fetch { name, options } => {
            for path in options.loader().download(name)? {
                writeln!(stdout(), "{}", path.display())?;
            }
        }
        Command::Info { data, sheet, json, groups, rows, options } => {
            let _reserved =
                sheet.as_ref().map(|sheet| output::prepare(sheet, &SHEETS, &[&data])).transpose()?;
            let info = groups.apply(rows.apply(options.loader())).info(data)?;
            let text = if json { info.to_json() } else { info.to_string() };
            // A closed pipe ends the command quietly, so it must not come between it and the sheet.
            let printed = writeln!(stdout(), "{text}");
            if let Some(path) = sheet {
                info.write_contact_sheet(path)?;
            }
            printed?;
        }
        Command::Export { data, split, out, normalize, layout, rows, options } => {
            let _reserved = output::prepare(&out, &["npz"], &[&data])?;
            // It may be another split, which this command would not open.
            ensure!(!is_below(&out, &data), "{}: it is part of the data; choose another name", out.display());
            let mut dataset = rows.apply(options.loader()).load(data, split)?;
            if let Some(axes) = normalize {
                dataset = dataset.normalize(&axes)?;
            }
            if let Some(layout) = layout {
                dataset = dataset.into_layout(layout)?;
            }
            dataset.save_npz(out)?;
        }
    }
    Ok(())
}
