//! What differs between operating systems. `linux`, `macos` and `windows` have the same items, and each takes from
//! `absent` those that its system has no means for.

#[allow(dead_code, reason = "each system takes only some")]
mod absent;
pub(crate) mod fork;
#[cfg(not(any(target_os = "macos", windows)))]
mod instruction_cache;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub mod memory;
#[cfg(not(all(target_os = "macos", target_arch = "aarch64")))]
mod protected_pages;
#[cfg(any(target_os = "linux", target_os = "macos"))]
mod unix;
mod warning;
#[cfg(windows)]
mod windows;

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
pub(crate) use absent::*;
#[cfg(not(any(target_os = "macos", windows)))]
use instruction_cache::flush_instructions;
#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(target_os = "macos")]
pub(crate) use macos::*;
#[cfg(not(all(target_os = "macos", target_arch = "aarch64")))]
pub(crate) use protected_pages::executable_copy;
pub(crate) use warning::warn;
#[cfg(windows)]
pub(crate) use windows::*;

#[cfg(all(test, any(target_os = "linux", target_os = "macos", windows)))]
mod tests {
    #[test]
    fn the_system_tells_how_much_memory_is_free() {
        let free = super::machine_room().unwrap();
        assert!((16 << 20..1 << 50).contains(&free), "{free}");
    }

    #[test]
    #[cfg(any(target_os = "macos", windows))]
    fn the_system_tells_the_size_of_the_cache() {
        let bytes = super::l2_bytes().unwrap();
        assert!((128 << 10..=32 << 20).contains(&bytes), "{bytes}");
    }
}
