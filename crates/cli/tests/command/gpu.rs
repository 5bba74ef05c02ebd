//! `--device gpu`, in a build with the feature and in one without.

use std::fs;

use crate::support::*;

#[test]
fn an_executable_for_a_gpu_needs_no_adapter_and_is_that_for_the_cpu() {
    let folder = folder();
    let no_driver = [("VK_DRIVER_FILES", "none.json")];
    for device in ["cpu", "gpu", "gpu:7"] {
        let line =
            format!("demo --panels 4 --device {device} --compile-only --save-exe {}.exe", device.len());
        assert_eq!(run_with(&folder, &line, &no_driver).code, 0);
    }
    assert!(fs::read(folder.path().join("3.exe")).unwrap() == fs::read(folder.path().join("5.exe")).unwrap());
}

#[test]
fn what_a_gpu_does_not_have_is_refused_before_one_is_needed() {
    for (line, message) in [
        ("demo --device gpu --precision i16 --compile-only", "the gpu device has no i16"),
        ("hpl -n 100 --device gpu --precision bf16 --compile-only", "the gpu device has no bf16"),
        ("hpl -n 100 --device gpu --lazy --compile-only", "lazy sums are for the cpu device"),
        ("demo --device gpu --replicas 2", "one replica on each rank"),
        ("demo --device gpu:x", "cpu, gpu, gpu:N or model"),
        ("lstsq a.csv b.txt --device gpu", "do not apply"),
    ] {
        let refused = run(&folder(), line);
        assert!(refused.code == 2 && refused.err.contains(message), "{line}: {}", refused.err);
    }
}

#[test]
fn nothing_picks_a_gpu_unless_asked() {
    for line in ["solve a.csv b.txt", "lstsq a.csv b.txt", "hpl -n 100"] {
        let fields = json(run(&folder(), &format!("{line} --json")));
        assert!(fields["device"] == "cpu" && fields.get("adapter").is_none(), "{fields}");
    }
    assert_eq!(json(run(&folder(), "solve a.csv b.txt --device model --json"))["device"], "model");
}

#[cfg(not(feature = "gpu"))]
#[test]
fn a_build_without_the_feature_says_how_to_get_it() {
    let refused = run(&folder(), "solve a.csv b.txt --device gpu");
    assert!(refused.code == 2 && refused.err.contains("--features gpu"), "{}", refused.err);
    assert!(run(&folder(), "devices").out.contains("--features gpu"));
}

#[cfg(feature = "gpu")]
mod with_an_adapter {
    use std::collections::HashSet;
    use std::fs::File;

    use halfstep_models::generate::World;
    use serde_json::Value;

    use super::*;

    #[test]
    fn devices_lists_each_adapter_with_its_memory() {
        let fields = json(run(&folder(), "devices --json"));
        let adapter = &fields["devices"][2]["adapters"][0];
        assert!(adapter["memory_bytes"].as_u64() > Some(0) && adapter["has_f64"].is_boolean(), "{fields}");
        let text = run(&folder(), "devices").out;
        assert!(text.contains("gpu:0") && text.contains(adapter["name"].as_str().unwrap()), "{text}");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn no_driver_and_no_such_adapter_each_give_one_message() {
        let folder = folder();
        let failed = run_with(&folder, "solve a.csv b.txt --device gpu", &[("VK_DRIVER_FILES", "none.json")]);
        assert!(failed.code == 1 && failed.err.contains("no GPU driver"), "{}", failed.err);
        assert_eq!(failed.err.lines().count(), 1);
        let refused = run(&folder, "solve a.csv b.txt --device gpu:99");
        assert!(refused.code == 2 && refused.err.contains("there is no gpu:99"), "{}", refused.err);
    }

    #[test]
    fn the_demo_runs_there_and_the_trace_has_the_devices_spans() {
        let folder = folder();
        let on_gpu =
            json(run(&folder, "demo --panels 7 --device gpu:0 --defer-attach --trace trace.json --json"));
        let on_cpu = json(run(&folder, "demo --panels 7 --json"));
        assert!(on_gpu["device"] == "gpu" && on_gpu["transferred_bytes"].as_u64() > Some(0), "{on_gpu}");
        let capacitance = |fields: &Value| fields["capacitance"].as_f64().unwrap();
        assert!((capacitance(&on_gpu) - capacitance(&on_cpu)).abs() < 1e-12);

        let events: Vec<Value> =
            serde_json::from_slice(&fs::read(folder.path().join("trace.json")).unwrap()).unwrap();
        let threads: HashSet<_> =
            events.iter().filter(|event| event["args"]["name"] == "gpu").map(|event| &event["tid"]).collect();
        let count = |phase: &str| {
            let on_device = events.iter().filter(|event| threads.contains(&event["tid"]));
            on_device.filter(|event| event["name"] == "update" && event["ph"] == phase).count()
        };
        assert!(count("B") >= 4 && count("B") == count("E"), "{} and {}", count("B"), count("E"));
    }

    #[test]
    fn each_run_of_hpl_conforms_and_counts_its_own_bytes() {
        for matrix in ["shifted", "higham"] {
            let fields = json(run(&folder(), &format!("hpl -n 300 --matrix {matrix} --device gpu --json")));
            assert!(fields["conforming"] == true && fields["precision"] == "f16", "{fields}");
            assert!(
                (300 * 300 * 4..300 * 300 * 12).contains(&fields["transferred_bytes"].as_u64().unwrap()),
                "{fields}"
            );
        }
    }

    #[test]
    fn a_model_from_the_gpu_scores_alike_on_both_devices() {
        let folder = folder();
        World::new(0).write(File::create(folder.path().join("clicks.csv")).unwrap(), 3000).unwrap();
        let train = "train clicks.csv --arch dlrm --epochs 2 --batch 256 --json";
        let on_gpu = json(run(&folder, &format!("{train} -o gpu.model --device gpu")));
        let on_cpu = json(run(&folder, &format!("{train} -o cpu.model")));
        assert!((on_gpu["log_loss"].as_f64().unwrap() - on_cpu["log_loss"].as_f64().unwrap()).abs() < 2e-3);
        let scores = |device: &str| -> Vec<f64> {
            let out = run(&folder, &format!("predict gpu.model clicks.csv --device {device}")).out;
            out.lines().map(|line| line.parse().unwrap()).collect()
        };
        let found = scores("gpu");
        assert_eq!(found.len(), 3000);
        assert!(found.iter().zip(scores("cpu")).all(|(found, expected)| (found - expected).abs() < 1e-5));
    }
}
