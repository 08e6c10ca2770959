//! The arguments that identify a stored run, and that control how a new run is stored.

use blackboard::{Error, Ledger, Store, Team};

use crate::output::exit::CommandError;

#[derive(clap::Args)]
pub struct RunArg {
    /// The run: its id, a unique prefix of the id, or `last`
    #[arg(value_name = "RUN")]
    pub name: String,
}

impl RunArg {
    pub async fn load_ledger(&self) -> Result<Ledger, Error> {
        Store::open_default().await?.ledger(&self.name).await
    }
}

#[derive(clap::Args)]
pub struct StoreArgs {
    /// Run again, even if a stored run solved identical inputs
    #[arg(long)]
    pub fresh: bool,
    /// Do not store runs or reuse stored runs
    #[arg(long)]
    pub no_store: bool,
}

impl StoreArgs {
    pub async fn attach_store(&self, team: Team) -> Result<Team, CommandError> {
        if self.no_store {
            return Ok(team);
        }
        match Store::open_default().await {
            Err(Error::Store(error)) => {
                Err(CommandError::new(format!("{error}; or pass --no-store")))
            }
            store => Ok(team.fresh(self.fresh).store(store?)),
        }
    }
}
