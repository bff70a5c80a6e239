//! Turns TypeScript into JavaScript.

use std::path::Path;
use std::sync::mpsc;

use swc_common::errors::{DiagnosticBuilder, Emitter, HANDLER, Handler};
use swc_common::sync::Lrc;
use swc_common::{GLOBALS, Globals, SourceMap, Span};
use swc_ts_fast_strip::{Options, operate};

use crate::ScriptError;

/// Replaces types with spaces, so that every position stays what it was.
pub(crate) fn strip_types(path: &Path, source: String) -> Result<String, ScriptError> {
    let (sender, diagnostics) = mpsc::channel();
    let handler = Handler::with_emitter(false, false, Box::new(Collector(sender)));
    let map = Lrc::new(SourceMap::default());
    let options = Options { module: Some(true), ..Options::default() };
    let strip = || HANDLER.set(&handler, || operate(&map, &handler, source, options));
    GLOBALS.set(&Globals::new(), strip).map(|output| output.code).map_err(|error| {
        let (message, span) = diagnostics.try_recv().unwrap_or((error.message, None));
        let place = span.and_then(|span| map.try_lookup_char_pos(span.lo).ok());
        ScriptError::new(path, message).at(place.map(|place| (place.line, place.col.0 + 1)))
    })
}

struct Collector(mpsc::Sender<(String, Option<Span>)>);

impl Emitter for Collector {
    fn emit(&mut self, diagnostic: &mut DiagnosticBuilder<'_>) {
        let _ = self.0.send((diagnostic.message(), diagnostic.span.primary_span()));
    }
}
