//! Estimates a conversion from the start of its inputs, and from their indexes.

use std::path::Path;
use std::time::Instant;

use super::padding::Packing;
use super::totals::Totals;
use super::{Estimate, SAMPLE_TOKENS, all_of, load_sample, scaled, write_sample, written_tokens};
use crate::base::progress::Progress;
use crate::encode::SegmentSource;
use crate::encode::convert::Convert;
use crate::engine::forecast::Needs;
use crate::engine::local::{Encoded, arrange_and_write};
use crate::input::Listing;
use crate::job::{Amount, Outline};
use crate::work::Log;
use crate::{Config, Result, Split};

pub(super) fn of_convert(
    config: &Config,
    folder: &Path,
    progress: &Progress,
) -> Result<(Needs, Estimate)> {
    let mut convert = Convert::new(config, progress)?;
    convert.list(Listing::new(&config.output, folder, Default::default()))?;
    let job = convert.job();
    job.in_pool(|| {
        let (log, started) = (Log::temporary(folder, convert.unit(), &job)?, Instant::now());
        if convert.tokens() <= SAMPLE_TOKENS {
            load_sample(job, job.outline, &log, |collector| convert.load(collector).map(drop))?;
            let manifest =
                arrange_and_write(&convert, &job, &log, Encoded::default(), None)?.manifest;
            return Ok(scaled(
                &job,
                &manifest,
                &log,
                [1.0; 2],
                all_of(&manifest),
                started.elapsed(),
            ));
        }
        let mut outline = Outline { has_val: false, ..job.outline.clone() };
        outline.groups.truncate(1);
        outline.groups[0].limit.tokens = SAMPLE_TOKENS;
        load_sample(job, &outline, &log, |collector| convert.load(collector).map(drop))?;
        let manifest = write_sample(&convert, &outline, &log)?;
        let mut read = 0;
        log.each_done(|_, amount| read += amount.tokens)?;
        let read = Some(manifest.tokens.text + manifest.tokens.frame)
            .filter(|&tokens| tokens > 0)
            .unwrap_or(read);
        let growth = convert.growth()?;
        let scale = convert.tokens() as f64 * growth / read.max(1) as f64;
        let time = started.elapsed();
        let (written, given_val_tokens) = converted(&convert)?;
        let written = Totals { units: written.units * growth, ..written };
        let tokens = written_tokens(job.settings, written, given_val_tokens * growth);
        let amount = Amount { documents: written.documents as u64, tokens };
        Ok(scaled(&job, &manifest, &log, [scale; 2], amount, time))
    })
}

/// All that `convert` writes, and the tokens of it that come as validation.
fn converted(convert: &Convert) -> Result<(Totals, f64)> {
    let (settings, keeps_rows) = (convert.job().settings, convert.job().outline.keeps_rows);
    let packing = Packing::of(settings).filter(|_| !keeps_rows);
    let (mut all, mut given_val_tokens) = (Totals::default(), 0.0);
    for (dataset, split, becomes) in convert.splits() {
        let mut part =
            Totals::of_split(dataset, split, packing)?.packed_unless_shuffled(packing)?;
        if keeps_rows {
            part.padding = dataset.split(split)?.tokens as f64 - part.units;
        }
        if becomes == Split::Val {
            given_val_tokens += part.units;
        }
        all = all + part;
    }
    Ok((all.packed(packing)?, given_val_tokens))
}
