//! One split of a dataset, for random access.

use std::ops::Range;
use std::path::PathBuf;

use crate::base::words::{quoted, some_of};
use crate::{Dataset, Document, Error, Result, Split};

/// A split, which is known to exist.
pub struct View {
    dataset: Dataset,
    split: Split,
}

/// A data file that can be mapped into memory.
pub struct Array {
    /// The file.
    pub path: PathBuf,
    /// Where its ids begin.
    pub offset: u64,
    /// NumPy's code for the type of its ids.
    pub dtype: String,
    /// The file of its loss mask, which has a byte for each id.
    pub mask_path: Option<PathBuf>,
}

impl View {
    pub(super) fn new(dataset: Dataset, split: Option<Split>) -> Result<Self> {
        let split = split.unwrap_or(Split::Train);
        dataset.split(split)?;
        Ok(Self { dataset, split })
    }

    /// The whole dataset.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// Which part of it this is.
    pub fn split(&self) -> Split {
        self.split
    }

    /// The file of this number among the split's, if it is an array on this machine.
    pub fn array(&self, number: usize) -> Result<Option<Array>> {
        let Some(file) = self.dataset.split(self.split)?.files.get(number) else {
            return Ok(None);
        };
        let (path, mask_path) =
            (self.dataset.root().join(&file.path), self.dataset.mask_path(file));
        let found = self.dataset.array_in(file)?;
        Ok(found.map(|(offset, dtype)| Array { path, offset, dtype, mask_path }))
    }

    /// The ids at these positions, and any loss mask.
    pub fn read(&self, tokens: Range<u64>) -> Result<(Vec<u32>, Option<Vec<u8>>)> {
        self.dataset.ids_and_mask(self.split, tokens)
    }

    /// The positions of a document's tokens.
    pub fn place(&self, document: u64) -> Result<Range<u64>> {
        Ok(self.dataset.place(self.split, document)?.0)
    }

    /// The number and positions of each document that has some of these tokens.
    pub fn places_in(&self, tokens: Range<u64>) -> Result<Vec<(u64, Range<u64>)>> {
        self.dataset.places_in(self.split, tokens)?.collect()
    }

    /// The same for each document of the source that has this name.
    pub fn places_of_source(&self, name: &str) -> Result<Vec<(u64, Range<u64>)>> {
        let sources = &self.dataset.manifest().sources;
        let Some(source) = sources.iter().find(|source| source.name == name) else {
            let names = Vec::from_iter(sources.iter().map(|source| quoted(&source.name)));
            let hint = match names.is_empty() {
                true => "only a mix has sources; leave the name out".into(),
                false => format!("its sources are {}", some_of(&names, 20)),
            };
            return Err(Error::usage(
                format!("{} has no source {}", self.dataset.name(), quoted(name)),
                hint,
            ));
        };
        let mut places = Vec::new();
        for (entry, number) in self.dataset.entries(self.split)?.zip(0..) {
            let (place, entry) = entry?;
            places.extend(
                (source.origins[0]..source.origins[1])
                    .contains(&entry.origin)
                    .then_some((number, place)),
            );
        }
        Ok(places)
    }

    /// The document of this number, with its source.
    pub fn document(&self, number: u64) -> Result<Document> {
        self.dataset.document(self.split, number)
    }
}
