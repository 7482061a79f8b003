//! A job on a thread of its own. The caller's thread stays free to feed it, show it and stop it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use super::{FEED_NAMES, Fed, Keywords, Report, Status, Value, View};
use crate::base::progress::Progress;
use crate::cli::args::Command;
use crate::cli::meter::{Meter, POLL};
use crate::cli::{cluster, jobs, keywords, train};
use crate::engine::Work;
use crate::io::feed::Feed;
use crate::{Error, Result};

/// What `inputs` or `val_input` is.
pub enum Input {
    /// As on the command line.
    Named(Vec<String>),
    /// The caller will be asked for it.
    Fed,
}

/// What the caller is to do next.
pub enum Event<T> {
    /// [Answer](Call::answer) for the input at this place in [`FEED_NAMES`].
    Wants(usize),
    /// [Show](Call::show) the progress.
    Tick,
    /// The job has ended.
    Done(Result<T>),
}

/// A running job. Dropping it asks the job to stop.
pub struct Call<T> {
    progress: Arc<Progress>,
    meter: Meter,
    last_tick: Instant,
    events: Receiver<std::thread::Result<Event<T>>>,
    answers: [Option<Sender<Fed>>; 2],
}

type Events<T> = Sender<std::thread::Result<Event<T>>>;

impl Call<Report> {
    /// Starts `build`, `plan`, `convert` or `train-tokenizer`. With `may_draw`, a terminal gets a bar.
    pub fn write(
        subcommand: &str,
        inputs: [Input; 2],
        mut keywords: Keywords,
        may_draw: bool,
    ) -> Result<Self> {
        let ((mut call, events), mut feeds) = (Self::new(may_draw), Vec::new());
        let mut numbers = 0..;
        let [train, val] = inputs.map(|input| match (input, numbers.next().unwrap_or(0)) {
            (Input::Named(names), _) => names,
            (Input::Fed, number) => {
                let events = events.clone();
                let ask = move || drop(events.send(Ok(Event::Wants(number))));
                let (feed, answers) = Feed::new(FEED_NAMES[number], ask);
                feeds.push(feed);
                call.answers[number] = Some(answers);
                vec![FEED_NAMES[number].into()]
            }
        });
        if !val.is_empty() {
            keywords.push(("val_input".into(), Value::Words(val)));
        }
        let (work, mut request) = match keywords::parse(subcommand, train, keywords)? {
            Command::Build(args) => (Some(Work::Build), args.into_request()?),
            Command::Plan(args) => (None, args.into_request()?),
            Command::Convert(args) => (Some(Work::Convert), args.into_request()),
            Command::TrainTokenizer(args) => {
                let mut request = args.into_request()?;
                request.config.feeds = feeds;
                return call.start(events, move |progress| train::run(&request, progress));
            }
            _ => unreachable!("no other subcommand reads iterables"),
        };
        request.config.feeds = feeds;
        call.start(events, move |progress| match work {
            Some(work) => jobs::write(work, &request, progress),
            None => jobs::plan(&request, progress),
        })
    }

    /// Starts `verify`, `report` or `task`.
    pub fn read(
        subcommand: &str,
        arguments: Vec<String>,
        keywords: Keywords,
        may_draw: bool,
    ) -> Result<Self> {
        let command = keywords::parse(subcommand, arguments, keywords)?;
        let (call, events) = Self::new(may_draw);
        call.start(events, move |progress| match command {
            Command::Verify(args) => jobs::verify(&args, progress),
            Command::Report(args) => jobs::report(&args, progress),
            Command::Task(args) => cluster::task(&args, progress),
            _ => unreachable!("no other is asked for"),
        })
    }
}

impl Call<View> {
    /// Starts opening a dataset, with the options of `inspect`.
    pub fn open(path: String, keywords: Keywords) -> Result<Self> {
        let Command::Inspect(args) = keywords::parse("inspect", vec![path], keywords)? else {
            unreachable!("that is what was parsed")
        };
        let (call, events) = Self::new(false);
        call.start(events, move |progress| {
            View::new(jobs::open(&args.dataset, progress)?, args.split)
        })
    }
}

impl<T: Send + 'static> Call<T> {
    fn new(may_draw: bool) -> (Self, Events<T>) {
        let ((sender, events), (progress, answers)) = (mpsc::channel(), Default::default());
        let (meter, last_tick) = (Meter::new(may_draw), Instant::now());
        (Self { progress, meter, last_tick, events, answers }, sender)
    }

    fn start(
        self,
        events: Events<T>,
        job: impl FnOnce(&Progress) -> Result<T> + Send + 'static,
    ) -> Result<Self> {
        let progress = self.progress.clone();
        let run =
            move || events.send(catch_unwind(AssertUnwindSafe(|| Event::Done(job(&progress)))));
        std::thread::Builder::new().spawn(run).map(|_| self).map_err(|error| {
            Error::usage(format!("cannot start a thread: {error}"), "run fewer jobs at once")
        })
    }

    /// Waits for a tenth of a second at most.
    pub fn wait(&mut self) -> Event<T> {
        let left = POLL.checked_sub(self.last_tick.elapsed());
        if let Some(event) = left.and_then(|left| self.events.recv_timeout(left).ok()) {
            return event.unwrap_or_else(|panic| resume_unwind(panic));
        }
        self.last_tick = Instant::now();
        Event::Tick
    }
}

impl<T> Call<T> {
    /// A job that has ended takes no answer.
    pub fn answer(&self, input: usize, fed: Fed) {
        self.answers[input].as_ref().map(|answers| answers.send(fed));
    }

    /// Calls `notify` with each new notice. Returns where the job is, unless a bar shows that.
    pub fn show(&mut self, notify: impl FnMut(&str)) -> Option<Status> {
        self.meter.show_notices(&self.progress, notify);
        self.meter.update(&self.progress)
    }

    /// Asks the job to stop.
    pub fn interrupt(&mut self) {
        self.progress.interrupt.0.store(1, Relaxed);
        self.answers = Default::default();
    }
}

impl<T> Drop for Call<T> {
    fn drop(&mut self) {
        self.interrupt();
    }
}
