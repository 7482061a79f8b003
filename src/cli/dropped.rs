//! `tokmill inspect --dropped`. The list can be long, so each line is printed as it is read.

use std::io::{self, BufWriter, Write};

use crate::base::error::IoContext;
use crate::base::progress::Progress;
use crate::base::terminal;
use crate::base::words::{counted, quoted};
use crate::dataset::dropped::Namer;
use crate::filter::Reason;
use crate::{Dataset, Error, Result};

/// Prints the records of one reason, or with `None` of all.
pub(super) fn print(
    dataset: &Dataset,
    typed: Option<&str>,
    as_json: bool,
    progress: &Progress,
) -> Result<()> {
    if dataset.is_foreign() || !dataset.lists_dropped() {
        let message = format!("{} has no list of what was dropped", dataset.name());
        return Err(Error::usage(message, "build it again with this version and --overwrite"));
    }
    let wanted = typed.map(|typed| typed.trim().to_lowercase().replace(['-', ' '], "_"));
    let is_wanted = |reason: &str| {
        wanted
            .as_deref()
            .is_none_or(|wanted| reason == wanted || Reason::is_rule_of(wanted, reason))
    };
    let counts = &dataset.manifest().documents.dropped;
    if let Some((typed, wanted)) = typed.zip(wanted.as_deref())
        && !counts.keys().any(|reason| is_wanted(reason))
        && !Reason::is_key(wanted)
    {
        let hint = match Vec::from_iter(counts.keys().cloned()).join(", ") {
            none if none.is_empty() => "leave the reason out; this dataset has no drops".into(),
            reasons => format!("this dataset's reasons are {reasons}"),
        };
        return Err(Error::usage(format!("nothing was dropped as {}", quoted(typed)), hint));
    }
    if let Some(&count) = counts.get(Reason::Cut.key()).filter(|_| is_wanted(Reason::Cut.key())) {
        let documents = counted(count, "document");
        terminal::tell("note", &format!("not listed: {documents} in a split's last, short row"));
    }

    let (mut out, mut namer) = (BufWriter::new(io::stdout().lock()), Namer::new(dataset));
    let listed = dataset.each_dropped(progress, |record| {
        if !is_wanted(&record.cause.reason) {
            return Ok(());
        }
        let shown = namer.show(record.clone())?;
        let line = match as_json {
            true => terminal::json_line(&shown),
            false => {
                let columns = [shown.place(), shown.reason.clone(), shown.explanation()];
                columns.map(|column| terminal::line(&column)).join("\t").trim_end().into()
            }
        };
        writeln!(out, "{line}").context("write to it", "standard output")
    });
    super::unless_pipe_is_closed(
        listed.and_then(|()| out.flush().context("write to it", "standard output")),
    )
}
