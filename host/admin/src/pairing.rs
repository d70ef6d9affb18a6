//! Letting unknown people in: they are sent a code, which the operator approves.

use creel_core::{Channel, Chat, Ids};
use creel_grants::chat::{MAX_OPEN_PAIRING_CODES, PAIRING_CODE_LASTS};
use creel_runtime::Error;
use creel_store::{Pairing, PairingRequest, Store};

/// Without 0, 1, I and O, which are easily mixed up.
const CODE_LETTERS: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";

pub struct Pairings<'a> {
    pub(crate) store: &'a Store,
    pub(crate) ids: &'a dyn Ids,
}

impl Pairings<'_> {
    pub async fn list(&self) -> Result<Vec<Pairing>, Error> {
        Ok(self.store.pairings(PAIRING_CODE_LASTS).await?)
    }

    /// Returns the sender who is now admitted, as a non-owner.
    pub async fn approve(&self, channel: Channel, code: &str) -> Result<String, Error> {
        let notice = "You are in. Send your message again.".into();
        let sender = self.store.approve_pairing(channel, code.trim().into(), PAIRING_CODE_LASTS, notice).await?;
        sender.ok_or_else(|| {
            Error::Unknown("no request has that code; a code lasts an hour, and `creel pairing list` shows them".into())
        })
    }

    pub async fn revoke(&self, channel: Channel, sender: &str) -> Result<(), Error> {
        if !self.store.revoke_pairing(channel, sender.into()).await? {
            return Err(Error::Unknown(format!("{sender:?} is not paired on {channel}")));
        }
        Ok(())
    }

    /// Sends `sender` a code, unless they have one already, or too many others do.
    pub(crate) async fn send_code(&self, chat: &Chat, sender: &str, name: String) -> Result<(), Error> {
        let code = self.new_code();
        let command = format!("creel pairing approve {} {code}", chat.channel);
        let request = PairingRequest {
            chat: chat.clone(),
            sender: sender.into(),
            name,
            code,
            notice: format!("I don't know you yet. To let you in, my operator can run: `{command}`"),
            code_lasts: PAIRING_CODE_LASTS,
            max_open_codes: MAX_OPEN_PAIRING_CODES,
        };
        self.store.ask_to_pair(request).await?;
        Ok(())
    }

    fn new_code(&self) -> String {
        let uuid = self.ids.uuid().into_bytes();
        // A UUID's bytes 6 and 8 are not wholly random.
        let random = uuid[..4].iter().chain(&uuid[12..]);
        random.map(|byte| char::from(CODE_LETTERS[usize::from(byte % 32)])).collect()
    }
}
