//! The value of a flag that names one field or several.

use serde::{Deserialize, Serialize};

/// The names of one field or several, whose texts are joined by a line break.
///
/// ```
/// let mut config = tokmill::Config::new(["posts.csv"], "data");
/// config.settings.reading.text_field = "body".into();
/// config.settings.reading.text_field = ["title", "body"].into();
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
pub struct FieldNames(Vec<String>);

/// A manifest has a single name as a string.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Written {
    One(String),
    Several(Vec<String>),
}

impl std::ops::Deref for FieldNames {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl From<&str> for FieldNames {
    fn from(name: &str) -> Self {
        [name].into()
    }
}

impl From<String> for FieldNames {
    fn from(name: String) -> Self {
        Self(vec![name])
    }
}

impl From<Vec<String>> for FieldNames {
    fn from(names: Vec<String>) -> Self {
        Self(names)
    }
}

impl<const N: usize> From<[&str; N]> for FieldNames {
    fn from(names: [&str; N]) -> Self {
        Self(names.map(String::from).into())
    }
}

impl From<Written> for FieldNames {
    fn from(written: Written) -> Self {
        match written {
            Written::One(name) => name.into(),
            Written::Several(names) => names.into(),
        }
    }
}

impl From<FieldNames> for Written {
    fn from(FieldNames(names): FieldNames) -> Self {
        <[String; 1]>::try_from(names).map_or_else(Self::Several, |[name]| Self::One(name))
    }
}
