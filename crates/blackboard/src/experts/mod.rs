//! The built-in experts, which are deterministic: the same board always yields the same evidence.

pub(crate) mod analyzers;
pub(crate) mod estimate;
pub(crate) mod expert;
pub(crate) mod logic;
pub(crate) mod math;
pub(crate) mod security;

pub(crate) use self::analyzers::{BoundSourceExpert, SourceExpert, create_citation};
pub use self::logic::Logic;
pub use self::math::Math;
pub(crate) use self::math::{MathError, calculate};
pub use self::security::Security;
