//! Writes a task output.

use std::io::{self, Write};

use bytemuck::Pod;
use serde::Serialize;

use super::SharedStore;
use super::frames::{Framer, stored_bytes};
use super::store::Draft;
use super::task_output::{Contents, data_name, label};
use crate::Result;
use crate::base::error::IoContext;
use crate::io::disk::Output;
use crate::io::spill::SpillVec;

/// Takes more of a receiver's mail.
pub(crate) type Post<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<()>;

pub(crate) struct TaskOutputWriter<'a> {
    store: &'a SharedStore,
    draft: Draft,
    contents: Contents,
    end: u64,
}

struct Keeping<'a>(&'a mut Output, Framer);

impl Write for Keeping<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write(self.0, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> TaskOutputWriter<'a> {
    pub fn new(store: &'a SharedStore) -> Result<Self> {
        Ok(Self { store, draft: store.draft()?, contents: Contents::default(), end: 0 })
    }

    pub fn keep(
        &mut self,
        key: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let mut out = Keeping(&mut self.draft.file, Framer::new(self.end, usize::MAX));
        let (written, bytes) = (write(&mut out), out.1.bytes);
        let Keeping(file, framer) = out;
        written.and_then(|()| framer.finish(file)).context("write it", &self.draft.path)?;
        self.contents.kept.insert(key.into(), [self.end, bytes]);
        self.end += stored_bytes(bytes);
        Ok(())
    }

    pub fn keep_list<T: Pod>(&mut self, key: &str, list: &SpillVec<T>) -> Result<()> {
        self.keep(key, |out| {
            list.each_block(|values| out.write_all(bytemuck::cast_slice(values)), io::Error::other)
        })
    }

    /// `write` must give each receiver so many bytes, in any turns. It takes about `memory_bytes` of memory.
    pub fn mail(
        &mut self,
        lengths: Vec<u64>,
        memory_bytes: u64,
        write: impl FnOnce(Post) -> Result<()>,
    ) -> Result<()> {
        let (Draft { file, path }, mut framers) = (&mut self.draft, Vec::new());
        self.contents.mail_offset = self.end;
        for &length in &lengths {
            framers.push(Framer::new(self.end, memory_bytes as usize / lengths.len()));
            self.end += stored_bytes(length);
        }
        write(&mut |receiver, bytes| {
            framers[receiver].write(file, bytes).context("write it", &*path)
        })?;
        for (framer, &length) in framers.into_iter().zip(&lengths) {
            assert_eq!(framer.bytes, length, "each receiver gets as much as was announced");
            framer.finish(file).context("write it", &*path)?;
        }
        self.contents.mail = lengths;
        Ok(())
    }

    /// The task counts as done from here on.
    pub fn send<R: Serialize>(self, name: &str, reports: &[R]) -> Result<()> {
        if self.end > 0 {
            self.store.put(&data_name(name), self.draft)?;
        }
        self.store.write(name, &label(&self.contents, reports))
    }
}
