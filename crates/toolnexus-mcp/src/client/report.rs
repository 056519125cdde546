//! What a server's source says of its state.

use toolnexus_core::{Notice, NoticeKind, Report, Status};
use toolnexus_io::per_caller::REPORT_DETAIL;

use super::caller_sign_in::NO_PUBLIC_URL;
use super::connection::Connection;
use super::failure::{Failure, Phase};
use super::options::Start;
use super::supervisor::{ConnectionState, Supervisor};
use crate::config::Endpoint;

pub(super) fn of(supervisor: &Supervisor) -> Report {
    let of_credentials = status_of_credentials(supervisor);
    let (config, state) = (&supervisor.config, supervisor.state.borrow());
    let mut report = Report::new(supervisor.id.clone(), Status::Connecting);
    if let Some(file) = &config.file {
        report = report.with_detail("config", file.display());
    }
    for (label, value) in state.launch.iter().flat_map(|launch| launch.details()) {
        report = report.with_detail(label, value);
    }
    report = report.with_notices(state.launch.iter().flat_map(|it| it.warnings.clone()));
    if let Some(listing) = &state.listing {
        report = report.with_notices(listing.notices.iter().cloned());
        let names = listing.tools.iter().map(|(_, name)| name);
        report = report.with_notices(names.filter(|it| supervisor.is_sign_in_tool(it)).map(
            |name| {
                let message = format!("the server's `{name}` is left out: our own has that name");
                Notice::new(NoticeKind::Shadowed, message)
            },
        ));
    }
    let of_items = supervisor.item_notices.lock().clone();
    report = report.with_notices(of_items.into_values().flatten());
    if let Some(status) = of_credentials {
        return report.with_status(status);
    }
    match (&config.entry, &state.connection) {
        (Ok(None), _) => report.with_status(Status::Disabled),
        (Err(problem), _) => Failure::new(Phase::Config, problem).describe(report),
        (_, ConnectionState::Down { failure, .. }) => failure.describe(report),
        _ if supervisor.closed.is_cancelled() => report.with_status(Status::Closed),
        _ if supervisor.pool.is_some() && supervisor.owner.is_none() => {
            describe_shared(supervisor, report)
        }
        (_, ConnectionState::Up(session)) => describe(&session.connection, report),
        (_, ConnectionState::Idle) if state.listing.is_some() => report.with_status(Status::Ready),
        (_, ConnectionState::Idle) if supervisor.options.start == Start::Cached => {
            report.with_status(Status::Ready)
        }
        _ if state.listing.is_some() && supervisor.options.start == Start::Warm => {
            report.with_status(Status::Ready)
        }
        _ => report.with_awaited(state.first_start.as_ref().is_none_or(|it| it.is_awaited)),
    }
}

/// The report of a server that has no connection but those of its callers.
fn describe_shared(supervisor: &Supervisor, report: Report) -> Report {
    let (label, value) = REPORT_DETAIL;
    let report = report.with_detail(label, value);
    if !supervisor.options.expects_callers {
        let message = "it is left out, since it is per caller and there is no caller here; \
                       `toolnexus serve --http` with `--access` identifies them";
        let notice = Notice::new(NoticeKind::Skipped, message);
        return report.with_status(Status::Disabled).with_notices([notice]);
    }
    let of_entry = supervisor.entry().and_then(|entry| match &entry.endpoint {
        Endpoint::Remote(remote) => remote.oauth.as_ref()?.redirect_uri.as_deref(),
        Endpoint::Local(_) => None,
    });
    let lacks_url =
        supervisor.sign_in_tools().is_some() && supervisor.redirect_uri(of_entry).is_none();
    let notice = lacks_url.then(|| Notice::new(NoticeKind::Warning, NO_PUBLIC_URL));
    report.with_status(Status::Ready).with_notices(notice)
}

/// The status of a caller's own source, if that caller's credentials keep it from connecting.
fn status_of_credentials(supervisor: &Supervisor) -> Option<Status> {
    if let Some(problem) = supervisor.missing_variable() {
        return Some(Status::Failed(problem));
    }
    let failure = supervisor.sign_in.lock().failure.clone();
    let failed = failure.map(|error| Status::Failed(error.to_string()));
    failed.or(supervisor.needs_sign_in().then_some(Status::NeedsSignIn))
}

fn describe(connection: &Connection, mut report: Report) -> Report {
    if let Some(info) = &connection.info {
        report = report.with_detail("protocol", &info.protocol_version);
        if let Some(server) = &info.server_info {
            report =
                report.with_detail("server", format_args!("{} {}", server.name, server.version));
        }
    }
    if let Some(child) = &connection.child {
        report = report.with_detail("pid", child.id());
        let stderr = child.stderr();
        if !stderr.is_empty() {
            report = report.with_detail("stderr", stderr);
        }
    }
    report.with_status(Status::Connected)
}
