use std::sync::Arc;

use crate::codec::{Call, ServerCodec};
use crate::{Context, Service};

pub(super) type RequestOf<H> = <<H as Host>::Codec as ServerCodec>::Request;
pub(super) type ResponseOf<H> = <<H as Host>::Codec as ServerCodec>::Response;
pub(super) type TagOf<H> = <<H as Host>::Codec as ServerCodec>::Tag;
pub(super) type CallOf<H> = Call<RequestOf<H>, TagOf<H>>;

/// A [`Service`] whose future has a name and borrows nothing, so that it can be stored without a box for each call.
pub(super) trait Host: Send + 'static {
    type Codec: ServerCodec;
    type Future: Future<Output = ResponseOf<Self>> + Send;

    fn begin(&self, cx: Context, request: RequestOf<Self>) -> Self::Future;
}

pub(super) fn host<S: Service>(service: Arc<S>) -> impl Host<Codec = S::Codec> {
    let begin = |service: Arc<Local<S>>, cx, request| async move { S::Codec::serve(&*service.0, &cx, request).await };
    Hosted { service: Arc::new(Local(service)), begin }
}

/// A connection's own reference to the service. Each call clones this one, so threads do not contend for a count.
struct Local<S>(Arc<S>);

struct Hosted<S, B> {
    service: Arc<Local<S>>,
    begin: B,
}

impl<S, B, F> Host for Hosted<S, B>
where
    S: Service,
    B: Fn(Arc<Local<S>>, Context, crate::RequestOf<S>) -> F + Send + 'static,
    F: Future<Output = crate::ResponseOf<S>> + Send,
{
    type Codec = S::Codec;
    type Future = F;

    #[inline(always)]
    fn begin(&self, cx: Context, request: RequestOf<Self>) -> F {
        (self.begin)(self.service.clone(), cx, request)
    }
}
