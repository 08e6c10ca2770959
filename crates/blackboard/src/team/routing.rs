//! The policy for routing problems from the default team to the built-in experts.

/// Which problems are routed from the default team to the built-in experts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BuiltinRouting {
    /// None: the user configured the team.
    Never,
    /// None, but specialists are still derived from any sources. Evaluations use this to measure
    /// the model.
    DeriveSpecialists,
    /// Arithmetic that the built-in experts can evaluate.
    SupportedArithmetic,
    /// All arithmetic, including input that they reject, and every problem in witness mode. Used
    /// when no model is configured, so that no default model is downloaded.
    AllArithmetic,
}
