//! Detects whether a writer is alive. Each writer holds a file lock, which the operating system
//! releases when the process dies, so leases need no timeout.

use std::fs::File;
use std::io::Result;
use std::path::{Path, PathBuf};

use super::open::{create_private_directory, open_private_file};
use crate::backend::Lease;

pub(super) struct WriterLocks {
    directory: PathBuf,
    name: String,
    /// Acquired at the first write.
    lock: Option<File>,
}

impl WriterLocks {
    pub fn new(store_path: &Path) -> Self {
        let mut directory = store_path.as_os_str().to_owned();
        directory.push("-writers");
        let name = uuid::Uuid::new_v4().simple().to_string();
        Self { directory: directory.into(), name, lock: None }
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        create_private_directory(&self.directory)?;
        let file = open_private_file(&self.directory.join(name))?;
        file.lock().map(|()| file)
    }

    /// Blocks until this process holds the exclusive lock for migrations.
    pub fn lock_setup(&self) -> Result<File> {
        self.lock_file("setup")
    }

    /// Returns the holder id of `lease`, after taking the lock that marks this writer as alive.
    pub fn register_holder(&mut self, lease: &Lease) -> Result<String> {
        if self.lock.is_none() {
            self.lock = Some(self.lock_file(&self.name)?);
        }
        Ok(format!("{} {}", self.name, lease.token))
    }

    /// Returns whether `holder` is alive, and removes its lock file if it is not.
    pub fn is_alive(&self, holder: &str) -> bool {
        let name: String = holder.chars().take_while(char::is_ascii_hexdigit).collect();
        let path = self.directory.join(&name);
        name == self.name
            || match File::open(&path).map(|file| file.try_lock_shared()) {
                Ok(Ok(())) => {
                    let _ = std::fs::remove_file(path);
                    false
                }
                Ok(Err(_)) => true,
                Err(error) => error.kind() != std::io::ErrorKind::NotFound,
            }
    }
}

impl Drop for WriterLocks {
    fn drop(&mut self) {
        if self.lock.take().is_some() {
            let _ = std::fs::remove_file(self.directory.join(&self.name));
        }
    }
}
