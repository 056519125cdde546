use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use tokio::time::sleep;
use toolnexus::Toolkit;
use xtask::process::cpu_time;

use crate::measure::interleaved;
use crate::table::report;

const SKILLS: usize = 10_000;

/// Skills of the size that public ones have: a 160-character description, and a 6 KB body.
pub(crate) fn generate(count: usize) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let description = "Use this skill when the user wants a report. ".repeat(3);
    let body =
        "Read the input, then do the next step with care, and check the result.\n".repeat(85);
    for n in 0..count {
        let skill = folder.path().join(format!("skill-{n}"));
        std::fs::create_dir_all(&skill)?;
        let text = format!(
            "---\nname: skill-{n}\ndescription: {description}It is number {n}.\nlicense: MIT\n---\n{body}"
        );
        std::fs::write(skill.join("SKILL.md"), text)?;
    }
    Ok(folder)
}

pub(crate) async fn load() -> Result<()> {
    let folder = generate(SKILLS)?;
    let ours = async || {
        let toolkit = Toolkit::builder()
            .skills_dir(folder.path())
            .builtins(false)
            .build()
            .await?;
        ensure!(toolkit.skills_prompt().matches("\n- **").count() == SKILLS);
        Ok(())
    };
    let ripgrep = async || {
        let output = Command::new("rg")
            .args(["-c", "^name:"])
            .arg(folder.path())
            .output()?;
        ensure!(output.stdout.iter().filter(|&&byte| byte == b'\n').count() == SKILLS);
        Ok(())
    };
    report(
        "10,000 skills and their prompt",
        "`rg -c '^name:'`",
        interleaved(21, ours, ripgrep).await?,
        1.0,
    );
    notice(&folder).await
}

/// Adds a skill at seven different moments of the cycle of checks, and gives the longest wait.
async fn notice(folder: &TempDir) -> Result<()> {
    let toolkit = Toolkit::builder().skills_dir(folder.path()).builtins(false);
    let toolkit = toolkit.watch(true).build().await?;
    let (pid, mut slowest) = (std::process::id(), Duration::ZERO);
    for n in 0..7 {
        sleep(Duration::from_millis(1500 + 170 * n)).await;
        let (skill, began) = (folder.path().join(format!("new-{n}")), Instant::now());
        std::fs::create_dir(&skill)?;
        let text = format!("---\nname: new-{n}\ndescription: It is new.\n---\n");
        std::fs::write(skill.join("SKILL.md"), text)?;
        while !toolkit.skills_prompt().contains(&format!("**new-{n}**")) {
            ensure!(
                began.elapsed() < Duration::from_secs(60),
                "it is not noticed"
            );
            sleep(Duration::from_millis(50)).await;
        }
        slowest = slowest.max(began.elapsed());
    }
    let limit = Duration::from_secs(2);
    report(
        "Noticing a new one, at worst",
        "the limit",
        [slowest, limit],
        1.0,
    );

    let span = Duration::from_secs(5);
    sleep(limit).await;
    let before = cpu_time(pid)?;
    sleep(span).await;
    let spent = cpu_time(pid)?.saturating_sub(before);
    report("CPU for watching them", "the time", [spent, span], 0.02);
    Ok(())
}
