//! Reads and writes that run in the background. They take the same path as any other, on a thread of the pool.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use ndarray::{ArrayBase, ArrayD, Data, Dimension};
use ndslice::Selection;

use super::{Array, Caller};
use crate::call::{self, Access};
use crate::schedule::{self, Submission};
use crate::{Element, Monitor, Result};

impl Array {
    /// Starts to [`read`](Self::read) a selection, and returns at once.
    ///
    /// It sees the writes submitted before it through this handle and its clones, and none of the later ones. Any
    /// number of reads may be in flight: they share the process's threads.
    pub fn submit_read<T: Element + Send + 'static>(
        &self,
        selection: impl Into<Selection>,
    ) -> Submission<ArrayD<T>> {
        let selection = selection.into();
        self.submit(Access::Read, |array| array.read(selection))
    }

    /// Starts to [`write`](Self::write) `values`, such as an owned array or an `ArcArray`, and returns at once.
    ///
    /// The writes submitted through this handle and its clones take effect in order, each after the one before has
    /// ended, and before any call that is made later. One that fails does not stop the next.
    pub fn submit_write<T: Element + 'static, S: Data<Elem = T> + Send + 'static, D: Dimension + 'static>(
        &self,
        selection: impl Into<Selection>,
        values: ArrayBase<S, D>,
    ) -> Submission<()> {
        let selection = selection.into();
        self.submit(Access::Write, move |array| array.write(selection, &values))
    }

    /// Queues `work` in this handle's line. It must use the handle that it is given, which cancelling stops.
    #[doc(hidden)]
    pub fn submit<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Submission<T> {
        let demand = call::width(&self.state.folder, &self.state.layout.load(), access).demand();
        let (Self { state, monitor, .. }, caller) = (self.clone(), Caller::Job(self.thread()));
        schedule::submit((schedule::pool(), demand), (self.state.line.get(), access), move |cancelled| {
            let monitor = Monitor::new(move |bytes| {
                let stops =
                    cancelled.load(Relaxed) || monitor.as_ref().is_some_and(|own| own.report(bytes).is_err());
                if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            let _watch = monitor.watch();
            work(&Self { state, monitor: Some(monitor), caller })
        })
    }
}
