//! `--classifier` and `--keep-label`: keeps the texts that a fastText model scores as wanted.

mod dictionary;
mod file;
mod matrix;
mod model;

use std::cmp::Ordering;
use std::sync::Arc;

use self::dictionary::LABEL_PREFIX;
pub(crate) use self::model::Model;
use super::{Filter, Match, Score, Verdict};
use crate::base::words::{quoted, some_of};
use crate::{Error, Result};

/// Each operator, and how a score may stand to its bound.
const OPERATORS: [(&str, &[Ordering]); 4] = [
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">", &[Ordering::Greater]),
    ("<", &[Ordering::Less]),
];

pub(super) struct Classifier {
    model: Arc<Model>,
    /// These are without their prefix.
    labels: Vec<String>,
    rules: Vec<Rule>,
}

struct Rule {
    label: usize,
    /// With no bound, the label must be the likeliest.
    bound: Option<(&'static [Ordering], f32)>,
}

impl Classifier {
    pub fn new(model: Arc<Model>, rules: &[String]) -> Result<Self> {
        let labels = Vec::from_iter(model.labels().iter().map(|label| unprefixed(label).into()));
        let rules = rules.iter().map(|rule| Rule::parse(rule, &labels)).collect::<Result<_>>()?;
        Ok(Self { model, labels, rules })
    }
}

fn unprefixed(label: &str) -> &str {
    label.strip_prefix(LABEL_PREFIX).unwrap_or(label)
}

impl Rule {
    fn parse(typed: &str, labels: &[String]) -> Result<Self> {
        let refuse = |problem: &str, hint: String| {
            Error::usage(format!("--keep-label {} {problem}", quoted(typed)), hint)
        };
        let malformed = || {
            let hint = "write it as in 'en>=0.65', with a score from 0 to 1; for several labels, \
                        repeat the flag";
            refuse("is no label with a bound", hint.into())
        };
        let comparison = OPERATORS.iter().find_map(|&(operator, orders)| {
            typed.rsplit_once(operator).map(|(name, bound)| (name, orders, bound))
        });
        let (name, bound) = match comparison {
            Some((name, orders, bound)) => {
                let bound = bound.trim().parse().ok().filter(|bound| (0.0..=1.0).contains(bound));
                (name, Some((orders, bound.ok_or_else(malformed)?)))
            }
            None => (typed, None),
        };
        let name = unprefixed(name.trim());
        let alike = (0..labels.len()).filter(|&at| labels[at].eq_ignore_ascii_case(name));
        match (labels.iter().position(|label| label == name), &Vec::from_iter(alike)[..]) {
            (Some(label), _) | (None, &[label]) => Ok(Self { label, bound }),
            _ if name.contains(['=', ',']) => Err(malformed()),
            _ => {
                // The labels that begin as the name does come first, as eng_Latn for en.
                let (start, mut listed) = (name.to_lowercase(), labels.to_vec());
                listed.sort_by_key(|label| !label.to_lowercase().starts_with(&start));
                let hint = format!("its labels are {}", some_of(&listed, 20));
                Err(refuse("names no label of the classifier", hint))
            }
        }
    }
}

impl Filter for Classifier {
    fn judge_text(&self, text: &str) -> Verdict {
        let scores = self.model.scores(text);
        let likeliest =
            (0..scores.len()).max_by(|&one, &other| scores[one].total_cmp(&scores[other]));
        let holds = |&Rule { label, bound }: &Rule| match bound {
            Some((orders, bound)) => orders.contains(&scores[label].min(1.0).total_cmp(&bound)),
            None => Some(label) == likeliest,
        };
        if self.rules.iter().any(holds) {
            return Verdict::Keep;
        }
        let named = self.rules.iter().map(|rule| rule.label);
        let nearest = named.max_by(|&one, &other| scores[one].total_cmp(&scores[other]));
        let shown = [likeliest, nearest.filter(|_| nearest != likeliest)].into_iter().flatten();
        let score = |at: usize| Match::Label {
            label: self.labels[at].clone(),
            score: Score::of(scores[at].into()),
        };
        Verdict::DropFor("classifier", shown.map(score).collect())
    }

    /// For the hashes of its words, and a copy of the longest.
    fn working_bytes(&self, text: &str) -> u64 {
        4 * text.len() as u64
    }
}
