//! The calls about pools, policies, tiers and temporary credentials.

use std::collections::BTreeMap;

use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::{Client, Error, Request, admin, elements, parse};

/// How far a pool's decommissioning has come.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Drain {
    /// In year 1 if it has not begun.
    pub start_time: Option<Timestamp>,
    pub complete: bool,
    pub failed: bool,
    pub canceled: bool,
    #[serde(skip)]
    pub last_update: Option<Timestamp>,
}

impl Drain {
    pub fn runs(&self) -> bool {
        self.start_time > Some(Timestamp::UNIX_EPOCH) && !(self.complete || self.failed || self.canceled)
    }

    pub fn is_complete(&self) -> bool {
        self.complete && !self.failed && !self.canceled
    }
}

impl Client {
    /// By the pool's argument.
    pub async fn drains(&self) -> Result<BTreeMap<String, Drain>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Pool {
            cmdline: String,
            last_update: Option<Timestamp>,
            decommission_info: Option<Drain>,
        }
        let pools: Vec<Pool> = parse(&self.send(admin(Method::GET, "pools/list", []), "").await?)?;
        let drain = |pool: Pool| {
            (
                pool.cmdline,
                Drain { last_update: pool.last_update, ..pool.decommission_info.unwrap_or_default() },
            )
        };
        Ok(pools.into_iter().map(drain).collect())
    }

    pub async fn set_draining(&self, pool: &str, draining: bool) -> Result<(), Error> {
        let call = if draining { "pools/decommission" } else { "pools/cancel" };
        self.send(admin(Method::POST, call, [("pool", pool)]), "").await.map(drop)
    }

    pub async fn policy(&self, name: &str) -> Result<Option<Value>, Error> {
        match self.send(admin(Method::GET, "info-canned-policy", [("name", name), ("v", "2")]), "").await {
            Err(error) if error.code() == Some("XMinioAdminNoSuchPolicy") => Ok(None),
            answer => Ok(Some(parse::<Value>(&answer?)?["Policy"].take())),
        }
    }

    pub async fn put_policy(&self, name: &str, document: &Value) -> Result<(), Error> {
        let request = Request {
            body: document.to_string().into(),
            ..admin(Method::PUT, "add-canned-policy", [("name", name)])
        };
        self.send(request, "").await.map(drop)
    }

    pub async fn disable_user(&self, name: &str) -> Result<(), Error> {
        self.send(admin(Method::PUT, "set-user-status", [("accessKey", name), ("status", "disabled")]), "")
            .await
            .map(drop)
    }

    pub async fn tiers(&self) -> Result<Vec<ballast_minio_api::Tier>, Error> {
        let tiers: Option<Vec<Value>> = parse(&self.send(admin(Method::GET, "tier-stats", []), "").await?)?;
        let tier = |tier: &Value| {
            let (name, kind) = (tier["Name"].as_str()?.into(), tier["Type"].as_str().map(String::from));
            Some(ballast_minio_api::Tier {
                name,
                kind,
                total_size: tier["Stats"]["totalSize"].as_i64().unwrap_or_default(),
            })
        };
        Ok(tiers.iter().flatten().filter_map(tier).collect())
    }

    /// Credentials that may do only what `policy` allows, as the XML elements of an answer.
    pub async fn assume_role(&self, policy: &str, seconds: u32, region: &str) -> Result<String, Error> {
        let form = [
            ("Action", "AssumeRole"),
            ("Version", "2011-06-15"),
            ("DurationSeconds", &seconds.to_string()),
            ("Policy", policy),
        ];
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish().into();
        let headers = [("content-type", "application/x-www-form-urlencoded".into())].into();
        let answer = self
            .send(
                Request {
                    method: Method::POST,
                    path: "/".into(),
                    headers,
                    body,
                    for_sts: true,
                    ..Request::default()
                },
                region,
            )
            .await?;
        let element = |name| Some(format!("<{name}>{}</{name}>", elements(&answer, name).next()?));
        let parts: Option<String> = ["AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"]
            .into_iter()
            .map(element)
            .collect();
        parts.ok_or_else(|| Error::Garbled("it has no credentials".into()))
    }
}
