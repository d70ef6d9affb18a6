//! Chooses the way by which Feishu's events come.

use super::{Feishu, socket, webhook};
use crate::fault::Result;
use crate::http::id;
use crate::inbox::{Inbox, Listener};

#[async_trait::async_trait]
impl Listener for Feishu {
    async fn listen(&self, inbox: &Inbox) -> Result {
        let me = id(&self.call("/bot/v3/info", None).await?["bot"]["open_id"]).unwrap_or_default();
        match &self.webhook {
            Some(settings) => webhook::listen(settings, inbox, me).await,
            None => socket::listen(self, inbox, &me).await,
        }
    }
}
