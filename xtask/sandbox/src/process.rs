//! Running other programs, and waiting.

use std::{
    io::Write,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

/// A [`Command`] from a program and its arguments, which may be of different types.
#[macro_export]
macro_rules! cmd {
    ($program:expr $(, $argument:expr)* $(,)?) => {
        &mut $crate::process::new_command(&[$program.as_ref() $(, $argument.as_ref())*])
    };
}

#[doc(hidden)]
pub fn new_command(words: &[&std::ffi::OsStr]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]);
    command
}

pub trait Run {
    /// Runs with its output on show.
    fn show(&mut self) -> Result<()>;

    /// Feeds it `input` and returns what it printed. A failure carries that output.
    fn feed(&mut self, input: &[u8]) -> Result<String>;

    fn read(&mut self) -> Result<String> {
        self.feed(b"")
    }

    /// Runs silently unless it fails.
    fn run(&mut self) -> Result<()> {
        self.read().map(drop)
    }
}

impl Run for Command {
    fn show(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start `{}`", words(self)))?;
        ensure!(status.success(), "`{}` failed ({status})", words(self));
        Ok(())
    }

    fn feed(&mut self, input: &[u8]) -> Result<String> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().with_context(|| format!("cannot start `{}`", words(self)))?;
        let mut stdin = child.stdin.take().context("no standard input")?;
        let output = thread::scope(|scope| {
            // A program that stops reading says why through its exit status.
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output()
        })?;
        let (stdout, stderr) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let said = format!("{stdout}{stderr}");
        ensure!(output.status.success(), "`{}` failed ({}): {}", words(self), output.status, said.trim());
        Ok(stdout.into_owned())
    }
}

fn words(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// Tries until `attempt` succeeds; gives up with its last error.
pub fn wait_for<T>(what: &str, seconds: u64, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => {
                return Err(error.context(format!("gave up waiting for {what} after {seconds} s")));
            }
            Err(_) => thread::sleep(Duration::from_millis(200)),
        }
    }
}

/// Runs `job` on every item at once.
pub fn in_parallel<T: Send>(
    items: impl IntoIterator<Item = T>,
    job: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| job(item))).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
