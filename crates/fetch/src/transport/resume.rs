//! Deciding whether a reply continues the bytes already held.

/// What tells one state of a remote file from another.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    /// Of the whole file, in bytes.
    pub(crate) size: Option<u64>,
    /// A strong `ETag`, or else the `Last-Modified` date.
    pub(crate) validator: Option<String>,
}

/// The first `offset` bytes of `version` are held.
#[derive(Debug)]
pub(crate) struct Resume {
    pub(crate) offset: u64,
    pub(crate) version: Version,
}

impl Resume {
    /// The value of the `Range` header that asks for the rest.
    pub(super) fn range(&self) -> String {
        format!("bytes={}-", self.offset)
    }

    /// Not every server honours `If-Range`, so the versions are compared here too.
    pub(super) fn is_continued_by(&self, start: u64, version: &Version) -> bool {
        fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        start == self.offset
            && agree(&self.version.size, &version.size)
            && agree(&self.version.validator, &version.validator)
    }
}

/// The first byte and the file's size from `Content-Range: bytes FIRST-LAST/SIZE`.
///
/// A size of `*` gives `None` too: nothing would show whether such a range reaches the end of the file.
pub(super) fn parse_content_range(header: &str) -> Option<(u64, u64)> {
    let (first, rest) = header.strip_prefix("bytes ")?.split_once('-')?;
    let (last, size) = rest.split_once('/')?;
    let [first, last, size] = [first, last, size].map(|number| number.parse::<u64>().ok());
    (first? <= last? && last? < size?).then_some((first?, size?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_range_inside_a_known_size_parses() {
        assert_eq!(parse_content_range("bytes 5-9/10"), Some((5, 10)));
        for header in ["", "bytes */10", "bytes 5-9/*", "bytes 10-9/10", "bytes 5-10/10", "rows 5-9/10"] {
            assert_eq!(parse_content_range(header), None, "{header}");
        }
    }

    #[test]
    fn a_continuation_has_the_same_place_size_and_validator() {
        let version = |size, tag: Option<&str>| Version { size: Some(size), validator: tag.map(Into::into) };
        let resume = Resume { offset: 5, version: version(10, Some("a")) };
        for (start, size, tag, continues) in [
            (5, 10, Some("a"), true),
            (5, 10, None, true),
            (4, 10, Some("a"), false),
            (5, 11, Some("a"), false),
            (5, 10, Some("b"), false),
        ] {
            assert_eq!(
                resume.is_continued_by(start, &version(size, tag)),
                continues,
                "{start} {size} {tag:?}"
            );
        }
    }
}
