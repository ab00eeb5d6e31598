//! Why some work failed, and whether to try it again.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Failure {
    pub reason: String,
    /// Another attempt would end the same way.
    pub lasting: bool,
}

/// An error that no further attempt can mend.
pub fn lasting(reason: impl Into<String>) -> anyhow::Error {
    Failure { reason: reason.into(), lasting: true }.into()
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let lasting = error.downcast_ref::<Self>().is_some_and(|failure| failure.lasting);
        Self { reason: format!("{error:#}"), lasting }
    }
}

/// The store's own words. The library's message repeats each cause, and a reply may echo the key's ID.
pub(crate) fn plain(error: object_store::Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    let text = error.root_cause().to_string();
    let element = |name: &str| {
        let content = text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0;
        content.lines().next()
    };
    match (element("Code"), element("Message")) {
        (Some(code), Some(message)) => {
            anyhow::anyhow!("the store answers {code}: {}", message.trim_end_matches('.'))
        }
        _ => anyhow::anyhow!("{}", text.trim_end_matches([' ', ':', '\n'])),
    }
}
