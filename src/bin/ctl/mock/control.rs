//! The routes under `/mock/`.

use anyhow::Context;
use http::{Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Mock;
use super::server::{Request, json, text};
use super::state::Action;

const ROUTES: &str = "the routes are PUT and DELETE /mock/notice, PUT and DELETE /mock/fault, \
                      DELETE /mock/notice/EVENT, DELETE /mock/tokens and GET /mock/requests\n";

pub fn answer(mock: &Mock, request: &Request) -> Response<String> {
    let route: Vec<&str> = request.path().split('/').skip(2).collect();
    let apply = |action| mock.rules.check(&action).map(|()| mock.apply(action));
    let outcome = match (request.head.method.as_str(), route.as_slice()) {
        ("PUT", ["notice"]) => body(request).and_then(|notice| mock.raise(notice)),
        ("DELETE", ["notice"]) => apply(Action::Withdraw(None)),
        ("DELETE", ["notice", event]) => serde_json::from_value(json!(event))
            .context("no such event")
            .and_then(|event| apply(Action::Withdraw(Some(event)))),
        ("PUT", ["fault"]) => body(request).and_then(|fault| apply(Action::Break(fault))),
        ("DELETE", ["fault"]) => apply(Action::Mend),
        ("DELETE", ["tokens"]) => apply(Action::RevokeTokens),
        ("GET", ["requests"]) => return json(StatusCode::OK, &json!(mock.state.borrow().requests)),
        _ => return text(StatusCode::NOT_FOUND, ROUTES),
    };
    match outcome {
        Ok(()) => text(StatusCode::NO_CONTENT, ""),
        Err(error) => text(StatusCode::BAD_REQUEST, format!("{error:#}\n")),
    }
}

fn body<T: DeserializeOwned>(request: &Request) -> anyhow::Result<T> {
    let body = request.body.trim_ascii();
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
        .context("cannot read the JSON body")
}
