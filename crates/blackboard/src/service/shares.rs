//! Issues, checks and revokes the tokens that let anyone read one run. Only hashes are stored.

use blackboard_core::RunId;

use super::{Service, ServiceError};
use crate::hash::hash_parts;

const SHARE_TAG: &str = "share";

impl Service {
    /// Lets `token` read `run` until the run's tokens are revoked.
    pub async fn add_share_token(&self, run: &RunId, token: &str) -> Result<(), ServiceError> {
        Ok(self.store.0.add_tag(SHARE_TAG, hash_parts(&[SHARE_TAG, token]), run.clone()).await?)
    }

    /// Returns the run that `token` can read.
    pub async fn find_shared_run(&self, token: &str) -> Result<Option<RunId>, ServiceError> {
        let key = hash_parts(&[SHARE_TAG, token]);
        let tags = self.store.0.list_tags(SHARE_TAG, Some(key.clone())).await?;
        Ok(tags.into_iter().find(|tag| tag.key == key).map(|tag| tag.run))
    }

    /// Returns whether any token can read `run`.
    pub async fn is_shared(&self, run: &RunId) -> Result<bool, ServiceError> {
        Ok(!self.store.0.list_tags(SHARE_TAG, Some(run.0.clone())).await?.is_empty())
    }

    /// Revokes every token of `run`.
    pub async fn revoke_share_tokens(&self, run: &RunId) -> Result<(), ServiceError> {
        Ok(self.store.0.delete_tags(SHARE_TAG, run.0.clone()).await?)
    }
}
