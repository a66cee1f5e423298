//! What the environment says, by the rules of `torch.hub` and `huggingface_hub`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::service::{Service, Token};

/// A folder is `None` if nothing names it and there is no home folder.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    home: Option<PathBuf>,
    pub(crate) hub_dir: Option<PathBuf>,
    /// Where older versions of PyTorch kept checkpoints.
    pub(crate) old_checkpoints: Option<PathBuf>,
    pub(crate) github: Service,
    pub(crate) hf_cache: Option<PathBuf>,
    pub(crate) hf: Service,
    pub(crate) hf_head_timeout: Option<Duration>,
    pub(crate) hf_download_timeout: Option<Duration>,
    pub(crate) hf_offline: bool,
    pub(crate) python: PathBuf,
}

impl Settings {
    /// An empty variable counts as unset.
    pub(crate) fn read(home: Option<PathBuf>, variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let text = |name: &str| variable(name).map(|value| value.to_string_lossy().trim().to_owned());
        let path = |name: &str| variable(name).map(|value| expand(home.as_deref(), value.into()));
        // huggingface_hub also replaces `$NAME`, and leaves one that is not set as it is. PyTorch does not.
        let with_variables = |path: PathBuf| match path.to_str() {
            Some(path) => shellexpand::env_with_context_no_errors(path, text).into_owned().into(),
            None => path,
        };
        let is_on = |name: &str| {
            text(name).is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase()))
        };
        // As in huggingface_hub, 0 means the default.
        let timeout = |name: &str| {
            let value = text(name)?;
            let timeout = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            if timeout.is_none() {
                log::warn!("{name} has no effect, as {value:?} is not a number of seconds");
            }
            timeout.filter(|timeout| !timeout.is_zero())
        };
        let inside = |folder: &Option<PathBuf>, name: &str| folder.as_ref().map(|folder| folder.join(name));

        for name in ["TORCH_HUB", "TORCH_MODEL_ZOO"] {
            if variable(name).is_some() {
                log::warn!("{name} is deprecated and has no effect; set TORCH_HOME instead");
            }
        }
        let caches = path("XDG_CACHE_HOME").or_else(|| inside(&home, ".cache"));
        let torch_home = path("TORCH_HOME").or_else(|| inside(&caches, "torch"));
        let hf_home = path("HF_HOME").or_else(|| inside(&caches, "huggingface")).map(with_variables);
        let token = |name| text(name).map(|token| Token::Variable(name, token));
        let hf_token = token("HF_TOKEN").or_else(|| token("HUGGING_FACE_HUB_TOKEN")).or_else(|| {
            path("HF_TOKEN_PATH").map(with_variables).or_else(|| inside(&hf_home, "token")).map(Token::File)
        });
        Self {
            hub_dir: inside(&torch_home, "hub"),
            old_checkpoints: inside(&torch_home, "checkpoints"),
            github: Service::github(text("FATWOOD_GITHUB_URL"), token("GITHUB_TOKEN")),
            hf_cache: path("HF_HUB_CACHE")
                .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
                .map(with_variables)
                .or_else(|| inside(&hf_home, "hub")),
            hf: Service::hugging_face(
                text("HF_ENDPOINT"),
                hf_token.filter(|_| !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")),
            ),
            hf_head_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            hf_download_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
            hf_offline: is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"),
            python: path("FATWOOD_PYTHON").unwrap_or_else(|| "python3".into()),
            home,
        }
    }

    /// Replaces a leading `~` by the home folder.
    pub(crate) fn expand(&self, path: PathBuf) -> PathBuf {
        expand(self.home.as_deref(), path)
    }

    pub(crate) fn hub_dir(&self) -> Result<&Path> {
        self.hub_dir.as_deref().ok_or_else(|| Error::invalid("there is no home folder; set TORCH_HOME"))
    }

    pub(crate) fn hf_cache(&self) -> Result<&Path> {
        self.hf_cache.as_deref().ok_or_else(|| Error::invalid("there is no home folder; set HF_HOME"))
    }
}

fn expand(home: Option<&Path>, path: PathBuf) -> PathBuf {
    match (home, path.strip_prefix("~")) {
        (Some(home), Ok(rest)) => home.join(rest),
        _ => path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Settings {
        let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        Settings::read(Some("/me".into()), variable)
    }

    #[test]
    fn folders_follow_the_python_libraries() {
        for (variables, torch, hf) in [
            (&[][..], "/me/.cache/torch/hub", "/me/.cache/huggingface/hub"),
            (&[("XDG_CACHE_HOME", "/x"), ("TORCH_HOME", "")], "/x/torch/hub", "/x/huggingface/hub"),
            (&[("XDG_CACHE_HOME", "/x"), ("TORCH_HOME", "~/t"), ("HF_HOME", "~")], "/me/t/hub", "/me/hub"),
            (&[("TORCH_HOME", "~t"), ("HF_HOME", "/h"), ("HF_HUB_CACHE", "/c")], "~t/hub", "/c"),
            (&[("D", "/d"), ("TORCH_HOME", "$D"), ("HF_HOME", "$D/h")], "$D/hub", "/d/h/hub"),
            (&[("D", "/d"), ("HF_HUB_CACHE", "${D}x/$UNSET")], "/me/.cache/torch/hub", "/dx/$UNSET"),
        ] {
            let settings = read(variables);
            assert_eq!(settings.hub_dir().unwrap(), Path::new(torch));
            assert_eq!(settings.hf_cache().unwrap(), Path::new(hf));
        }
        let homeless = Settings::read(None, |_| None);
        assert!(homeless.hub_dir().unwrap_err().to_string().contains("TORCH_HOME"));
    }

    #[test]
    fn switches_take_the_usual_words() {
        for (value, on) in [("1", true), ("true", true), ("Yes", true), ("0", false), ("off", false)] {
            assert_eq!(read(&[("HF_HUB_OFFLINE", value)]).hf_offline, on, "{value}");
        }
    }

    #[test]
    fn secrets_are_never_shown() {
        let settings = read(&[("GITHUB_TOKEN", "secret\r\nX: y"), ("HF_ENDPOINT", "http://me:secret@h")]);
        let error = settings.github.address([], &[]).err().unwrap().to_string();
        assert!(error.starts_with("GITHUB_TOKEN: "), "{error}");
        assert!(!format!("{settings:?} {error}").contains("secret"));
    }
}
