//! The trait for specialists that are implemented in code.

use std::any::TypeId;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use blackboard_core::{Action, Board};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::{Logic, Math, Security};

/// An error returned by an expert. It fails the turn but not the run.
pub type ExpertError = Box<dyn std::error::Error + Send + Sync>;

/// A specialist that needs no model. It can read the board, but cannot call other specialists.
pub trait Expert: Send + Sync + 'static {
    /// Returns the name by which the control unit selects this expert.
    fn name(&self) -> &str;

    /// Returns a one-line description of this expert's capability.
    fn capability(&self) -> &str;

    /// Returns whether this expert checks other specialists' answers. A checker runs after the
    /// finders in witness mode, and on every solution that the critic proposes in board mode.
    fn is_check(&self) -> bool {
        false
    }

    /// Returns whether the router should select this expert for the problem, in witness mode.
    fn is_relevant(&self, _problem: &str) -> bool {
        true
    }

    /// Returns the timeout of one turn.
    fn get_timeout(&self) -> Duration {
        Duration::from_mins(5)
    }

    /// Returns whether a turn may have side effects. If so, an interrupted turn is not run again.
    fn has_side_effects(&self) -> bool {
        false
    }

    /// Runs one turn on `board` and returns the action to apply.
    fn contribute(&self, board: &Board)
    -> impl Future<Output = Result<Action, ExpertError>> + Send;
}

/// The dyn-compatible form of [`Expert`]. Converts a panic to an [`ExpertError`].
pub(crate) trait AnyExpert: Send + Sync {
    /// Returns the stable identifier of a built-in expert, or `None` for any other expert.
    fn get_builtin_id(&self) -> Option<&'static str>;
    fn is_relevant(&self, problem: &str) -> bool;
    fn get_timeout(&self) -> Duration;
    fn has_side_effects(&self) -> bool;
    fn contribute<'a>(&'a self, board: &'a Board) -> BoxFuture<'a, Result<Action, ExpertError>>;
}

impl<E: Expert> AnyExpert for E {
    fn get_builtin_id(&self) -> Option<&'static str> {
        // Stored queue names are hashed from these identifiers, so they never change.
        let identifiers = [
            (TypeId::of::<Math>(), "blackboard::experts::math::Math"),
            (TypeId::of::<Logic>(), "blackboard::experts::logic::Logic"),
            (TypeId::of::<Security>(), "blackboard::experts::security::Security"),
        ];
        identifiers
            .into_iter()
            .find_map(|(id, identifier)| (id == TypeId::of::<E>()).then_some(identifier))
    }

    fn is_relevant(&self, problem: &str) -> bool {
        Expert::is_relevant(self, problem)
    }

    fn get_timeout(&self) -> Duration {
        Expert::get_timeout(self)
    }

    fn has_side_effects(&self) -> bool {
        Expert::has_side_effects(self)
    }

    fn contribute<'a>(&'a self, board: &'a Board) -> BoxFuture<'a, Result<Action, ExpertError>> {
        let turn = AssertUnwindSafe(async move { Expert::contribute(self, board).await });
        Box::pin(
            turn.catch_unwind()
                .map(|result| result.unwrap_or_else(|_| Err("the expert panicked".into()))),
        )
    }
}
