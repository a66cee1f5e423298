use std::io::{BufWriter, Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use fatwood::models::{Query, Search};

use crate::compute::ComputeArgs;
use crate::inputs::InputArgs;
use crate::model::ModelArgs;
use crate::{output, terminal};

const USUAL_TOP: NonZeroUsize = NonZeroUsize::new(20).unwrap();

#[derive(clap::Args)]
#[command(mut_arg("videos", |arg| arg.hide(true)))]
#[command(mut_arg("every", |arg| arg.help("Take every Nth frame of the videos [default: two a second, and more of a short one]")))]
pub(crate) struct Args {
    /// For --text a CLIP or a SigLIP; for --like also any other model that `embed` takes
    #[arg(long)]
    model: PathBuf,
    /// Find what these words describe
    #[arg(long, value_name = "WORDS", required_unless_present = "like", conflicts_with = "like")]
    text: Option<String>,
    /// Find what is like this picture
    #[arg(long, value_name = "PICTURE")]
    like: Option<PathBuf>,
    #[command(flatten)]
    inputs: InputArgs,
    /// Give so many hits [default: 20; in JSON all]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Leave out a video's frames that are nearer than this to a better one
    #[arg(long, value_name = "SECONDS", default_value = "1", allow_negative_numbers = true)]
    apart: f64,
    /// Give a line of JSON for each hit
    #[arg(long)]
    json: bool,
    /// Also write a page with a thumbnail of each hit
    #[arg(long, value_name = "FILE.html", alias = "html")]
    page: Option<PathBuf>,
    /// End with status 0 even if some inputs cannot be read
    #[arg(long)]
    skip_bad: bool,
    /// Show the network squares of this side [default: the model's]
    #[arg(long, value_name = "N")]
    image_size: Option<usize>,
    #[command(flatten)]
    compute: ComputeArgs,
    #[command(flatten)]
    adjustments: ModelArgs,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let read = [args.inputs.named(), args.like.iter().collect()].concat();
    let _reserved =
        args.page.as_ref().map(|page| output::prepare(page, &["html", "htm"], &read)).transpose()?;
    let (title, query) = match (args.text, &args.like) {
        (_, Some(picture)) => (format!("Like {}", picture.display()), Query::Picture(picture.clone())),
        (text, None) => (text.clone().unwrap_or_default(), Query::Text(text.unwrap_or_default())),
    };
    let model =
        args.adjustments.open(&args.model).embedder(args.image_size)?.with_device(args.compute.open()?);
    let top = args.top.or((!args.json).then_some(USUAL_TOP));
    let mut search = Search::new(model).apart(args.apart);
    if let Some(top) = top {
        search = search.top(top);
    }

    let mut failed = 0;
    let mut bar = None;
    let found = search.run_with(&query, &args.inputs.moments(), |progress| {
        match progress {
            Ok(now) => {
                bar.get_or_insert_with(|| terminal::files_bar(now.total)).set_position(now.done as u64)
            }
            Err(error) => {
                failed += 1;
                bar.clone().unwrap_or_else(indicatif::ProgressBar::hidden).suspend(|| terminal::error(error));
            }
        }
        Ok(())
    })?;
    drop(bar);
    if found.hits.is_empty() && failed > 0 {
        bail!(terminal::Told);
    }
    terminal::note(format_args!("files: {} read, {} from the store", found.read, found.stored));
    args.page.iter().try_for_each(|page| found.save_page(page, &title))?;

    let mut out = BufWriter::new(stdout().lock());
    for hit in &found.hits {
        match args.json {
            true => writeln!(out, "{}", serde_json::to_string(hit)?)?,
            false => writeln!(out, "{hit}")?,
        }
    }
    out.flush()?;
    ensure!(failed == 0 || args.skip_bad, "not everything could be searched: {failed} failed");
    Ok(())
}
