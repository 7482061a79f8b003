//! Arrow IPC: the stream that `datasets` saves, and the file that is also called Feather.

use std::io::{self, BufReader};

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader};

use crate::guard::guarded;
use crate::source::fault::{MustGoOn, Watch};
use crate::source::stored::Stored;
use crate::source::stream::Stream;
use crate::source::{Emit, Fault, Label, Reader, Stop};

const WHAT: &str = "the Arrow data";

impl Reader<'_> {
    pub(in crate::source) fn read_arrow_file(
        &self,
        label: &Label,
        stored: &Stored,
        emit: Emit,
    ) -> Result<(), Stop> {
        let watch = Watch::default();
        let bytes = watch.over(self.progress.counting(stored.cursor(), label.is_counted));
        self.read_record_batches(label, guarded(|| FileReader::try_new(bytes, None)), &watch, emit)
    }

    /// The format lets a stream just stop, but then so does a download. Writers mark the end.
    pub(in crate::source) fn read_arrow_stream(
        &self,
        label: &Label,
        bytes: Stream,
        emit: Emit,
    ) -> Result<(), Stop> {
        let (mut bytes, watch) = (BufReader::new(bytes), Watch::default());
        loop {
            let batches = guarded(|| StreamReader::try_new(watch.over(MustGoOn(&mut bytes)), None));
            self.read_record_batches(label, batches, &watch, emit)?;
            let more = io::BufRead::fill_buf(&mut bytes);
            if more.map_err(|error| Fault::from_io(&label.name, WHAT, error))?.is_empty() {
                return Ok(());
            }
        }
    }

    fn read_record_batches(
        &self,
        label: &Label,
        batches: Result<impl RecordBatchReader, String>,
        watch: &Watch,
        emit: Emit,
    ) -> Result<(), Stop> {
        let damaged = |cause| watch.explain(&label.name, WHAT, cause);
        let mut batches = batches.map_err(damaged)?;
        let (needed, mut rows) = (self.needed(label, batches.schema().fields())?, 0);
        while let Some(batch) = guarded(|| batches.next().transpose())
            .map_err(|cause| damaged(cause).on_line(rows + 1))?
        {
            self.emit_rows(label, &batch, &needed, rows, emit)?;
            rows += batch.num_rows() as u64;
        }
        Ok(watch.check(&label.name, WHAT).map_err(|fault| fault.on_line(rows + 1))?)
    }
}
