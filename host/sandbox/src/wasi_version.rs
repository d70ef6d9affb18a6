//! Tells a component that was built for WASI 0.3, before wasmtime rejects it in words that name no version.

use wasmparser::{Parser, Payload};

/// The first WASI 0.3 interface that the component imports or exports. Damage is left for the compiler to report.
pub fn first_use_of_0_3(wasm: &[u8]) -> Option<&str> {
    let is_0_3 = |name: &&str| name.starts_with("wasi:") && name.contains("@0.3.");
    for payload in Parser::new(0).parse_all(wasm) {
        let found = match payload.ok()? {
            Payload::ComponentImportSection(imports) => {
                imports.into_iter().map_while(Result::ok).map(|import| import.name.name).find(is_0_3)
            }
            Payload::ComponentExportSection(exports) => {
                exports.into_iter().map_while(Result::ok).map(|export| export.name.name).find(is_0_3)
            }
            _ => None,
        };
        if found.is_some() {
            return found;
        }
    }
    None
}
