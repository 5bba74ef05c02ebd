//! One test for each variant of the kernels, which is ignored where the CPU cannot run it.

/// Makes a module `$name` whose tests call `$body` with their variant. `--include-ignored` runs them on an emulator.
macro_rules! on_variants {
    ($name:ident, $body:ident, $($variant:ident)*) => {
        mod $name {
            $(
                #[test]
                #[cfg_attr(not($variant), ignore = "this CPU lacks the instructions")]
                fn $variant() {
                    super::$body(crate::Cpu::variant(stringify!($variant)).expect("this CPU lacks the instructions"));
                }
            )*
        }
    };
}
pub(crate) use on_variants;
