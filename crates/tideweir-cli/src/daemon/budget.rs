//! The default memory budget, which fits the memory limit of the process's cgroup.

use std::fs::read_to_string;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

const MIB: u64 = 1 << 20;
const USUAL_MIB: u64 = 256;
/// Resident memory can be twice the budget, and the proxy holds half as much again for replies.
const LIMIT_PER_BUDGET: u64 = 4;

/// 256 MiB, or a quarter of the cgroup's memory limit if that is less. It is a whole number of MiB, and at least one.
///
/// The first call logs a line if the limit lowers the budget, so call this only when the user has set no budget.
pub fn default_memory_budget() -> usize {
    static BUDGET: OnceLock<usize> = OnceLock::new();
    *BUDGET.get_or_init(|| budget_under(Path::new("/")))
}

/// The budget for a file system that begins at `root`.
fn budget_under(root: &Path) -> usize {
    let limit_mib = memory_limit(root).unwrap_or(u64::MAX) / MIB;
    let mib = (limit_mib / LIMIT_PER_BUDGET).clamp(1, USUAL_MIB);
    if mib < USUAL_MIB {
        tracing::info!("the memory budget is {mib} MiB, to fit the cgroup's memory limit of {limit_mib} MiB");
    }
    (mib * MIB) as usize
}

/// The tightest limit on the process, in bytes. A machine may have both versions of cgroups mounted at once.
fn memory_limit(root: &Path) -> Option<u64> {
    // The name of some other mount need not be UTF-8.
    let read = |path| std::fs::read(root.join(path)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let (groups, mounts) = (read("proc/self/cgroup")?, read("proc/self/mountinfo")?);
    mounts.lines().filter_map(|line| Mount::parse(line, root)?.limit(&groups)).min()
}

/// A mounted cgroup hierarchy that may limit memory.
struct Mount {
    version: Version,
    /// The cgroup that appears at `point`. In a container without a cgroup namespace, this is the container's own.
    top: PathBuf,
    point: PathBuf,
}

#[derive(Clone, Copy)]
enum Version {
    V1,
    V2,
}

impl Mount {
    /// Parses a line such as `40 36 0:36 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory`.
    fn parse(line: &str, root: &Path) -> Option<Self> {
        let (place, file_system) = line.split_once(" - ")?;
        let version = match file_system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => Version::V2,
            ["cgroup", _, options] if names_memory(options) => Version::V1,
            _ => return None,
        };
        // The kernel writes these characters in octal, and systemd's names often hold a backslash.
        let unescape = |path: &str| path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\134", r"\");
        let mut paths = place.split(' ').skip(3).map(unescape);
        Some(Self { version, top: paths.next()?.into(), point: root.join(paths.next()?.trim_start_matches('/')) })
    }

    /// The limit in this hierarchy, given the process's cgroups as lines of `id:controllers:path`.
    fn limit(&self, groups: &str) -> Option<u64> {
        let group = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            match self.version {
                Version::V1 => names_memory(controllers).then_some(path),
                Version::V2 => controllers.is_empty().then_some(path),
            }
        })?;
        let below = Path::new(group).strip_prefix(&self.top).ok()?;
        // A process outside its cgroup namespace has a path that begins with `..`, and no mounted limit applies to it.
        if below.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let read = |group: &Path, file| read_to_string(self.point.join(group).join(file)).ok();
        match self.version {
            // This figure includes the limits of ancestors, even those that are not mounted.
            Version::V1 => read(below, "memory.stat")
                .and_then(|stat| {
                    stat.lines().find_map(|it| it.strip_prefix("hierarchical_memory_limit ")?.parse().ok())
                })
                .or_else(|| read(below, "memory.limit_in_bytes")?.trim().parse().ok()),
            // Above `memory.high` the process is throttled. A file without a limit holds `max`.
            Version::V2 => (below.ancestors())
                .flat_map(|group| [read(group, "memory.max"), read(group, "memory.high")])
                .filter_map(|text| text?.trim().parse().ok())
                .min(),
        }
    }
}

fn names_memory(list: &str) -> bool {
    list.split(',').any(|name| name == "memory")
}

#[cfg(test)]
mod tests {
    use std::fs::{File, create_dir_all, remove_dir_all, write};

    use super::*;

    const V2: &str = "30 25 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    /// Lays out the files in a temporary folder, and returns the budget in MiB and what was logged.
    fn budget(groups: &str, mounts: &str, files: &[(&str, &str)]) -> (usize, String) {
        let root = std::env::temp_dir().join(format!("tideweir-cgroup-{}", fastrand::u64(..)));
        for (path, text) in [("proc/self/cgroup", groups), ("proc/self/mountinfo", mounts)].iter().chain(files) {
            create_dir_all(root.join(path).parent().unwrap()).unwrap();
            write(root.join(path), format!("{text}\n")).unwrap();
        }
        let log = tracing_subscriber::fmt().with_writer(File::create(root.join("log")).unwrap()).finish();
        let bytes = tracing::subscriber::with_default(log, || budget_under(&root));
        let log = read_to_string(root.join("log")).unwrap();
        remove_dir_all(root).unwrap();
        (bytes >> 20, log)
    }

    #[test]
    fn a_limit_that_lowers_the_budget_is_logged() {
        let (mib, log) = budget("0::/", V2, &[("cg/memory.max", "536870912"), ("cg/memory.high", "max")]);
        assert_eq!((mib, log.lines().count()), (128, 1));
        assert!(log.contains("the memory budget is 128 MiB, to fit the cgroup's memory limit of 512 MiB"), "{log}");
        assert_eq!(budget("0::/", V2, &[("cg/memory.max", "4096")]).0, 1);
    }

    #[test]
    fn without_a_tight_limit_the_budget_is_the_usual_one() {
        let usual = (256, String::new());
        for limit in ["max", "1073741824", "", "nonsense"] {
            assert_eq!(budget("0::/", V2, &[("cg/memory.max", limit)]), usual);
        }
        assert_eq!(budget("", "", &[]), usual);
        assert_eq!(budget("0::/../other", V2, &[("cg/memory.max", "4096")]), usual);
    }

    #[test]
    fn version_2_takes_the_tightest_limit_on_the_way_to_the_root() {
        let files = [
            ("cg/pod/memory.max", "536870912"),
            ("cg/pod/a:b/memory.high", "268435456"),
            ("cg/pod/a:b/app/memory.max", "805306368"),
            ("cg/pod/other/memory.max", "4096"),
        ];
        assert_eq!(budget("0::/pod/a:b/app", V2, &files).0, 64);
        assert_eq!(budget("0::/pod/bare", V2, &files).0, 128);
    }

    #[test]
    fn version_1_is_found_beside_version_2_and_under_a_containers_own_mount() {
        let groups = "5:cpu:/elsewhere\n4:blkio,memory:/box\\x2d1\n0::/";
        let mounts = format!("{V2}\n40 36 0:36 /box\\134x2d1 /my\\040memory ro - cgroup cgroup rw,blkio,memory");
        let own = ("my memory/memory.limit_in_bytes", "536870912");
        let stat = |text| ("my memory/memory.stat", text);
        assert_eq!(budget(groups, &mounts, &[own]).0, 128);
        assert_eq!(budget(groups, &mounts, &[own, stat("rss 1\nhierarchical_memory_limit 134217728")]).0, 32);
        assert_eq!(budget(groups, &mounts, &[stat("hierarchical_memory_limit 9223372036854771712")]).0, 256);
    }
}
