//! What a dataset holds, for a program to read.

use serde_json::{Map, Value, json};

use super::{Info, name_of};
use crate::copies::{crosses_splits, disagreement};
use crate::{Collection, Skipped, Survey, Twin};

impl Info {
    /// All of it as one line of JSON, with no list cut short but the places of what was skipped.
    pub fn to_json(&self) -> String {
        let classes = self.counts().into_iter().map(|(name, counts)| {
            let samples: Map<_, _> = self
                .splits
                .keys()
                .zip(counts)
                .map(|(split, count)| (name_of(*split), count.into()))
                .collect();
            json!({"name": name, "samples": samples})
        });
        let splits =
            self.splits.iter().map(|(split, (samples, survey))| (name_of(*split), split_of(samples, survey)));
        let all = json!({
            "classes": classes.collect::<Value>(),
            "splits": splits.collect::<Map<_, _>>(),
            "copies": self.copies.groups().iter().map(|group| copies(group)).collect::<Value>(),
            "skipped": self.account.skipped().iter().map(skipped).collect::<Value>(),
            "notes": self.account.notes(),
        });
        all.to_string()
    }
}

fn split_of(samples: &Collection, survey: &Survey) -> Value {
    let size = |([height, width], count): (&[usize; 2], _)| json!({"height": height, "width": width, "samples": count});
    json!({
        "samples": samples.items().count(),
        "boxes": samples.has_boxes().then(|| samples.counts().iter().sum::<usize>()),
        "groups": Some(samples.groups().len()).filter(|&count| count > 0),
        "grey": survey.grey,
        "clips": survey.clips,
        "sizes": survey.sizes.iter().map(size).collect::<Value>(),
        "unreadable": survey.unreadable.iter().map(ToString::to_string).collect::<Value>(),
    })
}

fn copies(group: &[Twin]) -> Value {
    let member = |twin: &Twin| json!({"name": twin.name, "split": name_of(twin.split), "index": twin.sample, "classes": twin.classes});
    json!({
        "crosses_splits": crosses_splits(group),
        "crosses_classes": disagreement(group).is_some(),
        "samples": group.iter().map(member).collect::<Value>(),
    })
}

fn skipped(skipped: &Skipped) -> Value {
    json!({
        "reason": format!("{:?}", skipped.reason),
        "unit": format!("{:?}", skipped.unit).to_lowercase(),
        "count": skipped.count,
        "places": skipped.places,
    })
}
