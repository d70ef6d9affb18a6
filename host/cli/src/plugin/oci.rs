//! Pulling and pushing a component by the OCI distribution API.
//!
//! A registry is a stranger too. The usual client crate reads its answers without limit and follows the addresses
//! that it names, so the five requests that creel needs are made here.

use creel_admin::{Digest, MAX_COMPONENT_BYTES, is_loopback};
use creel_runtime::Error;
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmparser::{Parser, Payload};

use super::download::TransferError::{self, Registry};
use super::download::{self, body};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const CODE: [&str; 3] = [
    "application/wasm",
    "application/vnd.wasm.component.v1",
    "application/vnd.bytecodealliance.wasm.component.layer.v0+wasm",
];
const POLICY: [&str; 4] =
    ["application/vnd.wasm.policy.v1+yaml", "application/vnd.wassette.policy+yaml", "application/x-yaml", "text/yaml"];
/// For everything but the component itself.
const MAX_SMALL_BYTES: u64 = 1 << 20;

type Result<T, E = TransferError> = std::result::Result<T, E>;

#[derive(Deserialize)]
struct Manifest {
    layers: Vec<Blob>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Blob {
    media_type: String,
    digest: Digest,
    size: u64,
}

/// One repository of a registry, and a tag or digest in it.
pub struct Reference {
    /// `registry/repository`.
    name: String,
    /// `…/v2/<repository>/`.
    base: Url,
    version: String,
    client: Client,
    login: Option<(String, String)>,
    /// How the registry asked to be shown the login, once it has.
    credential: Option<Credential>,
}

enum Credential {
    Basic,
    Bearer(String),
}

impl Reference {
    pub fn parse(source: &str) -> Result<Self, Error> {
        let usage = || Error::Usage(format!("{source:?} is not a reference like oci://registry.example/team/tool:1.0"));
        let (registry, rest) = source.strip_prefix("oci://").and_then(|rest| rest.split_once('/')).ok_or_else(usage)?;
        let (tagged, digest) = rest.split_once('@').map_or((rest, None), |(name, digest)| (name, Some(digest)));
        let (repository, tag) = tagged.split_once(':').unwrap_or((tagged, "latest"));
        let version =
            digest.map_or(Ok(tag.into()), |digest| Digest::try_from(digest.to_string()).map(|d| d.to_string()));
        let is_word = |word: &str| creel_core::text::is_name(creel_core::text::head(&word.replace('.', "-"), 64));
        let host = if registry == "docker.io" { "registry-1.docker.io" } else { registry };
        let base = format!("https://{host}/v2/{repository}/").parse::<Url>().ok();
        let mut base = base.filter(|_| repository.split('/').chain([tag]).all(is_word)).ok_or_else(usage)?;
        let is_local = is_loopback(&base) && base.set_scheme("http").is_ok();
        // The login names its registry, so that it is not offered to whichever one a reference points at.
        let login = creel_core::config::variable("CREEL_REGISTRY_LOGIN").unwrap_or_default();
        let login = login.strip_suffix(&format!("@{registry}")).and_then(|login| login.split_once(':'));
        Ok(Self {
            name: format!("{registry}/{repository}"),
            base,
            version: version.map_err(Error::Usage)?,
            client: download::client(is_local).map_err(|error| Error::Failed(error.to_string()))?,
            login: login.map(|(user, password)| (user.into(), password.into())),
            credential: None,
        })
    }

    /// Whether it names a manifest by digest, and so every layer too.
    pub fn is_pinned(&self) -> bool {
        self.version.contains(':')
    }

    /// The component, and the Wassette policy that came with it.
    pub async fn pull(&mut self) -> Result<(Vec<u8>, Option<String>), Error> {
        let pulled = async {
            let request = self.client.get(format!("{}manifests/{}", self.base, self.version)).header(ACCEPT, MANIFEST);
            let manifest = body(self.send(request).await?, MAX_SMALL_BYTES).await?;
            if self.is_pinned() && Digest::of(&manifest).to_string() != self.version {
                return Err(Registry("the manifest has another digest"));
            }
            let Manifest { layers } = serde_json::from_slice(&manifest).map_err(TransferError::Manifest)?;
            let find = |kinds: &[&str]| layers.iter().find(|layer| kinds.contains(&layer.media_type.as_str()));
            let wasm = self
                .fetch(find(&CODE).ok_or(Registry("it has no application/wasm layer"))?, MAX_COMPONENT_BYTES)
                .await?;
            let Some(policy) = find(&POLICY) else { return Ok((wasm, None)) };
            Ok((wasm, Some(String::from_utf8_lossy(&self.fetch(policy, MAX_SMALL_BYTES).await?).into_owned())))
        };
        pulled.await.map_err(|error: TransferError| error.at(&self.name))
    }

    /// Returns the reference by digest, which can only ever mean these bytes.
    pub async fn push(&mut self, wasm: Vec<u8>) -> Result<String, Error> {
        let pushed = async {
            let config = artifact_config(&wasm).map_err(TransferError::Component)?;
            let code = self.upload(CODE[0], wasm).await?;
            let config = self.upload(CONFIG, config.to_string().into()).await?;
            let manifest =
                json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [code] }).to_string();
            let request = self.client.put(format!("{}manifests/{}", self.base, self.version));
            body(self.send(request.header(CONTENT_TYPE, MANIFEST).body(manifest.clone())).await?, MAX_SMALL_BYTES)
                .await?;
            Ok(format!("oci://{}@{}", self.name, Digest::of(manifest.as_bytes())))
        };
        pushed.await.map_err(|error: TransferError| error.at(&self.name))
    }

    async fn fetch(&mut self, blob: &Blob, limit: u64) -> Result<Vec<u8>> {
        let bytes =
            body(self.send(self.client.get(format!("{}blobs/{}", self.base, blob.digest))).await?, limit).await?;
        if Digest::of(&bytes) == blob.digest {
            Ok(bytes)
        } else {
            Err(Registry("a layer has another digest than listed"))
        }
    }

    async fn upload(&mut self, kind: &str, bytes: Vec<u8>) -> Result<Blob> {
        let blob = Blob { media_type: kind.into(), digest: Digest::of(&bytes), size: bytes.len() as u64 };
        let begun =
            self.send(self.client.post(format!("{}blobs/uploads/", self.base)).header(CONTENT_LENGTH, 0)).await?;
        let place = begun.headers().get(LOCATION).and_then(|place| self.base.join(place.to_str().ok()?).ok());
        body(begun, MAX_SMALL_BYTES).await?;
        let request = self.client.put(place.ok_or(Registry("the registry gave no place to upload to"))?);
        let request = request.query(&[("digest", &blob.digest)]).header(CONTENT_TYPE, "application/octet-stream");
        body(self.send(request.body(bytes)).await?, MAX_SMALL_BYTES).await.map(|_| blob)
    }

    /// Answers one challenge. Only the registry's own origin is shown the credential.
    async fn send(&mut self, request: RequestBuilder) -> Result<Response> {
        let copy = || request.try_clone().ok_or(Registry("the request cannot be repeated"));
        let is_registry = |url: &Url| url.origin() == self.base.origin();
        if !is_registry(copy()?.build()?.url()) {
            return Ok(request.send().await?);
        }
        let response = self.authorize(copy()?, self.credential.as_ref()).send().await?;
        let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        match challenge.filter(|_| response.status() == StatusCode::UNAUTHORIZED && is_registry(response.url())) {
            Some(challenge) => self.credential = Some(self.answer(challenge).await?),
            None => return Ok(response),
        }
        Ok(self.authorize(request, self.credential.as_ref()).send().await?)
    }

    fn authorize(&self, request: RequestBuilder, credential: Option<&Credential>) -> RequestBuilder {
        match (credential, &self.login) {
            (Some(Credential::Bearer(token)), _) => request.bearer_auth(token),
            (Some(Credential::Basic), Some((user, password))) => request.basic_auth(user, Some(password)),
            _ => request,
        }
    }

    /// A challenge reads `Bearer realm="https://…",service="…",scope="…"`.
    async fn answer(&self, challenge: &str) -> Result<Credential> {
        let field = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
        let Some(realm) = field("realm").filter(|_| challenge.to_lowercase().starts_with("bearer")) else {
            return Ok(Credential::Basic);
        };
        let realm = realm.parse::<Url>().ok().filter(|realm| realm.scheme() == "https" || is_loopback(realm));
        let query: Vec<_> = ["service", "scope"].into_iter().filter_map(|name| Some((name, field(name)?))).collect();
        let request =
            self.client.get(realm.ok_or(Registry("the registry's token service does not use https"))?).query(&query);
        let granted = body(self.authorize(request, Some(&Credential::Basic)).send().await?, MAX_SMALL_BYTES).await;
        let granted: Value = serde_json::from_slice(&granted?).unwrap_or_default();
        let token = granted["token"].as_str().or(granted["access_token"].as_str());
        Ok(Credential::Bearer(token.ok_or(Registry("the registry gave no token; set CREEL_REGISTRY_LOGIN"))?.into()))
    }
}

/// The config of a Wasm OCI artifact. For `wasip2` it must list what the component imports and exports.
fn artifact_config(wasm: &[u8]) -> wasmparser::Result<Value> {
    let (mut imports, mut exports) = (Vec::new(), Vec::new());
    // The parser also walks the modules and components inside, whose imports are met within.
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            _ => {}
        }
    }
    Ok(json!({
        "created": creel_core::rfc3339(creel_core::now()),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [Digest::of(wasm)],
        "component": { "imports": imports, "exports": exports },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_artifacts_config_lists_the_outermost_imports_and_exports() {
        let wasm = wat::parse_str(
            r#"(component
                (core module (import "core" "inner" (func)))
                (component (import "inner" (func $f)) (export "inner-too" (func $f)))
                (import "wasi:cli/exit@0.2.0" (instance $exit))
                (export "example:pots/list@1.0.0" (instance $exit)))"#,
        )
        .unwrap();
        let config = artifact_config(&wasm).unwrap();
        let expected = json!({ "imports": ["wasi:cli/exit@0.2.0"], "exports": ["example:pots/list@1.0.0"] });
        assert_eq!(config["component"], expected);
        assert_eq!(config["layerDigests"], json!([Digest::of(&wasm)]));
    }
}
