//! Transfers to and from one MinIO on this machine: Ballast's engine beside Medusa's and `mc mirror`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use ballast_backup::{Credentials, Storage};
use ballast_harness::store::{PASSWORD, Store, USER};
use ballast_sandbox::{files, tools};
use serde_json::json;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::median;

const SNAPSHOT: &str = "data/shop/orders-01/snapshots/bench";
/// Medusa's own transfers, tuned. It prints their time, so that its start-up does not count.
const MEDUSA: &str = "
import pathlib, sys, time, medusa.config, medusa.storage
_, settings, direction, folder, key = sys.argv
with medusa.storage.Storage(config=medusa.config.load_config({}, pathlib.Path(settings)).storage) as storage:
    driver = storage.storage_driver
    names = sorted(pathlib.Path(folder).iterdir()) if direction == 'up' else [one.name for one in driver.list_objects(key)]
    start = time.monotonic()
    driver.upload_blobs(names, key) if direction == 'up' else driver.download_blobs(names, folder)
    print(time.monotonic() - start)
";

#[derive(Clone, Copy, Default)]
struct Cost {
    seconds: f64,
    peak_mib: f64,
    read_mib: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Medusa,
    Mc,
    Ballast,
}

struct Bench<'a> {
    program: &'a Path,
    store: Store,
    volume: tempfile::TempDir,
    files: usize,
}

pub async fn run(program: &Path, runs: usize) -> Result<()> {
    type Target = fn(f64, f64) -> f64;
    let large: [Target; 2] = [|_, mc| 0.9 * mc, |medusa, _| 2.0 * medusa];
    let small: [Target; 2] = [|medusa, _| 4.0 * medusa, |medusa, _| 8.0 * medusa];
    println!(
        "| Case | Medusa | `mc mirror` | Ballast | Target | Met | Peak RSS of each, MiB | Runs of each |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let cases = [
        (8, 128 << 20, "8 × 128 MiB", (1024.0, "MiB/s"), large),
        (2000, 64 << 10, "2,000 × 64 KiB", (2000.0, "files/s"), small),
    ];
    for (count, size, title, (amount, unit), targets) in cases {
        let (bench, mut costs) =
            (Bench::new(program, count, size).await?, [const { [const { Vec::new() }; 3] }; 2]);
        for run in 0..runs {
            for (index, tool) in [Tool::Medusa, Tool::Mc, Tool::Ballast].into_iter().enumerate() {
                let [up, down] = bench.both_ways(tool, &format!("run{run}{index}")).await?;
                costs[0][index].push(up);
                costs[1][index].push(down);
            }
        }
        for ((direction, costs), target) in ["up", "down"].into_iter().zip(costs).zip(targets) {
            let rates = costs
                .each_ref()
                .map(|costs| costs.iter().map(|cost| amount / cost.seconds).collect::<Vec<_>>());
            let peaks =
                costs.each_ref().map(|costs| costs.iter().map(|cost| cost.peak_mib).fold(0.0, f64::max));
            let [medusa, mc, ours] = rates.each_ref().map(|rates| median(rates));
            let target = target(medusa, mc);
            let met = if ours >= target { "Yes" } else { "No" };
            println!(
                "| {title} {direction}, {unit} | {medusa:.0} | {mc:.0} | {ours:.0} | {target:.0} | {met} | {peaks:.0?} | {rates:.0?} |"
            );
        }
    }
    println!(
        "\n| Ten times as much | Peak RSS up, again and down, MiB | Seconds | Read again, MiB |\n|---|---|---|---|"
    );
    for (count, size, title) in [(80, 128 << 20, "80 × 128 MiB"), (20_000, 64 << 10, "20,000 × 64 KiB")] {
        let bench = Bench::new(program, count, size).await?;
        let up = bench.transfer(Tool::Ballast, "up", "many", "first").await?;
        let again = bench.transfer(Tool::Ballast, "up", "many", "second").await?;
        ensure!(bench.store.keys("many/node/data").await?.len() == count, "a file was uploaded again");
        let costs = [up, again, bench.transfer(Tool::Ballast, "down", "many", "second").await?];
        let (peaks, seconds) = (costs.map(|cost| cost.peak_mib), costs.map(|cost| cost.seconds));
        println!("| {title} | {peaks:.0?} | {seconds:.1?} | {:.1} |", again.read_mib);
    }
    Ok(())
}

impl<'a> Bench<'a> {
    async fn new(program: &'a Path, files: usize, size: usize) -> Result<Self> {
        let (volume, mut content) = (tempfile::tempdir()?, vec![0; size]);
        for number in 0..files {
            std::io::Read::read_exact(&mut fs::File::open("/dev/urandom")?, &mut content)?;
            files::write(&volume.path().join(SNAPSHOT).join(format!("nb-{number}-big-Data.db")), &content)?;
        }
        Ok(Self { program, store: Store::start("bench", false).await?, volume, files })
    }

    async fn both_ways(&self, tool: Tool, prefix: &str) -> Result<[Cost; 2]> {
        let costs = [
            self.transfer(tool, "up", prefix, "first").await?,
            self.transfer(tool, "down", prefix, "first").await?,
        ];
        self.store.mc.run(&["rm", "--recursive", "--force", &self.store.path(prefix)]).await?;
        Ok(costs)
    }

    async fn transfer(&self, tool: Tool, direction: &str, prefix: &str, name: &str) -> Result<Cost> {
        let (scratch, is_up) = (tempfile::tempdir()?, direction == "up");
        let folder = if is_up { self.volume.path().join(SNAPSHOT) } else { scratch.path().join("down") };
        files::make_folder(&folder)?;
        let (mut command, input) = self.command(tool, direction, (prefix, name), &folder, scratch.path())?;
        // No run pays for the writes of the one before.
        Command::new("sync").status().await?;
        let (mut cost, printed) = measure(&mut command, &input).await?;
        if tool == Tool::Medusa {
            cost.seconds = printed.trim().parse()?;
        }
        let fetched = if tool == Tool::Ballast && !is_up { folder.join("shop/orders-01") } else { folder };
        ensure!(fs::read_dir(fetched)?.count() == self.files, "files are missing");
        Ok(cost)
    }

    fn command(
        &self,
        tool: Tool,
        direction: &str,
        (prefix, name): (&str, &str),
        folder: &Path,
        scratch: &Path,
    ) -> Result<(Command, String)> {
        let (is_up, remote) = (direction == "up", PathBuf::from(self.store.path(prefix)));
        let mut command = match tool {
            Tool::Medusa => Command::new(tools::medusa()?.join("python")),
            Tool::Mc => self.store.mc.command(),
            Tool::Ballast => Command::new(self.program),
        };
        match tool {
            Tool::Medusa => {
                self.store.medusa(
                    scratch,
                    (prefix, "node"),
                    "concurrent_transfers = 8\ntransfer_max_bandwidth =\n",
                )?;
                command
                    .args(["-c", MEDUSA])
                    .arg(scratch.join("medusa.ini"))
                    .arg(direction)
                    .arg(folder)
                    .arg(prefix);
                command.env("AWS_EC2_METADATA_DISABLED", "true")
            }
            Tool::Mc => command.arg("mirror").args(if is_up { [folder, &remote] } else { [&remote, folder] }),
            Tool::Ballast => {
                command.args([direction, name]).arg(if is_up { self.volume.path() } else { folder })
            }
        };
        let storage = Storage {
            bucket: self.store.bucket.clone(),
            prefix: prefix.into(),
            endpoint: Some(self.store.url.clone()),
            credentials: Credentials::aws(USER, PASSWORD, None).map_err(|fault| anyhow!(fault))?,
            ..Storage::default()
        };
        Ok((command, json!(storage).to_string()))
    }
}

/// The memory and the reading are as the kernel last told them, at most 5 ms before the end.
async fn measure(command: &mut Command, input: &str) -> Result<(Cost, String)> {
    let (started, mut cost) = (Instant::now(), Cost::default());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().context("no standard input")?.write_all(input.as_bytes()).await.ok();
    let folder = format!("/proc/{}", child.id().context("it has ended")?);
    let figure = |file: &str, label: &str| -> Option<f64> {
        fs::read_to_string(format!("{folder}/{file}"))
            .ok()?
            .split_once(label)?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let mut ended = std::pin::pin!(child.wait_with_output());
    loop {
        if let Ok(output) = tokio::time::timeout(Duration::from_millis(5), &mut ended).await {
            let output = output?;
            ensure!(output.status.success(), "{command:?} failed");
            return Ok((
                Cost { seconds: started.elapsed().as_secs_f64(), ..cost },
                String::from_utf8(output.stdout)?,
            ));
        }
        cost.peak_mib = figure("status", "VmHWM:").map_or(cost.peak_mib, |kib| kib / 1024.0);
        cost.read_mib = figure("io", "rchar:").map_or(cost.read_mib, |bytes| bytes / 1024.0 / 1024.0);
    }
}
