//! Passes the calls for Ray on to `tokmill._ray`.

use pyo3::prelude::*;
use tokmill::bindings::{Answer, Needs, Ray};

struct Cluster(Py<PyAny>);

fn attached<T>(work: impl FnOnce(Python) -> PyResult<T>) -> Answer<T> {
    Python::attach(|py| {
        work(py).map_err(|error| {
            let text = |name| error.value(py).getattr(name).and_then(|text| text.extract());
            let hint = || "check that `ray status` works, and RAY_ADDRESS".into();
            [
                text("message").unwrap_or_else(|_| format!("Ray: {error}")),
                text("hint").unwrap_or_else(|_| hint()),
            ]
        })
    })
}

pub fn connect(
    Needs { threads, memory, resources, retries, environment }: &Needs,
) -> Answer<Box<dyn Ray>> {
    attached(|py| {
        let arguments = (threads, memory, resources, retries, environment);
        let cluster = py.import("tokmill._ray")?.call_method1("Cluster", arguments)?;
        Ok(Box::new(Cluster(cluster.unbind())) as _)
    })
}

impl Ray for Cluster {
    fn slots(&self) -> Answer<usize> {
        attached(|py| self.0.call_method0(py, "slots")?.extract(py))
    }

    fn start(&self, plan: &str, step: &str, tasks: &[usize]) -> Answer<()> {
        attached(|py| self.0.call_method1(py, "start", (plan, step, tasks)).map(drop))
    }

    fn wait(&self) -> Answer<Vec<(usize, Option<String>)>> {
        attached(|py| self.0.call_method0(py, "wait")?.extract(py))
    }

    fn cancel(&self, tasks: &[usize]) -> Answer<()> {
        attached(|py| self.0.call_method1(py, "cancel", (tasks,)).map(drop))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Ray ends the tasks of a driver that is gone.
        let _ = attached(|py| self.0.call_method0(py, "close").map(drop));
    }
}
