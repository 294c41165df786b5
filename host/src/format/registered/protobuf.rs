//! Protobuf messages as JSON, with the field names of their .proto file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor, SerializeOptions};
use protox::Compiler;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};

use crate::format::too_large;
use crate::model::Limits;
use crate::model::wire::Cursor;

const ROOT: &str = "schema.proto";

pub struct ProtoFile {
    pub file: FileDescriptor,
    /// The one that the job names, or else the file's first.
    pub message: MessageDescriptor,
}

/// Files by the names that import them. A registry holds each as text, or as a descriptor in Base64.
struct Sources(BTreeMap<String, String>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let source = self.0.get(name).ok_or_else(|| protox::Error::file_not_found(name))?;
        let Ok(descriptor) = BASE64_STANDARD.decode(source) else { return File::from_source(name, source) };
        let descriptor: prost_reflect::prost_types::FileDescriptorProto =
            prost::Message::decode(&descriptor[..]).map_err(protox::Error::new)?;
        Ok(File::from_file_descriptor_proto(prost_reflect::prost_types::FileDescriptorProto {
            name: Some(name.to_owned()),
            ..descriptor
        }))
    }
}

impl ProtoFile {
    /// Its imports are found from its folder.
    pub fn compile(path: &Path, message: Option<&str>) -> Result<Self> {
        let compile = || {
            let name = path.file_name().context("it is no file")?.to_string_lossy();
            Self::open(Compiler::new(path.parent())?, &name, message)
        };
        compile().with_context(|| format!("cannot read the Protobuf schema {}", path.display()))
    }

    pub fn parse(source: &str, mut imports: BTreeMap<String, String>) -> Result<Self> {
        let mut resolver = ChainFileResolver::new();
        imports.insert(ROOT.to_owned(), source.to_owned());
        resolver.add(GoogleFileResolver::new());
        resolver.add(Sources(imports));
        Self::open(Compiler::with_file_resolver(resolver), ROOT, None)
    }

    fn open(mut compiler: Compiler, name: &str, message: Option<&str>) -> Result<Self> {
        let pool = compiler.open_file(name).map_err(|error| anyhow!("{error:?}"))?.descriptor_pool();
        let file = pool.get_file_by_name(name).context("it is no file")?;
        let found =
            file.messages().find(|own| message.is_none_or(|name| [own.name(), own.full_name()].contains(&name)));
        let names = Vec::from_iter(file.messages().map(|own| own.name().to_owned())).join(", ");
        ensure!(!names.is_empty(), "it declares no message");
        Ok(Self { message: found.with_context(|| format!("`message` must be one of its own: {names}"))?, file })
    }

    /// `indexes` lead to the message in the file. The datum follows them, unless it is `detached`.
    pub(super) fn framed(&self, indexes: &[u8], detached: Option<&[u8]>, limits: &Limits) -> Result<Vec<u8>> {
        let mut from = Cursor(indexes);
        let mut next = || from.number().map(|zigzag| (zigzag >> 1) as usize).ok();
        let mut find = || {
            let count = next()?;
            let outer = self.file.messages().nth(if count == 0 { 0 } else { next()? })?;
            (1..count).try_fold(outer, |outer, _| outer.child_messages().nth(next()?))
        };
        let message = find().context("the record names a message that the schema lacks")?;
        transcode(message, detached.unwrap_or(from.0), limits)
    }

    pub(super) fn unframed(&self, datum: &[u8], limits: &Limits) -> Result<Vec<u8>> {
        transcode(self.message.clone(), datum, limits)
    }
}

fn transcode(message: MessageDescriptor, datum: &[u8], limits: &Limits) -> Result<Vec<u8>> {
    let options =
        SerializeOptions::new().use_proto_field_name(true).stringify_64_bit_integers(false).skip_default_fields(false);
    let mut json = serde_json::Serializer::new(Bounded(Vec::new(), limits.record_bytes));
    DynamicMessage::decode(message, datum)?.serialize_with_options(&mut json, &options)?;
    let Bounded(json, _) = json.into_inner();
    ensure!(json.len() <= limits.record_bytes, "as JSON, {}", too_large(limits.record_bytes));
    Ok(json)
}

/// Stops growing past its limit: two bytes of Protobuf can stand for a message of many fields.
struct Bounded(Vec<u8>, usize);

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() > self.1 {
            return Err(std::io::Error::other(format!("as JSON, {}", too_large(self.1))));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
