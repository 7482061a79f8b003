//! Sets of defaults that do the job of a well-known script.

use super::{Clean, Format, OnError, Settings, Shuffle, choice};

choice! {
    /// A set of defaults that does the job of a well-known script.
    Preset {
        /// DeCLUTR's preprocessor: lower-case lines of single-spaced words, in input order.
        Declutr = "declutr",
    }
}

impl Preset {
    /// Sets what the preset decides. Call it first, so that other changes override it.
    pub fn apply(self, settings: &mut Settings) {
        match self {
            Self::Declutr => {
                settings.cleaning.clean = vec![Clean::Whitespace, Clean::Lowercase];
                settings.reading.on_error = OnError::Skip;
                settings.shuffle = Shuffle::None;
                settings.format = Format::Text;
            }
        }
    }
}
