//! Which host crate may depend on which.

use std::collections::BTreeMap;

/// A crate may depend only on those before it.
const ORDER: [&str; 14] = [
    "core", "grants", "builtins", "sandbox", "programs", "store", "models", "tools", "traces", "runtime", "admin",
    "channels", "gateway", "cli",
];

/// The text of each `Cargo.toml`, by the name of its folder in `host/`.
pub type Manifests = BTreeMap<String, String>;

pub fn violations(manifests: &Manifests) -> Vec<String> {
    let mut found = Vec::new();
    for (name, manifest) in manifests {
        let Some(position) = ORDER.iter().position(|known| known == name) else {
            found.push(format!("{name} has no place in ORDER"));
            continue;
        };
        for later in &ORDER[position + 1..] {
            if depends_on(manifest, later) {
                found.push(format!("{name} depends on {later}, which comes after it"));
            }
        }
    }
    // The gate and the tools must work without sessions or turns.
    if reaches(manifests, "tools", "store") {
        found.push("tools depends on store".into());
    }
    found
}

/// Whether a key or a table of the manifest is `creel-<name>`.
fn depends_on(manifest: &str, name: &str) -> bool {
    let package = format!("creel-{name}");
    manifest.lines().filter(|line| !line.trim_start().starts_with('#')).any(|line| {
        let key = line.split('=').next().unwrap_or_default();
        key.split(['.', '[', ']']).any(|part| part.trim() == package)
    })
}

/// Whether `from` depends on `to`, directly or through the crates before `from`.
fn reaches(manifests: &Manifests, from: &str, to: &str) -> bool {
    let Some(manifest) = manifests.get(from) else { return false };
    let mut earlier = ORDER.into_iter().take_while(|name| *name != from);
    earlier.any(|name| depends_on(manifest, name) && (name == to || reaches(manifests, name, to)))
}

mod tests {
    use super::*;

    fn check(crates: &[(&str, &str)]) -> Vec<String> {
        violations(&crates.iter().map(|(name, manifest)| (name.to_string(), manifest.to_string())).collect())
    }

    #[test]
    fn a_crate_may_depend_only_on_earlier_ones() {
        assert_eq!(check(&[("store", "creel-core.workspace = true\n# creel-runtime")]), [""; 0]);
        for manifest in ["creel-store.workspace = true", "creel-store = { path = '..' }", "[dependencies.creel-store]"]
        {
            assert_eq!(check(&[("grants", manifest)]), ["grants depends on store, which comes after it"]);
        }
        assert_eq!(check(&[("extra", "")]), ["extra has no place in ORDER"]);
    }

    #[test]
    fn tools_may_not_reach_the_store() {
        let store = "creel-store.workspace = true";
        assert_eq!(check(&[("tools", store)]), ["tools depends on store"]);
        assert_eq!(check(&[("tools", "creel-models.workspace = true"), ("models", store)]), ["tools depends on store"]);
    }
}
