//! The steps between encoding and writing. A step ends wherever a partition needs word from the
//! others: a sum over their reports, or mail.

use super::near::{candidates, chains, samples, verify};
use super::partition::{Partition, receive_in_order};
use super::{count, dedup, earlier, mix, per_source, ranking, rows, split, survey};
use crate::Result;
use crate::job::{Dedup, InputGroup, Outline, Pack, Settings, SplitBy, Val};

pub(crate) const LIMIT: &str = "limit";
pub(crate) const COUNT: &str = "count";
/// The last step. After it, every token's place in the output is known.
pub(crate) const PLACE: &str = "place";

type Action = fn(&mut Partition) -> Result<()>;

pub(crate) struct Step {
    pub name: &'static str,
    /// Whether it reads mail from the step before, besides the reports.
    pub reads_mail: bool,
    /// Whether it leaves a list of the records that it has dropped.
    pub lists_drops: bool,
    actions: Vec<Action>,
}

impl Step {
    pub fn run(&self, partition: &mut Partition) -> Result<()> {
        self.actions.iter().try_for_each(|action| action(partition))
    }
}

/// The steps that a job's settings call for, in order.
pub(crate) fn steps(settings: &Settings, outline: &Outline) -> Vec<Step> {
    let mut steps = Steps { settings, outline, all: Vec::new() };
    steps.count();
    steps.mark_earlier();
    steps.dedup();
    steps.leave_out_earlier();
    steps.split();
    steps.mix();
    steps.shuffle();
    steps.pack();
    steps.place();
    steps.all
}

struct Steps<'a> {
    settings: &'a Settings,
    outline: &'a Outline,
    all: Vec<Step>,
}

impl Steps<'_> {
    /// Begins a step that needs the reports of the one before.
    fn after_reports(&mut self, name: &'static str) -> &mut Self {
        self.all.push(Step { name, reads_mail: false, lists_drops: false, actions: Vec::new() });
        self
    }

    /// Begins a step that also needs the mail of the one before.
    fn after_mail(&mut self, name: &'static str) -> &mut Self {
        self.all.push(Step { name, reads_mail: true, lists_drops: false, actions: Vec::new() });
        self
    }

    /// Adds an action to the step that was begun last.
    fn then(&mut self, action: Action) -> &mut Self {
        self.all.last_mut().expect("a step has been begun").actions.push(action);
        self
    }

    /// The same for an action that drops records. A step has one such at most.
    fn then_dropping(&mut self, action: Action) -> &mut Self {
        self.all.last_mut().expect("a step has been begun").lists_drops = true;
        self.then(action)
    }

    fn count(&mut self) {
        if self.outline.groups.iter().any(InputGroup::has_limit) {
            self.after_reports(LIMIT).then(survey::apply_limits);
        }
        self.after_reports(COUNT).then_dropping(count::enter_documents);
    }

    fn mark_earlier(&mut self) {
        if !self.settings.after.is_empty() {
            self.then(earlier::send_hashes).after_mail("after-compare").then(earlier::compare);
            self.after_mail("after-mark").then(earlier::mark);
        }
    }

    fn leave_out_earlier(&mut self) {
        if !self.settings.after.is_empty() {
            self.after_reports("after-drop").then_dropping(earlier::leave_out);
        }
    }

    fn dedup(&mut self) {
        if self.settings.dedup == Dedup::Near {
            self.then(candidates::send_keys)
                .after_mail("near-buckets")
                .then(candidates::send_pairs);
            self.after_mail("near-pairs").then(candidates::send_sketches);
            self.after_mail("near-compare").then(verify::compare);
            self.after_mail("near-confirm").then(verify::confirm);
            self.after_mail("near-drop").then_dropping(verify::drop_confirmed);
            self.after_mail("near-chains").then(chains::settle).then(samples::quote);
            self.after_mail("near-settle").then_dropping(chains::drop_settled);
        }
        if self.outline.compares_texts(self.settings) {
            self.then(dedup::send_hashes).after_mail("compare").then(dedup::find_copies);
            self.after_mail("dedup").then_dropping(dedup::drop_copies);
        }
    }

    fn split(&mut self) {
        let Settings { split_by, val, .. } = *self.settings;
        if matches!(split_by, SplitBy::Tail | SplitBy::Numpy) {
            self.after_reports("measure");
        }
        let holds_out_a_count =
            split::holds_out_documents(self.settings) && matches!(val, Val::Tokens(_));
        if holds_out_a_count && split_by != SplitBy::Tail {
            self.then(split::send_for_ranking).after_mail("rank-val").then(ranking::rank);
            self.after_reports("split");
        }
        self.then(split::split_documents);
    }

    fn mix(&mut self) {
        if self.settings.has_amounts() {
            self.then(mix::send_for_ranking).after_mail("rank-mix").then(ranking::rank);
        }
        if !self.settings.sources.is_empty() {
            self.after_reports("mix").then_dropping(mix::send_copies);
        }
    }

    /// The split or the mix has sent each document to the partition that has its key.
    fn shuffle(&mut self) {
        if self.settings.shuffle.has_documents() || !self.settings.sources.is_empty() {
            self.after_mail("sort").then(receive_in_order);
        }
        self.then(count::note_arranged);
    }

    /// Adds the steps that pack. The last one begins after reports and stays open, so that later actions
    /// know where their stretch starts.
    fn pack(&mut self) {
        let settings = self.settings;
        let last_step = if settings.may_cut_documents() { "cut" } else { PLACE };
        if settings.seq_len.is_none() {
            self.after_reports(last_step).then(count::check_arranged);
            return;
        }
        if settings.pack == Some(Pack::BestFit) && !self.outline.keeps_rows {
            self.after_reports("window").then(rows::send_windows);
            self.after_mail("pack").then(receive_in_order);
        }
        let moves_rows = settings.shuffle.has_sequences() || settings.split_by == SplitBy::Sequence;
        self.then(rows::pack).after_reports(if moves_rows { "rows" } else { last_step });
        self.then(count::check_arranged).then(rows::end_with_whole_row);
        if moves_rows {
            if settings.split_by == SplitBy::Sequence && settings.holds_out() {
                self.then(rows::send_for_ranking).after_mail("rank-rows").then(ranking::rank);
                self.after_reports("split-rows");
            }
            self.then(rows::split_rows);
            if settings.shuffle.has_sequences() {
                self.after_mail("sort-rows").then(receive_in_order);
            }
            self.after_reports(last_step);
        }
        self.then(rows::check_rows);
    }

    fn place(&mut self) {
        if self.settings.may_cut_documents() {
            self.then(rows::end_with_whole_chunk).then(count::send_numbers);
            self.after_mail(PLACE).then(count::count_distinct);
        }
        self.then(count::note_placed);
        if self.settings.val_per_source {
            self.then(per_source::refuse_empty_source);
        }
    }
}
