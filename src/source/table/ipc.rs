//! Arrow IPC: the stream that `datasets` saves, and the file that is also called Feather.

use std::io::{self, BufReader};

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader};

use crate::guard::guarded;
use crate::memory::Claiming;
use crate::source::fault::{MustGoOn, Watch};
use crate::source::stream::Stream;
use crate::source::{Emit, Fault, Label, Reader, Stop};
use crate::stored::Stored;

const WHAT: &str = "the Arrow data";
const ROWS: &str = "a batch of its rows";
/// Other threads may still work on one batch while the next is read.
const COPIES: u64 = 2;

impl Reader<'_> {
    pub(in crate::source) fn read_arrow_file(
        &self,
        label: &Label,
        stored: &Stored,
        emit: Emit,
    ) -> Result<(), Stop> {
        let (watch, claiming) = (Watch::default(), Claiming::new(self.claim(label, ROWS)));
        let bytes = self.progress.counting(stored.cursor(), label.is_counted);
        let bytes = watch.over(claiming.over(bytes, COPIES));
        self.read_record_batches(
            label,
            guarded(|| FileReader::try_new(bytes, None)),
            &watch,
            &claiming,
            emit,
        )
    }

    /// The format lets a stream just stop, but then so does a download. Writers mark the end.
    pub(in crate::source) fn read_arrow_stream(
        &self,
        label: &Label,
        bytes: Stream,
        emit: Emit,
    ) -> Result<(), Stop> {
        let (mut bytes, watch) = (BufReader::new(bytes), Watch::default());
        let claiming = Claiming::new(self.claim(label, ROWS));
        loop {
            let stream = watch.over(claiming.over(MustGoOn(&mut bytes), COPIES));
            let batches = guarded(|| StreamReader::try_new(stream, None));
            self.read_record_batches(label, batches, &watch, &claiming, emit)?;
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
        claiming: &Claiming,
        emit: Emit,
    ) -> Result<(), Stop> {
        let damaged = |cause| watch.explain(&label.name, WHAT, cause);
        let mut batches = batches.map_err(damaged)?;
        let (needed, mut rows) = (self.needed(label, batches.schema().fields())?, 0);
        while let Some(batch) = guarded(|| batches.next().transpose())
            .map_err(|cause| damaged(cause).on_line(rows + 1))?
        {
            claiming.restart();
            // Only now is the size of a compressed batch known.
            let columns =
                batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            claiming.grow_to(COPIES * columns.flatten().sum::<usize>() as u64)?;
            self.emit_rows(label, &batch, &needed, rows, emit)?;
            rows += batch.num_rows() as u64;
        }
        Ok(watch.check(&label.name, WHAT).map_err(|fault| fault.on_line(rows + 1))?)
    }
}
