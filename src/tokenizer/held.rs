//! Tokenizers that a calling program has in memory, and that have no file or hub id.
//!
//! The program holds the content under a name, and gives that name wherever a tokenizer is asked for.

use std::sync::{Arc, Mutex, Weak};

use crate::base::hash::Checksum;

static HELD: Mutex<Vec<Weak<HeldTokenizer>>> = Mutex::new(Vec::new());

/// The content of a tokenizer's file. Its name finds it for as long as this is kept.
pub struct HeldTokenizer {
    /// It follows from the content alone, so that a job has the same manifest each time.
    pub name: String,
    pub(super) file: Vec<u8>,
}

impl HeldTokenizer {
    /// `label` tells people what it is.
    pub fn new(label: &str, file: Vec<u8>) -> Arc<Self> {
        let name = format!("<{label} {}>", &Checksum::of(&file).hex()[..16]);
        let (held, mut all) = (Arc::new(Self { name, file }), HELD.lock().unwrap());
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&held));
        held
    }

    pub(super) fn find(name: &str) -> Option<Arc<Self>> {
        HELD.lock().unwrap().iter().filter_map(Weak::upgrade).find(|held| held.name == name)
    }
}

#[test]
fn a_name_finds_its_tokenizer_only_while_that_is_held() {
    let file = crate::Tokenizer::load("ids:9").unwrap().copy().unwrap().1.to_vec();
    let held = HeldTokenizer::new("digits", file);
    let name = held.name.clone();
    assert_eq!(crate::Tokenizer::load(&name).unwrap().vocab_size(), 9);
    drop(held);
    assert!(crate::Tokenizer::load(&name).is_err());
}
