//! Finds the keys, the endpoint and the region for an S3 bucket.

use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use reqwest::{Method, Url};

use super::aws_profile::AwsProfile;
use super::http::{self, Request};

/// Amazon's endpoint in this region knows the region of every bucket.
const DEFAULT_REGION: &str = "us-east-1";

/// Returns a builder for the bucket's client, or the reason why there can be none.
pub(super) fn builder(bucket: &str) -> Result<AmazonS3Builder, String> {
    let profile = AwsProfile::load()?;
    // We remove one object at a time, and some stores lack the request that removes many.
    let mut builder =
        AmazonS3Builder::from_env().with_bucket_name(bucket).with_disable_bulk_delete(true);
    let endpoint = builder
        .get_config_value(&Key::S3Endpoint)
        .or_else(|| builder.get_config_value(&Key::Endpoint))
        .or_else(|| profile.endpoint().map(String::from));
    builder = builder.with_region(region(bucket, endpoint.as_deref(), profile.region()));
    if let Some(endpoint) = endpoint {
        builder = builder.with_endpoint(endpoint);
    }
    // If the profile has no keys, the client itself asks for the role of the machine or container.
    if takes_keys_from_profile(&builder)
        && let Some(keys) = profile.into_keys()?
    {
        builder = builder.with_credentials(Arc::new(keys));
    }
    Ok(builder)
}

/// Keys in the environment come before any profile. A web identity, such as a Kubernetes pod has,
/// comes before a profile that the user has not named.
fn takes_keys_from_profile(builder: &AmazonS3Builder) -> bool {
    let has = |key| builder.get_config_value(&key).is_some();
    let is_named = std::env::var_os("AWS_PROFILE").is_some_and(|name| !name.is_empty());
    !has(Key::AccessKeyId) && (is_named || !has(Key::WebIdentityTokenFile))
}

/// On Amazon, the user's region is only a default, and the bucket may be in another. Any other store
/// is asked only if the user has set no region.
fn region(bucket: &str, endpoint: Option<&str>, configured: Option<&str>) -> String {
    let usual = configured.unwrap_or(DEFAULT_REGION);
    let stated = match endpoint {
        Some(_) if configured.is_some() => None,
        Some(endpoint) => stated_region(endpoint, bucket),
        None => stated_region(&format!("https://s3.{usual}.amazonaws.com"), bucket),
    };
    stated.unwrap_or_else(|| usual.into())
}

/// S3 names a bucket's region in its answer, even when it refuses or redirects the request.
fn stated_region(endpoint: &str, bucket: &str) -> Option<String> {
    let url = Url::parse(&format!("{}/{bucket}", endpoint.trim_end_matches('/'))).ok()?;
    let request = Request { method: Method::HEAD, leaves_origin: false, ..Request::get(url) };
    let answer = request.send_once().ok()?;
    let region = http::header(answer.headers(), "x-amz-bucket-region")?;
    // The region becomes part of a host name.
    let is_name = region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_name && !region.is_empty()).then(|| region.into())
}
