//! Implements `blackboard serve`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use blackboard::BadInput;
use blackboard::service::Capacity;
use blackboard_server::view::format_count;
use blackboard_server::{AlertConfig, AuthConfig, Notifier, NotifyFormat};
use tokio::net::{TcpListener, TcpSocket};

use crate::args::service::{ServiceArgs, format_no_worker_notice, wait_for_shutdown_signal};
use crate::args::team::{build_enum_parser, parse_dollars};
use crate::output::events;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stderr, print_stdout};

#[derive(clap::Args)]
#[command(
    after_help = "Clients need the token in BLACKBOARD_TOKEN. If unset, a token is generated and printed."
)]
pub struct Args {
    /// The address to listen on, or a port on loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420", value_parser = parse_address)]
    listen: SocketAddr,
    /// An additional allowed Host header, such as a proxy's (repeatable)
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Maximum number of queued runs
    #[arg(long, value_name = "N", default_value_t = Capacity::default().queue)]
    queue: u32,
    /// Have workers execute the runs, through a PostgreSQL store
    #[arg(long)]
    enqueue: bool,
    #[command(flatten)]
    service: ServiceArgs,
    #[command(flatten, next_help_heading = "Alerts")]
    alerts: AlertArgs,
}

#[derive(clap::Args)]
struct AlertArgs {
    /// A webhook that receives the diagnosis of each alert [default: BLACKBOARD_NOTIFY_URL]
    #[arg(long, value_name = "URL")]
    notify: Option<String>,
    /// The webhook's format [default: slack for Slack's host, else json]
    #[arg(long, value_name = "FORMAT", value_parser = build_enum_parser::<NotifyFormat>(&["json", "slack"]))]
    notify_format: Option<NotifyFormat>,
    /// Maximum tokens for the alerts of one hour; further alerts get the analyzers alone
    #[arg(long, value_name = "N", default_value_t = 2_000_000)]
    hourly_tokens: u64,
    /// Maximum US dollars for the alerts of one hour
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    hourly_cost: Option<f64>,
}

impl AlertArgs {
    fn build_config(self) -> Result<AlertConfig, BadInput> {
        let from_env =
            || std::env::var("BLACKBOARD_NOTIFY_URL").ok().filter(|url| !url.trim().is_empty());
        let notifier =
            self.notify.or_else(from_env).map(|url| Notifier::new(&url, self.notify_format));
        Ok(AlertConfig {
            hourly_tokens: self.hourly_tokens,
            hourly_cost: self.hourly_cost,
            notifier: notifier.transpose()?,
        })
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let loopback_address =
        text.trim_start_matches(':').parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    loopback_address
        .or_else(|| text.to_socket_addrs().ok()?.min())
        .ok_or("expected HOST:PORT, such as 127.0.0.1:7420")
}

/// Listens on `address` with a backlog of 4096, since the default drops connections in a burst.
fn bind_listener(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let alerts = args.alerts.build_config()?;
    let capacity = Capacity { queue: args.queue, enqueue: args.enqueue, ..Capacity::default() };
    let (service, _store_directory) = args.service.open_service(capacity, false).await?;
    let listener = bind_listener(args.listen).map_err(|error| {
        CommandError::new(format!(
            "cannot listen on {}: {error}\n  help: choose another address with --listen",
            args.listen
        ))
    })?;
    let configured_token =
        std::env::var("BLACKBOARD_TOKEN").ok().map(|token| token.trim().to_owned());
    let configured_token = configured_token.filter(|token| !token.is_empty());
    let guard = AuthConfig::new(configured_token.clone(), args.allow_host);

    let resumed_runs = service.resume_interrupted_runs().await.map_err(CommandError::new)?;
    for error in resumed_runs.iter().filter_map(|result| result.as_ref().err()) {
        print_stderr(&events::format_notice(&format!("cannot resume an unfinished run: {error}")));
    }
    if !resumed_runs.is_empty() {
        print_stderr(&events::format_notice(&format!(
            "resumed {}",
            format_count(resumed_runs.iter().flatten().count() as u64, "unfinished run")
        )));
    }
    for team in service.get_served_teams().iter().filter(|_| args.enqueue) {
        if !team.has_worker().await? {
            print_stderr(&format_no_worker_notice(&format!("the team `{}`", team.name)));
        }
    }
    // A URL fragment is never sent to a server or logged. A configured token is never printed.
    let fragment =
        configured_token.map_or(format!("#token={}", guard.get_token()), |_| String::new());
    print_stdout(&format!("http://{}/{fragment}", listener.local_addr()?))?;
    if !args.listen.ip().is_loopback() {
        print_stderr(&events::format_notice(
            "this address is not loopback, and the server has no TLS of its own",
        ));
    }
    tokio::select! {
        served = blackboard_server::serve(listener, service, guard, alerts) => served?,
        () = wait_for_shutdown_signal() => print_stderr(&events::format_notice(
            "stopped; unfinished runs continue on the workers, or at the next start",
        )),
    }
    Ok(EXIT_SUCCESS)
}
