//! Runs a job. The calling thread feeds it, shows its progress, and answers Ctrl-C.

use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::PyIterator;
use tokmill::bindings::{Call, Event, Input, Keywords, Report, Value, failed_feed, printable};

use crate::errors::exception;
use crate::items::{Reading, Source};
use crate::view::View;

/// A job that waits for a pipe or a server cannot answer, and is left to end by itself.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(FromPyObject)]
pub enum Given {
    Switch(bool),
    Word(String),
    Words(Vec<String>),
}

#[derive(FromPyObject)]
pub enum Inputs<'py> {
    Named(Vec<String>),
    Fed(Bound<'py, PyIterator>),
}

fn keywords(options: Vec<(String, Given)>) -> Keywords {
    let value = |given| match given {
        Given::Switch(is_on) => Value::Switch(is_on),
        Given::Word(word) => Value::Word(word),
        Given::Words(words) => Value::Words(words),
    };
    options.into_iter().map(|(key, given)| (key, value(given))).collect()
}

/// `lone_field` is all that is needed of a dict, if that has a string there.
#[pyfunction]
pub fn write<'py>(
    subcommand: &str,
    inputs: [Inputs<'py>; 2],
    options: Vec<(String, Given)>,
    lone_field: Option<Bound<'py, PyAny>>,
    display: &Bound<'py, PyAny>,
) -> PyResult<(String, String)> {
    let reading = match subcommand {
        "convert" => Reading::Arrays,
        _ => Reading::Documents { lone_field },
    };
    let [(train, train_source), (val, val_source)] = inputs.map(|input| match input {
        Inputs::Named(names) => (Input::Named(names), None),
        Inputs::Fed(items) => (Input::Fed, Some(Source::new(items, &reading))),
    });
    let call = Call::write(subcommand, [train, val], keywords(options), may_draw(display)?);
    attend(call, [train_source, val_source], display).map(texts)
}

#[pyfunction]
pub fn read(
    subcommand: &str,
    arguments: Vec<String>,
    options: Vec<(String, Given)>,
    display: &Bound<PyAny>,
) -> PyResult<(String, String)> {
    let call = Call::read(subcommand, arguments, keywords(options), may_draw(display)?);
    attend(call, [None, None], display).map(texts)
}

#[pyfunction]
pub fn open(path: String, options: Vec<(String, Given)>, display: &Bound<PyAny>) -> PyResult<View> {
    attend(Call::open(path, keywords(options)), [None, None], display).map(View)
}

fn may_draw(display: &Bound<PyAny>) -> PyResult<bool> {
    display.getattr("is_terminal")?.extract()
}

fn texts(report: Report) -> (String, String) {
    (report.text, report.fields.to_string())
}

fn attend<T: Send + 'static>(
    call: tokmill::Result<Call<T>>,
    mut sources: [Option<Source>; 2],
    display: &Bound<PyAny>,
) -> PyResult<T> {
    let (mut call, py) = (call.map_err(exception)?, display.py());
    let outcome = loop {
        let attended = match py.detach(|| call.wait()) {
            Event::Done(outcome) => break outcome,
            Event::Tick => show(&mut call, display, true),
            Event::Wants(input) => {
                let source = sources[input].as_mut().expect("only a fed input is asked for");
                source.next_batch().map(|batch| call.answer(input, batch))
            }
        };
        if let Err(error) = attended.and_then(|()| py.check_signals()) {
            stop(&mut call, display)?;
            return Err(error);
        }
    };
    show(&mut call, display, false)?;
    outcome.map_err(|error| {
        let failed = failed_feed(&error).and_then(|input| sources[input].take()?.failure);
        failed.unwrap_or_else(|| exception(error))
    })
}

fn show<T>(call: &mut Call<T>, display: &Bound<PyAny>, is_running: bool) -> PyResult<()> {
    let mut shown = Ok(());
    let status = call.show(|notice| {
        if shown.is_ok() {
            shown = display.call_method1("notice", (printable(notice),)).map(drop);
        }
    });
    shown?;
    if let Some(status) = status.filter(|_| is_running) {
        display.call_method1("status", (status.phase, status.share, status.line, status.is_due))?;
    }
    Ok(())
}

/// Waits for the job to save its work and let go of its folder. Another Ctrl-C ends the wait.
fn stop<T: Send + 'static>(call: &mut Call<T>, display: &Bound<PyAny>) -> PyResult<()> {
    let (py, asked) = (display.py(), Instant::now());
    call.interrupt();
    while asked.elapsed() < PATIENCE && !matches!(py.detach(|| call.wait()), Event::Done(_)) {
        py.check_signals()?;
    }
    show(call, display, false)
}
