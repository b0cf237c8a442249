//! Byte codecs that other crates define.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use zarr_codecs::{ByteCodec, Codec};

use crate::error::{Result, invalid};
use crate::json::{Attributes, Fields, Json};

type Factory = dyn Fn(&Attributes) -> zarr_codecs::Result<Arc<dyn ByteCodec>> + Send + Sync;

/// Makes byte codecs from their names.
///
/// A registered name wins over a built-in one, so a program keeps its codec when a release adds that name. Only
/// `bytes`, `transpose`, `sharding_indexed`, the `vlen` codecs and a shard's index are always the built-in ones.
#[derive(Clone, Default)]
pub struct Registry {
    factories: BTreeMap<String, Arc<Factory>>,
}

impl Registry {
    /// A registry with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has `factory` make the codec called `name` (v3) or with that `id` (v2), from its configuration.
    #[must_use]
    pub fn with(
        mut self,
        name: impl Into<String>,
        factory: impl Fn(&Attributes) -> zarr_codecs::Result<Arc<dyn ByteCodec>> + Send + Sync + 'static,
    ) -> Self {
        self.factories.insert(name.into(), Arc::new(factory));
        self
    }

    /// Adds the custom codecs of a chain, so that metadata written from it can be read back.
    #[must_use]
    pub fn with_codecs(self, codecs: &[Codec]) -> Self {
        codecs.iter().fold(self, |registry, codec| match codec {
            Codec::Sharding { codecs, .. } | Codec::Reshape { codecs, .. } => registry.with_codecs(codecs),
            Codec::Custom(codec) => registry.with_instance(codec.clone()),
            _ => registry,
        })
    }

    fn with_instance(self, codec: Arc<dyn ByteCodec>) -> Self {
        let earlier = self.factories.get(codec.name()).cloned();
        let own = Json::parse(codec.configuration()).ok();
        self.with(codec.name().to_owned(), move |configuration| match &earlier {
            _ if own.as_ref().and_then(Json::as_object) == Some(configuration) => Ok(codec.clone()),
            Some(factory) => factory(configuration),
            None => {
                Err(zarr_codecs::Error::Invalid("no codec is registered for this configuration".to_owned()))
            }
        })
    }

    pub(super) fn make(&self, name: &str, configuration: Fields<'_>) -> Option<Result<Codec>> {
        let factory = self.factories.get(name)?;
        let members =
            configuration.iter().filter(|(key, value)| *key != "id" || value.as_str() != Some(name));
        let made = factory(&members.map(|(key, value)| (key.clone(), value.clone())).collect());
        Some(made.map(Codec::Custom).map_err(|error| invalid!("{error}")))
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.factories.keys()).finish()
    }
}
