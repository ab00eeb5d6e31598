//! AWS Signature Version 4, which both the S3 and the admin API ask for.

use std::collections::BTreeMap;
use std::fmt::{self, Write as _};

use aws_lc_rs::{digest, hmac};
use jiff::Timestamp;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub access_key: String,
    pub secret_key: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("access_key", &self.access_key).finish_non_exhaustive()
    }
}

#[derive(Default)]
pub struct Request<'a> {
    pub method: reqwest::Method,
    /// Already escaped.
    pub path: String,
    pub query: BTreeMap<&'a str, &'a str>,
    /// Names in lower case.
    pub headers: BTreeMap<&'static str, String>,
    pub body: Vec<u8>,
    pub for_sts: bool,
}

impl Request<'_> {
    pub fn query_string(&self) -> String {
        let pairs: Vec<_> =
            self.query.iter().map(|(name, value)| format!("{name}={}", escape(value))).collect();
        pairs.join("&")
    }

    /// Adds the headers that authenticate the request to `host`.
    pub fn sign(&mut self, host: &str, credentials: &Credentials, region: &str, now: Timestamp) {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let body_digest = sha256_hex(&self.body);
        self.headers.insert("host", host.into());
        self.headers.insert("x-amz-content-sha256", body_digest.clone());
        self.headers.insert("x-amz-date", time.clone());

        let names = self.headers.keys().copied().collect::<Vec<_>>().join(";");
        let mut canonical = format!("{}\n{}\n{}\n", self.method, self.path, self.query_string());
        for (name, value) in &self.headers {
            let _ = writeln!(canonical, "{name}:{value}");
        }
        let _ = write!(canonical, "\n{names}\n{body_digest}");

        let scope = [&time[..8], region, if self.for_sts { "sts" } else { "s3" }, "aws4_request"];
        let key = scope
            .iter()
            .fold(format!("AWS4{}", credentials.secret_key).into_bytes(), |key, part| mac(&key, part));
        let scope = scope.join("/");
        let signature =
            mac(&key, &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256_hex(canonical.as_bytes())));
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={}",
            credentials.access_key,
            hex::encode(signature)
        );
        self.headers.insert("authorization", authorization);
    }
}

/// Percent-encodes all but the unreserved characters, as the signature's canonical form demands.
pub fn escape(text: &str) -> String {
    text.bytes().fold(String::new(), |mut escaped, byte| {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
        escaped
    })
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

fn mac(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_example_in_amazons_reference() {
        let credentials = Credentials {
            access_key: "AKIAIOSFODNN7EXAMPLE".into(),
            secret_key: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".into(),
        };
        let query = [("prefix", "J"), ("max-keys", "2")].into();
        let mut request = Request { path: "/".into(), query, ..Request::default() };
        let now = "2013-05-24T00:00:00Z".parse().unwrap();
        request.sign("examplebucket.s3.amazonaws.com", &credentials, "us-east-1", now);
        assert!(
            request.headers["authorization"]
                .ends_with("Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7")
        );
    }

    #[test]
    fn a_name_cannot_add_a_parameter() {
        let request = Request { query: [("accessKey", "a&b=c d/é")].into(), ..Request::default() };
        assert_eq!(request.query_string(), "accessKey=a%26b%3Dc%20d%2F%C3%A9");
    }
}
