//! HTTP requests that wait while a server is busy, and keep a token from other hosts.

use std::ops::Range;
use std::time::Duration;

use reqwest::blocking::{Client, Response};
use reqwest::header::{HeaderMap, LOCATION, RANGE};
use reqwest::{Method, StatusCode, Url, redirect};

use super::per_process::PerProcess;

const MAX_REDIRECTS: usize = 10;
/// The hub counts requests in windows of five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

static CLIENT: PerProcess<Result<Client, String>> = PerProcess::new(|| {
    Client::builder()
        .user_agent(concat!("tokmill/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        // This timeout is for each read, and not for the whole body.
        .timeout(Duration::from_secs(60))
        .redirect(redirect::Policy::none())
        .build()
        .map_err(|error| cause(&error))
});

/// Waits that double from a tenth of a second.
pub(super) struct Backoff {
    /// For each wait that is left, how often the first is doubled.
    doublings: Range<u32>,
}

impl Default for Backoff {
    /// Gives up after 51 seconds.
    fn default() -> Self {
        Self { doublings: 0..9 }
    }
}

impl Backoff {
    /// Waits at least as long as the server `asked`. Returns false once it is time to give up.
    pub fn wait(&mut self, asked: Option<Duration>) -> bool {
        let Some(doublings) = self.doublings.next() else { return false };
        let own = Duration::from_millis(100 << doublings);
        std::thread::sleep(asked.unwrap_or_default().clamp(own, LONGEST_WAIT));
        true
    }
}

#[derive(Clone)]
pub(super) struct Request {
    pub method: Method,
    pub url: Url,
    /// A token, and a URL of the one origin that gets it.
    pub bearer: Option<(String, Url)>,
    pub range: Option<String>,
    pub leaves_origin: bool,
    /// Whether the host has answered before, so that it is worth waiting for when it does not.
    pub host_is_known: bool,
}

impl Request {
    pub fn get(url: Url) -> Self {
        let method = Method::GET;
        Self { method, url, bearer: None, range: None, leaves_origin: true, host_is_known: false }
    }

    /// The answer, which may be a refusal; or why there is none, in words that hold no URL.
    pub fn send(&self) -> Result<Response, String> {
        let mut while_busy = Backoff::default();
        let mut while_unreachable = match self.host_is_known {
            true => Backoff::default(),
            false => Backoff { doublings: 0..3 },
        };
        loop {
            let outcome = self.send_once();
            let tries_again = match &outcome {
                Ok(answer) if is_busy(answer.status()) => {
                    while_busy.wait(asked_wait(answer.headers()))
                }
                Ok(_) => false,
                Err(_) => while_unreachable.wait(None),
            };
            if !tries_again {
                return outcome;
            }
        }
    }

    /// Follows redirects here, to decide at each step whether the token goes along.
    pub fn send_once(&self) -> Result<Response, String> {
        let mut url = self.url.clone();
        for _ in 0..MAX_REDIRECTS {
            let mut request = CLIENT.get().as_ref()?.request(self.method.clone(), url.clone());
            if let Some((token, _)) =
                self.bearer.as_ref().filter(|(_, to)| to.origin() == url.origin())
            {
                request = request.bearer_auth(token);
            }
            if let Some(range) = &self.range {
                request = request.header(RANGE, range);
            }
            let answer = request.send().map_err(failure)?;
            let location = header(answer.headers(), LOCATION.as_str());
            let next = location.filter(|_| answer.status().is_redirection());
            match next.and_then(|next| url.join(next).ok()) {
                Some(next) if self.leaves_origin || next.origin() == url.origin() => url = next,
                _ => return Ok(answer),
            }
        }
        Err(format!("it redirects more than {MAX_REDIRECTS} times"))
    }
}

fn is_busy(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 520..=524)
}

/// The wait that is asked for by `Retry-After: 5`, or by the hub's `RateLimit: "api";r=0;t=5`.
fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let until_reset = || {
        let mut parts = header(headers, "ratelimit")?.split(';').map(str::trim);
        parts.clone().find(|&part| part == "r=0")?;
        parts.find_map(|part| part.strip_prefix("t="))
    };
    header(headers, "retry-after").or_else(until_reset)?.parse().ok().map(Duration::from_secs)
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Why a request has failed, in words that hold no URL.
pub(super) fn failure(error: reqwest::Error) -> String {
    cause(&error.without_url())
}

/// The innermost cause is the telling one, and holds no URL.
pub(super) fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}
