//! Fits a model's classes to those of the data that it is scored on.

use std::path::Path;

use fatwood_datasets::Collection;
use fatwood_models::{Classifier, Problem};

use crate::error::{Error, ErrorKind};

/// A `model` that still lacks its labels in words gets the names of the classes of `samples`.
pub(crate) fn worded_for(model: Classifier, name: &Path, samples: &Collection) -> Result<Classifier, Error> {
    if !model.reads_words() || !model.labels().is_empty() {
        return Ok(model);
    }
    if !samples.has_class_names() {
        let fault =
            "the model takes its classes in words, and the data only numbers them; name them with --labels";
        return Err(ErrorKind::Model.at(name, fault));
    }
    log::info!("the labels are the names of the data's {} classes", samples.classes().len());
    let words = samples.classes().iter().map(|class| class.replace('_', " "));
    Ok(model.with_words(words)?.with_labels(samples.classes())?)
}

/// The `model` that was opened as `name`, with its classes called as those of `samples` are.
pub(crate) fn renamed_for(model: Classifier, name: &Path, samples: &Collection) -> Result<Classifier, Error> {
    let classes = samples.classes();
    let refuse = |fault: &str| Err(ErrorKind::Model.at(name, fault));
    let labels = match model.labels() {
        [] => return refuse("the model is a backbone, with no classes to score: fine-tune it first"),
        _ if model.problem() == Problem::Regression => {
            return refuse(
                "the model is a regression, and the data has classes, not measurements; use `predict`",
            );
        }
        [_] if samples.is_multi_label() => return Ok(model),
        [output] => match two_classes(output, classes) {
            Some(labels) => labels.into(),
            None => {
                return refuse(&format!(
                    "the model has one output, {output:?}, and the data is not that class and one other; \
                     give --labels a file of two names, of which the second is the output's"
                ));
            }
        },
        _ => match model.wordnet_ids().filter(|ids| classes.iter().any(|class| ids.contains(class))) {
            Some(ids) => ids,
            None => return Ok(model),
        },
    };
    Ok(model.with_labels(labels)?)
}

/// The class that a low `output` stands for, and the output's own.
fn two_classes(output: &str, classes: &[String]) -> Option<[String; 2]> {
    let is_output = |class: &String| class.to_lowercase() == output.to_lowercase();
    match classes {
        [zero, one] if zero == "0" && one == "1" => Some([zero.clone(), one.clone()]),
        [other, own] | [own, other] if is_output(own) => Some([other.clone(), own.clone()]),
        [own] if is_output(own) => Some([format!("not {own}"), own.clone()]),
        _ => None,
    }
}
