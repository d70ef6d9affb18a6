//! `wasi:http`, for guests. They send and get whole bodies.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::body::{self, Delivery, Stop};
use super::requests::Requests;

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for Requests {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Done), Error>> + Send> {
        let requests = self.clone();
        Box::new(async move {
            let patience = options.and_then(|options| options.first_byte_timeout).unwrap_or(Duration::MAX);
            let answer = tokio::time::timeout(patience, exchange(&requests, request))
                .await
                .map_err(|_| Error::HttpResponseTimeout)?;
            let response = answer.map_err(|stop| match stop {
                Stop::Refused(_) | Stop::Noted(_) => Error::HttpRequestDenied,
                Stop::Failed(cause) => Error::InternalError(Some(cause)),
            })?;
            let response = response.map(|body| Full::new(body).map_err(Error::from).boxed_unsync());
            Ok((response, Box::new(async { Ok(()) }) as Done))
        })
    }
}

async fn exchange(requests: &Requests, request: Request<WasiBody>) -> Result<Response<Bytes>, Stop> {
    let request = request.map(|body| {
        let pieces = TryStreamExt::map_err(body.into_data_stream(), |error| Stop::Failed(error.to_string()));
        StreamExt::boxed(pieces)
    });
    let (head, answer) = requests.send(request, Delivery::Whole).await?.into_parts();
    Ok(Response::from_parts(head, body::collect(answer).await?.into()))
}
