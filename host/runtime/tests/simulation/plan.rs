//! A random tree: what each of its sessions is to do.

/// The tools that a spawn may take from its child. Each call of one has an effect outside the store.
pub const EFFECTS: [&str; 2] = ["paint", "weld"];
pub const MAX_DEPTH: u32 = 2;

pub struct Plan {
    pub seed: u64,
    /// The root is the first.
    pub nodes: Vec<Node>,
}

pub struct Node {
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    /// The effect that its spawn denies it.
    pub denied: Option<&'static str>,
    /// Whether its spawn names every effect as allowed, which must give back none that an ancestor lost.
    pub asks_for_all: bool,
    /// The sibling that must succeed before it starts.
    pub after: Option<usize>,
    /// The effects that it calls.
    pub effects: Vec<&'static str>,
    /// How many read-only calls it makes side by side.
    pub looks: usize,
    pub handling: Handling,
    pub ending: Ending,
    /// How long its model takes for each reply.
    pub think_millis: u64,
}

/// What a session does about its children in the reply that spawns them.
#[derive(Clone, Copy, PartialEq)]
pub enum Handling {
    Nothing,
    Yield,
    Wait,
    KillFirst,
}

/// What its model does once the calls are done.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Answers,
    Fails,
    Panics,
    /// It never answers, so its time runs out.
    Hangs,
}

impl Plan {
    pub fn random(seed: u64) -> Self {
        let mut plan = Self { seed, nodes: Vec::new() };
        plan.add(&mut fastrand::Rng::with_seed(seed), None, 0);
        plan
    }

    fn add(&mut self, random: &mut fastrand::Rng, parent: Option<usize>, depth: u32) -> usize {
        use Ending::{Answers, Fails, Hangs, Panics};
        use Handling::{KillFirst, Nothing, Wait, Yield};
        let index = self.nodes.len();
        let elder = parent.and_then(|parent| self.nodes[parent].children.last().copied());
        self.nodes.push(Node {
            parent,
            children: Vec::new(),
            denied: random.choice(EFFECTS).filter(|_| parent.is_some() && random.u8(..3) == 0),
            asks_for_all: random.bool(),
            after: elder.filter(|_| random.u8(..3) == 0),
            effects: EFFECTS.into_iter().filter(|_| random.bool()).collect(),
            looks: random.choice([0, 0, 0, 3]).unwrap(),
            handling: random.choice([Nothing, Nothing, Yield, Wait, KillFirst]).unwrap(),
            ending: random.choice([[Answers; 12].as_slice(), &[Fails, Fails, Hangs, Panics]].concat()).unwrap(),
            think_millis: random.u64(0..150),
        });
        let child_count = match depth {
            0 => random.usize(1..=2),
            MAX_DEPTH => 0,
            _ => random.choice([0, 0, 0, 1, 2]).unwrap(),
        };
        for _ in 0..child_count {
            let child = self.add(random, Some(index), depth + 1);
            self.nodes[index].children.push(child);
        }
        index
    }

    /// Whether the node's own spawn, or an ancestor's, denies it `tool`.
    pub fn is_denied(&self, node: usize, tool: &str) -> bool {
        let Node { denied, parent, .. } = &self.nodes[node];
        *denied == Some(tool) || parent.is_some_and(|parent| self.is_denied(parent, tool))
    }
}

/// A node's task and label.
pub fn name(node: usize) -> String {
    format!("node-{node}")
}

pub fn node_named(name: &str) -> usize {
    name.strip_prefix("node-").unwrap().parse().unwrap()
}

/// What a node's model says when it has no more calls to make.
pub fn answer(node: usize) -> String {
    format!("the answer of {}", name(node))
}
