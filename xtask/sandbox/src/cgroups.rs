//! A cgroup for each node, which its kubelet takes for the root. Each is listed in a record, to be removed later.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    cmd, files,
    process::{Run, wait_for},
};

const ROOT: &str = "/sys/fs/cgroup";

fn is_v2() -> bool {
    Path::new(ROOT).join("cgroup.controllers").exists()
}

/// The v1 hierarchies in the text of `/proc/self/cgroup`: their controllers, and the process's group in each.
fn hierarchies(membership: &str) -> impl Iterator<Item = (&str, &str)> {
    let entries = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    entries.filter(|(controllers, _)| !controllers.is_empty())
}

fn mount_point(controllers: &str) -> PathBuf {
    Path::new(ROOT).join(controllers.trim_start_matches("name="))
}

/// Moves this process into a new group.
pub fn enter(name: &str, record: &Path) -> Result<()> {
    let groups = if is_v2() {
        // A v2 group that holds processes cannot pass controllers on, so ours cannot go below the caller's.
        enable_controllers(Path::new(ROOT))?;
        vec![Path::new(ROOT).join(name)]
    } else {
        let membership = files::read(Path::new("/proc/self/cgroup"))?;
        let below = |(controllers, own): (&str, &str)| mount_point(controllers).join(&own[1..]).join(name);
        let mut groups: Vec<_> = hierarchies(&membership).map(below).collect();
        // In hybrid mode runc also uses the v2 tree, for which the node's own root must be ours too.
        let unified = Path::new(ROOT).join("unified");
        let own = membership.lines().find_map(|line| line.strip_prefix("0::/")).filter(|_| unified.exists());
        groups.extend(own.map(|own| unified.join(own).join(name)));
        groups
    };
    for group in groups {
        writeln!(files::append(record)?, "{}", group.display())?;
        files::make_folder(&group)?;
        // A v1 cpuset starts empty, and takes no process until it is filled.
        for setting in ["cpuset.cpus", "cpuset.mems"] {
            if !is_v2() && group.join(setting).exists() {
                files::write(&group.join(setting), files::read(&group.with_file_name(setting))?)?;
            }
        }
        files::write(&group.join("cgroup.procs"), "0")?;
    }
    Ok(())
}

/// On v2, once the node's cgroup namespace exists: moves its processes to a leaf, so that its root can pass
/// controllers on to pods.
pub fn delegate(record: &Path) -> Result<()> {
    if is_v2() {
        let group = PathBuf::from(files::read(record)?.trim());
        let leaf = group.join("init/cgroup.procs");
        wait_for("the node's cgroup to empty", 10, || {
            for pid in files::read(&group.join("cgroup.procs"))?.lines() {
                files::write(&leaf, pid)?;
            }
            enable_controllers(&group)
        })?;
    }
    Ok(())
}

fn enable_controllers(group: &Path) -> Result<()> {
    let available = files::read(&group.join("cgroup.controllers"))?;
    let wanted = ["cpu", "cpuset", "hugetlb", "io", "memory", "pids"];
    let enable =
        available.split_whitespace().filter(|name| wanted.contains(name)).map(|name| format!("+{name}"));
    files::write(&group.join("cgroup.subtree_control"), enable.collect::<Vec<_>>().join(" ")).context(
        "cannot pass on cgroup controllers; in a container, move its processes out of the root cgroup",
    )
}

/// In the node: shows only its own groups.
pub fn mount() -> Result<()> {
    let is_v2 = is_v2();
    // The kernel refuses to mount a filesystem directly on top of itself.
    cmd!("mount", "-t", "tmpfs", "tmpfs", ROOT).run()?;
    if is_v2 {
        return cmd!("mount", "-t", "cgroup2", "cgroup2", ROOT).run();
    }
    for (controllers, _) in hierarchies(&files::read(Path::new("/proc/self/cgroup"))?) {
        let options = format!("{},X-mount.mkdir", controllers.replace("name=", "none,name="));
        cmd!("mount", "-t", "cgroup", "-o", options, "cgroup", mount_point(controllers)).run()?;
    }
    Ok(())
}

/// Removes the recorded groups, whose processes have ended or are about to.
pub fn remove(record: &Path) -> Result<()> {
    if record.exists() {
        for group in files::read(record)?.lines() {
            wait_for(&format!("{group} to empty"), 30, || remove_tree(Path::new(group)))?;
        }
        fs::remove_file(record)?;
    }
    Ok(())
}

/// A group's files cannot be deleted; they go with its folder.
fn remove_tree(group: &Path) -> Result<()> {
    if group.exists() {
        for entry in group.read_dir()? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                remove_tree(&entry.path())?;
            }
        }
        fs::remove_dir(group)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_v2_line_is_no_v1_hierarchy() {
        let found: Vec<_> = hierarchies("3:name=systemd:/a:b\n2:cpu,cpuacct:/\n0::/user.slice\n").collect();
        assert_eq!(found, [("name=systemd", "/a:b"), ("cpu,cpuacct", "/")]);
    }
}
