//! The routes, and the checks and headers that apply to every request.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{RawQuery, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state, map_response};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::queue::{Inbox, NetworkEvent, StatusRequest, StatusResponse};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:";
const LOCAL_DOMAIN_SUFFIXES: [&str; 2] = [".local", ".home.arpa"];

pub fn build_router(allowed_hosts: Vec<String>, inbox: Inbox) -> Router {
    Router::new()
        .route("/", get(Html(include_str!("page.html"))))
        .route("/page.css", get(get_stylesheet))
        .route("/page.js", get(get_script))
        .route("/status.json", get(get_status))
        .route("/healthz", get(get_health))
        .route("/metrics", get(get_metrics))
        .fallback((StatusCode::NOT_FOUND, "unknown path\n"))
        .layer(from_fn_with_state(allowed_hosts.into(), validate_request))
        .layer(map_response(add_common_headers))
        .with_state(inbox)
}

async fn get_stylesheet() -> Response {
    with_content_type("text/css", include_str!("page.css"))
}

async fn get_script() -> Response {
    with_content_type("text/javascript; charset=utf-8", include_str!("page.js"))
}

async fn get_status(State(inbox): State<Inbox>, RawQuery(query): RawQuery) -> Response {
    // Ids need no percent-encoding.
    let id_filter = query
        .as_deref()
        .and_then(|query| query.strip_prefix("meter="))
        .unwrap_or_default()
        .to_owned();
    query_meter_thread(&inbox, StatusRequest::Status { id_filter }).await
}

async fn get_health(State(inbox): State<Inbox>) -> Response {
    query_meter_thread(&inbox, StatusRequest::Health).await
}

async fn get_metrics(State(inbox): State<Inbox>) -> Response {
    query_meter_thread(&inbox, StatusRequest::Metrics).await
}

async fn query_meter_thread(inbox: &Inbox, request: StatusRequest) -> Response {
    let (response_sender, response_receiver) = oneshot::channel();
    let round_trip = async {
        inbox
            .send_event(NetworkEvent::StatusRequest {
                request,
                response_sender,
            })
            .await;
        response_receiver.await
    };
    let Ok(Ok(response)) = timeout(REQUEST_TIMEOUT, round_trip).await else {
        let message = format!("the meter thread did not respond within {REQUEST_TIMEOUT:?}\n");
        return (StatusCode::SERVICE_UNAVAILABLE, message).into_response();
    };
    match response {
        StatusResponse::Status(json) => with_content_type("application/json", json),
        StatusResponse::Health { problems } if problems.is_empty() => "ok\n".into_response(),
        StatusResponse::Health { problems } => {
            (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n").into_response()
        }
        StatusResponse::Metrics(text) => {
            with_content_type("text/plain; version=0.0.4; charset=utf-8", text)
        }
    }
}

fn with_content_type(content_type: &'static str, body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, content_type)], body).into_response()
}

async fn validate_request(
    State(allowed_hosts): State<Arc<[String]>>,
    request: Request,
    next: Next,
) -> Response {
    if request
        .headers()
        .get(header::HOST)
        .is_some_and(|host| !is_allowed_host(host, &allowed_hosts))
    {
        return (
            StatusCode::FORBIDDEN,
            "add this host name to hosts in [http]\n",
        )
            .into_response();
    }
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return (
            StatusCode::METHOD_NOT_ALLOWED,
            "only GET and HEAD are allowed\n",
        )
            .into_response();
    }
    next.run(request).await
}

/// Prevents DNS rebinding, in which a web site resolves a public name to this server to read the
/// responses through a visitor's browser. IP addresses, local names and `allowed_hosts` cannot be
/// used that way.
fn is_allowed_host(host_header: &HeaderValue, allowed_hosts: &[String]) -> bool {
    let Ok(authority) = Authority::try_from(host_header.as_bytes()) else {
        return false;
    };
    let host = authority.host().trim_matches(['[', ']']).to_lowercase();
    !host.contains('.')
        || LOCAL_DOMAIN_SUFFIXES
            .iter()
            .any(|suffix| host.ends_with(suffix))
        || host.parse::<IpAddr>().is_ok()
        || allowed_hosts
            .iter()
            .any(|allowed_host| allowed_host.eq_ignore_ascii_case(&host))
}

async fn add_common_headers(response: Response) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::ALLOW, "GET, HEAD"),
    ];
    (headers, response)
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;

    use super::*;

    #[tokio::test]
    async fn every_response_has_the_expected_status_and_headers() {
        const TEXT: &str = "text/plain; charset=utf-8";
        const HTML: &str = "text/html; charset=utf-8";
        let (inbox, _) = Inbox::new(1 << 10);
        let router =
            TowerToHyperService::new(build_router(vec!["Energy.example".to_owned()], inbox));
        for (method, host, path, status, content_type) in [
            ("GET", "localhost:8484", "/", 200, HTML),
            ("HEAD", "[::1]:8484", "/", 200, HTML),
            ("GET", "127.0.0.1", "/page.css", 200, "text/css"),
            ("GET", "pi.local", "/page.css", 200, "text/css"),
            ("GET", "energy.EXAMPLE", "/", 200, HTML),
            ("GET", "other.example", "/", 403, TEXT),
            ("GET", "other.example", "/missing", 403, TEXT),
            ("POST", "other.example", "/", 403, TEXT),
            ("POST", "localhost", "/", 405, TEXT),
            ("POST", "localhost", "/missing", 405, TEXT),
            ("GET", "localhost", "/missing", 404, TEXT),
            // The inbox has no receiver.
            ("GET", "localhost", "/healthz", 503, TEXT),
        ] {
            let request = Request::builder()
                .method(method)
                .uri(path)
                .header(header::HOST, host)
                .body(Body::empty())
                .unwrap();
            let response = router.call(request).await.unwrap();
            assert_eq!(response.status(), status, "{method} {host}{path}");
            for (name, expected) in [
                (header::CONTENT_TYPE, content_type),
                (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::CACHE_CONTROL, "no-store"),
                (header::ALLOW, "GET, HEAD"),
            ] {
                let values: Vec<_> = response.headers().get_all(name).iter().collect();
                assert_eq!(values, [expected], "{method} {host}{path}");
            }
        }
    }
}
