//! A node's life: joining, renewing its lease, removing dead nodes, taking the lead, and leaving.

use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::address::Address;
use super::nodes::{Profile, Renewal};
use super::schema;
use super::transactions::Shared;
use crate::{Error, Result, Role, Standing};

/// Between two renewals of the lease, each of which is also the poll for work that no notice told of.
const LONGEST_BEAT: Duration = Duration::from_secs(1);

impl Shared {
    /// Returns whether there is a store.
    pub fn start(&self, address: &Address) -> Result<bool> {
        let found = self.pool.with(schema::known_format)?;
        match (self.role, found) {
            (_, Some(schema::FORMAT)) => {}
            (Role::Look, None) => return Ok(false),
            (Role::Look, Some(_)) => {
                return Err(Error::Database("it has an older format; `creel resume` upgrades it".into()));
            }
            _ => drop(schema::migrate(address)?),
        }
        if self.role == Role::Drive {
            self.beat()?;
        }
        Ok(true)
    }

    pub fn keep_lease(&self, ending: &mpsc::Receiver<()>) {
        let mut was_failing = false;
        while ending.recv_timeout(LONGEST_BEAT.min(self.lease.length / 4)) == Err(mpsc::RecvTimeoutError::Timeout) {
            let beaten = self.beat();
            match &beaten {
                Err(error) if !was_failing => tracing::warn!("{error}"),
                Ok(()) if was_failing => tracing::warn!("the database is back"),
                _ => {}
            }
            was_failing = beaten.is_err();
            self.poll();
        }
    }

    fn beat(&self) -> Result {
        let has_left = self.has_left.lock();
        if *has_left {
            return Ok(());
        }
        let (lease, own, asked_at) = (&self.lease, self.lease.profile(), Instant::now());
        let renewal = self.renew_or_join(&own)?;
        self.has_company.store(renewal.has_company, Ordering::Relaxed);
        let standing = match self.leader_after_tidying(&own, renewal)? {
            _ if !lease.serves => Standing::Works,
            None => Standing::StandsBy(lease.reason_not_to_lead().unwrap_or_default()),
            Some(leader) => match lease.reason_to_stand_by(&own, &leader) {
                Some(reason) => Standing::StandsBy(reason),
                None if leader.id == own.id => Standing::Leads,
                None => Standing::Works,
            },
        };
        if lease.serves && standing != lease.standing() {
            let reason = if let Standing::StandsBy(reason) = &standing { Some(reason.as_str()) } else { None };
            self.lookup(|db| db.set_standby(&own.id, reason))?;
            if let Some(reason) = reason {
                tracing::warn!("this node takes no work: {reason}");
            }
        }
        lease.renewed(asked_at, standing);
        Ok(())
    }

    fn renew_or_join(&self, own: &Profile) -> Result<Renewal> {
        let lease = &self.lease;
        loop {
            if let Some(renewal) = self.lookup(|db| db.renew(own, lease.length))? {
                return Ok(renewal);
            }
            lease.lose();
            // A newer creel may have upgraded the store while this one was gone.
            self.pool.with(schema::known_format)?;
            lease.leave_marker()?;
            self.commit(self.pool.begin_writing()?, |tx| tx.join(own, lease.serves, lease.length))?;
        }
    }

    /// Removes dead nodes, and takes the lead if nobody has it and this node may.
    fn leader_after_tidying(&self, own: &Profile, renewal: Renewal) -> Result<Option<Profile>> {
        let lease = &self.lease;
        let may_lead = lease.serves && lease.reason_not_to_lead().is_none();
        let mut removed: Vec<String> = renewal.neighbours.into_iter().filter(|node| lease.has_died(node)).collect();
        if !renewal.has_expired_nodes && removed.is_empty() && (renewal.leader.is_some() || !may_lead) {
            return Ok(renewal.leader);
        }
        // Under the write lock, so that two nodes cannot both take the lead.
        let leader = self.commit(self.pool.begin_writing()?, |tx| {
            removed.iter().try_for_each(|node| tx.remove_node(node))?;
            if renewal.has_expired_nodes {
                removed.extend(tx.remove_expired_nodes()?);
            }
            if may_lead && tx.leader()?.is_none() {
                tx.set_standby(&own.id, None)?;
            }
            tx.leader()
        })?;
        for node in removed {
            tracing::info!("node {node} has died or lost its lease, and its sessions are free");
            lease.remove_marker(&node);
        }
        Ok(leader)
    }

    pub fn leave(&self) -> Result {
        self.listener.end();
        let mut has_left = self.has_left.lock();
        if self.role != Role::Drive || std::mem::replace(&mut *has_left, true) {
            return Ok(());
        }
        self.lease.lose();
        self.commit(self.pool.begin_writing()?, |tx| tx.remove_node(&self.lease.node))?;
        self.lease.remove_marker(&self.lease.node);
        Ok(())
    }
}
