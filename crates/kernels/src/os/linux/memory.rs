//! How much memory is left, and the size of its pages.

use std::fs::read_to_string;
use std::path::Path;

const HUGE_PAGE: usize = 2 << 20;

/// The names that one version of cgroups gives to a group's figures.
struct CgroupFiles {
    folder: &'static str,
    limit: &'static str,
    used: &'static str,
    /// Lines of `memory.stat` that count as used, but give way when memory is needed.
    reclaimable: &'static [&'static str],
}

const CGROUP_V1: CgroupFiles = CgroupFiles {
    folder: "memory",
    limit: "memory.limit_in_bytes",
    used: "memory.usage_in_bytes",
    reclaimable: &["total_active_file ", "total_inactive_file "],
};

const CGROUP_V2: CgroupFiles = CgroupFiles {
    folder: "",
    limit: "memory.max",
    used: "memory.current",
    reclaimable: &["active_file ", "inactive_file ", "slab_reclaimable "],
};

/// Bytes that this process and its neighbours can use together, without swapping or passing a cgroup's limit.
pub(crate) fn machine_room() -> Option<u64> {
    let free = number_after(Path::new("/proc/meminfo"), "MemAvailable:").map(|kilobytes| kilobytes * 1024);
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let in_groups = cgroup_room(Path::new("/sys/fs/cgroup"), &groups);
    free.into_iter().chain(in_groups).min()
}

/// Bytes that `ulimit` leaves to this process alone. Without such a limit, no file is read.
pub(crate) fn process_room() -> Option<u64> {
    let room_under = |resource, used_field: &str| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the system writes one `rlimit`, or nothing if it fails.
        unsafe { libc::getrlimit(resource, &raw mut limit) };
        if limit.rlim_cur == libc::RLIM_INFINITY {
            return None;
        }
        let used_kilobytes = number_after(Path::new("/proc/self/status"), used_field)?;
        #[allow(clippy::useless_conversion, reason = "the limit has 32 bits on some targets")]
        Some(u64::from(limit.rlim_cur).saturating_sub(used_kilobytes * 1024))
    };
    let address_space = room_under(libc::RLIMIT_AS, "VmSize:");
    let data = room_under(libc::RLIMIT_DATA, "VmData:");
    address_space.into_iter().chain(data).min()
}

/// The least room under the limit of any of the process's memory cgroups and their ancestors.
fn cgroup_room(root: &Path, groups: &str) -> Option<u64> {
    let room_of_line = |line: &str| {
        let (_, rest) = line.split_once(':')?;
        let (controllers, group) = rest.split_once(':')?;
        let files = match controllers {
            "" => CGROUP_V2,
            "memory" => CGROUP_V1,
            _ => return None,
        };
        let ancestors = Path::new(group.trim_start_matches('/')).ancestors();
        ancestors.filter_map(|group| room_in_group(&root.join(files.folder).join(group), &files)).min()
    };
    groups.lines().filter_map(room_of_line).min()
}

fn room_in_group(folder: &Path, files: &CgroupFiles) -> Option<u64> {
    let limit = number_after(&folder.join(files.limit), "")?;
    let used = number_after(&folder.join(files.used), "")?;
    let statistics = read_to_string(folder.join("memory.stat")).unwrap_or_default();
    let reclaimable: u64 = files.reclaimable.iter().filter_map(|name| number_in(&statistics, name)).sum();
    Some(limit.saturating_sub(used.saturating_sub(reclaimable)))
}

fn number_after(file: &Path, name: &str) -> Option<u64> {
    number_in(&read_to_string(file).ok()?, name)
}

/// The number after `name`, on the first line that starts with `name`.
fn number_in(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// Asks for huge pages under the part of `bytes` that covers whole ones. A refusal only costs speed.
pub(crate) fn prefer_huge_pages(bytes: &mut [u8]) {
    let pages = whole_huge_pages(bytes);
    if !pages.is_empty() {
        // SAFETY: the range lies inside `bytes`, and this advice leaves its contents as they are.
        unsafe { libc::madvise(pages.as_ptr().cast_mut().cast(), pages.len(), libc::MADV_HUGEPAGE) };
    }
}

/// Moves the part of `bytes` that covers whole huge pages onto such pages now. Returns whether all of it moved.
pub(crate) fn collapse_to_huge_pages(bytes: &[u8]) -> bool {
    /// Linux has it since 6.1, but not every C library names it.
    const MADV_COLLAPSE: libc::c_int = 25;
    let pages = whole_huge_pages(bytes);
    // SAFETY: the range lies inside `bytes`, and this advice leaves its contents as they are.
    pages.is_empty()
        || unsafe { libc::madvise(pages.as_ptr().cast_mut().cast(), pages.len(), MADV_COLLAPSE) } == 0
}

fn whole_huge_pages(bytes: &[u8]) -> &[u8] {
    let skipped = bytes.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let rest = bytes.get(skipped..).unwrap_or_default();
    &rest[..rest.len() / HUGE_PAGE * HUGE_PAGE]
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn room_with(files: &[(&str, &str)], groups: &str) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in files {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        cgroup_room(root.path(), groups)
    }

    #[test]
    fn the_tightest_ancestor_limits_memory_and_cached_files_do_not() {
        let files = [
            ("job/memory.max", "1000\n"),
            ("job/memory.current", "990\n"),
            ("job/memory.stat", "anon 50\ninactive_file 200\nactive_file 700\nslab_reclaimable 40\n"),
            ("job/task/memory.max", "max\n"),
            ("job/task/memory.current", "10\n"),
        ];
        assert_eq!(room_with(&files, "0::/job/task\n"), Some(950));
        assert_eq!(room_with(&files, "0::/\n"), None);
    }

    #[test]
    fn the_first_version_of_cgroups_counts_alike() {
        let files = [
            ("memory/job/memory.limit_in_bytes", "1000\n"),
            ("memory/job/memory.usage_in_bytes", "990\n"),
            ("memory/job/memory.stat", "active_file 1\ntotal_inactive_file 200\ntotal_active_file 740\n"),
        ];
        assert_eq!(room_with(&files, "5:cpu:/job\n4:memory:/job\n"), Some(950));
    }
}
