//! What a process holds. It needs Linux.

use std::time::Duration;

use anyhow::{Context, Result};

/// Its resident memory in KiB.
pub fn memory(pid: u32) -> Result<u64> {
    kibibytes(pid, "VmRSS:")
}

/// The part of its [`memory`] that no file backs, and that it shares with no other process.
pub fn own_memory(pid: u32) -> Result<u64> {
    kibibytes(pid, "RssAnon:")
}

/// The most that [`memory`] has been.
pub fn peak_memory(pid: u32) -> Result<u64> {
    kibibytes(pid, "VmHWM:")
}

/// Its memory in KiB, with each page divided among the processes that map it.
pub fn proportional_memory(pid: u32) -> Result<u64> {
    let totals = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
    Ok(field(&totals, "Pss:")?.trim_end_matches(" kB").parse()?)
}

/// The time that its living threads have spent on a core.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let mut total = 0;
    for thread in std::fs::read_dir(format!("/proc/{pid}/task"))? {
        let numbers = std::fs::read_to_string(thread?.path().join("schedstat")).unwrap_or_default();
        total += numbers
            .split(' ')
            .next()
            .and_then(|it| it.parse().ok())
            .unwrap_or(0);
    }
    Ok(Duration::from_nanos(total))
}

/// How many descriptors it has open.
pub fn descriptors(pid: u32) -> Result<usize> {
    Ok(std::fs::read_dir(format!("/proc/{pid}/fd"))?.count())
}

/// The id of its parent.
pub fn parent(pid: u32) -> Result<u32> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(field(&status, "PPid:")?.parse()?)
}

/// The id and the name of each child, zombies included.
pub fn children(pid: u32) -> Result<Vec<(u32, String)>> {
    let mut children = Vec::new();
    for process in std::fs::read_dir("/proc")? {
        let status = std::fs::read_to_string(process?.path().join("status")).unwrap_or_default();
        if field(&status, "PPid:").is_ok_and(|parent| parent == pid.to_string()) {
            children.push((
                field(&status, "Pid:")?.parse()?,
                field(&status, "Name:")?.to_owned(),
            ));
        }
    }
    Ok(children)
}

fn kibibytes(pid: u32, name: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(field(&status, name)?.trim_end_matches(" kB").parse()?)
}

fn field<'a>(status: &'a str, name: &str) -> Result<&'a str> {
    let value = status.lines().find_map(|line| line.strip_prefix(name));
    Ok(value
        .with_context(|| format!("the process has no {name}"))?
        .trim())
}
