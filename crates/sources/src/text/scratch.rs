//! Stores bytes in memory up to a budget, and beyond the budget in one unnamed temporary file.

use std::fs::File;
use std::io;
use std::io::{Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use positioned_io::{ReadAt, Size, SizeCursor};

use crate::Error;

const MEMORY_BUDGET_BYTES: u64 = 48 << 20;
/// A larger stream is always spooled to the temporary file.
pub(crate) const MAX_BUFFERED_BYTES: u64 = 4 << 20;

#[derive(Clone)]
enum Backing {
    Memory(Arc<Vec<u8>>),
    File(Arc<File>),
}

/// A range of bytes in memory or in a file. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Blob {
    backing: Backing,
    offset: u64,
    pub byte_count: u64,
}

impl Blob {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self {
            offset: 0,
            byte_count: bytes.len() as u64,
            backing: Backing::Memory(Arc::new(bytes)),
        }
    }

    pub fn from_file(file: File, byte_count: u64) -> Self {
        Self { backing: Backing::File(Arc::new(file)), offset: 0, byte_count }
    }

    pub fn is_in_file(&self) -> bool {
        matches!(self.backing, Backing::File(_))
    }

    /// The part that starts at `offset`, of at most `max_bytes`.
    pub fn slice(&self, offset: u64, max_bytes: u64) -> Self {
        let offset = offset.min(self.byte_count);
        Self {
            backing: self.backing.clone(),
            offset: self.offset + offset,
            byte_count: max_bytes.min(self.byte_count - offset),
        }
    }

    /// Returns the blob's bytes, read into `buffer` unless they are in memory.
    pub fn read<'a>(&'a self, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        let (start, length) = (self.offset as usize, self.byte_count as usize);
        match &self.backing {
            Backing::Memory(bytes) => Ok(&bytes[start..start + length]),
            Backing::File(file) => {
                buffer.resize(buffer.len().max(length), 0);
                file.read_exact_at(self.offset, &mut buffer[..length])?;
                Ok(&buffer[..length])
            }
        }
    }

    pub fn read_to_vec(&self) -> io::Result<Vec<u8>> {
        Ok(self.read(&mut Vec::new())?.to_vec())
    }

    pub fn open_reader(&self) -> impl Read + Seek + use<> {
        io::BufReader::with_capacity(64 << 10, SizeCursor::new(self.clone()))
    }
}

impl ReadAt for Blob {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let part = self.slice(position, buffer.len() as u64);
        let buffer = &mut buffer[..part.byte_count as usize];
        match &self.backing {
            Backing::Memory(bytes) => bytes.as_slice().read_at(part.offset, buffer),
            Backing::File(file) => file.read_at(part.offset, buffer),
        }
    }
}

impl Size for Blob {
    fn size(&self) -> io::Result<Option<u64>> {
        Ok(Some(self.byte_count))
    }
}

/// One run's temporary storage. A single file keeps the number of open handles low.
#[derive(Default)]
pub(crate) struct Scratch {
    file: Mutex<Option<Arc<File>>>,
    memory_bytes: AtomicU64,
}

impl Scratch {
    /// Reserves memory for `byte_count` more bytes, if the budget allows.
    pub fn reserve_memory(&self, byte_count: usize) -> bool {
        self.memory_bytes.fetch_add(byte_count as u64, Ordering::Relaxed) < MEMORY_BUDGET_BYTES
    }

    /// Copies a stream. If reading it fails, the bytes so far are returned with the error.
    pub fn spool(&self, mut stream: impl Read) -> Result<(Blob, Option<io::Error>), Error> {
        let mut buffer = Vec::new();
        let mut fill = |buffer: &mut Vec<u8>| {
            buffer.clear();
            stream.by_ref().take(MAX_BUFFERED_BYTES).read_to_end(buffer).err()
        };
        let mut read_error = fill(&mut buffer);
        if (buffer.len() as u64) < MAX_BUFFERED_BYTES && self.reserve_memory(buffer.len()) {
            return Ok((Blob::from_bytes(buffer), read_error));
        }
        let blob = self.append(|file| {
            loop {
                file.write_all(&buffer)?;
                if read_error.is_some() || (buffer.len() as u64) < MAX_BUFFERED_BYTES {
                    return Ok(());
                }
                read_error = fill(&mut buffer);
            }
        })?;
        Ok((blob, read_error))
    }

    pub fn write_to_file(&self, bytes: &[u8]) -> Result<Blob, Error> {
        self.append(|file| file.write_all(bytes))
    }

    fn append(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Blob, Error> {
        let mut slot = self.file.lock();
        let append = || {
            let file = match slot.take() {
                Some(file) => file,
                None => Arc::new(tempfile::tempfile()?),
            };
            let file = slot.insert(file).clone();
            let mut handle = &*file;
            let offset = handle.seek(io::SeekFrom::End(0))?;
            write(&mut handle)?;
            let byte_count = handle.stream_position()? - offset;
            Ok(Blob { backing: Backing::File(file), offset, byte_count })
        };
        append().map_err(Error::Scratch)
    }
}
