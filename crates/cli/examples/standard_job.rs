//! Times a real model on the seven calls of the standard job: `standard_job MODEL LAYOUT [URL]`
//!
//! The problem is read from standard input. Each reply is generated and then replaced by a scripted
//! one, so that every model and layout gets the same calls. It measures speed, and solves nothing.

use std::time::Instant;

use blackboard::{
    DownloadCallback, Fault, Model, ModelSettings, NamedModel, Reply, Request, Script, Team, text,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

struct TimedModel(NamedModel, Script);

impl Model for TimedModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        let mut limited_request = request.clone();
        limited_request.sampling.max_output_tokens = 64;
        Ok(Reply {
            usage: self.0.reply(&limited_request).await?.usage,
            ..self.1.reply(request).await?
        })
    }

    fn limits(&self) -> blackboard::Limits {
        self.0.limits()
    }

    async fn prepare(&self, download: DownloadCallback) -> Result<(), Fault> {
        self.0.prepare(download).await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (name, layout) =
        args.next().zip(args.next()).ok_or("usage: standard_job MODEL LAYOUT [URL]")?;
    let model =
        NamedModel::new(&name, ModelSettings { base_url: args.next(), ..Default::default() })?;
    let (names, mut script) =
        (["logs", "db", "net"], Script::new().selects(["logs", "db"]).selects(["net"]));
    for name in names {
        script = script.adds(name, &format!("{name} finds{}", " that waits rose".repeat(33)));
    }
    let empty_team = Team::new(TimedModel(model, script.selects(["critic"]).solves("The pool.")));
    let team = names
        .into_iter()
        .fold(empty_team, |team, name| team.specialist(name, format!("knows {name}")));
    let team = team.layout(serde_json::from_value(layout.as_str().into())?).seed(1);
    team.prepare().await?;
    let (problem, start) = (text::read_text(std::io::stdin())?, Instant::now());
    let usage = team.solve(problem).await?.usage;
    println!("{name}, {layout}: {:.1?}, {usage:?}", start.elapsed());
    Ok(())
}
