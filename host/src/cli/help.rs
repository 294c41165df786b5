//! The list of commands, sorted by task, and their completions for shells.

use std::fmt::Write;

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use super::terminal::print_line;

const TASKS: [(&str, &[&str]); 6] = [
    ("Get started", &["demo", "new", "doctor", "completions"]),
    ("Write and run a job", &["build", "test", "check", "run", "sql", "diff"]),
    ("See what a job does", &["status", "logs", "tail", "trace", "state", "history"]),
    ("Change a running job", &["deploy", "shadow", "promote", "discard", "rollback", "revisit", "pause", "resume"]),
    ("Save and repair state", &["savepoint", "dead-letters", "repair", "erase", "reset"]),
    ("Host teams", &["serve", "list", "delete", "tenant", "token", "audit"]),
];

/// clap can only list commands under one heading.
pub fn sorted_by_task(command: Command) -> Command {
    let (styles, mut template) = (command.get_styles(), String::from("{about}\n\n{usage-heading} {usage}\n"));
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let width = TASKS.iter().flat_map(|(_, names)| *names).map(|name| name.len()).max().unwrap_or(0);
    for (task, names) in TASKS {
        _ = writeln!(template, "\n{heading}{task}:{heading:#}");
        for listed in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let (name, about) = (listed.get_name(), listed.get_about().cloned().unwrap_or_default());
            _ = writeln!(template, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}\n\nFor a command's flags: mortise help COMMAND");
    command.help_template(template)
}

/// Print the script that completes commands and flags in a shell.
#[derive(clap::Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "mortise", &mut script);
        print_line(String::from_utf8(script)?.trim_end())
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::TASKS;
    use crate::cli::Arguments;

    #[test]
    fn every_command_stands_under_one_task() {
        let command = Arguments::command();
        let mut offered: Vec<_> =
            command.get_subcommands().filter(|each| !each.is_hide_set()).map(|each| each.get_name()).collect();
        let mut listed = TASKS.map(|(_, names)| names).concat();
        offered.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, offered);
    }
}
