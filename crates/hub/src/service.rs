//! A server and its token. Only here does a token meet an address, so it cannot go to another server.

use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::{fmt, fs, io};

use fatwood_fetch::Source;
use url::Url;

use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) url: String,
    name: &'static str,
    token: Option<Token>,
    /// The service's own addresses, to which a mirror may pass a request on with its token.
    homes: &'static [&'static str],
    warned: Arc<Once>,
}

#[derive(Clone)]
pub(crate) enum Token {
    /// A variable's name and value.
    Variable(&'static str, String),
    /// Read only when a request is made. It need not exist.
    File(PathBuf),
}

/// One address on a service.
pub(crate) struct Address {
    pub(crate) anonymous: Source,
    /// `None` if the user has no token.
    pub(crate) with_token: Option<Source>,
}

impl Address {
    /// With the token, if there is one.
    pub(crate) fn source(&self) -> &Source {
        self.with_token.as_ref().unwrap_or(&self.anonymous)
    }
}

impl Service {
    pub(crate) fn github(url: Option<String>, token: Option<Token>) -> Self {
        let url = url.unwrap_or_else(|| "https://github.com".into());
        Self::new(url, "the address of GitHub (FATWOOD_GITHUB_URL)", token, &[])
    }

    pub(crate) fn hugging_face(url: Option<String>, token: Option<Token>) -> Self {
        const HOMES: &[&str] = &["https://huggingface.co", "https://hf.co"];
        Self::new(
            url.unwrap_or_else(|| HOMES[0].into()),
            "the Hugging Face endpoint (HF_ENDPOINT)",
            token,
            HOMES,
        )
    }

    fn new(url: String, name: &'static str, token: Option<Token>, homes: &'static [&'static str]) -> Self {
        Self { url, name, token, homes, warned: Arc::new(Once::new()) }
    }

    /// The REST API of this GitHub. An Enterprise Server has it under its own address.
    pub(crate) fn github_api(&self) -> Self {
        let url = match self.url.trim_end_matches('/') {
            "https://github.com" => "https://api.github.com".into(),
            server => format!("{server}/api/v3"),
        };
        Self { url, ..self.clone() }
    }

    /// The address of a path on this server. Each segment is plain text, `/` included.
    pub(crate) fn address<'a>(
        &self,
        segments: impl IntoIterator<Item = &'a str>,
        query: &[(&str, &str)],
    ) -> Result<Address> {
        let malformed = || Error::invalid(format!("{} is not an http:// or https:// URL", self.name));
        let url = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(malformed)?;
        url.path_segments_mut().map_err(|()| malformed())?.pop_if_empty().extend(segments);
        for (key, value) in query {
            url.query_pairs_mut().append_pair(key, value);
        }
        let anonymous: Source = url.as_str().parse().map_err(Error::fetch)?;

        // A user in the URL is sent in place of the token.
        let token = self.read_token()?.filter(|_| url.username().is_empty());
        let Some(token) = token else { return Ok(Address { anonymous, with_token: None }) };
        let source = anonymous.clone().bearer(token);
        let source = source.map_err(|error| Error::fetch(error).context(self.token_origin()))?;
        let homes = self.homes.iter().filter_map(|home| home.parse().ok());
        Ok(Address { anonymous, with_token: Some(homes.fold(source, |source, home| source.trust(&home))) })
    }

    /// Says that the server turned the token down, and where that came from.
    pub(crate) fn rejection(&self) -> String {
        format!("the token in {} is rejected, perhaps as expired", self.token_origin())
    }

    /// Warns, once, that a request succeeded only without the token.
    pub(crate) fn warn_of_rejection(&self) {
        self.warned.call_once(|| log::warn!("{}; going on without it", self.rejection()));
    }

    fn token_origin(&self) -> String {
        match &self.token {
            Some(Token::Variable(name, _)) => name.to_string(),
            Some(Token::File(path)) => path.display().to_string(),
            None => String::new(),
        }
    }

    fn read_token(&self) -> Result<Option<String>> {
        let token = match &self.token {
            None => return Ok(None),
            Some(Token::Variable(_, token)) => token.clone(),
            Some(Token::File(path)) => match fs::read_to_string(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                token => token.map_err(Error::io("read", path))?,
            },
        };
        Ok(Some(token.trim_start_matches('\u{feff}').trim().to_owned()).filter(|token| !token.is_empty()))
    }
}

impl fmt::Debug for Service {
    // A `Source` shows no password, query or token.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Service").field(&self.url.parse::<Source>().ok()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_belongs_to_its_github() {
        let api = |url: Option<&str>| Service::github(url.map(Into::into), None).github_api().url;
        assert_eq!(api(None), "https://api.github.com");
        assert_eq!(api(Some("https://git.example.org/")), "https://git.example.org/api/v3");
    }
}
