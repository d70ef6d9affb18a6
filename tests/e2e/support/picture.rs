//! A picture that decodes.

use std::io::Write;

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

/// A black PNG.
pub fn png(width: u32, height: u32) -> Vec<u8> {
    // Eight bits of grey for each pixel, and before each row a byte for its filter.
    let header = [&b"IHDR"[..], &width.to_be_bytes(), &height.to_be_bytes(), &[8, 0, 0, 0, 0]].concat();
    let mut rows = ZlibEncoder::new(b"IDAT".to_vec(), Compression::fast());
    rows.write_all(&vec![0; (width as usize + 1) * height as usize]).unwrap();
    let mut png = b"\x89PNG\r\n\x1a\n".to_vec();
    for chunk in [header, rows.finish().unwrap(), b"IEND".to_vec()] {
        let mut checksum = Crc::new();
        checksum.update(&chunk);
        png.extend([&(chunk.len() as u32 - 4).to_be_bytes()[..], &chunk, &checksum.sum().to_be_bytes()].concat());
    }
    png
}
