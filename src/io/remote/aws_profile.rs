//! The profile in `~/.aws` that `AWS_PROFILE` names, and the keys that it gives.

use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use reqsign_aws_core::{
    Credential, DefaultCredentialProvider, ProcessCredentialProvider, Profile, SharedConfig,
};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{Context, OsEnv, ProvideCredentialDyn, SigningCredential};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use reqsign_file_read_tokio::TokioFileRead;
use reqsign_http_send_reqwest::ReqwestHttpSend;
use tokio::sync::Mutex;

use super::{Bucket, http};

/// A profile with one of these settings has keys of its own, or a login or a role that gives some.
const KEY_SETTINGS: [&str; 4] = ["aws_access_key_id", "sso_session", "sso_start_url", "role_arn"];
/// A profile for the machine's own role has no more than these settings.
const PLAIN_SETTINGS: [&str; 3] = ["region", "endpoint_url", "output"];
/// Keys that state no expiry are looked up again after this time, since tools rotate them.
const MAX_KEY_AGE: Duration = Duration::from_secs(15 * 60);

pub(super) struct AwsProfile {
    profile: Profile,
    context: Context,
}

impl AwsProfile {
    /// The profile is empty if the user has none.
    pub fn load() -> Result<Self, String> {
        let client = reqwest::Client::builder().timeout(Duration::from_secs(30)).build();
        let context = Context::new()
            .with_env(OsEnv)
            .with_file_read(TokioFileRead)
            .with_command_execute(TokioCommandExecute)
            .with_crypto(RustCryptoProvider)
            .with_http_send(ReqwestHttpSend::new(client.map_err(|error| http::cause(&error))?));
        let profile = Bucket::wait(SharedConfig::new().load(&context))
            .map_err(|error| format!("cannot read the profiles in ~/.aws: {error}"))?;
        Ok(Self { profile, context })
    }

    /// The region in the environment, or else the profile's.
    pub fn region(&self) -> Option<&str> {
        self.profile.region().filter(|region| !region.is_empty())
    }

    pub fn endpoint(&self) -> Option<&str> {
        self.profile.endpoint_url()
    }

    /// `None` if the profile names no source of keys. A profile that is misspelt or that fails is an
    /// error, since the machine's role would otherwise be used in its place.
    pub fn into_keys(self) -> Result<Option<ProfileKeys>, String> {
        let name = self.profile.name().to_owned();
        let has_any =
            |settings: &[&str]| settings.iter().any(|key| self.profile.get(key).is_some());
        let source: Box<dyn ProvideCredentialDyn<Credential = Credential>> =
            if has_any(&KEY_SETTINGS) {
                let sources = DefaultCredentialProvider::builder();
                Box::new(sources.no_env().no_web_identity().no_ecs().no_imds().build())
            } else if has_any(&["credential_process"]) {
                // The default provider would pass over the program's error.
                Box::new(ProcessCredentialProvider::new())
            } else if has_any(&PLAIN_SETTINGS) || name == "default" || name.is_empty() {
                return Ok(None);
            } else {
                return Err(format!("the AWS profile {name} is not in ~/.aws, or is empty"));
            };
        Ok(Some(ProfileKeys { name, context: self.context, source, cached: Mutex::default() }))
    }
}

/// Gives the client a profile's keys, and renews them before they expire.
#[derive(Debug)]
pub(super) struct ProfileKeys {
    name: String,
    context: Context,
    source: Box<dyn ProvideCredentialDyn<Credential = Credential>>,
    /// The keys that were last found, and when.
    cached: Mutex<Option<(Credential, Instant)>>,
}

impl ProfileKeys {
    async fn find(&self) -> object_store::Result<Credential> {
        let cause = match self.source.provide_credential_dyn(&self.context).await {
            Ok(Some(keys)) => return Ok(keys),
            Ok(None) => "its settings are incomplete".into(),
            Err(error) => error.to_string(),
        };
        let message = format!("the AWS profile {} gives no keys: {cause}", self.name);
        Err(object_store::Error::Generic { store: "S3", source: message.into() })
    }
}

#[async_trait::async_trait]
impl CredentialProvider for ProfileKeys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut cached = self.cached.lock().await;
        let is_current = |(keys, found_at): &&(Credential, Instant)| {
            keys.is_valid() && (keys.expires_in.is_some() || found_at.elapsed() < MAX_KEY_AGE)
        };
        let keys = match cached.as_ref().filter(is_current) {
            Some((keys, _)) => keys.clone(),
            None => cached.insert((self.find().await?, Instant::now())).0.clone(),
        };
        Ok(Arc::new(AwsCredential {
            key_id: keys.access_key_id,
            secret_key: keys.secret_access_key,
            token: keys.session_token,
        }))
    }
}
