//! A response body that passes each chunk to an [`Observer`] as it streams through.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::Observer;
use crate::http::BoxError;

pub(super) struct Observed {
    body: reqwest::Body,
    observer: Option<Box<dyn Observer>>,
    pending_error: Option<BoxError>,
}

impl Observed {
    pub(super) fn new(body: reqwest::Body, observer: Option<Box<dyn Observer>>) -> Self {
        Self { observer: observer.filter(|_| !body.is_end_stream()), body, pending_error: None }
    }
}

impl Body for Observed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(error) = self.pending_error.take() {
            return Poll::Ready(Some(Err(error)));
        }
        let polled = ready!(Pin::new(&mut self.body).poll_frame(context));
        let data = polled.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        if let (Some(observer), Some(data)) = (&mut self.observer, data) {
            observer.chunk(data);
        }
        // Drop the observer now, so that its count is complete by the time the client has the last
        // byte.
        if !matches!(polled, Some(Ok(_))) || self.body.is_end_stream() {
            self.observer = None;
        }
        match polled.transpose() {
            Ok(frame) => Poll::Ready(frame.map(Ok)),
            // hyper drops what it has buffered when a body fails. A pause lets it flush first.
            Err(error) => {
                self.pending_error = Some(error.without_url().into());
                context.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
