//! What decides a session's next message: a model, or a component.

mod call;
mod chosen;
mod compacting;
mod component;
mod conversation;
mod model;
mod notices;
mod offer;
mod prompt;
mod summary;
mod window;
mod withheld;

use std::sync::Arc;

use creel_core::Reply;
use creel_store::BrainState;
use creel_tools::Plugin;

pub use self::compacting::Compacted;
pub(crate) use self::compacting::compact_all;
pub use self::model::LastContext;
use self::model::ModelBrain;
use crate::turn::{Halt, TurnContext};

pub(crate) enum Brain<'a> {
    Model(Box<ModelBrain<'a>>),
    Component(TurnContext<'a>, &'a Arc<Plugin>),
}

impl<'a> Brain<'a> {
    /// The `component`, if the turn has one, or else the first of `models` that answers.
    pub async fn new(
        context: TurnContext<'a>,
        component: Option<&'a Arc<Plugin>>,
        models: &'a [String],
    ) -> Result<Self, Halt> {
        Ok(match component {
            Some(plugin) => Self::Component(context, plugin),
            None => Self::Model(Box::new(ModelBrain::new(context, models).await?)),
        })
    }

    /// The next reply, and a component's state to commit with it.
    pub async fn step(&mut self) -> Result<(Reply, Option<BrainState>), Halt> {
        match self {
            Self::Model(brain) => Ok((brain.step().await?, None)),
            Self::Component(context, plugin) => {
                // Boxed, so that a turn which waits on a model stays small.
                let (reply, state) = Box::pin(component::step(*context, plugin)).await?;
                Ok((reply, Some(state)))
            }
        }
    }
}
