//! What the system says of this process's memory and limits.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

pub(crate) struct Process {
    system: Option<System>,
    /// A program that calls the library has memory of its own, which is not ours to count.
    bytes_at_start: u64,
}

impl Process {
    pub fn now() -> Self {
        let mut process = Self { system: System::new().ok(), bytes_at_start: 0 };
        process.bytes_at_start = process.growth();
        process
    }

    /// How much more is resident than at first.
    pub(super) fn growth(&mut self) -> u64 {
        let resident = self.system.as_mut().and_then(|system| {
            let id = sysinfo::get_current_pid().ok()?;
            let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
            system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
            Some(system.process(id)?.memory())
        });
        resident.unwrap_or(0).saturating_sub(self.bytes_at_start)
    }

    /// What the machine has, or less if a container or a batch system says so.
    pub fn memory_limit(&mut self) -> Option<u64> {
        let system = self.system.as_mut()?;
        system.refresh_memory();
        let own =
            sysinfo::get_current_pid().ok().and_then(|id| system.process(id)?.cgroup_limits());
        let groups = [own, system.cgroup_limits()].into_iter().flatten();
        let limits = groups.map(|group| group.total_memory).chain([system.total_memory()]);
        limits.filter(|&limit| limit > 0).min()
    }
}

pub(crate) fn open_files_limit() -> usize {
    System::open_files_limit().unwrap_or(usize::MAX)
}
