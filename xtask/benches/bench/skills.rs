use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use toolnexus::Toolkit;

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
        1.5,
    );
    Ok(())
}
