//! `praetor ui`: the routes, and the life of the server.

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use clap::Args;
use praetor_core::{Cancel, Environment, Error, ErrorKind, Result, Runtime, Source, Urgency};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::actions::Action;
use super::guard::{self, Guard};
use super::merges::{MergeRequest, Merges};
use super::reading::Asked;
use super::sources::Sources;
use super::{browser, page, views};
use crate::flags::{self, Flags};
use crate::wiring::Wiring;
use crate::{progress, terminal};

/// How much of a log the page gets.
const LOG_BYTES: usize = 256 << 10;

/// How often the store is checked for changes, while a page is open.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(crate) struct Ui {
    /// Print the address, and open no browser
    #[arg(long)]
    no_open: bool,
    /// The port on 127.0.0.1, in place of any that is free
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The slug of the plan to show first, in place of the queue
    #[arg(long, value_name = "SLUG")]
    plan: Option<String>,
    #[command(flatten)]
    flags: Flags<flags::Merge>,
}

struct Server {
    sources: Sources,
    /// The plan that a request is about if it names none.
    first: Option<String>,
    merges: Merges,
}

impl Ui {
    pub(crate) async fn serve(self, wiring: &Wiring, environment: Environment) -> Result<()> {
        let sources = Sources { wiring: wiring.clone(), environment: environment.clone() };
        let first = sources.first_shown(self.plan);
        // A wrong flag or plan is refused now, not at the first merge.
        let project = sources.project(first.as_deref())?;
        let runtime = wiring.runtime(project, &self.flags.0)?;
        first.as_deref().map(|plan| slug(plan).and_then(|it| runtime.plan(it))).transpose()?;

        let port = self.port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|why| {
            Error::new(ErrorKind::Unavailable, format!("cannot listen on 127.0.0.1:{port}: {why}"))
                .with_hint("choose another --port, or leave it out")
        })?;
        let (guard, cancel) = (Arc::new(Guard::new(listener.local_addr()?.port())), Cancel::new());
        let (merges, merging) = Merges::new(sources.clone(), self.flags.0, cancel.clone());
        let server = Server { sources, first, merges };
        let routes =
            routes(server).layer(middleware::from_fn_with_state(guard.clone(), guard::admit));
        // Signals are watched by the time that this runs.
        let work = async {
            terminal::say(guard.address())?;
            terminal::note("whoever has this address can merge; Ctrl-C ends the dashboard");
            if !self.no_open {
                tokio::spawn(browser::open(environment, guard.address_for_one_use()));
            }
            tokio::select! {
                failed = axum::serve(listener, routes) => Ok(failed?),
                () = merging => Ok(()),
            }
        };
        progress::follow(runtime.subscribe(), &cancel, Urgency::Drain, |_| (), work).await
    }
}

fn routes(server: Server) -> Router {
    Router::new()
        .route("/", get(Html(page::html(None))))
        .route("/api/changes", get(changes))
        .route("/api/status", get(status))
        .route("/api/timeline", get(timeline))
        .route("/api/task", get(task))
        .route("/api/log", get(log))
        .route("/api/diff", get(diff))
        .route("/api/lines", get(lines))
        .route("/api/image", get(image))
        .route("/api/prompt", get(prompt))
        .route("/api/act", post(act))
        .route("/api/merge", post(merge))
        .with_state(Arc::new(server))
}

/// What a request is about.
#[derive(Deserialize)]
struct RequestTarget {
    /// Empty for the queue.
    plan: Option<String>,
    #[serde(default)]
    id: String,
    run: Option<String>,
}

/// A path would have the server read any file as a plan, and quote it in the error.
fn slug(plan: &str) -> Result<&str> {
    if plan.contains(['/', '.']) {
        return Err(Error::new(ErrorKind::Usage, format!("`{plan}` is not a plan's slug"))
            .with_hint("`praetor plan list` shows the plans"));
    }
    Ok(plan)
}

impl Server {
    fn plan(&self, target: &RequestTarget) -> Result<Option<String>> {
        let plan = target.plan.as_deref().or(self.first.as_deref()).filter(|it| !it.is_empty());
        plan.map(|plan| slug(plan).map(Into::into)).transpose()
    }

    /// Runs a query on a blocking thread, so that it cannot hold up other requests.
    async fn query<T: Send + 'static>(
        self: Arc<Self>,
        target: RequestTarget,
        query: impl AsyncFnOnce(&Self, Runtime, Source, RequestTarget) -> Result<T> + Send + 'static,
    ) -> Result<T, ErrorResponse> {
        let threads = tokio::runtime::Handle::current();
        let answer = tokio::task::spawn_blocking(move || {
            let (runtime, source) = self.sources.open(self.plan(&target)?.as_deref())?;
            threads.block_on(query(&self, runtime, source, target))
        });
        answer
            .await
            .unwrap_or_else(|why| Err(Error::new(ErrorKind::Host, why.to_string())))
            .map_err(ErrorResponse)
    }
}

struct ErrorResponse(Error);

impl ErrorResponse {
    fn parts(self) -> (StatusCode, Json<Value>) {
        let status = match self.0.kind() {
            ErrorKind::Usage | ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::Busy => StatusCode::CONFLICT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(views::fault(self.0.all().next().unwrap_or(&self.0))))
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        self.parts().into_response()
    }
}

type Shared = State<Arc<Server>>;
type Answer = Result<Json<Value>, ErrorResponse>;

/// Even a refusal names the other sources, so that a broken one is no dead end.
async fn status(State(server): Shared, Query(target): Query<RequestTarget>) -> Response {
    let query = async |server: &Server, runtime, source, target| {
        // Read before the tasks, so that a task whose merge has ended shows its new status.
        let merges = server.merges.view(&server.plan(&target)?);
        let mut status = views::status(&runtime, &source).await?;
        status["merges"] = merges;
        Ok(status)
    };
    let (sources, plan) = (server.sources.clone(), server.plan(&target).unwrap_or_default());
    let sources = tokio::task::spawn_blocking(move || sources.view());
    let (code, Json(mut answer)) = match server.query(target, query).await {
        Ok(status) => (StatusCode::OK, Json(status)),
        Err(refusal) => refusal.parts(),
    };
    if let (Some(answer), Ok(Value::Object(sources))) = (answer.as_object_mut(), sources.await) {
        answer.extend(sources);
        answer.entry("plan").or_insert(plan.into());
    }
    (code, Json(answer)).into_response()
}

async fn timeline(State(server): Shared, Query(target): Query<RequestTarget>) -> Answer {
    server
        .query(target, async |_, runtime, source, target| {
            Ok(Json(json!(runtime.timeline(&source, target.run.as_deref())?)))
        })
        .await
}

async fn task(State(server): Shared, Query(target): Query<RequestTarget>) -> Answer {
    server
        .query(target, async |_, runtime, source, target| {
            Ok(Json(views::history(&runtime.history(&source, &target.id)?)))
        })
        .await
}

async fn log(State(server): Shared, Query(target): Query<RequestTarget>) -> Answer {
    server
        .query(target, async |_, runtime, source, target| {
            views::log(&runtime.log(&source, &target.id)?.1, LOG_BYTES).map(Json)
        })
        .await
}

async fn diff(
    State(server): Shared,
    Query(target): Query<RequestTarget>,
    Query(asked): Query<Asked>,
) -> Answer {
    server
        .query(target, async move |_, runtime, source, _| {
            asked.diff(&runtime, &source).await.map(Json)
        })
        .await
}

async fn lines(
    State(server): Shared,
    Query(target): Query<RequestTarget>,
    Query(asked): Query<Asked>,
) -> Answer {
    server.query(target, async move |_, runtime, _, _| asked.lines(&runtime).await.map(Json)).await
}

async fn image(
    State(server): Shared,
    Query(target): Query<RequestTarget>,
    Query(asked): Query<Asked>,
) -> Answer {
    server.query(target, async move |_, runtime, _, _| asked.image(&runtime).await.map(Json)).await
}

async fn prompt(
    State(server): Shared,
    Query(target): Query<RequestTarget>,
    Query(asked): Query<Asked>,
) -> Answer {
    server
        .query(target, async move |_, runtime, source, _| asked.prompt(&runtime, &source).map(Json))
        .await
}

async fn act(
    State(server): Shared,
    Query(target): Query<RequestTarget>,
    Json(action): Json<Action>,
) -> Answer {
    server
        .query(target, async move |_, runtime, source, _| {
            Ok(Json(json!({"message": action.apply(&runtime, &source).await?})))
        })
        .await
}

async fn merge(
    State(server): Shared,
    Query(target): Query<RequestTarget>,
    Json(order): Json<MergeRequest>,
) -> Result<impl IntoResponse, ErrorResponse> {
    server
        .merges
        .enqueue(server.plan(&target).map_err(ErrorResponse)?, order)
        .map_err(ErrorResponse)?;
    Ok((StatusCode::ACCEPTED, Json(json!({}))))
}

/// One event at once, and another whenever the answer of some other route may have changed.
async fn changes(
    State(server): Shared,
    Query(target): Query<RequestTarget>,
) -> Result<Response, ErrorResponse> {
    // The plan is not loaded here, so that the page hears when a broken plan is mended.
    let plan = server.plan(&target).map_err(ErrorResponse)?;
    let project = server.sources.project(plan.as_deref()).map_err(ErrorResponse)?;
    let runtime = server.sources.wiring.runtime(project, &[]).map_err(ErrorResponse)?;
    let start = (runtime, server.merges.subscribe(), None);
    let events = futures_util::stream::unfold(start, async |(runtime, mut merges, mut known)| {
        let mut pause = POLL_INTERVAL;
        loop {
            let is_merge = tokio::select! {
                () = tokio::time::sleep(pause), if known.is_some() => false,
                changed = merges.changed(), if known.is_some() => changed.map(|()| true).ok()?,
                else => false,
            };
            let (began, reader) = (Instant::now(), runtime.clone());
            let stamp =
                tokio::task::spawn_blocking(move || reader.change_stamp().ok()).await.ok()?;
            if known.replace(stamp) != Some(stamp) || is_merge {
                let event = Ok::<_, Infallible>(sse::Event::default().data("changed"));
                return Some((event, (runtime, merges, known)));
            }
            // With very many tasks, looking must not become the main work.
            pause = POLL_INTERVAL.max(began.elapsed() * 50);
        }
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}
