//! Reads and writes tar headers. The `tar` crate's own archive needs blocking input, which a pipe here is not.

use bstr::ByteSlice;
use tar::{EntryType, Header, PaxExtensions};

use crate::system::error::{Result, utf8};
use crate::system::reader::Reader;
use crate::system::writer::Writer;
use crate::text::units::number;

pub const BLOCK: u64 = 512;
const MAX_EXTENSION_BYTES: u64 = 1 << 20;
const DAMAGED: &str = "this is not a tar archive, or it is damaged; gzip and bzip2 are the packings that are built in";
pub const CUT_OFF: &str = "unexpected end of the archive";

pub struct Member {
    pub name: String,
    pub target: String,
    pub size: u64,
    pub header: Header,
}

pub fn padding(size: u64) -> usize {
    ((BLOCK - size % BLOCK) % BLOCK) as usize
}

/// The next member, whose content follows in `input`.
pub async fn read_member(input: &Reader) -> Result<Option<Member>> {
    let (mut name, mut target, mut size) = (None, None, None);
    loop {
        let block = input.exactly(BLOCK as usize).await?;
        if block.iter().all(|byte| *byte == 0) {
            return Ok(None);
        } else if block.len() < BLOCK as usize {
            return Err(DAMAGED.into());
        }
        let header = Header::from_byte_slice(&block).clone();
        let sum =
            block.iter().enumerate().map(|(at, byte)| if (148..156).contains(&at) { 32 } else { u32::from(*byte) });
        let own_size = header.entry_size().ok().filter(|_| header.cksum().ok() == Some(sum.sum())).ok_or(DAMAGED)?;
        let kind = header.entry_type();
        if !matches!(
            kind,
            EntryType::GNULongName | EntryType::GNULongLink | EntryType::XHeader | EntryType::XGlobalHeader
        ) {
            let name = name.unwrap_or_else(|| header.path_bytes().into_owned());
            let target = target.unwrap_or_else(|| header.link_name_bytes().unwrap_or_default().into_owned());
            let (name, target) = (utf8(&name)?.into(), utf8(&target)?.into());
            return Ok(Some(Member { name, target, size: size.unwrap_or(own_size), header }));
        } else if own_size > MAX_EXTENSION_BYTES {
            return Err(DAMAGED.into());
        }
        let mut data = input.exactly(own_size as usize + padding(own_size)).await?;
        data.truncate(own_size as usize);
        match kind {
            EntryType::GNULongName => name = data.split_str("\0").next().map(Vec::from),
            EntryType::GNULongLink => target = data.split_str("\0").next().map(Vec::from),
            EntryType::XHeader => {
                for extension in PaxExtensions::new(&data).flatten() {
                    match extension.key_bytes() {
                        b"path" => name = Some(extension.value_bytes().into()),
                        b"linkpath" => target = Some(extension.value_bytes().into()),
                        b"size" => size = Some(number(extension.value_bytes())?),
                        key if key.starts_with(b"GNU.sparse") => return Err("sparse members are not supported".into()),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
}

/// Writes the header, and before it any name that is too long for it.
pub fn write_member(output: &Writer, Member { name, target, size, mut header }: Member) {
    let fields = header.as_old_mut();
    let texts =
        [(&target, &mut fields.linkname, EntryType::GNULongLink), (&name, &mut fields.name, EntryType::GNULongName)];
    for (text, field, kind) in texts {
        let length = text.len().min(field.len());
        field[..length].copy_from_slice(&text.as_bytes()[..length]);
        if text.len() > length {
            let (mut header, size) = (Header::new_gnu(), text.len() as u64 + 1);
            header.set_entry_type(kind);
            write_member(output, Member { name: "././@LongLink".into(), target: String::new(), size, header });
            output.put(text.as_bytes());
            output.put(&vec![0; padding(size) + 1]);
        }
    }
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_cksum();
    output.put(header.as_bytes());
}
