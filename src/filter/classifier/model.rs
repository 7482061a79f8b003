//! Scores a text with a supervised fastText model, as fastText 0.9 does.
//!
//! ```text
//! | magic: i32 | version: i32 | 12 settings: i32 | one more: f64 | dictionary |
//! | is quantized: u8 | input matrix | is quantized: u8 | output matrix |
//! ```
//!
//! The `fasttext` crate (0.8) cannot serve: it takes a quantized model's hierarchical softmax for a
//! plain one, which gives lid.176.ftz wrong labels. Exponentials come from `libm`, since those of
//! the system differ in their last bit.

use super::dictionary::{Dictionary, Runs};
use super::file::{Cursor, Flaw, require};
use super::matrix::Matrix;
use crate::base::hash::Checksum;
use crate::{Error, Result};

const MAGIC: i32 = 793_712_314;
const SUPERVISED: usize = 3;
/// Runs of more characters or words would take time out of proportion to a text.
const MAX_RUN_LENGTH: usize = 100;
/// fastText adds this to each probability before it takes the logarithm.
const SMOOTHING: f32 = 1e-5;

pub(crate) struct Model {
    file: Vec<u8>,
    dimensions: usize,
    dictionary: Dictionary,
    input: Matrix,
    output: Matrix,
    loss: Loss,
}

enum Loss {
    Softmax,
    /// Each label has a probability of its own.
    Logistic,
    /// The two children of each inner node of a tree. The labels are its first nodes.
    Hierarchical(Vec<[usize; 2]>),
}

impl Model {
    /// `name` is what messages call the file.
    pub fn new(name: &str, file: Vec<u8>) -> Result<Self> {
        Self::read(file).map_err(|flaw| {
            let hint = "give --classifier a whole .bin or .ftz file from `fasttext supervised`; \
                        if this was one, download it again";
            Error::input(name, flaw, hint)
        })
    }

    fn read(file: Vec<u8>) -> Result<Self, Flaw> {
        let cursor = &mut Cursor::new(&file);
        let version = match (cursor.i32(), cursor.i32()) {
            (Ok(MAGIC), Ok(version @ 11..=12)) => version,
            (Ok(MAGIC), Ok(_)) => return Err("is of a version of fastText that is not known"),
            _ => return Err("is no fastText model"),
        };
        let mut settings = [0; 12];
        settings.iter_mut().try_for_each(|setting| cursor.count().map(|read| *setting = read))?;
        let [dimensions, _, _, _, _, most_words, loss, kind, buckets, least, most, _] = settings;
        let _sampling_threshold = cursor.i64()?;
        if kind != SUPERVISED {
            return Err("holds word vectors, and is no classifier");
        }
        require(dimensions > 0 && most.max(most_words) <= MAX_RUN_LENGTH)?;
        // The classifiers of version 11 have no runs of characters, whatever their settings say.
        let most_characters = if version == 11 { 0 } else { most };
        let runs =
            Runs { buckets: buckets as u32, least_characters: least, most_characters, most_words };

        let dictionary = Dictionary::read(cursor, &file, runs)?;
        let (is_quantized, counts) = (cursor.flag()?, &dictionary.label_counts);
        let input = Matrix::read(cursor, is_quantized, [dictionary.rows(), dimensions])?;
        let is_output_quantized = cursor.flag()? && is_quantized;
        let output = Matrix::read(cursor, is_output_quantized, [counts.len(), dimensions])?;
        require(cursor.is_at_end())?;
        let loss = match loss {
            1 => Loss::Hierarchical(huffman_tree(counts)),
            2 | 4 => Loss::Logistic,
            3 => Loss::Softmax,
            _ => return Err("is damaged: it names no loss that fastText has"),
        };
        Ok(Self { file, dimensions, dictionary, input, output, loss })
    }

    pub fn file(&self) -> &[u8] {
        &self.file
    }

    pub fn checksum(&self) -> String {
        Checksum::of(&self.file).hex()
    }

    pub(super) fn labels(&self) -> Vec<String> {
        self.dictionary.labels(&self.file)
    }

    /// The score of each label.
    pub(super) fn scores(&self, text: &str) -> Vec<f32> {
        let (file, labels) = (&self.file[..], self.dictionary.label_counts.len());
        let (mut mean, mut rows) = (vec![0.0; self.dimensions], 0_u64);
        self.dictionary.each_row(file, text, |row| {
            self.input.add_row(file, row, &mut mean);
            rows += 1;
        });
        if rows == 0 {
            return vec![0.0; labels];
        }
        mean.iter_mut().for_each(|sum| *sum *= (1.0 / rows as f64) as f32);

        let logit = |row| self.output.dot_row(file, row, &mean);
        match &self.loss {
            Loss::Softmax => softmax((0..labels).map(logit).collect()),
            Loss::Logistic => {
                (0..labels).map(|row| stepped_sigmoid(logit(row)) + SMOOTHING).collect()
            }
            Loss::Hierarchical(inner_nodes) => {
                let mut scores = vec![1.0; labels + inner_nodes.len()];
                for (row, &[left, right]) in inner_nodes.iter().enumerate().rev() {
                    let (own, to_right) = (scores[labels + row], sigmoid(logit(row)));
                    scores[left] = own * (1.0 - to_right + SMOOTHING);
                    scores[right] = own * (to_right + SMOOTHING);
                }
                scores.truncate(labels);
                scores
            }
        }
    }
}

fn softmax(mut logits: Vec<f32>) -> Vec<f32> {
    let highest = logits.iter().copied().fold(f32::MIN, f32::max);
    logits.iter_mut().for_each(|logit| *logit = libm::expf(*logit - highest));
    let sum: f32 = logits.iter().sum();
    logits.into_iter().map(|power| power / sum + SMOOTHING).collect()
}

fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-logit))
}

/// fastText looks these up in a table, which has 32 steps for each unit from -8 to 8.
fn stepped_sigmoid(logit: f32) -> f32 {
    match logit {
        ..-8.0 => 0.0,
        -8.0..=8.0 => sigmoid(((logit + 8.0) * 32.0).floor() / 32.0 - 8.0),
        _ => 1.0,
    }
}

/// The children of each inner node, from the lowest up. The labels' `counts` are in falling order.
fn huffman_tree(counts: &[i64]) -> Vec<[usize; 2]> {
    let labels = counts.len();
    let (mut labels_left, mut next_inner) = (labels, labels);
    let (mut counts, mut inner_nodes) = (counts.to_vec(), Vec::new());
    for _ in 1..labels {
        let children = [(); 2].map(|()| {
            let is_rarer = |label: usize| counts.get(next_inner).is_none_or(|&n| counts[label] < n);
            if labels_left > 0 && is_rarer(labels_left - 1) {
                labels_left -= 1;
                labels_left
            } else {
                next_inner += 1;
                next_inner - 1
            }
        });
        counts.push(counts[children[0]].saturating_add(counts[children[1]]));
        inner_nodes.push(children);
    }
    inner_nodes
}
