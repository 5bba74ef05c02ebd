//! Tells the tests which variants of the kernels this machine can run, so that the others are reported as ignored.
//! The library itself decides at run time, and takes nothing from here.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let names =
        "avx2, avx_vnni, avx512, avx512_vnni, avx512_bf16, amx, neon, neon_fhm, neon_bf16, sve, sve_bf16";
    println!("cargo::rustc-check-cfg=cfg({names})");
    if std::env::var("HOST") == std::env::var("TARGET") {
        variants()
            .into_iter()
            .filter(|variant| variant.1)
            .for_each(|(name, _)| println!("cargo::rustc-cfg={name}"));
    }
}

fn variants() -> Vec<(&'static str, bool)> {
    #[cfg(target_arch = "x86_64")]
    return vec![
        ("avx2", is_x86_feature_detected!("avx2")),
        ("avx_vnni", is_x86_feature_detected!("avxvnni")),
        ("avx512", is_x86_feature_detected!("avx512bw")),
        ("avx512_vnni", is_x86_feature_detected!("avx512vnni")),
        ("avx512_bf16", is_x86_feature_detected!("avx512bf16")),
        ("amx", std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|text| text.contains(" amx_tile"))),
    ];
    #[cfg(target_arch = "aarch64")]
    return {
        use std::arch::is_aarch64_feature_detected as has;
        vec![
            ("neon", true),
            ("neon_fhm", has!("fhm")),
            ("neon_bf16", has!("bf16")),
            ("sve", has!("sve")),
            ("sve_bf16", has!("sve") && has!("bf16")),
        ]
    };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    Vec::new()
}
