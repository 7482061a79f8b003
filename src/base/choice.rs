//! Enums whose values are words. The same word serves flags, manifests and `parse`.

use crate::Error;

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $crate::base::choice::Choice for $name {
            const WORDS: &[(&str, Self)] = &[$(($word, Self::$variant)),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.pad(match self { $(Self::$variant => $word,)+ })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(word: &str) -> $crate::Result<Self> {
                $crate::base::choice::Choice::from_word(word)
            }
        }
    };
}
pub(crate) use choice;

pub(crate) trait Choice: Copy + Send + Sync + 'static {
    const WORDS: &[(&str, Self)];

    fn from_word(word: &str) -> Result<Self, Error> {
        let found = Self::WORDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word));
        found.map(|&(_, choice)| choice).ok_or_else(|| {
            let known: Vec<_> = Self::WORDS.iter().map(|(known, _)| *known).collect();
            Error::usage(
                format!("{word:?} is not a choice here"),
                format!("use {}", known.join(", ")),
            )
        })
    }
}
