//! Reads an archive's file.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

/// Where an archive is.
#[derive(Clone, Copy)]
pub(crate) enum Packed<'a> {
    /// It is the user's, and stays.
    Local(&'a Path),
    /// It is in the staging folder, and is used up.
    Downloaded(&'a Path),
}

impl<'a> Packed<'a> {
    pub fn path(self) -> &'a Path {
        let (Self::Local(path) | Self::Downloaded(path)) = self;
        path
    }
}

/// An archive's file. A downloaded one gives its space back as it is read, so a model needs room
/// for one copy only.
pub(super) struct Input {
    pub file: File,
    /// The bytes read and the bytes given back, if it is used up.
    spent: Option<(u64, u64)>,
}

impl Input {
    pub fn open(archive: Packed) -> io::Result<Self> {
        match archive {
            Packed::Local(path) => Ok(Self {
                file: File::open(path)?,
                spent: None,
            }),
            Packed::Downloaded(path) => {
                let file = File::options().read(true).write(true).open(path)?;
                // It loses its name first, so that no later pull takes it for whole.
                fs::remove_file(path).map(|()| Self {
                    file,
                    spent: Some((0, 0)),
                })
            }
        }
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const STEP: u64 = 4 << 20;
        let length = self.file.read(buffer)?;
        if let Some((read, freed)) = &mut self.spent {
            *read += length as u64;
            if *read - *freed >= STEP {
                // A file system that cannot do this only needs more room.
                #[cfg(target_os = "linux")]
                let _ = {
                    use rustix::fs::{FallocateFlags as Flags, fallocate};
                    fallocate(
                        &self.file,
                        Flags::PUNCH_HOLE | Flags::KEEP_SIZE,
                        *freed,
                        STEP,
                    )
                };
                *freed += STEP;
            }
        }
        Ok(length)
    }
}

/// Goes by content, because servers and people often add or remove compression without renaming.
pub(super) fn decompress(input: Input) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(128 << 10, input);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(file)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(lzma_rust2::XzReader::new(file, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        _ => Box::new(file),
    })
}
