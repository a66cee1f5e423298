//! Which split the name of a file, a folder or an array stands for.

use crate::Split;

/// Words beside a split's that do not make it another split, as in `TrainSet` and `test_images.npz`.
const FILLERS: [&str; 16] = [
    "set", "data", "dataset", "split", "images", "image", "imgs", "img", "labels", "csv", "tsv", "jsonl",
    "npz", "gz", "idx", "ubyte",
];

/// A split's word in a name.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Mention {
    pub(super) split: Split,
    /// Whether it is a rarer word such as `dev`, or is joined to another as in `train2017`.
    is_unusual: bool,
    /// The name's other words, without numbers and fillers: `ood` in `test_ood`.
    pub(super) rest: Vec<String>,
}

impl Mention {
    /// The last usual word counts, or else the last unusual one.
    pub(super) fn find(name: &str) -> Option<Self> {
        let usual =
            name.to_ascii_lowercase().rsplit(|c: char| !c.is_ascii_alphanumeric()).find_map(usual_word);
        let words = words(&name.replace("t10k", "test"));
        let split = usual.or_else(|| words.iter().rev().find_map(|word| any_word(word)))?;
        let is_telling = |word: &String| {
            any_word(word) != Some(split)
                && !FILLERS.contains(&&**word)
                && !word.starts_with(char::is_numeric)
        };
        Some(Self {
            split,
            is_unusual: usual.is_none(),
            rest: words.into_iter().filter(is_telling).collect(),
        })
    }

    /// The lower, the surer.
    pub(super) fn doubt(&self) -> (bool, bool) {
        (self.is_unusual, !self.rest.is_empty())
    }
}

/// The split that a word of `name` stands for, as in `t10k-images`.
pub(super) fn mentioned_in(name: &str) -> Option<Split> {
    Mention::find(name).map(|mention| mention.split)
}

/// The split of each of `names`, which are all those of one dataset.
///
/// Where several mention one split, it goes to the surest: `test` before `test_ood`, and that before `eval`. Those
/// that are equally sure all get it, unless they are held-out splits with unusual names.
pub(super) fn assign(names: &[impl AsRef<str>]) -> Vec<Option<Split>> {
    let mentions: Vec<_> = names.iter().map(|name| Mention::find(name.as_ref())).collect();
    let mut splits = vec![None; names.len()];
    // A lone `eval_results.csv` is no split.
    let mut found = mentions.iter().flatten();
    let first = found.clone().next().map(|mention| mention.split);
    if found.all(|mention| mention.is_unusual && Some(mention.split) == first) {
        return splits;
    }
    for split in [Split::Train, Split::Val, Split::Test] {
        let doubt = |at: usize| mentions[at].as_ref().filter(|own| own.split == split).map(Mention::doubt);
        let Some(least @ (is_unusual, _)) = (0..names.len()).filter_map(doubt).min() else { continue };
        let surest: Vec<_> = (0..names.len()).filter(|&at| doubt(at) == Some(least)).collect();
        if surest.len() == 1 || !is_unusual || split == Split::Train {
            surest.into_iter().for_each(|at| splits[at] = Some(split));
        }
    }
    splits
}

fn usual_word(word: &str) -> Option<Split> {
    match word {
        "train" | "training" => Some(Split::Train),
        "val" | "valid" | "validation" => Some(Split::Val),
        "test" | "testing" | "t10k" => Some(Split::Test),
        _ => None,
    }
}

/// `dev` and `eval` mean what they do in Hugging Face's `datasets`.
fn any_word(word: &str) -> Option<Split> {
    let stems = FILLERS.iter().filter_map(|filler| word.strip_suffix(filler));
    [word].into_iter().chain(stems).find_map(|stem| match stem {
        "trainval" => Some(Split::Train),
        "dev" | "validate" => Some(Split::Val),
        "eval" | "evaluation" => Some(Split::Test),
        _ => usual_word(stem),
    })
}

/// In lower case. A word also ends before a capital, and where digits begin or end.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    let mut previous = ' ';
    for letter in name.chars() {
        let goes_on = previous.is_alphanumeric()
            && previous.is_numeric() == letter.is_numeric()
            && !(previous.is_lowercase() && letter.is_uppercase());
        match words.last_mut() {
            _ if !letter.is_alphanumeric() => {}
            Some(word) if goes_on => word.extend(letter.to_lowercase()),
            _ => words.push(letter.to_lowercase().collect()),
        }
        previous = letter;
    }
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_split_goes_to_its_surest_name() {
        for (names, wanted) in [
            ("train2017 val2017 TestSet", "train val test"),
            ("TRAINING devset eval", "train val test"),
            ("train test test_ood eval extra", "train test - - -"),
            ("train-images-idx3-ubyte t10k-images-idx3-ubyte", "train test"),
            ("trainval train val", "- train val"),
            ("train test1 test2", "train - -"),
            ("val validation", "val val"),
            ("eval_results.csv labels.csv", "- -"),
            ("devices contest valley", "- - -"),
        ] {
            let splits = super::assign(&names.split(' ').collect::<Vec<_>>());
            let splits: Vec<_> =
                splits.iter().map(|split| split.map_or("-".into(), |it| it.to_string())).collect();
            assert_eq!(splits.join(" "), wanted, "{names}");
        }
    }
}
