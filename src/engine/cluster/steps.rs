//! The steps that the settings call for. A step ends wherever a lane needs word from the others.

use super::lane::Lane;
use super::plan::Plan;
use super::shared::{Grid, Mail};
use super::{choose, idle, ranking, rows, spread, survey, write};
use crate::arrange::{holds_out_documents, moves_rows};
use crate::job::{Dedup, Pack, SplitBy, Val};
use crate::work::segment::Amount;
use crate::{Result, Split};

pub(super) const ENCODE: &str = "encode";
pub(super) const COUNT: &str = "count";
pub(super) const ORIGINS: &str = "origins";
pub(super) const WRITE: &str = "write";
pub(super) const FINISH: &str = "finish";

pub(super) type Action = fn(&mut Lane) -> Result<()>;

/// A step that lanes get their state, reports and mail from.
#[derive(Clone, Copy)]
pub(super) struct Before {
    pub name: &'static str,
    pub grid: Grid,
}

impl Before {
    pub fn relay_name(self) -> String {
        format!("{}-relay", self.name)
    }
}

pub(super) enum Work {
    Encode,
    Lanes(Before, Vec<Action>),
    Relay(Before),
    Origins,
    Finish,
}

pub(super) struct Step {
    pub name: String,
    pub tasks: usize,
    pub work: Work,
}

impl Step {
    pub fn phase(&self) -> &'static str {
        match self.name.trim_end_matches("-relay") {
            ENCODE => "encode",
            "spread" | ORIGINS | WRITE | FINISH => "write",
            _ => "arrange",
        }
    }
}

struct Steps {
    all: Vec<Step>,
    last: Before,
}

impl Steps {
    /// Begins a step, which gets this from the last.
    fn step(&mut self, name: &'static str, mail: Mail) -> &mut Self {
        let before = Before { grid: Grid { mail, ..self.last.grid }, ..self.last };
        if let tasks @ 1.. = before.grid.relays() {
            self.all.push(Step { name: before.relay_name(), tasks, work: Work::Relay(before) });
        }
        let work = Work::Lanes(before, Vec::new());
        self.all.push(Step { name: name.into(), tasks: before.grid.tasks, work });
        self.last.name = name;
        self
    }

    fn after_reports(&mut self, name: &'static str) -> &mut Self {
        self.step(name, Mail::None)
    }

    fn after_mail(&mut self, name: &'static str) -> &mut Self {
        self.step(name, Mail::Records)
    }

    fn then(&mut self, action: Action) -> &mut Self {
        if let Some(Step { work: Work::Lanes(_, actions), .. }) = self.all.last_mut() {
            actions.push(action);
        }
        self
    }

    /// Up to the documents of each split in their order.
    fn arrange_documents(&mut self, plan: &Plan) {
        let settings = &plan.settings;
        if plan.parts.iter().any(|part| part.limit != Amount::UNLIMITED) {
            self.after_reports("limit").then(survey::limit);
        }
        self.after_reports(COUNT).then(idle::refuse).then(survey::count);
        if settings.dedup == Dedup::Exact || plan.parts.iter().any(|part| part.split == Split::Val)
        {
            self.then(choose::send_hashes).after_mail("compare").then(choose::compare);
            self.after_mail("dedup").then(choose::drop_copies);
        }
        if matches!(settings.split_by, SplitBy::Tail | SplitBy::Numpy) {
            self.after_reports("measure");
        }
        if holds_out_documents(settings)
            && matches!(settings.val, Val::Tokens(_))
            && settings.split_by != SplitBy::Tail
        {
            self.then(choose::send_places).after_mail("rank-val").then(ranking::rank);
            self.after_reports("split");
        }
        self.then(choose::split);
        if settings.has_amounts() {
            self.then(choose::send_samples).after_mail("rank-mix").then(ranking::rank);
        }
        if !settings.sources.is_empty() {
            self.after_reports("mix").then(choose::mix);
        }
        if settings.shuffle.has_documents() || !settings.sources.is_empty() {
            self.after_mail("sort").then(|lane| lane.receive_in_order());
        }
        self.then(choose::note_arranged);
    }

    /// Up to the step that knows every token's place.
    fn arrange_rows(&mut self, plan: &Plan) {
        let settings = &plan.settings;
        if settings.seq_len.is_none() {
            self.after_reports("place").then(choose::check_arranged);
            return;
        }
        if settings.pack == Some(Pack::BestFit) {
            self.after_reports("window").then(rows::send_windows);
            self.after_mail("pack").then(|lane| lane.receive_in_order());
        }
        self.then(rows::pack).after_reports(if moves_rows(settings) { "rows" } else { "place" });
        self.then(choose::check_arranged).then(rows::end_rows);
        if moves_rows(settings) {
            if settings.split_by == SplitBy::Sequence && settings.holds_out() {
                self.then(rows::send_places).after_mail("rank-rows").then(ranking::rank);
                self.after_reports("split-rows");
            }
            self.then(rows::arrange);
            if settings.shuffle.has_sequences() {
                self.after_mail("sort-rows").then(|lane| lane.receive_in_order());
            }
            self.after_reports("place");
        }
        self.then(rows::check_rows);
    }
}

pub(super) fn steps(plan: &Plan) -> Vec<Step> {
    let tasks = plan.lanes.len();
    let last = Before { name: ENCODE, grid: Grid { tasks, mail: Mail::None } };
    let mut steps =
        Steps { all: vec![Step { name: ENCODE.into(), tasks, work: Work::Encode }], last };
    steps.arrange_documents(plan);
    steps.arrange_rows(plan);
    steps.then(rows::end_chunks).then(spread::place).after_mail("spread").then(spread::spread);
    if plan.settings.format.tokens().is_some_and(|format| format.names_origins()) {
        steps.all.push(Step { name: ORIGINS.into(), tasks: 1, work: Work::Origins });
    }
    steps.step(WRITE, Mail::Tokens).then(write::write);
    steps.all.push(Step { name: FINISH.into(), tasks: 1, work: Work::Finish });
    steps.all
}
