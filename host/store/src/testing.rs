//! A store in a folder of its own, for unit tests.

use creel_core::{AgentId, Budget, Home, Message, Millis, SessionKey};
use creel_grants::Chain;

use crate::{Error, Role, Stack, Store, Turn};

pub struct Fixture {
    pub store: Store,
    pub home: Home,
    _folder: tempfile::TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path().into(), folder.path().into());
        Self { store: Store::open(&home, Role::Drive).unwrap(), home, _folder: folder }
    }

    /// Sends the main session a message, and opens the turn that takes it.
    pub fn begin_turn(&self, timeout: Millis) -> Turn {
        let begun = self.store.write(|tx| {
            let session = tx.open_session(&SessionKey::main(&AgentId::main()))?;
            let request = tx.new_request(session.id, Budget::default())?;
            let chain = Chain::root(AgentId::main(), None, self.home.scratch("tmp"));
            let stack = Stack { chain, request, budgets: Vec::new(), hops: 0, model: None, chat: None };
            tx.post(&session, &stack, Message::user("hello"), false)?;
            tx.settle()?;
            Ok::<_, Error>(tx.begin_turn(session.id, timeout)?.unwrap().0)
        });
        begun.unwrap().0
    }
}
