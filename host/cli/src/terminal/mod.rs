//! The terminal itself: styled text, a region that is redrawn in place, and keys. It knows nothing of sessions.

pub mod keyboard;
pub mod keys;
pub mod line;
pub mod region;
