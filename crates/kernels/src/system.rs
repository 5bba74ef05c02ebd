//! Everything that is particular to Linux, with a plain default for other systems.

pub(crate) use imp::{CoreSet, at_fork, available_memory, loaded_symbol, prefer_huge_pages};

/// What Linux says of the first core. Other systems have no such file.
#[cfg(target_arch = "aarch64")]
pub(crate) fn of_first_core(name: &str) -> Option<String> {
    std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/{name}"))
        .ok()
        .map(|text| text.trim().to_owned())
}

#[cfg(target_os = "linux")]
mod imp {
    use std::ffi::{CStr, CString, c_void};
    use std::fs::read_to_string;
    use std::path::Path;
    use std::ptr::NonNull;

    const HUGE_PAGE: usize = 2 << 20;

    /// Bytes that can be used without swapping, or passing the limit of a cgroup or of `ulimit`.
    pub(crate) fn available_memory() -> Option<u64> {
        let machine = field(Path::new("/proc/meminfo"), "MemAvailable:").map(|kilobytes| kilobytes * 1024);
        let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
        let own = [("Max address space", "VmSize:"), ("Max data size", "VmData:")].map(|(limit, used)| {
            let limit = field(Path::new("/proc/self/limits"), limit)?;
            Some(limit.saturating_sub(field(Path::new("/proc/self/status"), used)? * 1024))
        });
        [machine, cgroup_room(Path::new("/sys/fs/cgroup"), &groups)].into_iter().chain(own).flatten().min()
    }

    /// The least room under the limit of any of the process's memory cgroups and their ancestors.
    fn cgroup_room(root: &Path, groups: &str) -> Option<u64> {
        let room_of = |line: &str| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            let (root, [limit, used, cache]) = match controllers {
                "" => (root.to_owned(), ["memory.max", "memory.current", "inactive_file"]),
                "memory" => (
                    root.join("memory"),
                    ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"],
                ),
                _ => return None,
            };
            let room = |group: &Path| {
                let folder = root.join(group);
                let limit = field(&folder.join(limit), "")?;
                // Cached files count as used, but give way when memory is needed.
                let cache = field(&folder.join("memory.stat"), cache).unwrap_or(0);
                Some(limit.saturating_sub(field(&folder.join(used), "")?.saturating_sub(cache)))
            };
            Path::new(group.trim_start_matches('/')).ancestors().filter_map(room).min()
        };
        groups.lines().filter_map(room_of).min()
    }

    /// The number after `name` on the first line that starts with it.
    fn field(file: &Path, name: &str) -> Option<u64> {
        let text = read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
    }

    /// Asks for huge pages under the part of `bytes` that covers whole ones. A refusal only costs speed.
    pub(crate) fn prefer_huge_pages(bytes: &mut [u8]) {
        let skipped = bytes.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
        let len = bytes.len().saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if len > 0 {
            // SAFETY: the range lies inside `bytes`, and this advice leaves its contents as they are.
            unsafe { libc::madvise(bytes[skipped..].as_mut_ptr().cast(), len, libc::MADV_HUGEPAGE) };
        }
    }

    /// Cores on which a thread may run.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct CoreSet([u64; 64]);

    impl CoreSet {
        pub(crate) fn new(cores: &[usize]) -> Self {
            let mut words = [0; 64];
            cores.iter().filter(|&&core| core < 4096).for_each(|core| words[core / 64] |= 1 << (core % 64));
            Self(words)
        }

        pub(crate) fn of_this_thread() -> Option<Self> {
            let mut set = Self::new(&[]);
            // SAFETY: the system writes at most the given number of bytes.
            (unsafe { libc::sched_getaffinity(0, size_of::<Self>(), set.0.as_mut_ptr().cast()) } == 0)
                .then_some(set)
        }

        pub(crate) fn cores(self) -> Vec<usize> {
            (0..4096).filter(|core| self.0[core / 64] >> (core % 64) & 1 == 1).collect()
        }

        /// Holds this thread, and those that it starts, to the set. A refusal only costs speed.
        pub(crate) fn apply(&self) {
            // SAFETY: the system reads at most the given number of bytes.
            unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) };
        }
    }

    /// Has the thread that forks call these.
    pub(crate) fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
        // SAFETY: the functions are safe to call, and the C library forgets them if this one is unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }

    /// Looks for `name` in a library that is already loaded and in those that it needs, and keeps them loaded.
    pub(crate) fn loaded_symbol(library: &Path, name: &CStr) -> Option<NonNull<c_void>> {
        let library = CString::new(library.as_os_str().as_encoded_bytes()).ok()?;
        // SAFETY: both strings end with a zero, and with `RTLD_NOLOAD` no library's code is run.
        unsafe {
            let handle = NonNull::new(libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
            NonNull::new(libc::dlsym(handle.as_ptr(), name.as_ptr()))
        }
    }

    #[cfg(test)]
    mod tests {
        use std::fs;

        use super::*;

        #[test]
        fn the_tightest_ancestor_limits_memory_and_cached_files_do_not() {
            let root = tempfile::tempdir().unwrap();
            fs::create_dir_all(root.path().join("job/task")).unwrap();
            for (file, text) in [
                ("job/memory.max", "1000\n"),
                ("job/memory.current", "700\n"),
                ("job/memory.stat", "anon 500\ninactive_file 200\n"),
                ("job/task/memory.max", "max\n"),
                ("job/task/memory.current", "10\n"),
            ] {
                fs::write(root.path().join(file), text).unwrap();
            }
            assert_eq!(cgroup_room(root.path(), "0::/job/task\n"), Some(500));
            assert_eq!(cgroup_room(root.path(), "0::/\n"), None);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::ffi::{CStr, c_void};
    use std::path::Path;
    use std::ptr::NonNull;

    #[derive(Clone, Copy, Debug)]
    pub(crate) struct CoreSet;

    impl CoreSet {
        pub(crate) fn new(_cores: &[usize]) -> Self {
            Self
        }

        pub(crate) fn of_this_thread() -> Option<Self> {
            None
        }

        pub(crate) fn cores(self) -> Vec<usize> {
            Vec::new()
        }

        pub(crate) fn apply(&self) {}
    }

    pub(crate) fn loaded_symbol(_library: &Path, _name: &CStr) -> Option<NonNull<c_void>> {
        None
    }

    pub(crate) fn available_memory() -> Option<u64> {
        None
    }

    pub(crate) fn prefer_huge_pages(_bytes: &mut [u8]) {}

    pub(crate) fn at_fork(_before: extern "C" fn(), _in_parent: extern "C" fn(), _in_child: extern "C" fn()) {
    }
}
