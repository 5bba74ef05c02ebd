//! Shows a device's work in a trace, as spans on a thread named `gpu`.
//!
//! The device does its submissions in order. The thread therefore enters each one's span when the last has ended, and
//! leaves it when this one ends.

use std::sync::mpsc::{Sender, channel};
use std::thread::{Builder, JoinHandle};

use tracing::Span;

use crate::{Gpu, driver};

pub(crate) struct SpanThread {
    /// Both are taken when it is dropped.
    submissions: Option<Sender<(Span, driver::Signal)>>,
    thread: Option<JoinHandle<()>>,
}

impl SpanThread {
    pub(crate) fn start(gpu: &Gpu) -> Self {
        let (sender, submissions) = channel::<(Span, driver::Signal)>();
        let gpu = gpu.clone();
        let thread = Builder::new().name("gpu".to_owned()).spawn(move || {
            for (span, done) in submissions {
                // The thread that waits for the results reports a fault.
                let _ = span.in_scope(|| gpu.driver().wait(&done));
            }
        });
        if let Err(cause) = &thread {
            tracing::warn!("the trace will lack the GPU's spans: {cause}");
        }
        Self { submissions: Some(sender), thread: thread.ok() }
    }

    /// `span` lasts until the signal `done`.
    pub(crate) fn follow(&self, span: Span, done: driver::Signal) {
        if let Some(submissions) = &self.submissions {
            // Only a thread that could not start is not listening.
            let _ = submissions.send((span, done));
        }
    }
}

impl Drop for SpanThread {
    /// Every span must have ended before the trace is written.
    fn drop(&mut self) {
        self.submissions = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
