//! From a description of storage to a client that holds credentials.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use object_store::{
    BackoffConfig, Certificate, ClientOptions, ObjectStore, RetryConfig, StaticCredentialProvider,
    aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    client::CredentialProvider,
    gcp::{GoogleCloudStorageBuilder, GoogleConfigKey},
    local::LocalFileSystem,
};
use tokio::time::timeout;

use crate::{Credentials, Provider, Storage, failure::plain};

const LOGIN_PATIENCE: Duration = Duration::from_secs(5);
const AWS_METADATA: &str = "http://169.254.169.254";

pub(crate) async fn connect(storage: &Storage) -> Result<Arc<dyn ObjectStore>> {
    match storage.provider {
        Provider::S3 => s3(storage, AmazonS3Builder::from_env()).await,
        Provider::Google => google(storage).await,
        Provider::Azure => azure(storage).await,
        Provider::Directory => {
            let directory = LocalFileSystem::new_with_prefix(&storage.bucket).map_err(plain)?;
            Ok(Arc::new(directory.with_fsync(true).with_automatic_cleanup(true)))
        }
    }
}

async fn s3(storage: &Storage, mut builder: AmazonS3Builder) -> Result<Arc<dyn ObjectStore>> {
    use AmazonS3ConfigKey as Key;
    builder = builder.with_bucket_name(&storage.bucket).with_retry(retries());
    for (key, value) in [(Key::S3Endpoint, &storage.endpoint), (Key::Region, &storage.region)] {
        if let Some(value) = value {
            builder = builder.with_config(key, value);
        }
    }
    // Amazon's certificate covers one label only.
    let has_own_host = endpoint_of(&builder).is_none() && !storage.bucket.contains('.');
    builder = builder.with_virtual_hosted_style_request(storage.virtual_host || has_own_host);
    if let Credentials::Aws { key_id, secret, token } = storage.credentials.clone() {
        let credential = AwsCredential { key_id, secret_key: secret, token };
        builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
    }
    if let Some(key) = &storage.kms_key {
        builder = builder.with_sse_kms_encryption(key);
    }
    if let Some(key) = &storage.customer_key {
        builder = builder.with_ssec_encryption(key);
    }
    let other_identities =
        [Key::WebIdentityTokenFile, Key::ContainerCredentialsFullUri, Key::ContainerCredentialsRelativeUri];
    let metadata = (other_identities.iter().all(|key| builder.get_config_value(key).is_none()))
        .then(|| builder.get_config_value(&Key::MetadataEndpoint).unwrap_or(AWS_METADATA.into()));
    let options = options(storage, endpoint_of(&builder).as_deref())?;
    let store = builder.with_client_options(options).build().map_err(plain)?;
    match (log_in(store.credentials().as_ref()).await, metadata) {
        (Ok(()), _) => Ok(Arc::new(store)),
        (Err(_), Some(metadata)) if drops_tokens(&metadata).await => bail!(
            "the instance metadata service answers, but its IMDSv2 token never reaches the pod, as happens with \
             a hop limit of 1. Raise it with `aws ec2 modify-instance-metadata-options \
             --http-put-response-hop-limit 2`, or use IRSA, EKS Pod Identity or a Secret"
        ),
        (Err(error), _) => Err(error),
    }
}

fn endpoint_of(builder: &AmazonS3Builder) -> Option<String> {
    [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
        .iter()
        .find_map(|key| builder.get_config_value(key))
}

/// The hop limit applies only to the answer that carries a token.
async fn drops_tokens(metadata: &str) -> bool {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(1));
    let Ok(client) = client.build() else { return false };
    let token = client.put(format!("{metadata}/latest/api/token"));
    let token = token.header("X-aws-ec2-metadata-token-ttl-seconds", "1").send();
    let (token, listing) = tokio::join!(token, client.get(format!("{metadata}/latest/meta-data/")).send());
    listing.is_ok() && token.is_err_and(|error| error.is_timeout())
}

/// Deletes go one by one, so that only the XML API is needed.
async fn google(storage: &Storage) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_disable_bulk_delete(true)
        .with_bucket_name(&storage.bucket)
        .with_retry(retries());
    if let Credentials::Google { service_account } = &storage.credentials {
        builder = builder.with_service_account_key(service_account);
    }
    let options = options(storage, builder.get_config_value(&GoogleConfigKey::BaseUrl).as_deref())?;
    let store = builder.with_client_options(options).build().map_err(plain)?;
    log_in(store.credentials().as_ref()).await?;
    Ok(Arc::new(store))
}

async fn azure(storage: &Storage) -> Result<Arc<dyn ObjectStore>> {
    let mut builder =
        MicrosoftAzureBuilder::from_env().with_container_name(&storage.bucket).with_retry(retries());
    let (account, key) = match storage.credentials.clone() {
        Credentials::Azure { account, key } => (Some(account), key),
        _ => (std::env::var("AZURE_STORAGE_ACCOUNT").ok(), None),
    };
    let account = account.or(builder.get_config_value(&AzureConfigKey::AccountName)).context(
        "no storage account is named. Put storage_account in the Secret, or set the variable AZURE_STORAGE_ACCOUNT",
    )?;
    if let Some(domain) = &storage.endpoint {
        builder = builder.with_endpoint(format!("https://{account}.blob.core.{domain}"));
    }
    if let Some(key) = key {
        builder = builder.with_access_key(key);
    }
    let options = options(storage, builder.get_config_value(&AzureConfigKey::Endpoint).as_deref())?;
    let store = builder.with_account(account).with_client_options(options).build().map_err(plain)?;
    log_in(store.credentials().as_ref()).await?;
    Ok(Arc::new(store))
}

async fn log_in<T>(provider: &dyn CredentialProvider<Credential = T>) -> Result<()> {
    let credential = timeout(LOGIN_PATIENCE, provider.get_credential()).await;
    let credential =
        credential.map_or_else(|_| Err(anyhow!("no answer in time")), |answer| answer.map_err(plain));
    credential.map(drop).context("no credentials were given, and the pod's or machine's identity yields none")
}

fn options(storage: &Storage, endpoint: Option<&str>) -> Result<ClientOptions> {
    let own = Certificate::from_pem_bundle(storage.authorities.as_bytes()).map_err(plain)?;
    // Ballast's own image has no list of authorities.
    let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().flat_map(|root| Certificate::from_der(root));
    let options = ClientOptions::new()
        .with_allow_http(endpoint.is_some_and(|url| url.starts_with("http://")))
        .with_allow_invalid_certificates(storage.skip_verification)
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_mins(2));
    Ok(public.chain(own).fold(options, ClientOptions::with_root_certificate))
}

/// Enough for a store that sheds load. A longer outage fails the attempt, so that status can name it.
fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: 6, retry_timeout: Duration::from_mins(5) }
}

#[cfg(test)]
mod tests {
    use axum::{
        Router,
        http::StatusCode,
        routing::{get, put},
    };

    use super::*;

    async fn refusal(metadata: Router) -> String {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, metadata).into_future());
        let storage = Storage { bucket: "store".into(), endpoint: Some(url.clone()), ..Storage::default() };
        format!("{:#}", s3(&storage, AmazonS3Builder::new().with_metadata_endpoint(url)).await.unwrap_err())
    }

    #[tokio::test]
    async fn a_hop_limit_is_told_from_a_missing_role() {
        let listing = || Router::new().route("/latest/meta-data/", get(StatusCode::UNAUTHORIZED));
        let dropped = listing().route("/latest/api/token", put(std::future::pending::<()>));
        let roleless = listing().route("/latest/api/token", put("token"));
        let (dropped, roleless) = tokio::join!(refusal(dropped), refusal(roleless));
        assert!(dropped.contains("--http-put-response-hop-limit 2"), "{dropped}");
        assert!(roleless.contains("identity yields none") && roleless.contains("404"), "{roleless}");
    }
}
