//! Tells URLs from paths, and takes from a URL the parts that can grant access.

use std::path::{Path, PathBuf};

pub(crate) const BUCKET_SCHEMES: [&str; 6] = ["s3", "s3a", "gs", "az", "abfs", "abfss"];
/// The URLs of these schemes can name an account, as in `abfss://CONTAINER@ACCOUNT.dfs.core.windows.net`.
pub(crate) const AZURE_SCHEMES: [&str; 2] = ["abfs", "abfss"];

/// The scheme in lower case, if `input` is a URL.
pub(crate) fn scheme(input: &str) -> Option<String> {
    let (scheme, _) = input.split_once("://")?;
    let is_scheme = scheme.len() > 1 && !scheme.contains(['/', '\\']);
    is_scheme.then(|| scheme.to_ascii_lowercase())
}

/// `input` without a URL's user, password and query, any of which can grant access.
pub(crate) fn without_credentials(input: &str) -> String {
    // Something may stand before the scheme: the @ of a list, or a folder that it was joined to.
    let Some((scheme, rest)) = input.split_once("://").filter(|(scheme, _)| scheme.len() > 1)
    else {
        return input.into();
    };
    let (start, scheme) = (&input[..input.len() - rest.len()], scheme.to_ascii_lowercase());
    let authority = |text: &str| text.find(['/', '?', '#']).unwrap_or(text.len());
    // People paste a password as it is, with characters that would end the host.
    let port = rest[..authority(rest)].split_once(':').map(|(_, port)| port);
    let has_password =
        port.is_some_and(|port| port.parse::<u16>().is_err()) && !rest.starts_with('[');
    let host = rest.find('@').filter(|_| has_password).unwrap_or(0);
    let user_end = rest[..host + authority(&rest[host..])].rfind('@');
    // In Azure's URLs, the word before the @ is the container.
    let names_container = AZURE_SCHEMES.iter().any(|azure| scheme.ends_with(azure));
    let user_end = user_end.filter(|&at| !names_container || rest[..at].contains(':'));
    let rest = &rest[user_end.map_or(0, |at| at + 1)..];
    // In a store's URL, a question mark can also be part of a glob.
    let is_query = |after: &str| {
        scheme.contains("http") || after.split('/').next().is_some_and(|key| key.contains('='))
    };
    let query = rest.match_indices(['?', '#']).map(|(at, _)| at).find(|&at| is_query(&rest[at..]));
    format!("{start}{}", &rest[..query.unwrap_or(rest.len())])
}

/// For a message about a path, since a user may give a URL where only a local file can stand.
pub(crate) fn path_without_credentials(path: &Path) -> PathBuf {
    path.to_str().map_or_else(|| path.into(), |text| without_credentials(text).into())
}

/// For the name of a file that is not there, which may be a URL whose scheme is missing or mistyped.
pub(crate) fn mistyped_without_credentials(name: &str) -> String {
    let has_query = name.split_once('?').is_some_and(|(_, query)| query.contains('='));
    let has_password = name.split_once('@').is_some_and(|(user, _)| user.contains(':'));
    if !has_query && !has_password {
        return name.into();
    }
    let rest = name.split_once(":/").map_or(name, |(_, rest)| rest);
    let shown = without_credentials(&format!("http://{rest}"));
    [&name[..name.len() - rest.len()], &shown["http://".len()..]].concat()
}

/// For a message that may repeat any of the user's arguments, in quotes or without.
pub(crate) fn text_without_credentials(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for spaced_word in text.split_inclusive(char::is_whitespace) {
        let word = spaced_word.trim_end().trim_end_matches(['\'', '"', '`', ')', ':', ',', ';']);
        cleaned += &without_credentials(word);
        cleaned += &spaced_word[word.len()..];
    }
    cleaned
}

pub(crate) fn is_url(path: &std::path::Path) -> bool {
    scheme(&path.to_string_lossy()).is_some()
}

pub(crate) fn is_in_bucket(name: &str) -> bool {
    scheme(name).is_some_and(|scheme| BUCKET_SCHEMES.contains(&&*scheme))
}

#[cfg(test)]
mod tests {
    use super::{text_without_credentials, without_credentials};

    #[test]
    fn only_what_can_grant_access_is_taken_from_a_url() {
        for (typed, shown) in [
            ("https://me:p@ss@host:8/a@b.txt?sig=x#y", "https://host:8/a@b.txt"),
            ("HTTP://token@host/a?token", "HTTP://host/a"),
            ("s3://key:se/cret@bucket/a", "s3://bucket/a"),
            (" git+https://me:pa#ss?@host/a", " git+https://host/a"),
            ("hf://datasets/a/b@v1/c?token=x", "hf://datasets/a/b@v1/c"),
            ("@https://me:pass@host/list?sig=x", "@https://host/list"),
            ("recipes/https://me:pass@host/a?sig=x", "recipes/https://host/a"),
            ("az://box/a?sv=1&sig=x", "az://box/a"),
            (
                "abfss://box@me.dfs.core.windows.net/a?sig=x",
                "abfss://box@me.dfs.core.windows.net/a",
            ),
            ("abfss://box:key@me.dfs.core.windows.net/a", "abfss://me.dfs.core.windows.net/a"),
        ] {
            assert_eq!(without_credentials(typed), shown);
        }
        for kept in ["s3://b/??/lang=en/*", "hf://datasets/a/b@v1/?", "http://h:8/a@b", "a@b?c=d"] {
            assert_eq!(without_credentials(kept), kept);
        }
    }

    #[test]
    fn a_message_keeps_the_words_around_its_urls() {
        assert_eq!(
            text_without_credentials("is 'http://me:pw@h/a?sig=x':\nme@h? or az://b/c?sig=x"),
            "is 'http://h/a':\nme@h? or az://b/c"
        );
    }
}
